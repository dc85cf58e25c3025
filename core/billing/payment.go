package billing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/ledger"
)

// payment moves one charge. Every write names the version that it last saw, and
// the provider is called only after the write that announces the call.
type payment struct {
	biller        *Biller
	rail          Rail
	charge        ledger.Charge
	authorization ledger.Authorization

	hasDeadline bool  // the charge may have a claim in scopeHold
	releaseErr  error // why the provider has yet to hear of the release
	captureErr  error // why the charge's Amount is not what the provider took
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

// move writes t, with any other writes in the same commit. An axis that t.To leaves empty stays put.
func (p *payment) move(ctx context.Context, t ledger.Transition, with ...core.Write) error {
	from := p.charge.State
	t.ChargeID, t.From, t.IfVersion = p.charge.ID, from, p.charge.Version
	t.To = ledger.State{Payment: cmp.Or(t.To.Payment, from.Payment), Fulfillment: cmp.Or(t.To.Fulfillment, from.Fulfillment)}
	pending, changes := pendingAfter[t.To.Payment]
	if changes {
		t.Pending = &pending
	}
	if !from.Terminal() && p.spentAt(t.To) {
		redacted := p.rail.Redact(slices.Clone(p.authorization.Data))
		if redacted != nil {
			t.AuthorizationData = redacted
		}
	}

	moved, err := p.biller.transition(ctx, t, with)
	if err != nil {
		return p.markConflict(err)
	}
	p.charge, p.authorization = moved.Charge, moved.Authorization
	return nil
}

// spentAt reports whether a single-use proof's data is of no more use once its charge is in state s.
// After a release or a rejection the rail has yet to be told, and needs the data for that.
func (p *payment) spentAt(s ledger.State) bool {
	untold := s.Payment == ledger.PaymentReleased || s.Payment == ledger.PaymentFailed
	return p.authorization.Kind == ledger.KindSingle && s.Terminal() && !untold
}

func (b *Biller) transition(ctx context.Context, t ledger.Transition, with []core.Write) (ledger.Result, error) {
	ctx, cancel := b.detach(ctx)
	defer cancel()
	if len(with) == 0 {
		return b.ledger.TransitionCharge(ctx, t)
	}
	staged := b.ledger.StageTransitionCharge(t)
	report, err := b.ledger.DB().Commit(ctx, append([]core.Write{staged}, with...)...)
	if err != nil || !report.Replayed {
		return staged.Result(), err
	}

	// Nothing ran, because the other writes' idempotency keys were known. They were
	// stored either by this very commit, whose first reply was lost, or by another.
	charge, err := b.ledger.GetCharge(confirmed(ctx), t.ChargeID)
	if err != nil {
		return ledger.Result{}, fmt.Errorf("%w: %w", core.ErrOutcomeUnknown, err)
	}
	if charge.State.Fulfillment != t.To.Fulfillment {
		return ledger.Result{}, invalidf("another commit has used the writes' idempotency keys, so nothing was written")
	}
	authorization, err := b.ledger.GetAuthorization(confirmed(ctx), charge.AuthorizationID)
	if err != nil {
		return ledger.Result{}, fmt.Errorf("%w: %w", core.ErrOutcomeUnknown, err)
	}
	return ledger.Result{Charge: charge, Authorization: authorization}, nil
}

// markConflict adds [ErrTransitionConflict] to a refusal of this charge, and not to that of another write in its commit.
func (p *payment) markConflict(err error) error {
	refused, ok := errors.AsType[*ledger.RefusedError](err)
	if ok && refused.Status == ledger.StatusConflict && (refused.Charge == nil || refused.Charge.ID == p.charge.ID) {
		return fmt.Errorf("%w: %w", ErrTransitionConflict, err)
	}
	return err
}

// to returns a move with no patch.
func to(payment ledger.PaymentState, work ledger.FulfillmentState) ledger.Transition {
	return ledger.Transition{To: ledger.State{Payment: payment, Fulfillment: work}}
}

// toPaid returns a move that also records a settlement, if there is one, and what that really took.
func (p *payment) toPaid(payment ledger.PaymentState, work ledger.FulfillmentState, s *ledger.Settlement) ledger.Transition {
	t := to(payment, work)
	t.Settlement = s
	if s == nil || p.charge.Pending == ledger.OperationRefund {
		return t
	}
	taken, hold := captured(p.rail, *s, p.charge.Amount), p.charge.ReservedAmount
	switch {
	case taken == p.charge.Amount:
	case taken.Currency != hold.Currency || taken.Micros < 0 || taken.Micros > hold.Micros:
		// The ledger would refuse that amount, and the settlement with it.
		p.captureErr = fmt.Errorf("%w: it took %s, and the hold is %s", ErrCaptureOutsideHold, taken, hold)
	default:
		t.Amount = &taken
	}
	return t
}

// withCaptureErr adds to err the news of a capture that the ledger could not record.
func (p *payment) withCaptureErr(err error) error {
	if p.captureErr == nil {
		return err
	}
	return errors.Join(err, p.captureErr)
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
func ask[T any](ctx context.Context, p *payment, operation string, send func(context.Context, Call) (T, error)) (T, error) {
	ctx, cancel := p.biller.detach(ctx)
	defer cancel()
	call := Call{Key: p.charge.ID + ":" + operation, Charge: p.charge, Authorization: p.authorization}
	call.Authorization.ID = proofAuthorizationID(call.Authorization.ID)
	call.Charge.AuthorizationID = call.Authorization.ID
	return send(ctx, call)
}

func (p *payment) failure(code Code, causes ...error) error {
	return &PaymentError{Code: code, Charge: new(p.charge), Err: errors.Join(causes...)}
}

// collect ends the authorization flow for work that is done.
func (p *payment) collect(ctx context.Context) error {
	if p.charge.Amount.Micros == 0 {
		return p.release(ctx, ledger.FulfillmentCompleted)
	}
	return p.settle(ctx, ledger.FulfillmentCompleted)
}

// settle announces that the money is to be taken, takes it, and records the answer.
func (p *payment) settle(ctx context.Context, work ledger.FulfillmentState) error {
	if err := p.move(ctx, to(ledger.PaymentSettling, work)); err != nil {
		return err
	}
	settlement, err := ask(ctx, p, "settle", p.rail.Settle)
	switch {
	case errors.Is(err, ErrRejected):
		if moveErr := p.endUnpaid(ctx, to(ledger.PaymentFailed, "")); moveErr != nil {
			// Left as it is, the charge may yet be settled by a reconciler.
			return p.failure(CodePaymentOutcomeUnknown, err, moveErr)
		}
		return p.failure(CodeSettlementRejected, err)
	case err != nil:
		moveErr := p.move(ctx, to(ledger.PaymentUnknown, ""))
		return p.failure(CodePaymentOutcomeUnknown, err, moveErr)
	}
	return p.recordSettlement(ctx, settlement)
}

// recordSettlement stores the news that money has moved. It does not give way to a
// reconciler, whose lookup may have come before the money moved and found nothing.
func (p *payment) recordSettlement(ctx context.Context, settlement ledger.Settlement) error {
	for {
		err := p.move(ctx, p.toPaid(ledger.PaymentSettled, "", &settlement))
		if err == nil {
			return nil
		}
		stored, lost := conflictIn(err)
		if !lost {
			return p.failure(CodePaymentOutcomeUnknown, err)
		}
		p.charge = stored
		payment := stored.State.Payment
		switch {
		case stored.Pending == ledger.OperationSettle:
			continue
		case payment == ledger.PaymentSettled && p.completed():
			return nil
		case payment == ledger.PaymentReleased || payment == ledger.PaymentFailed:
			// The charge has ended unpaid for good, so the money has to go back.
			_, returnErr := p.returnUnused(ctx, settlement)
			return errors.Join(err, returnErr)
		}
		return p.failure(CodePaymentOutcomeUnknown, err)
	}
}
