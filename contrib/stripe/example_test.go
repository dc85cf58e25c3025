package stripe_test

import (
	"context"
	"fmt"
	"time"

	"github.com/daybook/daybook/contrib/stripe"
	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/ledger"
)

func Example() {
	// These lines stand in for Stripe, where a customer's card has a hold of 5 USD.
	// A service makes its client with NewClient of stripe-go, and gets both IDs from its checkout.
	provider := newFake()
	server := provider.start()
	defer server.Close()
	client := clientFor(server)
	paymentIntentID, customerID := provider.authorize(500, "usd", time.Now().Add(week)), customer

	ctx := context.Background()
	db := must(core.Open(ctx, "memory:", core.Options{}))
	defer db.Close()
	books := must(ledger.Open(ctx, db, ledger.Options{}))

	rail := must(stripe.New("stripe", client))
	biller := must(billing.New(books, billing.Options{Rails: map[string]billing.Rail{"stripe": rail}}))

	proof := must(rail.Verify(ctx, paymentIntentID, customerID))
	request := billing.Request{Proof: proof, Resource: "/render", Price: must(ledger.ParseMoney("5 USD")), Variable: true}
	charge := must(biller.Serve(ctx, request, func(ctx context.Context, work *billing.Work) error {
		return work.Complete(ctx, billing.Completion{Amount: new(must(ledger.ParseMoney("1.234567 USD")))})
	}))
	fmt.Println(charge.Amount) // The rest of the hold is freed.
	// Output: 1.24 USD
}
