package events_test

import (
	"context"
	"fmt"

	"github.com/daybook/daybook/core/events"
)

type (
	Paid struct {
		Cents    int64
		Currency string
	}
	PaidInEuros struct{ Euros int64 }
	Refunded    struct{ Reason string }
)

var (
	payments events.Schema
	refunded = events.Define[Refunded](&payments, "refunded")
	paid     = events.Define[Paid](&payments, "paid.v2")
	paidV1   = events.Upcast(paid, "paid", func(old PaidInEuros) (Paid, error) {
		return Paid{Cents: 100 * old.Euros, Currency: "EUR"}, nil
	})
)

func ExampleUpcast() {
	ctx := context.Background()
	db, _ := openLog(ctx)
	defer db.Close()

	store := must(events.Open(ctx, db, events.Options{Schema: &payments}))
	must(store.AppendAll(ctx, []events.Input{
		paidV1.Input("invoice", "i-1", PaidInEuros{Euros: 12}, events.User("u-1")),
		paid.Input("invoice", "i-2", Paid{Cents: 950, Currency: "USD"}, events.User("u-2")),
		refunded.Input("invoice", "i-1", Refunded{Reason: "paid twice"}, events.User("u-1")),
	}))

	for _, e := range must(store.ListAll(ctx, events.ListOptions{})) {
		switch payload := must(payments.Decode(e)).(type) {
		case Paid:
			fmt.Println(e.AssetID, "paid", payload.Cents, payload.Currency)
		case Refunded:
			fmt.Println(e.AssetID, "refunded:", payload.Reason)
		case events.Tombstone:
			fmt.Println(e.AssetID, "was erased")
		}
	}
	// Output:
	// i-1 paid 1200 EUR
	// i-2 paid 950 USD
	// i-1 refunded: paid twice
}
