package billing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/daybook/daybook/core/ledger"
)

// payment moves one charge. Every write names the version that it last saw, and
// the provider is called only after the write that announces the call.
type payment struct {
	biller        *Biller
	rail          Rail
	charge        ledger.Charge
	authorization ledger.Authorization

	releaseErr error // why the provider did not hear of the release
}

// pendingAfter is the outstanding operation that a move to each state leaves. Others keep what they had.
var pendingAfter = map[ledger.PaymentState]ledger.Operation{
	ledger.PaymentSettling:      ledger.OperationSettle,
	ledger.PaymentRefundPending: ledger.OperationRefund,
	ledger.PaymentSettled:       "",
	ledger.PaymentFailed:        "",
	ledger.PaymentRefunded:      "",
	ledger.PaymentReleased:      "",
}

// move writes t. An axis that t.To leaves empty stays put.
func (p *payment) move(ctx context.Context, t ledger.Transition) error {
	from := p.charge.State
	t.ChargeID, t.From, t.IfVersion = p.charge.ID, from, p.charge.Version
	t.To = ledger.State{Payment: cmp.Or(t.To.Payment, from.Payment), Fulfillment: cmp.Or(t.To.Fulfillment, from.Fulfillment)}
	if pending, ok := pendingAfter[t.To.Payment]; ok {
		t.Pending = &pending
	}
	// A released proof may be presented again, so it is not spent.
	if p.authorization.Kind == ledger.KindSingle && !from.Terminal() && t.To.Terminal() && t.To.Payment != ledger.PaymentReleased {
		if redacted := p.rail.Redact(slices.Clone(p.authorization.Data)); redacted != nil {
			t.AuthorizationData = redacted
		}
	}

	ctx, cancel := p.biller.detach(ctx)
	defer cancel()
	moved, err := p.biller.ledger.TransitionCharge(ctx, t)
	if _, refused := errors.AsType[*ledger.RefusedError](err); refused {
		return fmt.Errorf("%w: %w", ErrTransitionConflict, err)
	}
	if err == nil {
		p.charge, p.authorization = moved.Charge, moved.Authorization
	}
	return err
}

// to returns a move with no patch.
func to(payment ledger.PaymentState, work ledger.FulfillmentState) ledger.Transition {
	return ledger.Transition{To: ledger.State{Payment: payment, Fulfillment: work}}
}

func (p *payment) completed() bool { return p.charge.State.Fulfillment == ledger.FulfillmentCompleted }

// ended returns the fulfillment of work that will go no further.
func (p *payment) ended() ledger.FulfillmentState {
	if p.completed() {
		return ledger.FulfillmentCompleted
	}
	return ledger.FulfillmentFailed
}

// ask makes one call to the provider.
func ask[T any](ctx context.Context, p *payment, operation string, call func(context.Context, Call) (T, error)) (T, error) {
	ctx, cancel := p.biller.detach(ctx)
	defer cancel()
	return call(ctx, Call{Key: p.charge.ID + ":" + operation, Charge: p.charge, Authorization: p.authorization})
}

func (p *payment) failure(code Code, causes ...error) error {
	return &PaymentError{Code: code, Charge: new(p.charge), Err: errors.Join(causes...)}
}

// collect ends the authorization flow for work that is done.
func (p *payment) collect(ctx context.Context) error {
	if p.charge.Amount.Micros == 0 {
		return p.release(ctx, ledger.FulfillmentCompleted)
	}
	return p.settle(ctx, ledger.FulfillmentCompleted, p.rail.Settle)
}

func (p *payment) settle(ctx context.Context, work ledger.FulfillmentState, take func(context.Context, Call) (ledger.Settlement, error)) error {
	if err := p.move(ctx, to(ledger.PaymentSettling, work)); err != nil {
		return err
	}
	switch settlement, err := ask(ctx, p, "settle", take); {
	case errors.Is(err, ErrRejected):
		if moveErr := p.move(ctx, to(ledger.PaymentFailed, "")); moveErr != nil {
			// Left as it is, the charge may yet be settled by a reconciler.
			return p.failure(CodePaymentOutcomeUnknown, err, moveErr)
		}
		return p.failure(CodeSettlementRejected, err)
	case err != nil:
		return p.failure(CodePaymentOutcomeUnknown, err, p.move(ctx, to(ledger.PaymentUnknown, "")))
	default:
		if err := p.move(ctx, ledger.Transition{To: ledger.State{Payment: ledger.PaymentSettled}, Settlement: &settlement}); err != nil {
			return p.failure(CodePaymentOutcomeUnknown, err)
		}
		return nil
	}
}

// refund asks for the money back. found, if set, is a settlement that the charge does not have yet.
func (p *payment) refund(ctx context.Context, found *ledger.Settlement) error {
	if !p.rail.CanRefund() {
		return ErrCannotRefund
	}
	if p.charge.State.Payment != ledger.PaymentRefundPending {
		intent := to(ledger.PaymentRefundPending, p.ended())
		intent.Settlement = found
		if err := p.move(ctx, intent); err != nil {
			return err
		}
	}
	switch reference, err := ask(ctx, p, "refund", p.rail.Refund); {
	case errors.Is(err, ErrRejected):
		return fmt.Errorf("%w: %w", ErrRefundRejected, err)
	case err != nil:
		return p.failure(CodePaymentOutcomeUnknown, err, p.move(ctx, to(ledger.PaymentUnknown, "")))
	default:
		return p.move(ctx, ledger.Transition{To: ledger.State{Payment: ledger.PaymentRefunded}, RefundReference: reference})
	}
}

// giveBack refunds money that was taken for work that was not done. Where the
// rail cannot, it leaves the charge settled/failed for a person to see to.
func (p *payment) giveBack(ctx context.Context, found *ledger.Settlement) error {
	if p.rail.CanRefund() {
		return p.refund(ctx, found)
	}
	owed := to(ledger.PaymentSettled, ledger.FulfillmentFailed)
	owed.Settlement = found
	if err := p.move(ctx, owed); err != nil {
		return err
	}
	return ErrCannotRefund
}

func (p *payment) release(ctx context.Context, work ledger.FulfillmentState) error {
	if err := p.move(ctx, to(ledger.PaymentReleased, work)); err != nil {
		return err
	}
	if _, err := ask(ctx, p, "release", func(ctx context.Context, call Call) (struct{}, error) {
		return struct{}{}, p.rail.Release(ctx, call)
	}); err != nil {
		p.releaseErr = fmt.Errorf("billing: telling the provider of the release: %w", err)
	}
	return nil
}
