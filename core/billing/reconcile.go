package billing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/daybook/daybook/core/ledger"
)

const defaultAge = 15 * time.Minute

// ReconcileOptions configures one run. The zero value is ready to use.
type ReconcileOptions struct {
	// Age is how long a charge must have lain still. It must exceed the slowest
	// provider, and the slowest handler that has set no hold of its own with
	// Request.HoldFor, or live requests lose their charges. Default: 15 minutes.
	Age time.Duration
}

// Report is what a run of [Biller.Reconcile] did.
type Report struct {
	Examined int
	Resolved int // of those, how many are now terminal
	Pending  int // the rest
	Charges  []Reconciled
	Errors   []error // each names its charge

	// Releases that the rail had not answered are told again. Their charges are
	// terminal, and are not among those examined.
	Told   int // how many the rail has now answered
	Untold int // how many are left for the next run

	// Partial refunds that were pending are asked about again.
	RefundsResolved int // how many have now succeeded or been rejected
	RefundsPending  int // the rest
}

// Reconciled is one charge that a run examined.
type Reconciled struct {
	ChargeID      string
	Before, After ledger.State
	Err           error // as in Report.Errors, or nil
}

// Reconcile finishes the charges that requests left behind: it settles work that
// was completed, and releases or refunds the rest, asking the provider where the
// outcome is unknown. It also repeats the releases and refunds that a provider
// has not answered. Run it every few minutes; several runs may overlap.
//
// One charge's failure goes in the report. The error says that the run itself
// stopped early, and comes with the report so far.
func (b *Biller) Reconcile(ctx context.Context, opts ReconcileOptions) (Report, error) {
	var report Report
	if opts.Age < 0 {
		return report, invalidf("Age is negative")
	}
	run := &reconciliation{Biller: b, report: &report, stillSince: b.ledger.Now().Add(-cmp.Or(opts.Age, defaultAge))}
	for _, pass := range []func(context.Context) error{run.repeatReleases, run.repeatPartRefunds, run.finishStill, run.endExpiredHolds} {
		if err := pass(ctx); err != nil {
			return report, err
		}
	}
	return report, nil
}

// reconciliation is one run of Reconcile.
type reconciliation struct {
	*Biller
	report     *Report
	stillSince time.Time // a charge that was last written before this has lain still for Age
}

// repeatReleases tells the rails of the releases that they have not answered.
func (r *reconciliation) repeatReleases(ctx context.Context) error {
	for reminder, err := range r.ledger.Claims(confirmed(ctx), scopeUntold) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		chargeID := strings.TrimSuffix(reminder.Key, lateSuffix)
		charge, err := r.ledger.GetCharge(confirmed(ctx), chargeID)
		if err == nil && !charge.UpdatedAt.Before(r.stillSince) {
			continue // Its request may be telling the rail at this moment.
		}
		answered := false
		if err == nil {
			answered, err = r.repeatRelease(ctx, charge, reminder.Key)
		}
		r.note(chargeID, err)
		if answered {
			r.report.Told++
		} else {
			r.report.Untold++
		}
	}
	return nil
}

func (r *reconciliation) repeatRelease(ctx context.Context, charge ledger.Charge, reminder string) (answered bool, err error) {
	p, err := r.resume(ctx, charge)
	if err != nil {
		return false, fmt.Errorf("%w: %w", ErrReconciliationSkipped, err)
	}
	err = p.tell(ctx, reminder)
	return p.answered(err), err
}

// repeatPartRefunds asks again about the partial refunds that have been pending for Age.
func (r *reconciliation) repeatPartRefunds(ctx context.Context) error {
	for refund, err := range r.ledger.PendingRefunds(confirmed(ctx), r.stillSince) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		p, err := r.resumePartRefund(ctx, refund.ChargeID)
		if err != nil {
			err = fmt.Errorf("%w: %w", ErrReconciliationSkipped, err)
		} else {
			refund, err = p.refundPart(ctx, refund)
		}
		if !errors.Is(err, ErrRefundPending) {
			r.note(refund.ChargeID, err)
		}
		if refund.State == ledger.RefundPending {
			r.report.RefundsPending++
		} else {
			r.report.RefundsResolved++
		}
	}
	return nil
}

// finishStill takes up the charges that have lain still for Age.
func (r *reconciliation) finishStill(ctx context.Context) error {
	for charge, err := range r.ledger.PendingCharges(confirmed(ctx), r.stillSince) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if err := r.examine(ctx, charge); err != nil {
			return err
		}
	}
	return nil
}

