package sqlite_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/dialect/sqlite"
)

// What one DB has written to a file, another finds there, even one that may only read.
func Example() {
	ctx := context.Background()
	folder, err := os.MkdirTemp("", "daybook-example")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(folder)
	url := "sqlite:" + filepath.Join(folder, "app.db")

	db, err := core.Open(ctx, url, core.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer db.Close()
	store, err := events.Open(ctx, db, events.Options{})
	if err != nil {
		log.Panic(err)
	}
	placed := events.Input{AssetType: "order", AssetID: "order-1", Type: "placed", Data: 4200, Actor: events.User("u-1")}
	if _, err := store.Append(ctx, placed); err != nil {
		log.Panic(err)
	}

	readOnly, err := core.Open(ctx, url+"?mode=ro", core.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer readOnly.Close()
	view, err := events.Open(ctx, readOnly, events.Options{})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(view.Version(ctx, "order-1"))
	// Output: 1 <nil>
}

// Open takes options that a URL does not. The Conn stays the caller's to close.
func ExampleOpen() {
	ctx := context.Background()
	conn, err := sqlite.Open(ctx, ":memory:", sqlite.Options{RelaxedSync: true})
	if err != nil {
		log.Panic(err)
	}
	defer conn.Close()
	db := core.New(conn, sqlite.Dialect(), core.Options{})
	defer db.Close()

	store, err := events.Open(ctx, db, events.Options{})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(store.LastID(ctx))
	// Output: 0 <nil>
}
