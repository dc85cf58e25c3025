package postgres_test

import (
	"context"
	"fmt"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/dialect/postgres"
)

func ExampleConfigure() {
	ctx := context.Background()
	config, err := pgxpool.ParseConfig(os.Getenv("DATABASE_URL"))
	check(err)
	postgres.Configure(config)
	pool, err := pgxpool.NewWithConfig(ctx, config)
	check(err)
	defer pool.Close()

	db := core.New(postgres.New(pool), postgres.Dialect(), core.Options{})
	fmt.Println(db.Close())
	// Output: <nil>
}

// Here one server plays both parts.
func Example_standby() {
	ctx := context.Background()
	openLog := func(url string) (*core.DB, *events.Store) {
		db, err := core.Open(ctx, url, core.Options{})
		check(err)
		store, err := events.Open(ctx, db, events.Options{TablePrefix: "shop_"})
		check(err)
		return db, store
	}
	primaryDB, primary := openLog(os.Getenv("DATABASE_URL"))
	defer primaryDB.Close()
	standbyDB, standby := openLog(os.Getenv("DATABASE_URL"))
	defer standbyDB.Close()
	placed := events.Input{AssetType: "order", AssetID: "order-1", Type: "placed", Data: 1200, Actor: events.User("u1")}

	event, err := primary.Append(ctx, placed)
	check(err)
	check(standby.WaitID(ctx, event.ID))
	history, err := standby.List(ctx, "order-1", 0)
	check(err)
	fmt.Println(len(history))
	// Output: 1
}
