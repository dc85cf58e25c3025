package daybookotel_test

import (
	"context"
	"fmt"
	"log"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	daybookotel "github.com/daybook/daybook/contrib/otel"
	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
)

func Example() {
	ctx := context.Background()
	recorder := tracetest.NewSpanRecorder()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))

	observer, err := daybookotel.New(daybookotel.Options{TracerProvider: tracers})
	if err != nil {
		log.Panic(err)
	}
	db, err := core.Open(ctx, "memory:", core.Options{Observer: observer})
	if err != nil {
		log.Panic(err)
	}
	defer db.Close()

	store := must(events.Open(ctx, db, events.Options{}))
	must(store.Append(ctx, events.Input{AssetType: "order", AssetID: "order-1", Type: "placed", Data: 1, Actor: events.User("u1")}))
	for _, span := range recorder.Ended() {
		fmt.Println(span.Name(), span.SpanKind())
	}
	// Output: events.Append client
}
