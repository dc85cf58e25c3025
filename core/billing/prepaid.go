package billing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/ledger"
)

// Money that moved during verification belongs to exactly one charge: the one whose
// commit takes the settlement's claim in scopeSpent. That is the charge of the call
// that it pays for, or else one that is made only to return it. So however two calls
// with one proof overlap, one cannot be served on the money that the other returns.

// unusedInfix follows the ID of a proof's authorization in that of an authorization which holds one of its unused payments.
const unusedInfix = ":unused:"

// proofAuthorizationID returns the ID by which the rail knows an authorization.
func proofAuthorizationID(id string) string {
	id, _, _ = strings.Cut(id, unusedInfix)
	return id
}

var errUsed = errors.New("its payment has been used or returned")

func errSpent() error { return &PaymentError{Code: CodeProofAlreadyUsed, Err: errUsed} }

// acceptPrepaid records the settlement that the charge was created with.
func (p *payment) acceptPrepaid(ctx context.Context) error {
	if err := p.move(ctx, to(ledger.PaymentSettling, "")); err != nil {
		return err
	}
	if err := p.move(ctx, p.toPaid(ledger.PaymentSettled, "", p.charge.Settlement)); err != nil {
		return p.failure(CodePaymentOutcomeUnknown, err)
	}
	return nil
}

// checkUnused refuses a settlement that belongs to a charge which took no claim on it:
// one that was paid through Settle, or that the first release of this package created.
func (b *Biller) checkUnused(ctx context.Context, r *Request) error {
	p := b.unstored(r)
	reference := r.Proof.Settlement.Reference
	earlier, err := b.ledger.FindSettlement(confirmed(ctx), p.authorization.ID, reference)
	switch {
	case errors.Is(err, ledger.ErrNotFound):
		return nil
	case err != nil:
		return err
	case earlier.Settlement != nil:
		return errSpent()
	case !earlier.State.Terminal() && r.Proof.Kind == ledger.KindSingle:
		return errSpent()
	case !earlier.State.Terminal():
		return &PaymentError{Code: CodeRequestInProgress, Err: fmt.Errorf("the payment may be that of charge %q", earlier.ID)}
	}

	// A charge ended without saying which payment it gave back. Only the provider knows whether this one is still there.
	p.authorization, err = b.ledger.GetAuthorization(confirmed(ctx), p.authorization.ID)
	if err != nil {
		return err
	}
	return p.checkNotReturned(ctx, earlier)
}

// checkNotReturned asks the provider whether an unstored payment is one that an earlier charge gave back.
func (p *payment) checkNotReturned(ctx context.Context, earlier ledger.Charge) error {
	reference := p.charge.Settlement.Reference
	found, err := p.find(ctx)
	switch {
	case err != nil:
		return err
	case found.Status == FoundRefunded:
		return errSpent()
	case found.Status == FoundSettled && found.Settlement.Reference == reference:
		return nil
	}

	// A rail that looks up by charge knows nothing of one that was never stored, but it knows the earlier one.
	ended := &payment{biller: p.biller, rail: p.rail, charge: earlier, authorization: p.authorization}
	found, err = ended.find(ctx)
	if err != nil || found.Status != FoundRefunded {
		return err
	}
	p.biller.warn(ctx, earlier.ID, fmt.Errorf("billing: settlement %q is taken to be the one that this charge returned, since the rail cannot tell", reference))
	return errSpent()
}

// find looks up the charge's money. A lookup without an answer is [CodePaymentOutcomeUnknown].
func (p *payment) find(ctx context.Context) (Finding, error) {
	found, err := ask(ctx, p, "lookup", p.rail.Lookup)
	if err == nil {
		err = found.check()
	}
	if err != nil {
		return found, &PaymentError{Code: CodePaymentOutcomeUnknown, Err: err}
	}
	return found, nil
}

// amountPaid returns what a prepaid request moved, or false if there is no safe guess.
func amountPaid(r *Request) (ledger.Money, bool) {
	limit := r.Proof.Limit
	switch {
	case r.Proof.Paid != nil:
		return *r.Proof.Paid, true
	case limit == nil:
		return r.Price, true
	case limit.Currency != r.Price.Currency:
		// A reusable proof's limit is for many payments, so refunding it could return more than this one.
		return *limit, r.Proof.Kind == ledger.KindSingle
	case limit.Micros < r.Price.Micros:
		return *limit, true
	}
	return r.Price, true
}

