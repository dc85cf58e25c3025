// A user's program, which has only fetched contrib/otel.
package main

import (
	"context"
	"fmt"
	"log"

	daybookotel "github.com/daybook/daybook/contrib/otel"
	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	_ "github.com/daybook/daybook/dialect/sqlite"
)

func main() {
	ctx := context.Background()
	observer := must(daybookotel.New(daybookotel.Options{}))
	db := must(core.Open(ctx, "memory:", core.Options{Observer: observer}))
	defer db.Close()
	store := must(events.Open(ctx, db, events.Options{}))
	placed := events.Input{AssetType: "order", AssetID: "order-1", Type: "placed", Data: 1, Actor: events.User("u1")}
	fmt.Println("appended version", must(store.Append(ctx, daybookotel.Inject(ctx, placed))).Version)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
