package billing

import (
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/core/ledger"
)

// RefundInput is a part of a charge to refund.
type RefundInput struct {
	ChargeID, Key string // a repeated key refunds once
	Amount        ledger.Money
}

// RefundPart returns some of a settled charge's money, and gives the charge as it
// then stands: its Amount is what remains paid. Together, a charge's refunds never
// pass what it paid. The rail must be a [PartRefunder], and the ledger needs its
// newer tables; see [ledger.Ledger.BeginRefund], which also lists the refusals.
//
// A refund that the provider refuses is [ErrRefundRejected], and leaves the charge
// paid; to try again, use another key. After [ErrRefundPending] or a [*PaymentError],
// the refund stays pending until this call is repeated or [Biller.Reconcile] finishes it.
func (b *Biller) RefundPart(ctx context.Context, in RefundInput) (ledger.Charge, error) {
	p, err := b.resumePartRefund(ctx, in.ChargeID)
	if err != nil {
		return ledger.Charge{}, err
	}
	if err := p.checkRefundable(in.Amount); err != nil {
		return p.charge, err
	}
	begun, err := b.ledger.BeginRefund(ctx, ledger.RefundInput{ChargeID: in.ChargeID, Key: in.Key, Amount: in.Amount})
	if err != nil {
		return p.charge, err
	}
	p.charge = begun.Charge
	switch begun.Refund.State {
	case ledger.RefundRejected:
		err = ErrRefundRejected
	case ledger.RefundPending:
		_, err = p.refundPart(ctx, begun.Refund)
	}
	return p.charge, err
}

// partRefunding is a payment whose rail can refund in part.
type partRefunding struct {
	*payment
	refunder PartRefunder
}

func (b *Biller) resumePartRefund(ctx context.Context, chargeID string) (partRefunding, error) {
	charge, err := b.ledger.GetCharge(confirmed(ctx), chargeID)
	if err != nil {
		return partRefunding{}, err
	}
	p, err := b.resume(ctx, charge)
	if err != nil {
		return partRefunding{}, err
	}
	refunder, ok := p.rail.(PartRefunder)
	if !ok || !p.rail.CanRefund() {
		return partRefunding{}, fmt.Errorf("%w: the rail %q has no partial refunds", ErrCannotRefund, p.authorization.Rail)
	}
	return partRefunding{p, refunder}, nil
}

func (p partRefunding) checkRefundable(amount ledger.Money) error {
	// A refund would take the charge from under its request, which may yet have to return all of it.
	if working(p.charge.State) {
		return fmt.Errorf("%w: charge %q is %s, and its work has not ended", ledger.ErrInvalidTransition, p.charge.ID, p.charge.State)
	}
	// Rounding would refund more or less than the caller said.
	rounded, err := round(p.rail, amount)
	if err == nil && rounded != amount {
		return fmt.Errorf("%w: the rail cannot refund %s, but could refund %s", ledger.ErrInvalidAmount, amount, rounded)
	}
	return err
}

// refundPart asks the provider for a refund that is stored as pending, and returns it with the answer recorded.
func (p partRefunding) refundPart(ctx context.Context, refund ledger.Refund) (ledger.Refund, error) {
	reference, answer := ask(ctx, p.payment, partRefundOperation(refund.Key), func(ctx context.Context, call Call) (string, error) {
		return p.refunder.RefundPart(ctx, RefundCall{Call: call, Amount: refund.Amount, Reference: refund.Reference})
	})
	outcome := ledger.RefundOutcome{ChargeID: refund.ChargeID, Key: refund.Key, Reference: reference}
	switch {
	case answer == nil:
		outcome.State = ledger.RefundSucceeded
	case errors.Is(answer, ErrRejected):
		outcome.State = ledger.RefundRejected
	case errors.Is(answer, ErrRefundPending):
		outcome.State = ledger.RefundPending
	default:
		return refund, p.failure(CodePaymentOutcomeUnknown, answer)
	}

	ctx, cancel := p.biller.detach(ctx)
	defer cancel()
	finished, err := p.biller.ledger.FinishRefund(ctx, outcome)
	if err != nil {
		return refund, p.failure(CodePaymentOutcomeUnknown, err)
	}
	p.charge = finished.Charge

	// Another call may have had the outcome while this one heard "pending".
	switch finished.Refund.State {
	case ledger.RefundSucceeded:
		return finished.Refund, nil
	case ledger.RefundRejected:
		if outcome.State == ledger.RefundPending {
			return finished.Refund, ErrRefundRejected
		}
		return finished.Refund, fmt.Errorf("%w: %w", ErrRefundRejected, answer)
	}
	return finished.Refund, answer
}
