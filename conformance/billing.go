package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/billing/billingtest"
	"github.com/daybook/daybook/core/ledger"
)

func init() {
	topic("billing",
		testCase{"never serves on money that was returned", neverServesOnReturnedMoney},
		testCase{"spends a payment once", spendsPaymentOnce},
		testCase{"records and returns the money of a refused request", returnsRefusedMoney},
		testCase{"leaves a payment to the charge that may have taken it", leavesPaymentInDoubt},
		testCase{"refuses another payer's proof", refusesAnotherPayersProof},
		testCase{"answers the retry of a free call as paid", answersFreeRetryAsPaid},
		testCase{"answers a known key before any requirement", answersKeyBeforeRequirements},
		testCase{"serves a key whose hold was refused many times", servesKeyAfterRefusedHolds},
		testCase{"lets two refunds at once both succeed", refundsTwiceAtOnce},
		testCase{"tells the rail of a rejected settlement and a late hold", tellsOfEveryRelease},
		testCase{"repeats a release until the rail answers", repeatsRelease},
		testCase{"keeps a hold for as long as its request says", keepsOwnHold},
	)
}

// vendor is a Biller on the case's ledger, with a provider in memory.
type vendor struct {
	*billing.Biller
	books
	rail *billingtest.Rail
	spy  *spy
}

// vendor has format 1's tables alone, as a program with NoCreate does that has not migrated.
func (t *fixture) vendor() vendor {
	t.Helper()
	t.format1()
	return t.vendorWith(ledger.Options{NoCreate: true})
}

func (t *fixture) vendorWith(opts ledger.Options) vendor {
	t.Helper()
	s := vendor{books: books{t: t, elapsed: new(atomic.Int64)}, rail: &billingtest.Rail{}, spy: &spy{conn: t.Conn}}
	opts.TablePrefix = t.prefix
	opts.Clock = func() time.Time { return sampleTime.Add(time.Duration(s.elapsed.Load())) }
	var err error
	s.Ledger, err = ledger.Open(t.ctx, t.dbOn(s.spy), opts)
	t.ok(err)
	s.Biller = s.billerOn(s.rail)
	return s
}

func (s vendor) billerOn(rail billing.Rail) *billing.Biller {
	s.t.Helper()
	biller, err := billing.New(s.Ledger, billing.Options{Rails: map[string]billing.Rail{"card": rail}, Timeout: caseTimeout})
	s.t.ok(err)
	return biller
}

// paidCall costs 10 of the 100 micros that its proof allows.
func paidCall(proofID string) billing.Request {
	proof := billing.Proof{Rail: "card", ID: proofID, Payer: "p1", Kind: ledger.KindReusable, Limit: new(usd(100))}
	return billing.Request{Proof: proof, Resource: "/work", Price: usd(10)}
}

func underKey(key string, r billing.Request) billing.Request {
	r.IdempotencyKey, r.Hash = key, billing.HashCustom("POST", r.Resource, "")
	return r
}

func (s vendor) prepaid(r billing.Request) billing.Request {
	r.Proof = s.rail.Prepay(r.Proof, r.Price)
	return r
}

var errWorkFailed = errors.New("the work failed")

func doWork(context.Context, *billing.Work) error   { return nil }
func failWork(context.Context, *billing.Work) error { return errWorkFailed }

// serve makes a call that must be served.
func (s vendor) serve(r billing.Request) ledger.Charge {
	s.t.Helper()
	charge, err := s.Serve(s.t.ctx, r, doWork)
	s.t.ok(err)
	return charge
}

// wantCode makes a call that must be refused before its handler runs, and returns the charge that Serve does.
func (s vendor) wantCode(r billing.Request, want billing.Code) ledger.Charge {
	s.t.Helper()
	charge, err := s.Serve(s.t.ctx, r, func(context.Context, *billing.Work) error {
		s.t.Errorf("the handler ran, but the answer should be %s", want)
		return nil
	})
	equal(s.t, "code", errorAs[*billing.PaymentError](s.t, err).Code, want)
	return charge
}

