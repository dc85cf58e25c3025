package billing_test

import (
	"context"
	"testing"
	"time"

	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/driver"
)

func TestAHoldOutsideTheLedgerCannotBeRaised(t *testing.T) {
	s := newShop(t)
	r := request(variable)
	r.Proof = billing.Credit("trial", "p1")
	r.Hold = func(context.Context, ledger.Charge) error { return nil }
	charge, err := s.Serve(t.Context(), r, func(ctx context.Context, work *billing.Work) error {
		wantErr(t, work.Raise(ctx, usd(20)), ledger.ErrInvalidInput)
		return work.Complete(ctx, billing.Completion{Amount: new(usd(10))})
	})
	ok(t, err)
	equal(t, "hold", charge.ReservedAmount, usd(10))
}

func TestExtendRaisesTheFormat(t *testing.T) {
	s := newShop(t)
	ok(t, errorOf(s.Serve(t.Context(), request(), func(ctx context.Context, work *billing.Work) error {
		return work.Extend(ctx, time.Hour)
	})))
	rows, err := s.conn.Execute(t.Context(), driver.Statement{SQL: "SELECT 1 FROM daybook_ledger_format WHERE version = 2"})
	ok(t, err)
	equal(t, "rows at format 2", len(rows.Values), 1)
}

// The handler could renew the deadline between the reconciler's read and its write.
func TestTheDeadlineOfWorkYetToStartIsKept(t *testing.T) {
	s := newShop(t)
	b := s.billerOn(s.ledger, lateRail{s.rail, func() {
		s.wait(2 * time.Minute)
		report, err := s.Reconcile(t.Context(), billing.ReconcileOptions{})
		ok(t, err)
		equal(t, "charges examined", report.Examined, 0)
		wantErr(t, errorOf(s.ledger.GetClaim(t.Context(), "daybook.billing.hold", s.newest().ID)), nil)
	}})
	r := request(upfront)
	r.HoldFor = time.Minute
	ok(t, errorOf(b.Serve(t.Context(), r, succeeding)))
}
