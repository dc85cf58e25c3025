package daybookotel_test

import (
	"context"
	"fmt"
	"log"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	daybookotel "github.com/daybook/daybook/contrib/otel"
	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/worker"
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

// The worker's span belongs to the trace of the request that appended the event.
func ExampleInject() {
	tracers := sdktrace.NewTracerProvider()
	observer := must(daybookotel.New(daybookotel.Options{TracerProvider: tracers}))
	ctx, request := tracers.Tracer("shop").Start(context.Background(), "POST /orders")
	db := must(core.Open(ctx, "memory:", core.Options{Observer: observer}))
	defer db.Close()
	store := must(events.Open(ctx, db, events.Options{}))

	placed := events.Input{AssetType: "order", AssetID: "order-1", Type: "placed", Data: 1, Actor: events.User("u1")}
	_, err := store.Append(ctx, daybookotel.Inject(ctx, placed))
	if err != nil {
		log.Panic(err)
	}

	running, stop := context.WithCancel(context.Background())
	defer stop()
	sendMail := func(ctx context.Context, _ events.Event) error {
		fmt.Println("same trace:", trace.SpanContextFromContext(ctx).TraceID() == request.SpanContext().TraceID())
		stop()
		return nil
	}
	err = worker.Run(running, store, "mailer", observer.Handler("mailer", sendMail), worker.Options{})
	fmt.Println(err)
	// Output:
	// same trace: true
	// context canceled
}
