package railtest

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/ledger"
)

// pollInterval is how often a pending refund is asked about.
const pollInterval = 100 * time.Millisecond

// payment is one proof with one charge, kept as billing would keep them.
type payment struct {
	Provider
	proof         billing.Proof
	authorization ledger.Authorization
	charge        ledger.Charge
}

func newPayment(ctx context.Context, provider Provider) (*payment, error) {
	proof, err := provider.NewProof(ctx, provider.Price)
	if err != nil {
		return nil, fmt.Errorf("NewProof: %w", err)
	}
	data, err := json.Marshal(proof.Data)
	if err != nil {
		return nil, fmt.Errorf("the proof's Data: %w", err)
	}
	p := &payment{Provider: provider, proof: proof, authorization: ledger.Authorization{
		ID: billing.AuthorizationID(proof.Rail, proof.ID), Rail: proof.Rail, Payer: proof.Payer, QuoteID: proof.QuoteID,
		Kind: proof.Kind, Limit: proof.Limit, ExpiresAt: proof.ExpiresAt, Data: data,
	}}
	p.newCharge()
	return p, nil
}

func (p *payment) newCharge() {
	p.charge = ledger.Charge{
		ID: "chg_" + rand.Text(), AuthorizationID: p.authorization.ID, RequestID: rand.Text(), Resource: "/railtest",
		Payer: p.proof.Payer, Flow: ledger.FlowAuthorization, ReservedAmount: p.Price, Amount: p.Price,
		Version: 1, CreatedAt: time.Now(), UpdatedAt: time.Now(),
	}
}

// call returns the call for an operation, with the charge in the state that billing would have stored.
func (p *payment) call(operation string, state ledger.PaymentState) billing.Call {
	charge := p.charge
	charge.State = ledger.State{Payment: state, Fulfillment: ledger.FulfillmentCompleted}
	switch state {
	case ledger.PaymentReleased:
		charge.State.Fulfillment = ledger.FulfillmentFailed
	case ledger.PaymentSettling, ledger.PaymentUnknown:
		charge.Pending = ledger.OperationSettle
	case ledger.PaymentRefundPending:
		charge.Pending = ledger.OperationRefund
	}
	return billing.Call{Key: charge.ID + ":" + operation, Charge: charge, Authorization: p.authorization}
}

// quarters returns so many quarters of the price.
func (p *payment) quarters(n int64) ledger.Money {
	return ledger.Money{Currency: p.Price.Currency, Micros: p.Price.Micros / 4 * n}
}

func (p *payment) trySettle(ctx context.Context) (ledger.Settlement, error) {
	return p.Rail.Settle(ctx, p.call("settle", ledger.PaymentSettling))
}

// settle takes the money, and records and redacts as billing does.
func (p *payment) settle(ctx context.Context) error {
	settlement, err := p.trySettle(ctx)
	switch {
	case err != nil:
		return about("a settlement", err)
	case settlement.Reference == "":
		return errors.New("the settlement has no Reference")
	case settlement.Details != nil && !json.Valid(settlement.Details):
		return errors.New("the settlement's Details are not JSON")
	}
	p.charge.Settlement = &settlement
	reporter, reports := p.Rail.(billing.CaptureReporter)
	if reports {
		taken, known := reporter.Captured(settlement)
		if known {
			p.charge.Amount = taken
		}
	}
	if p.proof.Kind == ledger.KindSingle {
		redacted := p.Rail.Redact(p.authorization.Data)
		if redacted != nil {
			p.authorization.Data = redacted
		}
	}
	return nil
}

func (p *payment) release(ctx context.Context) error {
	return about("a release", p.Rail.Release(ctx, p.call("release", ledger.PaymentReleased)))
}

func (p *payment) refund(ctx context.Context) error {
	call := p.call("refund", ledger.PaymentRefundPending)
	return about("a refund", untilDecided(ctx, func(reference string) (string, error) {
		call.Charge.RefundReference = reference
		return p.Rail.Refund(ctx, call)
	}))
}

func (p *payment) refundPart(ctx context.Context, refunder billing.PartRefunder, number int, amount ledger.Money) error {
	call := p.call(fmt.Sprintf("refund:%032x", number), ledger.PaymentSettled)
	return about("a partial refund", untilDecided(ctx, func(reference string) (string, error) {
		return refunder.RefundPart(ctx, billing.RefundCall{Call: call, Amount: amount, Reference: reference})
	}))
}

// untilDecided repeats a refund while it is pending, giving it the reference of its last answer.
func untilDecided(ctx context.Context, ask func(reference string) (string, error)) error {
	reference, err := ask("")
	for errors.Is(err, billing.ErrRefundPending) {
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pollInterval):
		}
		reference, err = ask(reference)
	}
	return err
}

func (p *payment) wantKept(ctx context.Context, want ledger.Money) error {
	kept, err := p.Kept(ctx, p.proof)
	if err != nil {
		return about("Kept", err)
	}
	if kept.Micros != want.Micros {
		return fmt.Errorf("the provider has kept %s, but the ledger would say %s", kept, want)
	}
	return nil
}

// wantFound looks the charge up without its settlement, as after a Settle whose answer was lost.
func (p *payment) wantFound(ctx context.Context, want billing.Found) error {
	call := p.call("lookup", ledger.PaymentUnknown)
	call.Charge.Settlement = nil
	found, err := p.Rail.Lookup(ctx, call)
	switch {
	case err != nil:
		return about("a lookup", err)
	case found.Status != want:
		return fmt.Errorf("a lookup found %q, not %q", found.Status, want)
	case want == billing.FoundSettled && found.Settlement.Reference != p.charge.Settlement.Reference:
		return fmt.Errorf("a lookup found the settlement %q, not %q", found.Settlement.Reference, p.charge.Settlement.Reference)
	}
	return nil
}

func about(what string, err error) error {
	if err != nil {
		return fmt.Errorf("%s failed: %w", what, err)
	}
	return nil
}
