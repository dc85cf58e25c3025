package billing_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/billing/billingtest"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/driver"
)

var errDead = errors.New("the process is dead")

// mortal is a process's Conn and Rail. It dies after so many steps, each a write or a call to the provider.
type mortal struct {
	driver.Conn
	*billingtest.Rail
	stepsLeft int
	died      bool
}

func step[T any](m *mortal, take func() (T, error)) (none T, _ error) {
	if m.stepsLeft--; m.stepsLeft < 0 {
		m.died = true
		return none, errDead
	}
	return take()
}

func (m *mortal) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	return step(m, func() ([]driver.Rows, error) { return m.Conn.Transact(ctx, batch) })
}

func (m *mortal) Settle(ctx context.Context, call billing.Call) (ledger.Settlement, error) {
	return step(m, func() (ledger.Settlement, error) { return m.Rail.Settle(ctx, call) })
}

func (m *mortal) Refund(ctx context.Context, call billing.Call) (string, error) {
	return step(m, func() (string, error) { return m.Rail.Refund(ctx, call) })
}

func (m *mortal) Lookup(ctx context.Context, call billing.Call) (billing.Finding, error) {
	return step(m, func() (billing.Finding, error) { return m.Rail.Lookup(ctx, call) })
}

func (m *mortal) Release(ctx context.Context, call billing.Call) error {
	return errorOf(step(m, func() (struct{}, error) { return struct{}{}, m.Rail.Release(ctx, call) }))
}

// dying runs work in a process that dies after so many steps, and reports whether that cut it short.
func (s shop) dying(steps int, work func(*billing.Biller)) (died bool) {
	m := &mortal{Conn: s.conn, Rail: s.rail, stepsLeft: steps}
	work(s.billerOn(s.ledgerOn(m), m))
	return m.died
}

// newest returns the ledger's newest charge, or the zero one.
func (s shop) newest() ledger.Charge {
	rows, err := s.conn.Execute(s.t.Context(), driver.Statement{SQL: "SELECT id FROM daybook_charges ORDER BY created_at DESC LIMIT 1"})
	ok(s.t, err)
	if len(rows.Values) == 0 {
		return ledger.Charge{}
	}
	return ledger.Charge{ID: fmt.Sprint(rows.Values[0][0])}
}

// emptied returns the shop with no records and a new provider. It is quicker than a new shop.
func (s shop) emptied() shop {
	_, err := s.conn.Transact(s.t.Context(), []driver.Statement{
		{SQL: "DELETE FROM daybook_charge_transitions"}, {SQL: "DELETE FROM daybook_charges"}, {SQL: "DELETE FROM daybook_authorizations"},
		{SQL: "DELETE FROM daybook_claims"},
	})
	ok(s.t, err)
	s.rail = &billingtest.Rail{}
	s.Biller = s.billerOn(s.ledger, s.rail)
	return s
}

