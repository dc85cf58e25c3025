package paytrial

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/ledger"
)

// Tally counts what a trial has done.
type Tally struct {
	Charges int64 // that were held to the provider's books
	Served  int64 // of those, the ones whose client got its result
	Faults  int64 // of the database and the provider

	GrantsUsed, PartRefunds, Revocations int64
}

// Add adds another trial's counts.
func (t *Tally) Add(other Tally) {
	t.Charges += other.Charges
	t.Served += other.Served
	t.Faults += other.Faults
	t.GrantsUsed += other.GrantsUsed
	t.PartRefunds += other.PartRefunds
	t.Revocations += other.Revocations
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
	stored, err := p.readBooks(ctx)
	if err != nil {
		return Tally{}, err
	}
	ledgerErr := p.ledger.Verify(ctx)
	charges := stored.charges
	byAuthorization := map[string][]ledger.Charge{}
	for _, c := range charges {
		byAuthorization[c.AuthorizationID] = append(byAuthorization[c.AuthorizationID], c)
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	w.checkMoney(charges)
	w.checkKeys(charges)
	for id, a := range stored.authorizations {
		w.checkAuthorization(a, byAuthorization[id])
	}
	tally := Tally{
		Charges: int64(len(charges)), Faults: w.faults,
		GrantsUsed: stored.grantsUsed, PartRefunds: stored.partRefunds, Revocations: int64(len(w.revokedAt)),
	}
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
	if report.Pending+report.RefundsPending+report.Untold > 0 {
		left := fmt.Errorf("reconciling left %d charges and %d refunds pending, and %d releases untold", report.Pending, report.RefundsPending, report.Untold)
		return errors.Join(left, errors.Join(report.Errors...))
	}
	return nil
}

// books is all that the ledger has at the end.
type books struct {
	charges        map[string]ledger.Charge
	authorizations map[string]ledger.Authorization
	grantsUsed     int64
	partRefunds    int64 // that succeeded
}

func (p *Process) readBooks(ctx context.Context) (books, error) {
	b := books{charges: map[string]ledger.Charge{}, authorizations: map[string]ledger.Authorization{}}
	for c, err := range p.ledger.Charges(ctx, ledger.ChargeQuery{}) {
		if err != nil {
			return b, err
		}
		b.charges[c.ID] = c
		b.authorizations[c.AuthorizationID] = ledger.Authorization{}
		if c.State.Fulfillment != ledger.FulfillmentCompleted {
			continue
		}
		refunds, err := p.ledger.Refunds(ctx, c.ID)
		if err != nil {
			return b, err
		}
		for _, refund := range refunds {
			if refund.State == ledger.RefundSucceeded {
				b.partRefunds++
			}
		}
	}
	for id := range b.authorizations {
		a, err := p.ledger.GetAuthorization(ctx, id)
		if err != nil {
			return b, err
		}
		b.authorizations[id] = a
		if a.Kind == ledger.KindSingle {
			continue
		}
		for grant, err := range p.ledger.Grants(ctx, id) {
			if err != nil {
				return b, err
			}
			if grant.Used.Micros > 0 {
				b.grantsUsed++
			}
		}
	}
	return b, nil
}

// checkAuthorization wants it charged by its own payer only, not after its revocation, and not beyond what it had.
func (w *World) checkAuthorization(a ledger.Authorization, charges []ledger.Charge) {
	revokedAt, revoked := w.revokedAt[a.ID]
	for _, c := range charges {
		if c.Payer != a.Payer {
			w.violatef("charge %s of %s is on an authorization of %s", c.ID, c.Payer, a.Payer)
		}
		// No process's clock is ahead of the World's.
		if revoked && c.CreatedAt.After(revokedAt) {
			w.violatef("charge %s was created after its authorization was revoked", c.ID)
		}
	}
	if a.Limit == nil {
		return
	}
	// The charges from any moment on can have drawn only on the limit, and on grants that had not lapsed by then.
	for _, from := range charges {
		allowed, spent := a.Limit.Micros, int64(0)
		for _, grant := range w.grants[a.ID] {
			if grant.ExpiresAt.IsZero() || grant.ExpiresAt.After(from.CreatedAt) {
				allowed += grant.Micros
			}
		}
		for _, c := range charges {
			if !c.CreatedAt.Before(from.CreatedAt) {
				spent += kept(c)
			}
		}
		if spent > allowed {
			w.violatef("authorization %s has paid %d micros since %s, when it had %d at most", a.ID, spent, from.CreatedAt, allowed)
			return
		}
	}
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
