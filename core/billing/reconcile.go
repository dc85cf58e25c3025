package billing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/daybook/daybook/core/ledger"
)

const defaultAge = 15 * time.Minute

// ReconcileOptions configures one run. The zero value is ready to use.
type ReconcileOptions struct {
	// Age is how long a charge must have lain still. It must exceed the slowest
	// handler and the slowest provider, or live requests lose their charges. Default: 15 minutes.
	Age time.Duration
}

// Report is what a run of [Biller.Reconcile] did.
type Report struct {
	Examined int
	Resolved int // of those, how many are now terminal
	Pending  int // the rest
	Charges  []Reconciled
	Errors   []error // each names its charge
}

// Reconciled is one charge that a run examined.
type Reconciled struct {
	ChargeID      string
	Before, After ledger.State
	Err           error // as in Report.Errors, or nil
}

// Reconcile finishes the charges that requests left behind: it settles work that
// was completed, and releases or refunds the rest, asking the provider where the
// outcome is unknown. Run it every few minutes; several runs may overlap.
//
// One charge's failure goes in the report. The error says that the run itself
// stopped early, and comes with the report so far.
func (b *Biller) Reconcile(ctx context.Context, opts ReconcileOptions) (Report, error) {
	var report Report
	if opts.Age < 0 {
		return report, invalidf("Age is negative")
	}
	for charge, err := range b.ledger.PendingCharges(ctx, b.ledger.Now().Add(-cmp.Or(opts.Age, defaultAge))) {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return report, err
		}
		after, err := b.reconcileOne(ctx, charge)
		if err != nil {
			err = fmt.Errorf("charge %q: %w", charge.ID, err)
			report.Errors = append(report.Errors, err)
		}
		report.Charges = append(report.Charges, Reconciled{charge.ID, charge.State, after, err})
		if report.Examined++; after.Terminal() {
			report.Resolved++
		} else {
			report.Pending++
		}
	}
	return report, nil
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
	if conflict, ok := errors.AsType[*ledger.RefusedError](err); ok && errors.Is(err, ErrTransitionConflict) {
		// The charge is in other hands.
		return cmp.Or(conflict.Charge, &p.charge).State, nil
	}
	if errors.Is(err, ErrCannotRefund) {
		err = fmt.Errorf("%w: %w", ErrReconciliationSkipped, err)
	}
	return p.charge.State, cmp.Or(err, p.releaseErr)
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
		return p.move(ctx, ledger.Transition{To: ledger.State{Payment: ledger.PaymentSettled}, Settlement: &found.Settlement})
	case FoundNone:
		switch {
		case refunding:
			return p.refund(ctx, nil)
		case !p.completed():
			return p.release(ctx, ledger.FulfillmentFailed)
		}
		return p.settle(ctx, "", p.rail.Settle)
	}
	return p.failure(CodePaymentOutcomeUnknown, fmt.Errorf("the lookup's status is %.40q, not none, settled or refunded", found.Status))
}
