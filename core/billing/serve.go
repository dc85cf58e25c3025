package billing

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/daybook/daybook/core/ledger"
)

// Handler does the paid work. It must keep its result from the client until
// [Biller.Serve] has returned nil, since the payment may still fail.
type Handler func(ctx context.Context, work *Work) error

// Serve holds the request's price, runs handler once at most, and takes or gives
// back the money. It returns the charge as it left it, also with an error, or
// the zero Charge if it created none. Only a nil error means done and paid for.
//
// An error holds the handler's own, if that failed, and a [*PaymentError] where
// there is an answer for the client. Work that fails, panics or is cancelled is
// not billed, unless it had called [Work.Complete]. A panic goes on once the
// charge has been seen to. What a failure leaves undone, [Biller.Reconcile] finishes.
func (b *Biller) Serve(ctx context.Context, r Request, handler Handler) (ledger.Charge, error) {
	if handler == nil {
		return ledger.Charge{}, invalidf("the handler is nil")
	}
	p, err := b.admit(ctx, &r)
	if err != nil {
		return ledger.Charge{}, err
	}
	if r.Flow == ledger.FlowUpfront && ctx.Err() == nil {
		if err := p.payUpfront(ctx, r.Proof.Settlement); err != nil {
			return p.charge, err
		}
	}
	err = (&Work{payment: p, variable: r.Variable}).run(ctx, r.Hold, handler)
	return p.charge, err
}

func (p *payment) payUpfront(ctx context.Context, paid *ledger.Settlement) error {
	if paid == nil {
		return p.settle(ctx, "", p.rail.Settle)
	}
	return p.settle(ctx, "", func(context.Context, Call) (ledger.Settlement, error) { return *paid, nil })
}

// Work is a handler's view of its charge. It is safe for concurrent use.
type Work struct {
	variable bool

	mu      sync.Mutex
	payment *payment
	over    bool // the handler has returned
}

// Completion is what a handler says of its finished work.
type Completion struct {
	// ResultRef, of up to 1,024 characters, says where the result is stored. A
	// client that retries gets it with [CodeAlreadyPaid]. It is optional.
	ResultRef string
	// Amount is what a variable price came to: from zero up to the price. A fixed price has none.
	Amount *ledger.Money
}

// Charge returns the charge as it stands.
func (w *Work) Charge() ledger.Charge {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.payment.charge
}

// Complete records that the work is done. From then on it is billed, even if the
// handler fails or the process dies. It can succeed once, while the handler runs.
// With a fixed price it is optional: returning nil completes the work too.
func (w *Work) Complete(ctx context.Context, c Completion) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.over || w.payment.completed():
		return fmt.Errorf("%w: the work has already ended", ledger.ErrInvalidTransition)
	case w.variable != (c.Amount != nil):
		return invalidf("Amount must be set for a variable price, and only then")
	}
	return w.payment.move(ctx, ledger.Transition{
		To: ledger.State{Fulfillment: ledger.FulfillmentCompleted}, Amount: c.Amount, ResultRef: c.ResultRef,
	})
}

var errPanicked = errors.New("billing: the handler panicked")

// run does the work, and sees to the charge however that ends.
func (w *Work) run(ctx context.Context, hold func(context.Context, ledger.Charge) error, handler Handler) (err error) {
	p, panicked := w.payment, true
	defer func() {
		if panicked {
			err = errPanicked
		}
		finishErr := w.finish(ctx, err)
		unheard := p.releaseErr
		switch {
		case finishErr == nil:
		case panicked:
			unheard = finishErr
		default:
			err = errors.Join(err, finishErr)
		}
		if unheard != nil {
			p.biller.logger.WarnContext(ctx, "daybook: ending a paid call", "charge", p.charge.ID, "error", unheard)
		}
	}()
	if err = p.start(ctx, hold); err == nil {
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

// finish takes or gives back the money, after work that ended with workErr.
func (w *Work) finish(ctx context.Context, workErr error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.over = true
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
