package stats_test

import (
	"context"
	"fmt"
	"log"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/stats"
	_ "github.com/daybook/daybook/dialect/sqlite"
)

func ExampleRead() {
	ctx := context.Background()
	db, err := core.Open(ctx, "memory:", core.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer db.Close()
	store, err := events.Open(ctx, db, events.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()
	if _, err := store.Append(ctx, events.Input{AssetType: "order", AssetID: "o1", Type: "placed", Data: 1, Actor: events.User("u1")}); err != nil {
		log.Panic(err)
	}
	if err := store.ResetConsumer(ctx, "stock", 0); err != nil {
		log.Panic(err)
	}

	report, err := stats.Read(ctx, db, stats.Options{Quick: true})
	if err != nil {
		log.Panic(err)
	}
	for _, l := range report.Logs {
		for _, c := range l.Consumers {
			fmt.Println(l.TablePrefix, c.Name, "is behind by", c.Lag)
		}
	}
	// Output: daybook_ stock is behind by 1
}
