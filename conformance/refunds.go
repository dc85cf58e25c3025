package conformance

import (
	"fmt"
	"time"

	"github.com/daybook/daybook/core/ledger"
)

func init() {
	topic("refunds",
		testCase{"records each part, up to what was paid", refundsInParts},
		testCase{"keeps a pending refund's money until it ends", pendingRefundHoldsCharge},
		testCase{"never pass what was paid when two processes race", racesForRefunds},
	)
}

// paid returns a new charge that is settled and completed.
func (b books) paid(in ledger.ChargeInput) ledger.Charge {
	b.t.Helper()
	fresh := ledger.Charge{ID: in.ID, State: state("reserved/running")}
	settling := moving(fresh, "settling/completed")
	fresh.State = settling.To
	settled := b.StageTransitionCharge(moving(fresh, "settled"))
	b.t.commitNew(b.db, b.StageCreateCharge(in), b.StageTransitionCharge(settling), settled)
	return settled.Result().Charge
}

func (b books) beginRefund(chargeID, key string, amount ledger.Money) (ledger.RefundResult, error) {
	return b.BeginRefund(b.t.ctx, ledger.RefundInput{ChargeID: chargeID, Key: key, Amount: amount})
}

func (b books) finishRefund(chargeID, key string, state ledger.RefundState, reference string) (ledger.RefundResult, error) {
	return b.FinishRefund(b.t.ctx, ledger.RefundOutcome{ChargeID: chargeID, Key: key, State: state, Reference: reference})
}

// refund begins one and lets it succeed, in one commit.
func (b books) refund(c ledger.Charge, key string, amount ledger.Money) ledger.RefundResult {
	b.t.Helper()
	finish := b.StageFinishRefund(ledger.RefundOutcome{ChargeID: c.ID, Key: key, State: ledger.RefundSucceeded, Reference: "re_" + key})
	b.t.commitNew(b.db, b.StageBeginRefund(ledger.RefundInput{ChargeID: c.ID, Key: key, Amount: amount}), finish)
	return finish.Result()
}

func refundsInParts(t *fixture) {
	b := t.books()
	b.open(capped("a", usd(6)))
	t.wantRefused(errorOf(b.beginRefund("unknown", "k", usd(1))), ledger.StatusConflict)
	t.wantRefused(errorOf(b.beginRefund(b.hold(charge("held", "a", usd(0))).ID, "k", usd(1))), ledger.StatusConflict)
	b.grant(grant("g", "a", usd(4), 0))
	c := b.paid(charge("c", "a", usd(10)))
	t.wantNaming(errorOf(b.beginRefund("c", "k", usd(0))), ledger.ErrInvalidAmount, "above zero")
	t.wantNaming(errorOf(b.beginRefund("c", "k", usd(11))), ledger.ErrInvalidAmount, "more than was paid")
	t.wantErr(errorOf(b.beginRefund("c", "k", eur(1))), ledger.ErrCurrencyMismatch)

	b.wait(time.Millisecond)
	c.Amount, c.Version, c.UpdatedAt = usd(3), 4, later(1)
	want := ledger.RefundResult{Charge: c, Changed: true, Refund: ledger.Refund{
		ChargeID: "c", Key: "k", Amount: usd(7), State: ledger.RefundSucceeded, Reference: "re_k", CreatedAt: later(1), UpdatedAt: later(1),
	}}
	equal(t, "result", b.refund(c, "k", usd(7)), want)
	want.Changed = false
	equal(t, "result of a repeat", b.refund(c, "k", usd(7)), want)
	t.wantRefused(errorOf(b.beginRefund("c", "k", usd(1))), ledger.StatusExists)
	b.wantTotals("a", usd(0), usd(3))
	b.wantUsed("a", map[string]int64{"g": 3})

	t.wantErr(errorOf(b.beginRefund("c", "rest", usd(4))), ledger.ErrInvalidAmount)
	last := b.refund(c, "rest", usd(3))
	equal(t, "state", last.Charge.State, state("refunded/completed"))
	b.wantAvailable("a", usd(10))
	refunds, err := b.Refunds(t.ctx, "c")
	t.ok(err)
	equal(t, "refunds", refunds, []ledger.Refund{want.Refund, last.Refund})
	t.ok(b.Verify(t.ctx))
}

func pendingRefundHoldsCharge(t *fixture) {
	both := t.twoBooks()
	b, other := both[0], both[1]
	b.open(uncapped("a"))
	c := other.paid(charge("c", "a", usd(10)))
	t.ok(errorOf(b.beginRefund("c", "k", usd(7))))
	t.wantRefused(other.tryMove(moving(c, "refund_pending")), ledger.StatusBusy)
	t.wantRefused(other.tryMove(costing(usd(1), moving(c, "settled"))), ledger.StatusBusy)
	t.wantErr(errorOf(b.beginRefund("c", "more", usd(4))), ledger.ErrInvalidAmount)

	pending, err := b.finishRefund("c", "k", ledger.RefundPending, "re_1")
	t.ok(err)
	equal(t, "pending refunds", readAll(t, other.PendingRefunds(t.ctx, later(1))), []ledger.Refund{pending.Refund})
	equal(t, "pending for longer", readAll(t, other.PendingRefunds(t.ctx, sampleTime)), nil)

	rejected, err := b.finishRefund("c", "k", ledger.RefundRejected, "")
	t.ok(err)
	equal(t, "reference", rejected.Refund.Reference, "re_1")
	equal(t, "the charge", rejected.Charge, c)
	t.wantRefused(errorOf(b.finishRefund("c", "k", ledger.RefundSucceeded, "")), ledger.StatusConflict)
	t.wantErr(errorOf(b.finishRefund("c", "unknown", ledger.RefundSucceeded, "")), ledger.ErrNotFound)
	b.wantTotals("a", usd(0), usd(10))

	// A whole refund returns what the parts have left.
	b.walk(b.refund(c, "more", usd(4)).Charge, "refund_pending", "refunded")
	b.wantTotals("a", usd(0), usd(0))
	t.ok(b.Verify(t.ctx))
}

func racesForRefunds(t *fixture) {
	b := t.twoBooks()
	b[0].open(uncapped("a"))
	b[0].paid(charge("c", "a", usd(10)))
	const keys = 8
	results := make([]ledger.RefundResult, 2*keys)
	errs := atOnce(2*keys, func(i int) (err error) {
		if _, err := b[i%2].beginRefund("c", fmt.Sprint(i/2), usd(3)); err != nil {
			return err
		}
		results[i], err = b[i%2].finishRefund("c", fmt.Sprint(i/2), ledger.RefundSucceeded, "")
		return err
	})
	answered, changed := 0, 0
	for i, err := range errs {
		if err != nil {
			t.wantErr(err, ledger.ErrInvalidAmount)
			continue
		}
		answered++
		if results[i].Changed {
			changed++
		}
	}
	equal(t, "calls that succeeded, and that changed a refund", []int{answered, changed}, []int{6, 3})
	b[1].wantTotals("a", usd(0), usd(1))
	t.ok(b[0].Verify(t.ctx))
}