// unstored describes the payment of a prepaid request that has no charge.
func (b *Biller) unstored(r *Request) *payment {
	proof := &r.Proof
	id := AuthorizationID(proof.Rail, proof.ID)
	paid, _ := amountPaid(r)
	return &payment{
		biller: b, rail: b.rails[proof.Rail],
		authorization: ledger.Authorization{ID: id, Rail: proof.Rail, Payer: proof.Payer, QuoteID: proof.QuoteID},
		charge: ledger.Charge{
			ID: unusedChargeID(id, proof.Settlement.Reference), AuthorizationID: id, RequestID: r.ID, Resource: r.Resource,
			Payer: proof.Payer, Flow: ledger.FlowUpfront, ReservedAmount: paid, Amount: paid, Settlement: proof.Settlement,
		},
	}
}

// returnRefused gives back the money of a prepaid request that got no charge, unless it is another charge's.
func (b *Biller) returnRefused(ctx context.Context, r *Request) (ledger.Charge, error) {
	p := b.unstored(r)
	if p.rail == nil {
		return ledger.Charge{}, ErrUnrecorded
	}
	data, err := check.JSON("Proof.Data", r.Proof.Data)
	if err := cmp.Or(err, check.Name("Proof.ID", r.Proof.ID)); err != nil {
		return ledger.Charge{}, fmt.Errorf("%w: %w", ErrUnrecorded, err)
	}
	p.authorization.Data = data

	checkCtx, cancel := b.detach(ctx)
	defer cancel()
	err = b.checkUnused(checkCtx, r)
	switch {
	case errors.Is(err, errUsed):
		return ledger.Charge{}, nil
	case err != nil:
		return ledger.Charge{}, fmt.Errorf("%w: %w", ErrUnrecorded, err)
	}
	_, known := amountPaid(r)
	_, reported := reportedCapture(p.rail, *r.Proof.Settlement)
	if !known && !reported {
		return ledger.Charge{}, fmt.Errorf("%w: the price and the limit differ in currency, so Proof.Paid must say what was paid", ErrUnrecorded)
	}
	return p.returnUnused(ctx, *r.Proof.Settlement)
}

// returnUnused records a settlement that paid for nothing as a charge that is settled/failed,
// and refunds that. It returns the zero Charge if another charge has the settlement.
//
// The charge gets an authorization of its own, since the proof's may be expired, used up or
// another payer's. It is refunded and not released, because a rail may take a release to
// be about the whole proof, which may be paying for another call.
func (p *payment) returnUnused(ctx context.Context, settlement ledger.Settlement) (ledger.Charge, error) {
	l, proof := p.biller.ledger, p.authorization
	key := settlementKey(proof.ID, settlement.Reference)
	authorizationID := proof.ID + unusedInfix + key
	chargeID := unusedChargeID(proof.ID, settlement.Reference)
	failed := func(payment ledger.PaymentState) ledger.State {
		return ledger.State{Payment: payment, Fulfillment: ledger.FulfillmentFailed}
	}

	settled := l.StageTransitionCharge(ledger.Transition{
		ChargeID: chargeID, From: failed(ledger.PaymentSettling), To: failed(ledger.PaymentSettled), Settlement: &settlement,
	})
	err := p.biller.commit(ctx,
		l.StageClaim(scopeSpent, key, forever),
		l.StageOpenAuthorization(ledger.AuthorizationInput{
			ID: authorizationID, Rail: proof.Rail, Payer: proof.Payer, QuoteID: proof.QuoteID,
			Kind: ledger.KindSingle, Uncapped: true, Data: proof.Data,
		}),
		l.StageCreateCharge(ledger.ChargeInput{
			ID: chargeID, AuthorizationID: authorizationID, RequestID: p.charge.RequestID, Resource: p.charge.Resource, Payer: proof.Payer,
			Flow: ledger.FlowUpfront, Amount: captured(p.rail, settlement, p.charge.Amount), Fulfillment: ledger.FulfillmentFailed,
		}),
		l.StageTransitionCharge(ledger.Transition{ChargeID: chargeID, From: failed(ledger.PaymentReserved), To: failed(ledger.PaymentSettling)}),
		settled,
	)
	refused, ok := errors.AsType[*ledger.RefusedError](err)
	switch {
	case ok && refused.Status == ledger.StatusExists:
		return ledger.Charge{}, nil
	case err != nil:
		return ledger.Charge{}, fmt.Errorf("%w: %w", ErrUnrecorded, err)
	}
	unused := &payment{biller: p.biller, rail: p.rail, charge: settled.Result().Charge, authorization: settled.Result().Authorization}
	err = unused.refund(ctx, nil)
	return unused.charge, err
}