// wantMoney takes all that has moved at the provider, as "settle:10 refund:10".
func (s vendor) wantMoney(want string) {
	s.t.Helper()
	var words []string
	for _, m := range s.rail.Movements() {
		words = append(words, fmt.Sprintf("%s:%d", m.Operation, m.Amount.Micros))
	}
	equal(s.t, "money moved", strings.Join(words, " "), want)
}

func (s vendor) wantReleases(chargeID string, want int) {
	s.t.Helper()
	releases := slices.DeleteFunc(s.rail.Calls(), func(key string) bool { return key != chargeID+":release" })
	equal(s.t, "releases told", len(releases), want)
}

func (s vendor) reconcileAfter(d time.Duration) billing.Report {
	s.t.Helper()
	s.wait(d)
	report, err := s.Reconcile(s.t.ctx, billing.ReconcileOptions{})
	s.t.ok(err)
	return report
}

func neverServesOnReturnedMoney(t *fixture) {
	s := t.vendor()
	for _, kind := range []ledger.Kind{ledger.KindSingle, ledger.KindReusable} {
		r := paidCall(string(kind))
		r.Proof.Kind = kind
		r = s.prepaid(r)

		// The first batch opens the authorization, and the second creates the charge.
		ctx, hangUp := context.WithCancel(t.ctx)
		s.spy.batches.next(nil, func(_ context.Context, send func() error) error {
			hangUp()
			return send()
		})
		charge, err := s.Serve(ctx, r, doWork)
		hangUp()
		t.wantErr(err, context.Canceled)
		equal(t, "state", charge.State, state("released/failed"))
		s.wantCode(r, billing.CodeProofAlreadyUsed)
	}
	s.wantMoney("settle:10 refund:10 settle:10 refund:10")

	// A charge that took no claim, as the first release made them, has had its money returned.
	r := s.prepaid(paidCall("older"))
	id := billing.AuthorizationID("card", "older")
	s.open(capped(id, usd(100)))
	in := charge("older", id, usd(10))
	in.Flow = ledger.FlowUpfront
	s.hold(in)
	equal(t, "charges resolved", s.reconcileAfter(time.Hour).Resolved, 1)
	s.wantCode(r, billing.CodeProofAlreadyUsed)
	s.wantMoney("settle:10 refund:10 settle:10 refund:10 settle:10 refund:10")
}

func spendsPaymentOnce(t *fixture) {
	s := t.vendor()
	r := s.prepaid(paidCall("a"))
	var served []ledger.Charge
	var mu sync.Mutex
	for _, err := range atOnce(4, func(int) error {
		charge, err := s.Serve(t.ctx, r, doWork)
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			served = append(served, charge)
		}
		return err
	}) {
		if err != nil {
			equal(t, "code", errorAs[*billing.PaymentError](t, err).Code, billing.CodeProofAlreadyUsed)
		}
	}
	equal(t, "calls served", len(served), 1)
	s.wantMoney("settle:10")

	t.ok(errorOf(s.Refund(t.ctx, served[0].ID)))
	s.wantCode(r, billing.CodeProofAlreadyUsed)
	s.wantMoney("settle:10 refund:10")
}

func returnsRefusedMoney(t *fixture) {
	s := t.vendor()
	r := paidCall("expired")
	r.Proof.ExpiresAt = sampleTime
	r = s.prepaid(r)
	s.rail.Next(billingtest.Refund, billingtest.TimeOutBefore)
	unused := s.wantCode(r, billing.CodeAuthorizationExpired)
	equal(t, "settlement on record", unused.Settlement.Reference, r.Proof.Settlement.Reference)
	s.wantMoney("settle:10")

	equal(t, "charges resolved", s.reconcileAfter(time.Hour).Resolved, 1)
	equal(t, "state", s.charge(unused.ID).State, state("refunded/failed"))
	s.wantCode(r, billing.CodeAuthorizationExpired)
	s.wantMoney("settle:10 refund:10")

	// A retry that pays afresh for a call that is paid for gets the second payment back.
	s.serve(underKey("k", s.prepaid(paidCall("first"))))
	s.wantCode(underKey("k", s.prepaid(paidCall("second"))), billing.CodeAlreadyPaid)
	s.wantMoney("settle:10 refund:10 settle:10 settle:10 refund:10")
	t.ok(s.Verify(t.ctx))
}

