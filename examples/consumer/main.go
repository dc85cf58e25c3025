// Consumer keeps a table of stock levels up to date from the log. Two copies
// run at once, and each event still counts exactly once.
package main

import (
	"context"
	"fmt"
	"log"

	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	_ "github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
)

type movement struct {
	Change int64 `json:"change"`
}

var (
	schema     events.Schema
	stockMoved = events.Define[movement](&schema, "stock.moved")
)

// project turns a page of events into statements, which commit together with the consumer's cursor.
func project(_ context.Context, page []events.Event) ([]driver.Statement, error) {
	var statements []driver.Statement
	for _, e := range page {
		switch e.Type {
		case stockMoved.Type():
			moved, err := stockMoved.Decode(e)
			if err != nil {
				return nil, err
			}
			statements = append(statements, driver.Statement{
				SQL: `INSERT INTO stock (item, level) VALUES (?, CAST(? AS BIGINT))
					ON CONFLICT (item) DO UPDATE SET level = stock.level + excluded.level`,
				Args: []any{e.AssetID, moved.Change},
			})
		case events.TombstoneType:
			statements = append(statements, driver.Statement{SQL: "DELETE FROM stock WHERE item = ?", Args: []any{e.AssetID}})
		}
	}
	return statements, nil
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	db, err := core.Open(ctx, "memory:", core.Options{})
	if err != nil {
		return err
	}
	defer db.Close()
	store, err := events.Open(ctx, db, events.Options{Schema: &schema})
	if err != nil {
		return err
	}
	if _, err := db.Execute(ctx, driver.Statement{SQL: "CREATE TABLE stock (item TEXT PRIMARY KEY, level BIGINT NOT NULL)"}); err != nil {
		return err
	}

	var movements []events.Input
	for range 100 {
		movements = append(movements,
			stockMoved.Input("item", "kettle", movement{+3}, events.System("deliveries")),
			stockMoved.Input("item", "kettle", movement{-1}, events.System("till")),
			stockMoved.Input("item", "mug", movement{+5}, events.System("deliveries")))
	}
	if _, err := store.AppendAll(ctx, movements); err != nil {
		return err
	}
	if err := catchUp(ctx, db, store); err != nil {
		return err
	}

	// The consumer goes on from its cursor, and learns of an erased asset by its tombstone.
	if _, err := store.Erase(ctx, "mug", events.User("u-1")); err != nil {
		return err
	}
	return catchUp(ctx, db, store)
}

// catchUp runs two copies until they reach the end of the log, and prints the table.
// A server would call store.Consume instead, which then waits for more.
func catchUp(ctx context.Context, db *core.DB, store *events.Store) error {
	var handled [2]int64
	var copies errgroup.Group
	for i := range handled {
		copies.Go(func() (err error) {
			handled[i], err = store.CatchUp(ctx, "stock-levels", project, events.ConsumeOptions{PageSize: 10})
			return err
		})
	}
	if err := copies.Wait(); err != nil {
		return err
	}
	rows, err := db.Execute(ctx, driver.Statement{SQL: "SELECT item, level FROM stock ORDER BY item", ReadOnly: true})
	if err != nil {
		return err
	}
	fmt.Printf("handled %d: %v\n", handled[0]+handled[1], rows.Values)
	return nil
}
