package events_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

// An expected version keeps out a writer who is behind, and a key makes a retry harmless.
func Example_versionAndKey() {
	ctx := context.Background()
	db := must(core.Open(ctx, "memory:", core.Options{}))
	defer db.Close()
	store := must(events.Open(ctx, db, events.Options{}))

	order := events.Input{
		AssetType: "order", AssetID: "order-17", Type: "order.placed",
		Data:            map[string]int{"cents": 4200},
		Actor:           events.User("u-1"),
		ExpectedVersion: new(int64(0)), // The order must be new.
		IdempotencyKey:  "request-1",
	}
	first := must(store.Append(ctx, order))
	again := must(store.Append(ctx, order)) // A retry gets the same event.
	fmt.Println(first.ID, again.ID)         // 1 1

	order.IdempotencyKey = "request-2" // Another request finds that the order exists.
	_, err := store.Append(ctx, order)
	fmt.Println(errors.Is(err, events.ErrConflict)) // true

	// Output:
	// 1 1
	// true
}

// A failed write either stored nothing, or says that it may have.
func Example_unknownOutcome() {
	ctx := context.Background()
	db, store := openLog(ctx)
	defer db.Close()
	order := events.Input{
		AssetType: "order", AssetID: "order-17", Type: "order.placed", Data: 4200, Actor: events.User("u-1"), IdempotencyKey: "request-1",
	}

	_, err := store.Append(ctx, order)
	switch {
	case errors.Is(err, core.ErrOutcomeUnknown):
		fmt.Println("it may be stored: send it again, with the same idempotency key")
	case err != nil:
		fmt.Println("nothing was stored:", err)
	default:
		fmt.Println("it is stored")
	}
	// Output: it is stored
}

// A consumer keeps a table up to date, and counts each event once.
func Example_projection() {
	ctx := context.Background()
	db, store := openLog(ctx, "typed", "saved", "typed")
	defer db.Close()

	must(db.Execute(ctx, driver.Statement{SQL: "CREATE TABLE edits (document TEXT PRIMARY KEY, total BIGINT NOT NULL)"}))

	countEdits := func(_ context.Context, page []events.Event) ([]driver.Statement, error) {
		var statements []driver.Statement
		for _, e := range page {
			sql := "INSERT INTO edits VALUES (?, 1) ON CONFLICT (document) DO UPDATE SET total = edits.total + 1"
			if e.Type == events.TombstoneType { // The document was erased.
				sql = "DELETE FROM edits WHERE document = ?"
			}
			statements = append(statements, driver.Statement{SQL: sql, Args: []any{e.AssetID}})
		}
		return statements, nil
	}
	handled, err := store.CatchUp(ctx, "edits", countEdits, events.ConsumeOptions{})
	if err != nil {
		log.Panic(err)
	}

	fmt.Println(handled, must(db.Execute(ctx, driver.Statement{SQL: "SELECT * FROM edits", ReadOnly: true})).Values)
	// Output: 3 [[readme 3]]
}

// Compaction keeps the newest checkpoint, what follows it, and what is tagged.
func Example_compaction() {
	ctx := context.Background()
	db, store := openLog(ctx)
	defer db.Close()

	author := events.User("u-1")
	for _, eventType := range []string{"typed", "typed", "typed", "saved", "typed"} {
		must(store.Append(ctx, events.Input{AssetType: "document", AssetID: "readme", Type: eventType, Data: "…", Actor: author}))
	}
	must(store.CreateTag(ctx, events.TagInput{AssetID: "readme", Name: "draft", Version: 2, Actor: author}))

	must(store.Compact(ctx, events.CompactOptions{CheckpointTypes: []string{"saved"}, AllAssets: true}))
	for _, e := range must(store.List(ctx, "readme", 0)) {
		fmt.Println(e.Version, e.Type) // 2 typed, 4 saved, 5 typed
	}

	// Output:
	// 2 typed
	// 4 saved
	// 5 typed
}
