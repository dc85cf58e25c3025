package indexeddb_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"syscall/js"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/dialect/indexeddb"
)

func Example() {
	ctx := context.Background()
	db, err := core.Open(ctx, "indexeddb:notes", core.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer db.Close()
	store, err := events.Open(ctx, db, events.Options{})
	if err != nil {
		log.Panic(err)
	}
	e, err := store.Append(ctx, events.Input{
		AssetType: "note", AssetID: "shopping", Type: "typed", Data: "milk", Actor: events.User("editor-1"),
	})
	if err != nil {
		log.Panic(err)
	}
	fmt.Printf("v%d %s\n", e.Version, e.Data)
	// Output: v1 "milk"
}

// A function that JavaScript calls holds up the event loop, which IndexedDB needs.
func Example_calledFromJavaScript() {
	ctx := context.Background()
	db, err := core.Open(ctx, "indexeddb:clicks", core.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer db.Close()
	store, err := events.Open(ctx, db, events.Options{})
	if err != nil {
		log.Panic(err)
	}
	click := events.Input{AssetType: "button", AssetID: "like", Type: "clicked", Data: 1, Actor: events.User("visitor")}
	saved := make(chan error)

	onClick := js.FuncOf(func(js.Value, []js.Value) any {
		go func() {
			_, err := store.Append(ctx, click)
			saved <- err
		}()
		return nil
	})
	defer onClick.Release()

	button := js.Global().Get("document").Call("createElement", "button")
	button.Call("addEventListener", "click", onClick)
	button.Call("click")
	fmt.Println(<-saved)
	// Output: <nil>
}

func ExampleOpen() {
	ctx := context.Background()
	conn, err := indexeddb.Open(ctx, "drawings", indexeddb.Options{CacheBytes: 4 << 20})
	if err != nil {
		log.Panic(err)
	}
	defer conn.Close()
	db := core.New(conn, indexeddb.Dialect(), core.Options{})
	defer db.Close()

	// A second tab would be told the same.
	if _, err := indexeddb.Open(ctx, "drawings", indexeddb.Options{}); errors.Is(err, indexeddb.ErrInUse) {
		fmt.Println(err)
	}
	// Output: indexeddb: opening "drawings": the database is already open, in this tab or another
}

func ExampleDestroy() {
	fmt.Println(indexeddb.Destroy(context.Background(), "notes"))
	// Output: <nil>
}
