package aggregate_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/aggregate"
	"github.com/daybook/daybook/core/events"
	_ "github.com/daybook/daybook/dialect/sqlite"
)

var errSoldOut = errors.New("sold out")

var (
	schema     events.Schema
	stockMoved = events.Define[int](&schema, "stock.moved")
)

type Stock struct{ Units int }

func apply(s Stock, e events.Event) (Stock, error) {
	units, err := stockMoved.Decode(e)
	return Stock{s.Units + units}, err
}

func moved(units int) events.Input {
	return stockMoved.Input("", "", units, events.System("shop"))
}

func move(units int) func(Stock) ([]events.Input, error) {
	return func(s Stock) ([]events.Input, error) {
		if s.Units+units < 0 {
			return nil, errSoldOut
		}
		return []events.Input{moved(units)}, nil
	}
}

func Example() {
	ctx := context.Background()
	db, err := core.Open(ctx, "memory:", core.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer db.Close()
	store, err := events.Open(ctx, db, events.Options{Schema: &schema})
	if err != nil {
		log.Panic(err)
	}

	shelves, err := aggregate.New(store, aggregate.Options[Stock]{AssetType: "stock", Apply: apply, SnapshotEvery: 100})
	if err != nil {
		log.Panic(err)
	}
	for _, units := range []int{5, -3, -3} {
		stock, _, err := shelves.Update(ctx, "kettle", move(units))
		fmt.Println(stock.Units, err)
	}

	// The second call is not decided again, and gets the first one's answer.
	for range 2 {
		stock, stored, err := shelves.UpdateOnce(ctx, "kettle", "request-17", move(-2))
		fmt.Println(stock.Units, stored[0].Version, err)
	}
	// Output:
	// 5 <nil>
	// 2 <nil>
	// 0 sold out
	// 0 3 <nil>
	// 0 3 <nil>
}