func leavesPaymentInDoubt(t *fixture) {
	s := t.vendor()
	r := underKey("k", paidCall("a"))
	s.rail.Next(billingtest.Settle, billingtest.TimeOutAfter)
	first, err := s.Serve(t.ctx, r, doWork)
	equal(t, "code", errorAs[*billing.PaymentError](t, err).Code, billing.CodePaymentOutcomeUnknown)

	// A newer charge that ended without a settlement must not hide the one in doubt.
	s.wait(time.Second)
	in := charge("newer", first.AuthorizationID, usd(10))
	in.Flow = ledger.FlowUpfront
	newer := s.hold(in)
	t.ok(errorOf(s.TransitionCharge(t.ctx, ledger.Transition{ChargeID: "newer", From: newer.State, To: state("released/failed")})))

	// The retry's verification reports the payment that Settle made.
	r.Proof.Settlement = &ledger.Settlement{Reference: s.rail.Movements()[0].Reference}
	unkeyed := r
	unkeyed.IdempotencyKey = ""
	s.wantCode(r, billing.CodePaymentOutcomeUnknown)
	s.wantCode(unkeyed, billing.CodeRequestInProgress)
	s.reconcileAfter(time.Hour)
	s.wantCode(r, billing.CodeAlreadyPaid)
	s.wantCode(unkeyed, billing.CodeProofAlreadyUsed)
	s.wantMoney("settle:10")
}

func refusesAnotherPayersProof(t *fixture) {
	s := t.vendor()
	charge := s.serve(paidCall("a"))
	other := paidCall("a")
	other.Proof.Payer = "p2"
	s.wantCode(other, billing.CodeProofAlreadyUsed)
	s.wantCode(underKey("k", other), billing.CodeProofAlreadyUsed)
	s.wantTotals(charge.AuthorizationID, usd(0), usd(10))
}

func answersFreeRetryAsPaid(t *fixture) {
	s := t.vendor()
	r := underKey("variable", paidCall("a"))
	r.Variable = true
	t.ok(errorOf(s.Serve(t.ctx, r, func(ctx context.Context, work *billing.Work) error {
		return work.Complete(ctx, billing.Completion{Amount: new(usd(0)), ResultRef: "results/1"})
	})))
	answer := errorAs[*billing.PaymentError](t, errorOf(s.Serve(t.ctx, r, failWork)))
	equal(t, "answer", []string{string(answer.Code), answer.Charge.ResultRef}, []string{"already_paid", "results/1"})

	fixed := underKey("fixed", paidCall("a"))
	fixed.Price = usd(0)
	s.serve(fixed)
	s.wantCode(fixed, billing.CodeAlreadyPaid)
	s.wantMoney("")
}

func answersKeyBeforeRequirements(t *fixture) {
	s := t.vendor()
	r := paidCall("a")
	r.Price = usd(100)
	r.Requirements = []billing.Requirement{billing.SpendCap(usd(100), time.Hour), billing.Nonce("nonces", "n", sampleTime.Add(time.Hour))}
	s.serve(underKey("k", r))
	s.wantCode(underKey("k", r), billing.CodeAlreadyPaid)
	s.wantCode(underKey("another", r), billing.CodeSpendCapExceeded)
	s.wantMoney("settle:100")
}

func servesKeyAfterRefusedHolds(t *fixture) {
	s := t.vendor()
	errNoCredit := errors.New("no credit")
	r := underKey("k", paidCall("a"))
	r.Hold = func(context.Context, ledger.Charge) error { return errNoCredit }
	for range 21 {
		t.wantErr(errorOf(s.Serve(t.ctx, r, doWork)), errNoCredit)
	}
	r.Hold = func(context.Context, ledger.Charge) error { return nil }
	s.serve(r)
	s.wantCode(r, billing.CodeAlreadyPaid)
	s.wantMoney("settle:10")
}

// interruptedRail runs a function during its first refund.
type interruptedRail struct {
	*billingtest.Rail
	during func()
}

