package billingtest_test

import (
	"context"
	"fmt"
	"log"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/billing/billingtest"
	"github.com/daybook/daybook/core/ledger"
	_ "github.com/daybook/daybook/dialect/sqlite"
)

// The provider declines the first payment, and takes the second.
func ExampleRail_Next() {
	ctx := context.Background()
	db, err := core.Open(ctx, "memory:", core.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer db.Close()
	books, err := ledger.Open(ctx, db, ledger.Options{})
	if err != nil {
		log.Panic(err)
	}
	rail := &billingtest.Rail{}
	biller, err := billing.New(books, billing.Options{Rails: map[string]billing.Rail{"card": rail}})
	if err != nil {
		log.Panic(err)
	}

	rail.Next(billingtest.Settle, billingtest.Reject)
	request := billing.Request{
		Proof:    billing.Proof{Rail: "card", ID: "mandate-1", Payer: "customer-1", Kind: ledger.KindReusable, Uncapped: true},
		Resource: "/search", Price: ledger.Money{Currency: "USD", Micros: 250_000},
	}
	for range 2 {
		_, err := biller.Serve(ctx, request, func(context.Context, *billing.Work) error { return nil })
		fmt.Println("paid:", err == nil, "kept:", rail.Kept("USD"))
	}
	// Output:
	// paid: false kept: 0.00 USD
	// paid: true kept: 0.25 USD
}
