// Package railtest checks that a [billing.Rail] keeps the rules that billing
// relies on. Give [Run] the rail and a view of its provider, from an ordinary test.
//
// The cases move money, so use a fake or the provider's sandbox. They call the
// rail directly, and need no database.
package railtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/ledger"
)

// caseTimeout turns a hang, or a refund that stays pending, into a failure.
const caseTimeout = 2 * time.Minute

// Provider is the rail under test, and what the cases need of the provider behind it.
// Rail, NewProof and Kept are required. A case that needs anything else that is
// missing, or an optional interface that the rail lacks, is skipped and says so.
type Provider struct {
	Rail billing.Rail

	// NewProof returns a verified proof that has not been used, and allows amount. No money has moved on it.
	NewProof func(ctx context.Context, amount ledger.Money) (billing.Proof, error)

	// Kept returns what the provider has taken on a proof, less what it has returned.
	// It must ask the provider, and not the rail.
	Kept func(ctx context.Context, proof billing.Proof) (ledger.Money, error)

	// Held reports whether the provider still holds money for a proof.
	Held func(ctx context.Context, proof billing.Proof) (bool, error)

	// Decline makes the provider refuse to take money on a proof.
	Decline func(ctx context.Context, proof billing.Proof) error

	// ForgetKeys makes the provider forget its idempotency keys, as many do after a day.
	ForgetKeys func(ctx context.Context) error

	// Price is what the cases charge. The provider must be able to move a quarter of it exactly. Default: 4 USD.
	Price ledger.Money
}

// Factory is called for each case, and releases what it opens with t.Cleanup.
type Factory func(t *testing.T) Provider

// Run runs every case against the rail, each as a subtest.
func Run(t *testing.T, factory Factory) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			err := c.check(t.Context(), factory(t))
			if errors.Is(err, errSkipped) {
				t.Skip(err)
			}
			if err != nil {
				t.Fatal(err)
			}
		})
	}
}

var errSkipped = errors.New("skipped")

func skip(reason string) error { return fmt.Errorf("%w: %s", errSkipped, reason) }

type testCase struct {
	name string
	run  func(ctx context.Context, p *payment) error
}

func (c testCase) check(ctx context.Context, provider Provider) error {
	if provider.Rail == nil || provider.NewProof == nil || provider.Kept == nil {
		return errors.New("a Provider needs Rail, NewProof and Kept")
	}
	provider.Price = cmp.Or(provider.Price, ledger.Money{Currency: "USD", Micros: 4_000_000})
	ctx, cancel := context.WithTimeout(ctx, caseTimeout)
	defer cancel()
	p, err := newPayment(ctx, provider)
	if err != nil {
		return err
	}
	return c.run(ctx, p)
}
