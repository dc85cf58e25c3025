package events_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

func ExampleStore_Subscribe() {
	ctx := context.Background()
	db, store := openLog(ctx)
	defer db.Close()

	cancel := must(store.Subscribe(func(e events.Event) { show(e) }, events.SubscribeOptions{TypePrefix: "text."}))
	defer cancel()
	must(store.AppendAll(ctx, []events.Input{edit("readme", "text.typed"), edit("readme", "saved")}))
	// Output: #1 readme v1 text.typed
}

func ExampleStore_SubscribeRejections() {
	ctx := context.Background()
	db, store := openLog(ctx, "typed")
	defer db.Close()

	cancel := must(store.SubscribeRejections(func(err error, in events.Input) { fmt.Printf("%s: %v\n", in.Type, err) }))
	defer cancel()
	in := edit("readme", "created")
	in.ExpectedVersion = new(int64(0))
	_, _ = store.Append(ctx, in)
	// Output: created: events: version conflict: asset "readme" is at version 1, expected 0
}

func ExampleStore_Follow() {
	ctx := context.Background()
	db, store := openLog(ctx, "typed")
	defer db.Close()

	// To hear only what comes next, start at the newest ID.
	after := must(store.LastID(ctx))
	go func() { must(store.AppendAll(ctx, []events.Input{edit("guide", "typed"), edit("guide", "saved")})) }()

	for e, err := range store.Follow(ctx, events.FollowOptions{AfterID: after}) {
		if err != nil {
			log.Panic(err)
		}
		if show(e); e.Type == "saved" {
			break
		}
	}
	// Output:
	// #2 guide v1 typed
	// #3 guide v2 saved
}

func ExampleStore_CatchUp() {
	ctx := context.Background()
	db, store := openLog(ctx, "typed", "saved", "typed")
	defer db.Close()
	must(db.Execute(ctx, driver.Statement{SQL: "CREATE TABLE edits (document TEXT PRIMARY KEY, total BIGINT NOT NULL)"}))

	countEdits := func(_ context.Context, page []events.Event) ([]driver.Statement, error) {
		var statements []driver.Statement
		for _, e := range page {
			statements = append(statements, driver.Statement{
				SQL:  "INSERT INTO edits VALUES (?, 1) ON CONFLICT (document) DO UPDATE SET total = edits.total + 1",
				Args: []any{e.AssetID},
			})
		}
		return statements, nil
	}
	for range 2 {
		fmt.Println("handled:", must(store.CatchUp(ctx, "edit-counts", countEdits, events.ConsumeOptions{TypePrefix: "typed"})))
	}
	fmt.Println(must(db.Execute(ctx, driver.Statement{SQL: "SELECT * FROM edits", ReadOnly: true})).Values)
	// Output:
	// handled: 2
	// handled: 0
	// [[readme 2]]
}

// A handler that fails leaves the cursor before its page.
func ExampleStore_Consume() {
	ctx := context.Background()
	db, store := openLog(ctx, "typed", "saved")
	defer db.Close()

	err := store.Consume(ctx, "publisher", func(_ context.Context, page []events.Event) ([]driver.Statement, error) {
		if page[0].Type == "saved" {
			return nil, errors.New("the site is down")
		}
		return nil, nil
	}, events.ConsumeOptions{PageSize: 1})
	fmt.Println(err)

	for _, c := range must(store.Consumers(ctx)) {
		fmt.Println(c.Name, "has passed", c.AfterID, "and lags by", c.Lag)
	}
	// Output:
	// events: consumer "publisher", handling events 2 to 2: the site is down
	// publisher has passed 1 and lags by 1
}

// Compaction waits for a consumer until that has passed the events, or is deleted.
func ExampleStore_ResetConsumer() {
	ctx := context.Background()
	db, store := openLog(ctx, "typed", "typed", "saved")
	defer db.Close()
	opts := events.CompactOptions{CheckpointTypes: []string{"saved"}, AllAssets: true}

	if err := store.ResetConsumer(ctx, "search-index", 1); err != nil {
		log.Panic(err)
	}
	report := must(store.Compact(ctx, opts))
	fmt.Println("removed", report.Removed, "held by", report.HeldBy)

	must(store.DeleteConsumer(ctx, "search-index"))
	report = must(store.Compact(ctx, opts))
	fmt.Println("removed", report.Removed, "held by", report.HeldBy)
	// Output:
	// removed 1 held by [search-index]
	// removed 1 held by []
}
