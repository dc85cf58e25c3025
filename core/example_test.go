package core_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

// Importing a dialect package registers its URL schemes.
func ExampleOpen() {
	db := must(core.Open(context.Background(), "memory:", core.Options{}))
	defer db.Close()

	fmt.Println(db.Dialect().Name)
	// Output: sqlite
}

// A dialect's own constructor takes options that its URLs do not.
func ExampleNew() {
	ctx := context.Background()
	conn := must(sqlite.Open(ctx, ":memory:", sqlite.Options{RelaxedSync: true}))
	defer conn.Close()
	db := core.New(conn, sqlite.Dialect(), core.Options{})
	defer db.Close()

	store := must(events.Open(ctx, db, events.Options{}))
	fmt.Println(must(store.LastID(ctx)))
	// Output: 0
}

// Backends give integers and text in different Go types; driver.Int64 and driver.Text read them all.
func ExampleDB_Execute() {
	ctx := context.Background()
	db := must(core.Open(ctx, "memory:", core.Options{}))
	defer db.Close()

	rows := must(db.Execute(ctx, driver.Statement{
		SQL:  "SELECT CAST(? AS BIGINT) + 1 AS answer, 'why?' AS question",
		Args: []any{41}, ReadOnly: true,
	}))
	fmt.Println(must(driver.Int64(rows.Values[0][0])), must(driver.Text(rows.Values[0][1])))
	// Output: 42 why?
}

func ExampleDB_Transact() {
	ctx := context.Background()
	db := must(core.Open(ctx, "memory:", core.Options{}))
	defer db.Close()
	must(db.Execute(ctx, driver.Statement{SQL: "CREATE TABLE seats (seat TEXT PRIMARY KEY)"}))

	book := func(seat string) driver.Statement {
		return driver.Statement{SQL: "INSERT INTO seats VALUES (?)", Args: []any{seat}}
	}
	must(db.Transact(ctx, []driver.Statement{book("1A")}))
	_, err := db.Transact(ctx, []driver.Statement{book("1B"), book("1A")})
	fmt.Println("failed:", err != nil, "in doubt:", errors.Is(err, core.ErrOutcomeUnknown))
	fmt.Println(must(db.Execute(ctx, driver.Statement{SQL: "SELECT seat FROM seats", ReadOnly: true})).Values)
	// Output:
	// failed: true in doubt: false
	// [[1A]]
}

func ExampleDB_Commit() {
	ctx := context.Background()
	db := must(core.Open(ctx, "memory:", core.Options{}))
	defer db.Close()
	store := must(events.Open(ctx, db, events.Options{}))
	must(db.Execute(ctx, driver.Statement{SQL: "CREATE TABLE guests (name TEXT)"}))

	for _, guest := range []string{"first", "second"} {
		row := core.StageSQL(driver.Statement{SQL: "INSERT INTO guests VALUES (?) RETURNING name", Args: []any{guest}})
		booked := store.StageAppend(events.Input{
			AssetType: "seat", AssetID: "1A", Type: "booked", Data: guest, Actor: events.User(guest), ExpectedVersion: new(int64(0)),
		})
		if _, err := db.Commit(ctx, row, booked); err != nil {
			fmt.Println(err)
			continue
		}
		fmt.Println(row.Result()[0].Values, "with event", booked.Result().ID)
	}
	fmt.Println(must(db.Execute(ctx, driver.Statement{SQL: "SELECT name FROM guests", ReadOnly: true})).Values)
	// Output:
	// [[first]] with event 1
	// events: version conflict: asset "1A" is at version 1, expected 0
	// [[first]]
}
