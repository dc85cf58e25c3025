package billing

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"

	"github.com/daybook/daybook/core/ledger"
)

// Handler does the paid work. It must keep its result from the client until
// [Biller.Serve] has returned nil, since the payment may still fail.
type Handler func(ctx context.Context, work *Work) error

// Serve holds the request's price, runs handler once at most, and takes or gives
// back the money. It returns the charge as it left it, also with an error, or
// the zero Charge if it created none. Only a nil error means done and paid for as the ledger says.
//
// An error holds the handler's own, if that failed, and a [*PaymentError] where
// there is an answer for the client. Work that fails, panics or is cancelled is
// not billed, unless it had called [Work.Complete]. A panic goes on once the
// charge has been seen to. What a failure leaves undone, [Biller.Reconcile] finishes.
//
// If a request is refused whose money moved during verification, Serve creates a
// charge only to record that money, refunds it, and returns it with the refusal.
func (b *Biller) Serve(ctx context.Context, r Request, handler Handler) (ledger.Charge, error) {
	r.ID = cmp.Or(r.ID, rand.Text())
	if handler == nil {
		return b.refuse(ctx, &r, invalidf("the handler is nil"))
	}
	p, err := b.admit(ctx, &r)
	if err != nil {
		return b.refuse(ctx, &r, err)
	}
	defer p.wrapUp(ctx)

	// If the caller has gone, the work ends before it starts, and the charge is released.
	if r.Flow == ledger.FlowUpfront && ctx.Err() == nil {
		if err := p.payUpfront(ctx); err != nil {
			return p.charge, p.withCaptureErr(err)
		}
	}
	work := &Work{payment: p, variable: r.Variable, heldOutside: r.Hold != nil}
	err = work.run(ctx, r.Hold, handler)
	return p.charge, p.withCaptureErr(err)
}

func (p *payment) payUpfront(ctx context.Context) error {
	if p.charge.Settlement != nil {
		return p.acceptPrepaid(ctx)
	}
	return p.settle(ctx, "")
}

// refuse answers a request that got no charge.
func (b *Biller) refuse(ctx context.Context, r *Request, refusal error) (ledger.Charge, error) {
	if r.Proof.Settlement == nil || errors.Is(refusal, errUsed) {
		return ledger.Charge{}, refusal
	}
	charge, err := b.returnRefused(ctx, r)
	if err != nil {
		refusal = errors.Join(refusal, err)
	}
	return charge, refusal
}

// wrapUp does what the outcome of a call does not depend on.
func (p *payment) wrapUp(ctx context.Context) {
	b := p.biller
	b.warn(ctx, p.charge.ID, p.releaseErr)
	if p.hasDeadline {
		b.warn(ctx, p.charge.ID, b.commit(ctx, b.ledger.StageDropClaim(scopeHold, p.charge.ID)))
	}
}

var errPanicked = errors.New("billing: the handler panicked")

// run does the work, and sees to the charge however that ends.
func (w *Work) run(ctx context.Context, hold func(context.Context, ledger.Charge) error, handler Handler) (err error) {
	panicked := true
	defer func() {
		if panicked {
			w.payment.biller.warn(ctx, w.Charge().ID, w.finish(ctx, errPanicked))
			return
		}
		finishErr := w.finish(ctx, err)
		if finishErr != nil {
			err = errors.Join(err, finishErr)
		}
	}()
	err = w.payment.start(ctx, hold)
	if err == nil {
		err = handler(ctx, w)
	}
	panicked = false
	return err
}

// start takes fulfillment to running, unless the caller has gone.
func (p *payment) start(ctx context.Context, hold func(context.Context, ledger.Charge) error) error {
	if err := ctx.Err(); err != nil || p.charge.State.Fulfillment == ledger.FulfillmentRunning {
		return err
	}
	if hold != nil {
		if err := hold(ctx, p.charge); err != nil {
			return err
		}
	}
	return p.move(ctx, to("", ledger.FulfillmentRunning))
}

// finish ends the work, which returned workErr, and deals with losing the charge to a reconciler.
func (w *Work) finish(ctx context.Context, workErr error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.over = true
	p := w.payment
	neverStarted := p.charge.State.Fulfillment == ledger.FulfillmentPending

	err := w.takeOrGiveBack(ctx, workErr)
	stored, lost := conflictIn(err)
	if lost {
		p.charge = stored
	}
	switch {
	case lost && paidInFull(stored.State):
		return nil // The reconciler found the work completed, and did what this call would have.
	case err != nil && neverStarted && w.heldOutside:
		p.tellAgain(ctx)
	}
	return err
}

func (w *Work) takeOrGiveBack(ctx context.Context, workErr error) error {
	p := w.payment
	paid := p.charge.State.Payment == ledger.PaymentSettled
	switch {
	case paid && p.completed():
		return nil
	case paid && workErr != nil:
		return p.giveBack(ctx, nil)
	case paid:
		return p.move(ctx, to("", ledger.FulfillmentCompleted))
	case p.completed():
		return p.collect(ctx)
	case workErr != nil:
		return p.release(ctx, ledger.FulfillmentFailed)
	case w.variable:
		return errors.Join(ErrFulfillmentMissing, p.release(ctx, ledger.FulfillmentFailed))
	}
	return p.collect(ctx)
}