func (r *interruptedRail) Refund(ctx context.Context, call billing.Call) (string, error) {
	during := r.during
	r.during = func() {}
	during()
	return r.Rail.Refund(ctx, call)
}

func refundsTwiceAtOnce(t *fixture) {
	s := t.vendor()
	refund := func(b *billing.Biller, chargeID string) error {
		charge, err := b.Refund(t.ctx, chargeID)
		if err == nil && charge.State != state("refunded/completed") {
			return fmt.Errorf("the refund left its charge %s", charge.State)
		}
		return err
	}
	first := s.serve(paidCall("a"))
	overtaken := s.billerOn(&interruptedRail{s.rail, func() { t.ok(refund(s.Biller, first.ID)) }})
	t.ok(refund(overtaken, first.ID))

	second := s.serve(paidCall("a"))
	t.ok(errors.Join(atOnce(4, func(int) error { return refund(s.Biller, second.ID) })...))
	s.wantMoney("settle:10 refund:10 settle:10 refund:10")
}

func tellsOfEveryRelease(t *fixture) {
	s := t.vendor()
	s.rail.Next(billingtest.Settle, billingtest.Reject)
	rejected, _ := s.Serve(t.ctx, paidCall("a"), doWork)
	equal(t, "state", rejected.State, state("failed/completed"))
	s.wantReleases(rejected.ID, 1)

	slow := paidCall("a")
	slow.Hold = func(_ context.Context, charge ledger.Charge) error {
		s.reconcileAfter(time.Hour)
		s.wantReleases(charge.ID, 1)
		s.rail.Next(billingtest.Release, billingtest.TimeOutBefore)
		return nil
	}
	late, err := s.Serve(t.ctx, slow, doWork)
	t.wantErr(err, billing.ErrTransitionConflict)
	s.wantReleases(late.ID, 2)
	equal(t, "releases told by the next run", s.reconcileAfter(time.Hour).Told, 1)
	s.wantReleases(late.ID, 3)
}

func repeatsRelease(t *fixture) {
	s := t.vendor()
	s.rail.Next(billingtest.Release, billingtest.TimeOutBefore, billingtest.TimeOutBefore)
	charge, _ := s.Serve(t.ctx, paidCall("a"), failWork)
	s.wantTotals(charge.AuthorizationID, usd(0), usd(0))

	for _, want := range [][]int{{0, 1}, {1, 0}, {0, 0}} {
		report := s.reconcileAfter(24 * time.Hour)
		equal(t, "releases told and untold", []int{report.Told, report.Untold}, want)
		t.ok(errorOf(s.PurgeClaims(t.ctx)))
	}
	s.wantReleases(charge.ID, 3)
}

func keepsOwnHold(t *fixture) {
	s := t.vendorWith(ledger.Options{})
	long := paidCall("a")
	long.HoldFor = 2 * time.Hour
	equal(t, "format at first", t.queryInt("SELECT version FROM {p}ledger_format"), 1)
	t.ok(errorOf(s.Serve(t.ctx, long, func(ctx context.Context, work *billing.Work) error {
		equal(t, "format", t.queryInt("SELECT version FROM {p}ledger_format"), 2)
		equal(t, "charges examined within the hold", s.reconcileAfter(119*time.Minute).Examined, 0)
		t.ok(work.Extend(ctx, time.Hour))
		equal(t, "charges examined within the extension", s.reconcileAfter(59*time.Minute).Examined, 0)
		return nil
	})))

	short := paidCall("a")
	short.HoldFor = time.Minute
	charge, err := s.Serve(t.ctx, short, func(ctx context.Context, work *billing.Work) error {
		equal(t, "charges resolved after the hold", s.reconcileAfter(time.Minute).Resolved, 1)
		return work.Extend(ctx, time.Hour)
	})
	t.wantErr(err, billing.ErrTransitionConflict)
	equal(t, "state", charge.State, state("released/failed"))
	s.wantMoney("settle:10")
	equal(t, "claims left", t.queryInt("SELECT count(*) FROM {p}claims"), 0)
	t.ok(s.Verify(t.ctx))
}
