package postgres_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/dialect/postgres"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	db, err := core.Open(ctx, os.Getenv("DATABASE_URL"), core.Options{}) // postgres://app:secret@localhost/shop
	check(err)
	defer db.Close()
	store, err := events.Open(ctx, db, events.Options{})
	check(err)

	event, err := store.Append(ctx, events.Input{
		AssetType: "order", AssetID: "order-1", Type: "placed", Data: map[string]int{"cents": 1200}, Actor: events.User("u1"),
	})
	check(err)
	fmt.Println(event.AssetID, event.Version, string(event.Data))
	// Output: order-1 1 {"cents":1200}
}

func ExampleNew() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	check(err)
	defer pool.Close()

	db := core.New(postgres.New(pool), postgres.Dialect(), core.Options{})
	check(db.Close())
	fmt.Println("the pool is still open:", pool.Ping(ctx) == nil)
	// Output: the pool is still open: true
}

func ExampleTx() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	check(err)
	defer pool.Close()
	db := core.New(postgres.New(pool), postgres.Dialect(), core.Options{})
	defer db.Close()
	store, err := events.Open(ctx, db, events.Options{})
	check(err)
	_, err = pool.Exec(ctx, "CREATE TABLE customers (id text PRIMARY KEY)")
	check(err)

	// The row and the event commit together, or neither does.
	err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "INSERT INTO customers VALUES ('c1')"); err != nil {
			return err
		}
		_, err := store.WithTx(postgres.Tx(tx)).Append(ctx, events.Input{
			AssetType: "customer", AssetID: "c1", Type: "joined", Data: struct{}{}, Actor: events.System("signup"),
		})
		return err
	})
	check(err)
	fmt.Println(store.Version(ctx, "c1"))
	// Output: 1 <nil>
}