// endExpiredHolds takes up the younger charges whose own hold has run out, and drops the deadlines of work that has ended.
func (r *reconciliation) endExpiredHolds(ctx context.Context) error {
	for hold, err := range r.ledger.Claims(confirmed(ctx), scopeHold) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if hold.ExpiresAt.After(r.ledger.Now()) {
			continue
		}
		charge, err := r.ledger.GetCharge(confirmed(ctx), hold.Key)
		switch {
		case err != nil && !errors.Is(err, ledger.ErrNotFound):
			return err
		case err != nil || workEnded(charge.State):
			err = r.commit(ctx, r.ledger.StageDropClaim(scopeHold, hold.Key))
		case working(charge.State) && !charge.UpdatedAt.Before(r.stillSince):
			err = r.examine(ctx, charge)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// workEnded reports whether a charge's deadline can never be renewed. One that is
// being settled upfront is not working yet, but its handler may start and extend it at any moment.
func workEnded(s ledger.State) bool {
	return s.Terminal() || s.Fulfillment == ledger.FulfillmentCompleted || s.Fulfillment == ledger.FulfillmentFailed
}

// working reports whether a handler may be running, or about to. Only then does a charge's own deadline count.
func working(s ledger.State) bool {
	return (s.Payment == ledger.PaymentReserved || s.Payment == ledger.PaymentSettled) &&
		(s.Fulfillment == ledger.FulfillmentPending || s.Fulfillment == ledger.FulfillmentRunning)
}

// examine reconciles a charge and reports it, unless its own hold is still in force.
func (r *reconciliation) examine(ctx context.Context, charge ledger.Charge) error {
	if working(charge.State) {
		// The deadline is read after the charge. Work.Extend changes both in one commit,
		// so an extension that this read misses makes the charge's version stale.
		hold, err := r.ledger.GetClaim(confirmed(ctx), scopeHold, charge.ID)
		if err != nil && !errors.Is(err, ledger.ErrNotFound) {
			return err
		}
		if hold.ExpiresAt.After(r.ledger.Now()) {
			return nil
		}
	}
	after, err := r.reconcileOne(ctx, charge)
	r.note(charge.ID, err)
	r.report.Charges = append(r.report.Charges, Reconciled{charge.ID, charge.State, after, aboutCharge(charge.ID, err)})
	r.report.Examined++
	if after.Terminal() {
		r.report.Resolved++
	} else {
		r.report.Pending++
	}
	return nil
}

// note adds a charge's failure, if any, to the report.
func (r *reconciliation) note(chargeID string, err error) {
	if err != nil {
		r.report.Errors = append(r.report.Errors, aboutCharge(chargeID, err))
	}
}

func aboutCharge(chargeID string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("charge %q: %w", chargeID, err)
}

func (b *Biller) reconcileOne(ctx context.Context, charge ledger.Charge) (after ledger.State, err error) {
	if charge.Flow == ledger.FlowEscrow {
		return charge.State, fmt.Errorf("%w: billing does not drive the escrow flow", ErrReconciliationSkipped)
	}
	p, err := b.resume(ctx, charge)
	if err != nil {
		return charge.State, fmt.Errorf("%w: %w", ErrReconciliationSkipped, err)
	}
	err = p.reconcile(ctx)
	stored, lost := conflictIn(err)
	switch {
	case lost && !errors.Is(err, ErrUnrecorded):
		return stored.State, nil // The charge is in other hands.
	case errors.Is(err, ErrRefundPending):
		err = nil // Nothing went wrong, and the next run asks again.
	case errors.Is(err, ErrCannotRefund):
		err = fmt.Errorf("%w: %w", ErrReconciliationSkipped, err)
	}
	return p.charge.State, p.withCaptureErr(cmp.Or(err, p.releaseErr))
}

func (p *payment) reconcile(ctx context.Context) error {
	switch p.charge.State.Payment {
	case ledger.PaymentReserved:
		if p.completed() {
			return p.collect(ctx)
		}
		return p.release(ctx, ledger.FulfillmentFailed)
	case ledger.PaymentSettled, ledger.PaymentRefundPending:
		return p.refund(ctx, nil)
	case ledger.PaymentSettling:
		doubt := to(ledger.PaymentUnknown, "")
		doubt.Pending = new(ledger.OperationSettle)
		if err := p.move(ctx, doubt); err != nil {
			return err
		}
	}
	return p.lookUp(ctx)
}

// lookUp resolves a charge whose payment is unknown.
func (p *payment) lookUp(ctx context.Context) error {
	found, err := ask(ctx, p, "lookup", p.rail.Lookup)
	if err != nil {
		return p.failure(CodePaymentOutcomeUnknown, err)
	}
	refunding := p.charge.Pending == ledger.OperationRefund
	switch found.Status {
	case FoundRefunded:
		return p.move(ctx, ledger.Transition{To: ledger.State{Payment: ledger.PaymentRefunded}, RefundReference: found.RefundReference})
	case FoundSettled:
		switch {
		case refunding:
			return p.refund(ctx, &found.Settlement)
		case !p.completed():
			return p.giveBack(ctx, &found.Settlement)
		}
		return p.move(ctx, p.toPaid(ledger.PaymentSettled, "", &found.Settlement))
	case FoundNone:
		switch {
		case refunding:
			return p.refund(ctx, nil)
		case !p.completed():
			return p.release(ctx, ledger.FulfillmentFailed)
		}
		return p.settle(ctx, "")
	}
	return p.failure(CodePaymentOutcomeUnknown, found.check())
}
