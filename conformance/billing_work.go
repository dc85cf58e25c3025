package conformance

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/billing/billinghttp"
	"github.com/daybook/daybook/core/billing/billingtest"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
)

func init() {
	topic("billing",
		testCase{"completes work and stores its result together or not at all", completesWithWrites},
		testCase{"raises a ceiling as far as the credit goes", raisesCeiling},
		testCase{"finishes a call in flight after a revocation, and refuses the next", finishesAfterRevocation},
		testCase{"refunds parts once each, and never more than was paid", refundsParts},
		testCase{"finishes partial refunds that were left pending", finishesPartRefunds},
		testCase{"asks for a migration before a partial refund, a raise or a deadline", billingAsksForMigration},
		testCase{"replays a stored HTTP response of the default limit", replaysResponse},
	)
}

func completesWithWrites(t *fixture) {
	s := t.vendor()
	log := t.storeOn(s.DB(), events.Options{})
	storing := func(in events.Input) billing.Handler {
		return func(ctx context.Context, work *billing.Work) error {
			return work.CompleteWith(ctx, billing.Completion{ResultRef: in.AssetID}, log.StageAppend(in))
		}
	}
	result := keyed("k", expecting(0, input("a", "made")))
	charge, err := s.Serve(t.ctx, paidCall("a"), storing(result))
	t.ok(err)
	equal(t, "result", charge.ResultRef, "a")

	charge, err = s.Serve(t.ctx, paidCall("a"), storing(expecting(0, input("a", "made"))))
	t.wantConflict(err, "a", 0, 1)
	equal(t, "state after a refused write", charge.State, state("released/failed"))

	// A commit that is taken for a repeat writes nothing, so the work is not completed.
	charge, err = s.Serve(t.ctx, paidCall("a"), storing(result))
	t.wantErr(err, ledger.ErrInvalidInput)
	equal(t, "state after a known key", charge.State, state("released/failed"))

	_, err = s.Serve(t.ctx, paidCall("a"), func(ctx context.Context, work *billing.Work) error {
		s.reconcileAfter(time.Hour)
		return storing(input("b", "made"))(ctx, work)
	})
	t.wantErr(err, billing.ErrTransitionConflict)
	t.wantLog(log, 1)
	s.wantMoney("settle:10")
}

func meteredCall() billing.Request {
	r := paidCall("a")
	r.Variable = true
	return r
}

func raisesCeiling(t *fixture) {
	s := t.vendorWith(ledger.Options{})
	charge, err := s.Serve(t.ctx, meteredCall(), func(ctx context.Context, work *billing.Work) error {
		id := work.Charge().AuthorizationID
		equal(t, "code", errorAs[*billing.PaymentError](t, work.Raise(ctx, usd(101))).Code, billing.CodeInsufficientAuthorization)
		t.wantErr(work.Raise(ctx, usd(9)), ledger.ErrInvalidAmount)
		t.wantErr(work.Raise(ctx, eur(20)), ledger.ErrCurrencyMismatch)
		s.wantTotals(id, usd(10), usd(0))

		_, _, err := s.Grant(ctx, ledger.GrantInput{ID: "g", AuthorizationID: id, Amount: usd(50)})
		t.ok(err)
		t.ok(work.Raise(ctx, usd(150)))
		s.wantTotals(id, usd(150), usd(0))
		return work.Complete(ctx, billing.Completion{Amount: new(usd(120))})
	})
	t.ok(err)
	s.wantTotals(charge.AuthorizationID, usd(0), usd(120))

	_, err = s.Serve(t.ctx, paidCall("a"), func(ctx context.Context, work *billing.Work) error { return work.Raise(ctx, usd(20)) })
	t.wantNaming(err, ledger.ErrInvalidInput, "variable")
	_, err = s.Serve(t.ctx, meteredCall(), func(ctx context.Context, work *billing.Work) error {
		s.reconcileAfter(time.Hour)
		t.wantErr(work.Raise(ctx, usd(20)), billing.ErrTransitionConflict)
		return errWorkFailed
	})
	t.wantErr(err, errWorkFailed)
	s.wantMoney("settle:120")
	t.ok(s.Verify(t.ctx))
}

func finishesAfterRevocation(t *fixture) {
	s := t.vendorWith(ledger.Options{})
	t.ok(errorOf(s.Serve(t.ctx, underKey("k", meteredCall()), func(ctx context.Context, work *billing.Work) error {
		t.ok(s.Revoke(ctx, work.Charge().AuthorizationID))
		equal(t, "code", errorAs[*billing.PaymentError](t, work.Raise(ctx, usd(20))).Code, billing.CodeAuthorizationRevoked)
		return work.Complete(ctx, billing.Completion{Amount: new(usd(10))})
	})))
	s.wantCode(paidCall("a"), billing.CodeAuthorizationRevoked)
	s.wantCode(underKey("k", meteredCall()), billing.CodeAlreadyPaid)
	s.wantMoney("settle:10")
}

func (s vendor) refundPart(chargeID, key string, micros int64) error {
	return errorOf(s.RefundPart(s.t.ctx, billing.RefundInput{ChargeID: chargeID, Key: key, Amount: usd(micros)}))
}

