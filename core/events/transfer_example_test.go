package events_test

import (
	"bytes"
	"context"
	"fmt"
	"log"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	_ "github.com/daybook/daybook/dialect/sqlite"
)

// A log is copied, here to another prefix of the same database, and goes on there from where it stood.
func ExampleStore_Export() {
	ctx := context.Background()
	db, err := core.Open(ctx, "memory:", core.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer db.Close()
	source, err := events.Open(ctx, db, events.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer source.Close()
	edit := events.Input{AssetType: "doc", AssetID: "doc-1", Type: "edited", Data: "…", Actor: events.User("u1")}
	if _, err := source.Append(ctx, edit); err != nil {
		log.Panic(err)
	}

	var file bytes.Buffer
	if err := source.Export(ctx, &file); err != nil {
		log.Panic(err)
	}
	target := events.Options{TablePrefix: "copy_"}
	summary, err := events.Import(ctx, db, &file, target)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println("imported:", summary.Records["event"])

	copied, err := events.Open(ctx, db, target)
	if err != nil {
		log.Panic(err)
	}
	defer copied.Close()
	next, err := copied.Append(ctx, edit)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println("next version:", next.Version)
	fmt.Println("faults:", copied.Verify(ctx))
	// Output:
	// imported: 1
	// next version: 2
	// faults: <nil>
}
