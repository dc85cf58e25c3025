package billing

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/ledger"
)

var errEnded = fmt.Errorf("%w: the work has already ended", ledger.ErrInvalidTransition)

// Work is a handler's view of its charge. It is safe for concurrent use.
type Work struct {
	variable    bool
	heldOutside bool // the request has a Hold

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
	return w.CompleteWith(ctx, c)
}

// CompleteWith is [Work.Complete] with other writes in its commit, such as the work's
// result: either the work is completed and they are stored, or neither. They must be
// staged on the ledger's DB. If one is refused, that is the error, and the work goes on.
//
// In the authorization flow the provider may yet reject the payment. Writes that give the
// payer something, such as a grant, belong in the upfront flow, where it has been made.
func (w *Work) CompleteWith(ctx context.Context, c Completion, writes ...core.Write) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.ended():
		return errEnded
	case w.variable != (c.Amount != nil):
		return invalidf("Amount must be set for a variable price, and only then")
	}
	done := to("", ledger.FulfillmentCompleted)
	done.ResultRef = c.ResultRef
	if c.Amount != nil {
		amount, err := round(w.payment.rail, *c.Amount)
		if err != nil {
			return err
		}
		done.Amount = &amount
	}
	return w.payment.move(ctx, done, writes...)
}

// Extend makes the hold last for d from now, whatever Request.HoldFor or an earlier
// call said. It is the ledger's hold: a provider's own may run out sooner. If a
// reconciler has already taken the charge, the error is [ErrTransitionConflict], and
// the handler should stop, since its work will not be paid for.
// Like Request.HoldFor, it needs the ledger's newer tables, and raises its format.
func (w *Work) Extend(ctx context.Context, d time.Duration) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.ended():
		return errEnded
	case d <= 0:
		return invalidf("a hold must be extended by a positive duration")
	}
	p := w.payment
	p.hasDeadline = true
	// The move changes only the charge's version, which stops a reconciler that has read the earlier deadline.
	return p.move(ctx, ledger.Transition{}, p.biller.stageDeadline(p.charge.ID, d)...)
}

// Raise lifts the ceiling of a variable price, and holds the difference as a new charge
// would. If that is refused, the error is a [*PaymentError], and the work may go on under
// the ceiling that it has. The request's requirements do not run again. A request with a
// Hold cannot be raised, since nothing would set the difference aside outside the ledger.
// It needs the ledger's newer tables; see [ledger.Ledger.RaiseHold].
func (w *Work) Raise(ctx context.Context, ceiling ledger.Money) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.ended():
		return errEnded
	case !w.variable:
		return invalidf("only a variable price has a ceiling to raise")
	case w.heldOutside:
		return invalidf("the ceiling cannot be raised, since the request's Hold has set aside only its price")
	}
	p := w.payment
	ceiling, err := round(p.rail, ceiling)
	if err != nil {
		return err
	}
	ctx, cancel := p.biller.detach(ctx)
	defer cancel()
	raised, err := p.biller.ledger.RaiseHold(ctx, ledger.RaiseInput{ChargeID: p.charge.ID, IfVersion: p.charge.Version, To: ceiling})
	refused, ok := errors.AsType[*ledger.RefusedError](err)
	switch {
	case ok && refusalCodes[refused.Status] != "":
		return p.failure(refusalCodes[refused.Status])
	case err != nil:
		return p.markConflict(err)
	}
	p.charge, p.authorization = raised.Charge, raised.Authorization
	return nil
}

func (w *Work) ended() bool { return w.over || w.payment.completed() }
