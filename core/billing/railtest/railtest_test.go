package railtest

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/billing/billingtest"
	"github.com/daybook/daybook/core/ledger"
)

// brokenRail is the test rail with one flaw.
type brokenRail struct {
	*billingtest.Rail
	flaw     string
	released bool
	epoch    string // what its keys end with
}

func (r *brokenRail) Settle(ctx context.Context, call billing.Call) (ledger.Settlement, error) {
	call.Key += r.epoch
	switch {
	case r.flaw == "ignores keys":
		call.Key = rand.Text()
	case r.flaw == "takes the hold":
		call.Charge.Amount = call.Charge.ReservedAmount
	case r.flaw == "rounds in secret":
		call.Charge.Amount.Micros = (call.Charge.Amount.Micros + 9_999) / 10_000 * 10_000
	case r.flaw == "rejects without an answer" && ctx.Err() != nil, r.flaw == "cancels its proof" && r.released:
		return ledger.Settlement{}, billing.ErrRejected
	}
	settlement, err := r.Rail.Settle(ctx, call)
	if r.flaw == "hides a rejection" && err != nil {
		err = errors.New("declined")
	}
	return settlement, err
}

func (r *brokenRail) Release(ctx context.Context, call billing.Call) error {
	r.released = r.flaw != "keeps its hold"
	return r.Rail.Release(ctx, call)
}

func (r *brokenRail) Refund(ctx context.Context, call billing.Call) (string, error) {
	switch r.flaw {
	case "refunds twice":
		call.Key = rand.Text()
	case "refunds the parts again":
		call.Charge.Amount = call.Charge.ReservedAmount
	}
	return r.Rail.Refund(ctx, call)
}

func (r *brokenRail) Lookup(ctx context.Context, call billing.Call) (billing.Finding, error) {
	if r.flaw == "finds nothing" {
		call.Charge.ID = "another"
	}
	return r.Rail.Lookup(ctx, call)
}

func providerWith(flaw string) Provider {
	rail := &brokenRail{Rail: &billingtest.Rail{}, flaw: flaw}
	return Provider{
		Rail: rail,
		NewProof: func(_ context.Context, amount ledger.Money) (billing.Proof, error) {
			return billing.Proof{Rail: "card", ID: "proof", Payer: "p1", Kind: ledger.KindSingle, Limit: &amount}, nil
		},
		Kept: func(context.Context, billing.Proof) (ledger.Money, error) { return rail.Kept("USD"), nil },
		Held: func(context.Context, billing.Proof) (bool, error) { return !rail.released, nil },
		Decline: func(context.Context, billing.Proof) error {
			rail.Next(billingtest.Settle, billingtest.Reject)
			return nil
		},
		ForgetKeys: func(context.Context) error {
			if flaw == "trusts old keys" {
				rail.epoch += "+"
			}
			return nil
		},
	}
}

func TestEachFlawFailsTheCaseThatNamesIt(t *testing.T) {
	for flaw, want := range map[string]string{
		"takes the hold":            "not its hold",
		"rounds in secret":          "odd amount",
		"ignores keys":              "repeated key",
		"finds nothing":             "become of the money",
		"hides a rejection":         "declined",
		"rejects without an answer": "missing answer",
		"keeps its hold":            "drops the hold",
		"cancels its proof":         "released proof",
		"refunds twice":             "refunds once",
		"refunds the parts again":   "refunds parts",
		"trusts old keys":           "forgets its keys",
	} {
		c := cases[slices.IndexFunc(cases, func(c testCase) bool { return strings.Contains(c.name, want) })]
		if err := c.check(t.Context(), providerWith(flaw)); err == nil || errors.Is(err, errSkipped) {
			t.Errorf("a rail that %s got %v from %q", flaw, err, c.name)
		}
	}
}

func TestASoundRailPasses(t *testing.T) {
	Run(t, func(*testing.T) Provider { return providerWith("") })
}
