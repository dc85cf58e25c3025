package billing

import (
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/core/ledger"
)

// Refund returns all of a settled charge's money, and gives the charge as it then
// stands. It may be repeated, also at the same time: a refund under way is asked for
// again, and one that is done is left alone. Any other charge is [ledger.ErrInvalidTransition].
//
// After partial refunds it returns the rest. While one is pending, the ledger refuses it as busy.
func (b *Biller) Refund(ctx context.Context, chargeID string) (ledger.Charge, error) {
	charge, err := b.ledger.GetCharge(confirmed(ctx), chargeID)
	if err != nil {
		return charge, err
	}
	for charge.State.Payment != ledger.PaymentRefunded {
		if charge.State.Payment != ledger.PaymentSettled && charge.Pending != ledger.OperationRefund {
			return charge, fmt.Errorf("%w: charge %q is %s, so there is nothing to refund", ledger.ErrInvalidTransition, chargeID, charge.State)
		}
		p, err := b.resume(ctx, charge)
		if err != nil {
			return charge, err
		}
		err = p.refund(ctx, nil)
		stored, lost := conflictIn(err)
		if !lost {
			return p.charge, err
		}
		// Someone else has moved the charge, so go on from where they left it.
		charge = stored
	}
	return charge, nil
}

// refund asks for the money back. found, if set, is a settlement that the charge does not have yet.
func (p *payment) refund(ctx context.Context, found *ledger.Settlement) error {
	if !p.rail.CanRefund() {
		return ErrCannotRefund
	}
	if p.charge.State.Payment != ledger.PaymentRefundPending {
		if err := p.move(ctx, p.toPaid(ledger.PaymentRefundPending, p.ended(), found)); err != nil {
			return err
		}
	}
	reference, err := ask(ctx, p, "refund", p.rail.Refund)
	switch {
	case errors.Is(err, ErrRejected):
		return fmt.Errorf("%w: %w", ErrRefundRejected, err)
	case errors.Is(err, ErrRefundPending):
		if reference == "" || reference == p.charge.RefundReference {
			return err
		}
		if moveErr := p.move(ctx, ledger.Transition{RefundReference: reference}); moveErr != nil {
			return moveErr
		}
		return err
	case err != nil:
		moveErr := p.move(ctx, to(ledger.PaymentUnknown, ""))
		return p.failure(CodePaymentOutcomeUnknown, err, moveErr)
	}
	return p.move(ctx, ledger.Transition{To: ledger.State{Payment: ledger.PaymentRefunded}, RefundReference: reference})
}

// giveBack refunds money that was taken for work that was not done. Where the
// rail cannot, it leaves the charge settled/failed for a person to see to.
func (p *payment) giveBack(ctx context.Context, found *ledger.Settlement) error {
	if p.rail.CanRefund() {
		return p.refund(ctx, found)
	}
	if err := p.move(ctx, p.toPaid(ledger.PaymentSettled, ledger.FulfillmentFailed, found)); err != nil {
		return err
	}
	return ErrCannotRefund
}
