package worker_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/worker"
	_ "github.com/daybook/daybook/dialect/sqlite"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

// shop returns a log in which order 1 is placed and shipped.
func shop() (*core.DB, *events.Store) {
	ctx := context.Background()
	db := must(core.Open(ctx, "memory:", core.Options{}))
	store := must(events.Open(ctx, db, events.Options{}))
	for _, eventType := range []string{"order.placed", "order.shipped"} {
		must(store.Append(ctx, events.Input{AssetType: "order", AssetID: "order-1", Type: eventType, Data: struct{}{}, Actor: events.System("shop")}))
	}
	return db, store
}

func ExampleRun() {
	db, store := shop()
	defer db.Close()
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	sendWebhook := func(_ context.Context, id int64, assetID string) error {
		fmt.Println("event", id, "shipped", assetID)
		stop()
		return nil
	}

	err := worker.Run(ctx, store, "webhooks", func(ctx context.Context, e events.Event) error {
		if e.Type == events.TombstoneType {
			return nil // The order was erased.
		}
		return sendWebhook(ctx, e.ID, e.AssetID)
	}, worker.Options{
		Filter:      &events.Filter{Types: []string{"order.shipped"}},
		Concurrency: 16,
	})
	fmt.Println(err)
	// Output:
	// event 2 shipped order-1
	// context canceled
}

func ExampleParked() {
	db, store := shop()
	defer db.Close()
	ctx := context.Background()
	running, stop := context.WithTimeout(ctx, time.Minute)
	defer stop()
	_ = worker.Run(running, store, "webhooks", func(context.Context, events.Event) error {
		stop()
		return errors.New("410 Gone")
	}, worker.Options{MaxAttempts: 1})

	parked, err := worker.Parked(ctx, store, "webhooks")
	if err != nil {
		log.Panic(err)
	}
	for _, p := range parked {
		fmt.Println(p.Event.ID, p.Event.AssetID, p.Attempts, p.Error)
		if err := worker.Retry(ctx, store, "webhooks", p.Event.ID); err != nil {
			log.Panic(err)
		}
	}
	// Output: 1 order-1 1 410 Gone
}
