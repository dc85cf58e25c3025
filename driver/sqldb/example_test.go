package sqldb_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	_ "github.com/ncruces/go-sqlite3/driver"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/driver/sqldb"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

// A log in the program's own pool, and an append inside its own transaction.
func Example() {
	ctx := context.Background()
	pool := must(sql.Open("sqlite3", ":memory:"))
	defer pool.Close()
	pool.SetMaxOpenConns(1) // In memory, each connection would be a database of its own.

	db := core.New(sqldb.New(pool), driver.SQLite(), core.Options{})
	defer db.Close()
	store := must(events.Open(ctx, db, events.Options{}))

	tx := must(pool.BeginTx(ctx, nil))
	joined := events.Input{AssetType: "customer", AssetID: "c1", Type: "joined", Data: struct{}{}, Actor: events.System("signup")}
	fmt.Println("inside:", must(store.WithTx(sqldb.Tx(tx)).Append(ctx, joined)).Version)
	if err := tx.Rollback(); err != nil {
		log.Panic(err)
	}
	fmt.Println("after the rollback:", must(store.Version(ctx, "c1")))
	// Output:
	// inside: 1
	// after the rollback: 0
}
