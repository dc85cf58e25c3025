package billing_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/billing/billingtest"
	"github.com/daybook/daybook/core/ledger"
)

// coarseRail counts in fives, and takes no euros.
type coarseRail struct{ *billingtest.Rail }

func (coarseRail) RoundAmount(m ledger.Money) (ledger.Money, error) {
	if m.Currency == "EUR" {
		return m, errors.New("no euros")
	}
	m.Micros = (m.Micros + 4) / 5 * 5
	return m, nil
}

func TestAmountsAreRoundedBeforeTheyAreHeld(t *testing.T) {
	s := newShop(t)
	b := s.billerOn(s.ledger, coarseRail{s.rail})
	odd := func(r *billing.Request) { r.Price = usd(11) }
	fixed, err := b.Serve(t.Context(), request(odd), succeeding)
	ok(t, err)
	metered, err := b.Serve(t.Context(), request(odd, variable), completing(billing.Completion{Amount: new(usd(1))}, nil))
	ok(t, err)
	equal(t, "amounts", []ledger.Money{fixed.Amount, metered.ReservedAmount, metered.Amount}, []ledger.Money{usd(15), usd(15), usd(5)})
	equal(t, "outcome", s.outcome(metered), "settled/completed settle:15 settle:5")
	wantErr(t, errorOf(b.Serve(t.Context(), request(func(r *billing.Request) { r.Price.Currency = "EUR" }), succeeding)), ledger.ErrInvalidAmount)
}

// stingyRail says that every settlement took 7 micros.
type stingyRail struct{ *billingtest.Rail }

func (stingyRail) Captured(ledger.Settlement) (ledger.Money, bool) { return usd(7), true }

func TestTheLedgerRecordsWhatWasCaptured(t *testing.T) {
	s := newShop(t)
	s.Biller = s.billerOn(s.ledger, stingyRail{s.rail})
	s.rail.Next(billingtest.Settle, billingtest.Accept, billingtest.TimeOutAfter)
	charge, err := s.Serve(t.Context(), request(), succeeding)
	ok(t, err)
	wantErr(t, errorOf(s.Serve(t.Context(), request(), succeeding)), code(billing.CodePaymentOutcomeUnknown))
	s.reconcile()
	a, err := s.ledger.GetAuthorization(t.Context(), charge.AuthorizationID)
	ok(t, err)
	equal(t, "amount and total", []ledger.Money{charge.Amount, a.Consumed}, []ledger.Money{usd(7), usd(14)})
}

func TestACaptureAboveTheHoldIsReported(t *testing.T) {
	s := newShop(t)
	s.Biller = s.billerOn(s.ledger, stingyRail{s.rail})
	cheap := func(r *billing.Request) { r.Price = usd(5) }
	for _, r := range []billing.Request{request(cheap), request(cheap, upfront)} {
		charge, err := s.Serve(t.Context(), r, succeeding)
		wantErr(t, err, billing.ErrCaptureOutsideHold)
		equal(t, "charge", []any{charge.State.String(), charge.Amount}, []any{"settled/completed", usd(5)})
	}
	s.rail.Next(billingtest.Settle, billingtest.TimeOutAfter)
	wantErr(t, errorOf(s.Serve(t.Context(), request(cheap), succeeding)), code(billing.CodePaymentOutcomeUnknown))
	wantErr(t, errors.Join(s.reconcile().Errors...), billing.ErrCaptureOutsideHold)
}

// cardRail cancels a proof with its release.
type cardRail struct{ *billingtest.Rail }

func (cardRail) ReleaseSpends(ledger.Authorization) bool { return true }

func TestAProofThatItsReleaseCancelsIsNotUsedAgain(t *testing.T) {
	s := newShop(t)
	s.rail.Redacted = json.RawMessage(`"spent"`)
	b := s.billerOn(s.ledger, cardRail{s.rail})
	charge, err := b.Serve(t.Context(), request(singleUse), failing)
	wantErr(t, err, errWork)
	wantErr(t, errorOf(b.Serve(t.Context(), request(singleUse), succeeding)), code(billing.CodeProofAlreadyUsed))
	a, err := s.ledger.GetAuthorization(t.Context(), charge.AuthorizationID)
	ok(t, err)
	equal(t, "data", string(a.Data), `"spent"`)
}

// slowRefundRail leaves a refund pending until it is asked about it by its reference.
type slowRefundRail struct{ *billingtest.Rail }

func (r slowRefundRail) Refund(ctx context.Context, call billing.Call) (string, error) {
	if call.Charge.RefundReference != "re_1" {
		return "re_1", fmt.Errorf("the bank is slow: %w", billing.ErrRefundPending)
	}
	return "re_1", errorOf(r.Rail.Refund(ctx, call))
}

func TestAPendingRefundKeepsItsReference(t *testing.T) {
	s := newShop(t)
	s.Biller = s.billerOn(s.ledger, slowRefundRail{s.rail})
	charge, err := s.Serve(t.Context(), request(), succeeding)
	ok(t, err)
	wantErr(t, errorOf(s.Refund(t.Context(), charge.ID)), billing.ErrRefundPending)
	equal(t, "outcome", s.outcome(charge), "refund_pending/completed+refund settle:10")
	s.reconcile()
	equal(t, "outcome once reconciled", s.outcome(charge), "refunded/completed settle:10 refund:10")
}

// lateRail runs a function before each Settle reaches the provider.
type lateRail struct {
	*billingtest.Rail
	before func()
}

func (r lateRail) Settle(ctx context.Context, call billing.Call) (ledger.Settlement, error) {
	r.before()
	return r.Rail.Settle(ctx, call)
}

func TestMoneyTakenAfterItsChargeWasReleasedGoesBack(t *testing.T) {
	s := newShop(t)
	b := s.billerOn(s.ledger, lateRail{s.rail, func() { s.reconcile() }})
	charge, err := b.Serve(t.Context(), request(upfront), func(context.Context, *billing.Work) error { panic("the handler ran unpaid") })
	wantErr(t, err, billing.ErrTransitionConflict)
	equal(t, "outcome", s.outcome(charge), "released/failed settle:10 refund:10")
	ok(t, s.ledger.Verify(t.Context()))
}

func TestARejectedReleaseIsRepeatedOnlyIfMoneyIsOwed(t *testing.T) {
	s := newShop(t)
	s.rail.Next(billingtest.Release, billingtest.Reject, billingtest.Reject)
	wantErr(t, errorOf(s.Serve(t.Context(), request(), failing)), errWork)
	equal(t, "releases told again", s.reconcile().Told, 0)

	r := request()
	r.Proof = s.rail.Prepay(r.Proof, r.Price)
	s.dying(2, func(b *billing.Biller) { _, _ = b.Serve(t.Context(), r, succeeding) })
	equal(t, "errors", len(s.reconcile().Errors), 1)
	equal(t, "outcome", s.outcome(s.newest()), "released/failed settle:10")
	equal(t, "releases told again", s.reconcile().Told, 1)
	equal(t, "outcome at last", s.outcome(s.newest()), "released/failed settle:10 refund:10")
}
