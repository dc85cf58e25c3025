package stripe_test

import (
	"context"
	"log"
	"os"

	stripego "github.com/stripe/stripe-go/v85"

	"github.com/daybook/daybook/contrib/stripe"
	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/ledger"
)

// This example would call Stripe, so the tests only compile it.
func Example() {
	ctx := context.Background()
	db := must(core.Open(ctx, "sqlite:ledger.db", core.Options{}))
	defer db.Close()
	books := must(ledger.Open(ctx, db, ledger.Options{}))
	paymentIntentID, customerID := "pi_123", "cus_123"

	rail := must(stripe.New("stripe", stripego.NewClient(os.Getenv("STRIPE_API_KEY"))))
	biller := must(billing.New(books, billing.Options{Rails: map[string]billing.Rail{"stripe": rail}}))

	proof := must(rail.Verify(ctx, paymentIntentID, customerID))
	request := billing.Request{Proof: proof, Resource: "/render", Price: must(ledger.ParseMoney("5 USD")), Variable: true}
	charge := must(biller.Serve(ctx, request, func(ctx context.Context, work *billing.Work) error {
		return work.Complete(ctx, billing.Completion{Amount: new(must(ledger.ParseMoney("1.234567 USD")))})
	}))
	log.Print(charge.Amount) // 1.24 USD, and the rest of the hold is freed
}
