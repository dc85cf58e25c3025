package paytrial

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/driver"
)

// Tally counts what a trial has done.
type Tally struct {
	Charges int64 // that were held to the provider's books
	Served  int64 // of those, the ones whose client got its result
	Faults  int64 // of the database and the provider
}

// Judge ends the failures, reconciles, and returns what is still wrong. No process may be at work.
func (w *World) Judge(ctx context.Context, database Database) (Tally, error) {
	w.mu.Lock()
	w.calm = true
	unanswered := slices.Collect(maps.Values(w.unanswered))
	w.mu.Unlock()

	p, err := NewProcess(ctx, database, w.Handle, 0)
	if err != nil {
		return Tally{}, err
	}
	defer p.Close()
	// A client that has paid, and got no answer, comes back.
	for _, c := range unanswered {
		_ = p.serve(ctx, c)
	}
	reconcileErr := p.reconcileAll(ctx)
	charges, err := p.allCharges(ctx, database.Prefix)
	if err != nil {
		return Tally{}, err
	}
	ledgerErr := errors.Join(p.ledger.Verify(ctx), p.checkAuthorizations(ctx, charges))

	w.mu.Lock()
	defer w.mu.Unlock()
	w.checkMoney(charges)
	w.checkKeys(charges)
	tally := Tally{Charges: int64(len(charges)), Faults: w.faults}
	for id, known := range w.charges {
		w.checkCharge(id, known, charges[id])
		if known.served {
			tally.Served++
		}
	}
	return tally, errors.Join(errors.Join(w.violations...), reconcileErr, ledgerErr)
}

// reconcileAll lets enough time pass for every hold to run out, after which one run must finish everything.
func (p *Process) reconcileAll(ctx context.Context) error {
	for range 3 {
		p.send(Message{Kind: msgWait})
	}
	report, err := p.biller.Reconcile(ctx, billing.ReconcileOptions{})
	if err != nil {
		return err
	}
	if report.Pending > 0 || report.Untold > 0 {
		return errors.Join(fmt.Errorf("reconciling left %d charges pending and %d releases untold", report.Pending, report.Untold), errors.Join(report.Errors...))
	}
	return nil
}

func (p *Process) allCharges(ctx context.Context, prefix string) (map[string]ledger.Charge, error) {
	rows, err := p.db.Execute(ctx, driver.Statement{SQL: "SELECT id FROM " + prefix + "charges", ReadOnly: true})
	if err != nil {
		return nil, err
	}
	charges := map[string]ledger.Charge{}
	for _, values := range rows.Values {
		id, err := driver.Text(values[0])
		if err != nil {
			return nil, err
		}
		charges[id], err = p.ledger.GetCharge(ctx, id)
		if err != nil {
			return nil, err
		}
	}
	return charges, nil
}

// checkAuthorizations wants each charged by its own payer only, and within its limit.
func (p *Process) checkAuthorizations(ctx context.Context, charges map[string]ledger.Charge) error {
	byAuthorization := map[string][]ledger.Charge{}
	for _, c := range charges {
		byAuthorization[c.AuthorizationID] = append(byAuthorization[c.AuthorizationID], c)
	}
	for id, its := range byAuthorization {
		a, err := p.ledger.GetAuthorization(ctx, id)
		if err != nil {
			return err
		}
		var spent int64
		for _, c := range its {
			if c.Payer != a.Payer {
				return fmt.Errorf("charge %s of %s is on an authorization of %s", c.ID, c.Payer, a.Payer)
			}
			spent += kept(c)
		}
		if a.Limit != nil && spent > a.Limit.Micros {
			return fmt.Errorf("authorization %s has paid %d micros of its %d", id, spent, a.Limit.Micros)
		}
	}
	return nil
}

// kept returns how much of the payer's money the ledger says that a finished charge has.
func kept(c ledger.Charge) int64 {
	if c.State.Payment != ledger.PaymentSettled {
		return 0
	}
	return c.Amount.Micros
}

// checkMoney compares what the provider has kept of each payment with what the ledger says.
func (w *World) checkMoney(charges map[string]ledger.Charge) {
	recorded := map[string]int64{}
	for _, c := range charges {
		switch {
		case !c.State.Terminal():
			w.violatef("charge %s is left %s", c.ID, c.State)
		case kept(c) == 0:
		case c.Settlement == nil || w.payments[c.Settlement.Reference] == nil:
			w.violatef("charge %s is settled by no payment that the provider knows", c.ID)
		default:
			recorded[c.Settlement.Reference] += kept(c)
		}
	}
	for reference, paid := range w.payments {
		switch {
		case paid.taken-paid.returned == recorded[reference]:
		case paid.returned == paid.taken:
			w.violatef("the provider has returned all of %s, but the ledger has %d micros of it settled", reference, recorded[reference])
		default:
			w.violatef("of %s the provider took %d micros and returned %d, but the ledger has %d settled",
				reference, paid.taken, paid.returned, recorded[reference])
		}
	}
}

// paidFor reports whether a finished charge's work is done, and nothing is owed for it.
func paidFor(c ledger.Charge) bool {
	free := c.State.Payment == ledger.PaymentReleased && c.Amount.Micros == 0
	return c.State.Fulfillment == ledger.FulfillmentCompleted && (free || c.State.Payment == ledger.PaymentSettled)
}

// checkKeys wants one call at most to stay paid for under each payer's key.
func (w *World) checkKeys(charges map[string]ledger.Charge) {
	first := map[string]string{}
	for _, c := range charges {
		if c.RequestHash == "" || !paidFor(c) {
			continue
		}
		key := c.Payer + c.Resource
		if first[key] != "" {
			w.violatef("charges %s and %s were both served under %s", first[key], c.ID, key)
		}
		first[key] = c.ID
	}
}

// checkCharge holds a charge to what its client was told, and wants the provider to hold nothing for it.
func (w *World) checkCharge(id string, known *providerCharge, c ledger.Charge) {
	refunded := known.refundAsked && c.State.Payment == ledger.PaymentRefunded
	if known.served && !paidFor(c) && !refunded {
		w.violatef("charge %s was served, but is %s", id, c.State)
	}
	// Only its own request knows of a late hold, and that may have been killed.
	if known.held && (!known.heldLate || known.returned) {
		w.violatef("the provider still has the hold of charge %s, which is %s", id, c.State)
	}
}
