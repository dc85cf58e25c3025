package matrix

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/driver/sqldb"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// A log in the program's own pool, and an append inside its own transaction.
func Example_ownPool() {
	ctx := context.Background()
	pool := must(sql.Open("sqlite", ":memory:"))
	defer pool.Close()
	pool.SetMaxOpenConns(1)

	db := core.New(sqldb.New(pool), driver.SQLite(), core.Options{})
	defer db.Close()
	store := must(events.Open(ctx, db, events.Options{}))

	tx := must(pool.Begin())
	joined := events.Input{AssetType: "customer", AssetID: "c1", Type: "joined", Data: struct{}{}, Actor: events.System("signup")}
	fmt.Println("inside:", must(store.WithTx(sqldb.Tx(tx)).Append(ctx, joined)).Version)
	fmt.Println("rolled back:", tx.Rollback() == nil, must(store.Version(ctx, "c1")))
	// Output:
	// inside: 1
	// rolled back: true 0
}
