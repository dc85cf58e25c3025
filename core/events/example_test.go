package events_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	_ "github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

// edit returns an event of a document.
func edit(assetID, eventType string) events.Input {
	return events.Input{AssetType: "document", AssetID: assetID, Type: eventType, Data: struct{}{}, Actor: events.User("u-1")}
}

// openLog returns a log in memory, in which the document "readme" has events of these types.
func openLog(ctx context.Context, types ...string) (*core.DB, *events.Store) {
	db := must(core.Open(ctx, "memory:", core.Options{}))
	store := must(events.Open(ctx, db, events.Options{}))
	for _, eventType := range types {
		must(store.Append(ctx, edit("readme", eventType)))
	}
	return db, store
}

func show(all ...events.Event) {
	for _, e := range all {
		fmt.Printf("#%d %s v%d %s\n", e.ID, e.AssetID, e.Version, e.Type)
	}
}

func Example() {
	ctx := context.Background()
	db := must(core.Open(ctx, "memory:", core.Options{}))
	defer db.Close()
	noon := func() time.Time { return time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC) }
	store := must(events.Open(ctx, db, events.Options{Clock: noon}))
	defer store.Close()

	e, err := store.Append(ctx, events.Input{
		AssetType: "order", AssetID: "order-1", Type: "order.placed",
		Data:     map[string]int{"items": 2},
		Actor:    events.User("u-1"),
		Metadata: map[string]string{"trace": "4bf9"},
	})
	if err != nil {
		log.Panic(err)
	}
	fmt.Printf("%s\n", must(json.Marshal(e)))
	// Output:
	// {"eventId":1,"eventVersion":1,"assetType":"order","assetId":"order-1","eventType":"order.placed","eventData":{"items":2},"actor":{"type":"user","id":"u-1"},"createdAt":"2026-03-01T12:00:00Z","metadata":{"trace":"4bf9"}}
}

func ExampleStore_Append_expectedVersion() {
	ctx := context.Background()
	db, store := openLog(ctx, "typed")
	defer db.Close()

	in := edit("readme", "saved")
	in.ExpectedVersion = new(must(store.Version(ctx, "readme")))
	must(store.Append(ctx, edit("readme", "typed"))) // Someone else gets in first.

	_, err := store.Append(ctx, in)
	if conflict, ok := errors.AsType[*events.VersionConflictError](err); ok {
		fmt.Println("expected", conflict.Expected, "but found", conflict.Actual)
	}
	// Output: expected 1 but found 2
}

func ExampleStore_Append_idempotencyKey() {
	ctx := context.Background()
	db, store := openLog(ctx)
	defer db.Close()

	in := edit("readme", "saved")
	in.IdempotencyKey = "request-17"
	show(must(store.Append(ctx, in)), must(store.Append(ctx, in)))

	in.Type = "deleted"
	_, err := store.Append(ctx, in)
	fmt.Println(errors.Is(err, events.ErrKeyReused))
	// Output:
	// #1 readme v1 saved
	// #1 readme v1 saved
	// true
}

func ExampleStore_AppendAll() {
	ctx := context.Background()
	db, store := openLog(ctx, "typed")
	defer db.Close()

	// Moving a section changes both documents, or neither.
	show(must(store.AppendAll(ctx, []events.Input{edit("readme", "cut"), edit("guide", "pasted")}))...)
	// Output:
	// #2 readme v2 cut
	// #3 guide v1 pasted
}

func ExampleStore_Check() {
	db, store := openLog(context.Background())
	defer db.Close()

	fmt.Println(store.Check(edit("", "typed")))
	// Output: events: invalid input: asset ID is empty
}

func ExampleDefine() {
	ctx := context.Background()
	db := must(core.Open(ctx, "memory:", core.Options{}))
	defer db.Close()

	type Placed struct {
		Items int `json:"items"`
	}
	var schema events.Schema
	placed := events.Define[Placed](&schema, "order.placed")
	store := must(events.Open(ctx, db, events.Options{Schema: &schema}))

	e := must(store.Append(ctx, placed.Input("order", "order-1", Placed{Items: 2}, events.User("u-1"))))
	fmt.Println(must(placed.Decode(e)).Items)

	_, err := store.Append(ctx, edit("order-1", "order.plcaed"))
	fmt.Println(err)
	// Output:
	// 2
	// events: invalid input: the event type "order.plcaed" is not in the schema
}

func ExampleStore_Get() {
	ctx := context.Background()
	db, store := openLog(ctx, "typed", "saved")
	defer db.Close()

	show(must(store.Get(ctx, "readme", 2)))
	_, err := store.Get(ctx, "readme", 3)
	fmt.Println(errors.Is(err, events.ErrNotFound))
	// Output:
	// #2 readme v2 saved
	// true
}

func ExampleStore_List() {
	ctx := context.Background()
	db, store := openLog(ctx, "typed", "saved", "typed")
	defer db.Close()

	show(must(store.List(ctx, "readme", 1))...)
	// Output:
	// #2 readme v2 saved
	// #3 readme v3 typed
}