func TestRequestCutOffAtEachStep(t *testing.T) {
	const (
		none, released, paid = "none", "released/failed", "settled/completed settle:10"
		refunded             = "refunded/failed settle:10 refund:10"
	)
	credit := func(r *billing.Request) {
		r.Proof, r.Hold = billing.Credit("trial", "p1"), func(context.Context, ledger.Charge) error { return nil }
	}
	// Every flow first opens the authorization and creates the charge. Each comment names the steps after those.
	for _, c := range []struct {
		name     string
		request  billing.Request
		handler  billing.Handler
		prepaid  bool
		outcomes []string // after no step, one step, and so on
	}{
		// settling, settle, settled
		{"authorization", request(), succeeding, false, []string{none, none, released, paid, paid, paid}},
		// released, release, told
		{"authorization, work fails", request(), failing, false, []string{none, none, released, released, released, released}},
		// completed, settling, settle, settled
		{"variable", request(variable), completing(billing.Completion{Amount: new(usd(4))}, nil), false,
			slices.Concat([]string{none, none, released}, slices.Repeat([]string{"settled/completed settle:4"}, 4))},
		// completed, released, release, told
		{"variable, free", request(variable), completing(billing.Completion{Amount: new(usd(0))}, nil), false,
			slices.Concat([]string{none, none, released}, slices.Repeat([]string{"released/completed"}, 4))},
		// running, settling, settle, settled
		{"credit", request(credit), succeeding, false, []string{none, none, released, released, paid, paid, paid}},
		// settling, settle, settled, running, completed
		{"upfront", request(upfront), succeeding, false, []string{none, none, released, released, refunded, refunded, refunded, paid}},
		// settling, settle, settled, running, refund_pending, refund, refunded
		{"upfront, work fails", request(upfront), failing, false, slices.Concat([]string{none, none, released, released}, slices.Repeat([]string{refunded}, 6))},
		// settling, settled, running, completed
		{"prepaid", request(), succeeding, true, []string{"none settle:10", "none settle:10", "released/failed settle:10 refund:10", refunded, refunded, refunded, paid}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newShop(t)
			for steps, want := range c.outcomes {
				cutOff := func() {
					s = s.emptied()
					r := c.request
					if c.prepaid {
						r.Proof = s.rail.Prepay(r.Proof, r.Price)
					}
					died := s.dying(steps, func(b *billing.Biller) { _, _ = b.Serve(t.Context(), r, c.handler) })
					equal(t, fmt.Sprint("whether the request needs more than ", steps, " steps"), died, steps < len(c.outcomes)-1)
					s.wait(time.Hour)
				}
				check := func(how string) {
					t.Helper()
					equal(t, "charges left pending", s.reconcile().Pending, 0)
					equal(t, fmt.Sprintf("outcome after %d steps and %s", steps, how), s.outcome(s.newest()), want)
				}

				cutOff()
				var reconcilers sync.WaitGroup
				for range 2 {
					b := s.billerOn(s.ledgerOn(s.conn), s.rail)
					reconcilers.Go(func() {
						if report, err := b.Reconcile(t.Context(), billing.ReconcileOptions{}); err != nil || report.Errors != nil {
							t.Errorf("a reconciler got %v and %v", err, report.Errors)
						}
					})
				}
				reconcilers.Wait()
				equal(t, fmt.Sprintf("outcome after %d steps and two reconcilers", steps), s.outcome(s.newest()), want)

				for more, died := 0, true; died; more++ {
					cutOff()
					died = s.dying(more, func(b *billing.Biller) { _, _ = b.Reconcile(t.Context(), billing.ReconcileOptions{}) })
					check(fmt.Sprint("a reconciler that died after ", more))
				}
				report, err := s.ledger.Audit(t.Context())
				ok(t, err)
				equal(t, "discrepancies", len(report.Discrepancies), 0)
			}
		})
	}
}

func TestReconcilerReportsEachChargeAndGoesOn(t *testing.T) {
	s := newShop(t)
	leave := func(r billing.Request) string {
		s.wait(time.Second)
		s.rail.Next(billingtest.Settle, billingtest.TimeOutBefore)
		charge, _ := s.Serve(t.Context(), r, succeeding)
		return charge.ID
	}
	resolved, unanswered, railless := leave(request()), leave(request()), leave(request(func(r *billing.Request) { r.Proof = billing.Credit("trial", "p1") }))
	s.wait(15*time.Minute - time.Second)
	leave(request()) // too young

	s.rail.Next(billingtest.Lookup, billingtest.TimeOutBefore)
	cardOnly, err := billing.New(s.ledger, billing.Options{Rails: map[string]billing.Rail{"card": s.rail}})
	ok(t, err)
	s.wait(time.Millisecond)
	report, err := cardOnly.Reconcile(t.Context(), billing.ReconcileOptions{})
	ok(t, err)
	equal(t, "examined, resolved, pending and errors", []int{report.Examined, report.Resolved, report.Pending, len(report.Errors)}, []int{3, 1, 2, 2})
	for i, want := range []struct {
		id, after string
		err       error
	}{
		{railless, "unknown/completed", billing.ErrReconciliationSkipped},
		{unanswered, "unknown/completed", code(billing.CodePaymentOutcomeUnknown)},
		{resolved, "settled/completed", nil},
	} {
		got := report.Charges[i]
		equal(t, "charge", []string{got.ChargeID, got.Before.String(), got.After.String()}, []string{want.id, "unknown/completed", want.after})
		wantErr(t, got.Err, want.err)
	}
}

func TestRequestThatOutlivesTheAgeLosesItsChargeAndIsNotBilled(t *testing.T) {
	s := newShop(t)
	charge, err := s.Serve(t.Context(), request(), func(context.Context, *billing.Work) error {
		s.reconcile()
		return nil
	})
	wantErr(t, err, billing.ErrTransitionConflict)
	equal(t, "outcome", s.outcome(charge), "released/failed")
}