func refundsParts(t *fixture) {
	s := t.vendorWith(ledger.Options{})
	charge, err := s.Serve(t.ctx, paidCall("a"), func(_ context.Context, work *billing.Work) error {
		t.wantErr(s.refundPart(work.Charge().ID, "early", 1), ledger.ErrInvalidTransition)
		return nil
	})
	t.ok(err)
	t.ok(errors.Join(atOnce(4, func(int) error { return s.refundPart(charge.ID, "first", 3) })...))
	t.wantRefused(s.refundPart(charge.ID, "first", 4), ledger.StatusExists)
	t.wantErr(s.refundPart(charge.ID, "too much", 8), ledger.ErrInvalidAmount)
	t.wantErr(s.refundPart(charge.ID, "negative", -1), ledger.ErrInvalidAmount)

	s.rail.Next(billingtest.RefundPart, billingtest.Reject)
	for range 2 {
		t.wantErr(s.refundPart(charge.ID, "rejected", 7), billing.ErrRefundRejected)
	}
	wholeOnly := s.billerOn(struct{ billing.Rail }{s.rail})
	t.wantErr(errorOf(wholeOnly.RefundPart(t.ctx, billing.RefundInput{ChargeID: charge.ID, Key: "k", Amount: usd(1)})), billing.ErrCannotRefund)

	charge, err = s.RefundPart(t.ctx, billing.RefundInput{ChargeID: charge.ID, Key: "second", Amount: usd(3)})
	t.ok(err)
	equal(t, "charge", []any{charge.State, charge.Amount}, []any{state("settled/completed"), usd(4)})
	t.ok(errorOf(s.Refund(t.ctx, charge.ID)))
	t.ok(s.refundPart(charge.ID, "first", 3))
	s.wantMoney("settle:10 refund:3 refund:3 refund:4")
	s.wantTotals(charge.AuthorizationID, usd(0), usd(0))
	t.ok(s.Verify(t.ctx))
}

func finishesPartRefunds(t *fixture) {
	s := t.vendorWith(ledger.Options{})
	charge := s.serve(paidCall("a"))
	s.rail.Next(billingtest.RefundPart, billingtest.TimeOutAfter, billingtest.LeavePending)
	equal(t, "code", errorAs[*billing.PaymentError](t, s.refundPart(charge.ID, "lost", 4)).Code, billing.CodePaymentOutcomeUnknown)
	t.wantErr(s.refundPart(charge.ID, "slow", 6), billing.ErrRefundPending)
	t.wantErr(s.refundPart(charge.ID, "more", 1), ledger.ErrInvalidAmount)
	t.wantRefused(errorOf(s.Refund(t.ctx, charge.ID)), ledger.StatusBusy)

	s.rail.Next(billingtest.RefundPart, billingtest.LeavePending, billingtest.LeavePending)
	for _, want := range [][]int{{1, 1, 0}, {1, 0, 0}, {0, 0, 0}} {
		report := s.reconcileAfter(time.Hour)
		equal(t, "refunds resolved and pending, and errors", []int{report.RefundsResolved, report.RefundsPending, len(report.Errors)}, want)
	}
	equal(t, "state", s.charge(charge.ID).State, state("refunded/completed"))
	s.wantMoney("settle:10 refund:4 refund:6")
}

func billingAsksForMigration(t *fixture) {
	s := t.vendor()
	charge, err := s.Serve(t.ctx, meteredCall(), func(ctx context.Context, work *billing.Work) error {
		t.wantErr(work.Raise(ctx, usd(20)), core.ErrNeedsMigration)
		t.wantErr(work.Extend(ctx, time.Hour), core.ErrNeedsMigration)
		return work.Complete(ctx, billing.Completion{Amount: new(usd(10))})
	})
	t.ok(err)
	t.wantErr(s.refundPart(charge.ID, "k", 1), core.ErrNeedsMigration)
	held := paidCall("a")
	held.HoldFor = time.Hour
	t.wantErr(errorOf(s.Serve(t.ctx, held, doWork)), core.ErrNeedsMigration)
	s.wantMoney("settle:10")
}

func replaysResponse(t *fixture) {
	s := t.vendor()
	paid, err := billinghttp.New(s.Biller, billinghttp.Options{
		Price:     func(*http.Request) (ledger.Money, error) { return usd(10), nil },
		Proof:     func(*http.Request) (billing.Proof, error) { return paidCall("a").Proof, nil },
		Responses: t.storeOn(s.DB(), events.Options{NoCreate: true}),
	})
	t.ok(err)
	body, runs := bytes.Repeat([]byte{0, 0xff}, 1<<19), 0
	handler := paid(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		runs++
		_, _ = w.Write(body)
	}))
	for range 2 {
		r, w := httptest.NewRequestWithContext(t.ctx, http.MethodPost, "/work", nil), httptest.NewRecorder()
		r.Header.Set("Idempotency-Key", "k")
		handler.ServeHTTP(w, r)
		equal(t, "status, body and runs", []any{w.Code, bytes.Equal(w.Body.Bytes(), body), runs}, []any{200, true, 1})
	}
	s.wantMoney("settle:10")
}
