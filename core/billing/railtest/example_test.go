package railtest_test

import (
	"context"
	"testing"

	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/billing/billingtest"
	"github.com/daybook/daybook/core/billing/railtest"
	"github.com/daybook/daybook/core/ledger"
)

// This is the body of a test function.
func ExampleRun() {
	var t *testing.T // the test's own

	railtest.Run(t, func(*testing.T) railtest.Provider {
		rail := &billingtest.Rail{} // Your rail, on a fake of its provider or on the sandbox.
		return railtest.Provider{
			Rail: rail,
			NewProof: func(_ context.Context, amount ledger.Money) (billing.Proof, error) {
				return billing.Proof{Rail: "card", ID: "proof", Payer: "p1", Kind: ledger.KindSingle, Limit: &amount}, nil
			},
			Kept: func(context.Context, billing.Proof) (ledger.Money, error) { return rail.Kept("USD"), nil },
		}
	})
}