// The last ID of one page is the bound of the next.
func ExampleStore_ListAll() {
	ctx := context.Background()
	db, store := openLog(ctx, "typed", "saved", "typed")
	defer db.Close()

	opts := events.ListOptions{NewestFirst: true, Limit: 2}
	page := must(store.ListAll(ctx, opts))
	opts.BeforeID = page[len(page)-1].ID
	next := must(store.ListAll(ctx, opts))

	show(page...)
	fmt.Println("older:")
	show(next...)
	// Output:
	// #3 readme v3 typed
	// #2 readme v2 saved
	// older:
	// #1 readme v1 typed
}

func ExampleStore_Scan() {
	ctx := context.Background()
	db, store := openLog(ctx, "text.typed", "saved", "text.deleted")
	defer db.Close()

	for e, err := range store.Scan(ctx, events.ListOptions{TypePrefix: "text."}) {
		if err != nil {
			log.Panic(err)
		}
		show(e)
	}
	// Output:
	// #1 readme v1 text.typed
	// #3 readme v3 text.deleted
}

func ExampleStore_ListFromCheckpoints() {
	ctx := context.Background()
	db, store := openLog(ctx, "typed", "saved", "typed", "saved", "typed")
	defer db.Close()

	show(must(store.ListFromCheckpoints(ctx, events.CheckpointOptions{AssetID: "readme", CheckpointTypes: []string{"saved"}}))...)
	// Output:
	// #4 readme v4 saved
	// #5 readme v5 typed
}

func ExampleStore_CreateTag() {
	ctx := context.Background()
	db, store := openLog(ctx, "typed", "saved")
	defer db.Close()

	must(store.CreateTag(ctx, events.TagInput{AssetID: "readme", Name: "v1.0", Version: 2, Message: "First release", Actor: events.User("u-1")}))
	tag := must(store.GetTag(ctx, "readme", "v1.0"))
	fmt.Println(tag.Name, "is version", tag.Version)

	fmt.Println("deleted:", must(store.DeleteTag(ctx, "readme", "v1.0")))
	fmt.Println("left:", len(must(store.ListTags(ctx, "readme"))))
	// Output:
	// v1.0 is version 2
	// deleted: true
	// left: 0
}

func ExampleStore_Compact() {
	ctx := context.Background()
	db, store := openLog(ctx, "typed", "typed", "typed", "saved", "typed")
	defer db.Close()
	must(store.CreateTag(ctx, events.TagInput{AssetID: "readme", Name: "draft", Version: 2, Actor: events.User("u-1")}))

	report := must(store.Compact(ctx, events.CompactOptions{CheckpointTypes: []string{"saved"}, AllAssets: true}))
	fmt.Println("removed:", report.Removed)
	show(must(store.List(ctx, "readme", 0))...)
	// Output:
	// removed: 2
	// #2 readme v2 typed
	// #4 readme v4 saved
	// #5 readme v5 typed
}

func ExampleStore_Erase() {
	ctx := context.Background()
	db, store := openLog(ctx, "typed", "saved")
	defer db.Close()

	report, err := store.Erase(ctx, "readme", events.System("privacy-desk"))
	if errors.Is(err, events.ErrScrubIncomplete) {
		err = store.Scrub(ctx) // The events are gone, but their bytes may not be.
	}
	if err != nil {
		log.Panic(err)
	}
	fmt.Println("removed:", report.Removed)
	show(must(store.List(ctx, "readme", 0))...)
	// Output:
	// removed: 2
	// #3 readme v3 daybook.erased
}

func ExampleStore_PurgeKeys() {
	ctx := context.Background()
	db, store := openLog(ctx)
	defer db.Close()
	in := edit("readme", "saved")
	in.IdempotencyKey = "request-17"
	first := must(store.Append(ctx, in))

	fmt.Println("purged:", must(store.PurgeKeys(ctx, first.CreatedAt.Add(time.Hour))))
	show(must(store.Append(ctx, in)))
	// Output:
	// purged: 1
	// #2 readme v2 saved
}

// A migration tool runs the DDL, and the program runs none.
func ExampleDDL() {
	ctx := context.Background()
	db := must(core.Open(ctx, "memory:", core.Options{}))
	defer db.Close()
	opts := events.Options{TablePrefix: "audit_", NoCreate: true}

	_, err := events.Open(ctx, db, opts)
	fmt.Println("tables missing:", errors.Is(err, core.ErrNoSchema))
	for _, sql := range must(events.DDL(db.Dialect(), opts.TablePrefix)) {
		must(db.Execute(ctx, driver.Statement{SQL: sql}))
	}
	store := must(events.Open(ctx, db, opts))
	show(must(store.Append(ctx, edit("readme", "typed"))))
	// Output:
	// tables missing: true
	// #1 readme v1 typed
}
