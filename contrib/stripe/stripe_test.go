package stripe_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook/contrib/stripe"
	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/billing/railtest"
	"github.com/daybook/daybook/core/ledger"
	_ "github.com/daybook/daybook/dialect/sqlite"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantErr(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got error %v, want %v", err, want)
	}
}

func wantCode(t *testing.T, err error, want billing.Code) {
	t.Helper()
	refusal, is := errors.AsType[*billing.PaymentError](err)
	if !is || refusal.Code != want || strings.Contains(err.Error(), "_secret_") {
		t.Errorf("got error %v, want %s and no secret", err, want)
	}
}

func money(text string) ledger.Money { return must(ledger.ParseMoney(text)) }

func TestRail(t *testing.T) {
	for currency, unit := range map[string]int64{"USD": 10_000, "JPY": 1_000_000} {
		t.Run(currency, func(t *testing.T) {
			railtest.Run(t, func(t *testing.T) railtest.Provider {
				f, client := startFake(t)
				rail := must(stripe.New("stripe", client))
				return railtest.Provider{
					Rail: rail, Price: money("400 " + currency),
					NewProof: func(ctx context.Context, amount ledger.Money) (billing.Proof, error) {
						return rail.Verify(ctx, f.authorize(amount.Micros/unit, strings.ToLower(currency), time.Now().Add(week)), customer)
					},
					Kept: func(_ context.Context, p billing.Proof) (kept ledger.Money, _ error) {
						f.with(func() { kept = ledger.Money{Currency: currency, Micros: f.intents[p.ID].remaining("succeeded") * unit} })
						return kept, nil
					},
					Held: func(_ context.Context, p billing.Proof) (held bool, _ error) {
						f.with(func() { held = f.intents[p.ID].AmountCapturable > 0 })
						return held, nil
					},
					Decline: func(_ context.Context, p billing.Proof) error {
						f.with(func() { f.intents[p.ID].declines = true })
						return nil
					},
					ForgetKeys: func(context.Context) error {
						f.forgetKeys()
						return nil
					},
				}
			})
		})
	}
}

const week = 7 * 24 * time.Hour

// shop is a Biller on the fake, with one PaymentIntent that holds 5 USD.
type shop struct {
	*billing.Biller
	*fake
	t        *testing.T
	ledger   *ledger.Ledger
	rail     *stripe.Rail
	now      time.Time
	intentID string
}

func newShop(t *testing.T) *shop {
	f, client := startFake(t)
	s := &shop{t: t, fake: f, rail: must(stripe.New("stripe", client)), now: time.Now()}
	db := must(core.Open(t.Context(), "memory:", core.Options{}))
	t.Cleanup(func() { ok(t, db.Close()) })
	s.ledger = must(ledger.Open(t.Context(), db, ledger.Options{Clock: func() time.Time { return s.now }}))
	s.Biller = must(billing.New(s.ledger, billing.Options{Rails: map[string]billing.Rail{"stripe": s.rail}}))
	s.intentID = f.authorize(500, "usd", s.now.Add(week))
	return s
}

func (s *shop) request(price string) billing.Request {
	s.t.Helper()
	proof, err := s.rail.Verify(s.t.Context(), s.intentID, customer)
	ok(s.t, err)
	return billing.Request{Proof: proof, Resource: "/work", Price: money(price)}
}

func (s *shop) change(edit func(*intent)) { s.with(func() { edit(s.intents[s.intentID]) }) }

func (s *shop) reconcile() billing.Report {
	s.now = s.now.Add(time.Hour)
	return must(s.Reconcile(s.t.Context(), billing.ReconcileOptions{}))
}

// want takes the stored charge, and then the PaymentIntent's status with the cents that Stripe has kept.
func (s *shop) want(charge ledger.Charge, want string) {
	s.t.Helper()
	charge = must(s.ledger.GetCharge(s.t.Context(), charge.ID))
	var got string
	s.change(func(i *intent) {
		got = fmt.Sprintf("%s %s, %s %d", charge.State, charge.Amount, i.Status, i.remaining("succeeded"))
	})
	equal(s.t, "the ledger and Stripe", got, want)
}

var errWork = errors.New("the work failed")

func succeeding(context.Context, *billing.Work) error { return nil }
func failing(context.Context, *billing.Work) error    { return errWork }
func unreachable(context.Context, *billing.Work) error {
	panic("the handler ran unpaid")
}

func TestTheLedgerHasWhatWasCaptured(t *testing.T) {
	s := newShop(t)
	r := s.request("2 USD")
	r.Variable = true
	charge, err := s.Serve(t.Context(), r, func(ctx context.Context, work *billing.Work) error {
		wantCode(t, work.Raise(ctx, money("5.000001 USD")), billing.CodeInsufficientAuthorization)
		return work.Complete(ctx, billing.Completion{Amount: new(money("1.234567 USD"))})
	})
	ok(t, err)
	s.want(charge, "settled/completed 1.24 USD, succeeded 124")

	// A person captures less in the dashboard while the work runs.
	s = newShop(t)
	charge, err = s.Serve(t.Context(), s.request("2 USD"), func(context.Context, *billing.Work) error {
		s.change(func(i *intent) { i.Status, i.AmountReceived = "succeeded", 150 })
		return nil
	})
	ok(t, err)
	s.want(charge, "settled/completed 1.50 USD, succeeded 150")
}

func TestACancelledPaymentIntentPaysForNothing(t *testing.T) {
	s := newShop(t)
	verifiedEarlier := s.request("2 USD")
	s.next(failsBefore)
	charge, err := s.Serve(t.Context(), verifiedEarlier, failing)
	wantErr(t, err, errWork)
	s.want(charge, "released/failed 2.00 USD, requires_capture 0")
	wantCode(t, errorOf(s.Serve(t.Context(), s.request("2 USD"), unreachable)), billing.CodeProofAlreadyUsed)

	equal(t, "releases told", s.reconcile().Told, 1)
	s.want(charge, "released/failed 2.00 USD, canceled 0")
	wantCode(t, errorOf(s.Serve(t.Context(), verifiedEarlier, unreachable)), billing.CodeProofAlreadyUsed)

	// The ledger knows this one as unused when it is cancelled elsewhere.
	s = newShop(t)
	wantCode(t, errorOf(s.Serve(t.Context(), s.request("6 USD"), unreachable)), billing.CodeInsufficientAuthorization)
	s.change(func(i *intent) { i.Status = "canceled" })
	wantCode(t, errorOf(s.Serve(t.Context(), s.request("2 USD"), unreachable)), billing.CodeProofAlreadyUsed)
}

func TestARetryGetsItsAnswerAfterTheCapture(t *testing.T) {
	s := newShop(t)
	keyed := func() billing.Request {
		r := s.request("2 USD")
		r.IdempotencyKey, r.Hash = "k", "the request"
		return r
	}
	ok(t, errorOf(s.Serve(t.Context(), keyed(), succeeding)))
	wantCode(t, errorOf(s.Serve(t.Context(), keyed(), unreachable)), billing.CodeAlreadyPaid)
}

func TestCapturesThatGoWrong(t *testing.T) {
	const paid, unknown = "settled/completed 2.00 USD, succeeded 200", billing.CodePaymentOutcomeUnknown
	for _, c := range []struct {
		name               string
		edit               func(*intent)
		mishaps            []mishap
		code               billing.Code
		afterHour, nextDay string
	}{
		{"reply lost", nil, []mishap{replyLost}, "", paid, paid},
		{"500 after the capture", nil, []mishap{failsAfter}, "", paid, paid},
		{"reply lost, and the look too", nil, []mishap{replyLost, rateLimited}, unknown, paid, paid},
		{"rate limit", nil, []mishap{rateLimited}, unknown, paid, paid},
		{"500 that is replayed for a day", nil, []mishap{failsBefore}, unknown, "unknown/completed 2.00 USD, requires_capture 0", paid},
		{"declined", func(i *intent) { i.declines = true }, nil, billing.CodeSettlementRejected, "failed/completed 2.00 USD, canceled 0", ""},
		{"hold ran out", func(i *intent) { i.Status = "canceled" }, nil, billing.CodeSettlementRejected, "failed/completed 2.00 USD, canceled 0", ""},
		{"processing", func(i *intent) { i.Status = "processing" }, nil, unknown, "unknown/completed 2.00 USD, processing 0", ""},
		{"captured for another charge", func(i *intent) {
			i.Status, i.AmountReceived, i.Metadata = "succeeded", 300, map[string]string{"daybook_charge": "another"}
		}, nil, billing.CodeSettlementRejected, "failed/completed 2.00 USD, succeeded 300", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newShop(t)
			r := s.request("2 USD")
			if c.edit != nil {
				s.change(c.edit)
			}
			s.next(c.mishaps...)
			charge, err := s.Serve(t.Context(), r, succeeding)
			if c.code == "" {
				ok(t, err)
			} else {
				wantCode(t, err, c.code)
			}
			s.reconcile()
			s.want(charge, c.afterHour)
			if c.nextDay != "" {
				s.forgetKeys()
				s.reconcile()
				s.want(charge, c.nextDay)
			}
		})
	}
}

func TestACaptureThatArrivesBeforeItsReleaseIsRefunded(t *testing.T) {
	s := newShop(t)
	r := s.request("2 USD")
	r.Flow = ledger.FlowUpfront
	// The capture gets no answer. Later the lookup finds nothing, and the release fails.
	s.next(rateLimited, none, none, rateLimited)
	charge, err := s.Serve(t.Context(), r, unreachable)
	wantCode(t, err, billing.CodePaymentOutcomeUnknown)
	s.reconcile()
	s.change(func(i *intent) {
		i.Status, i.AmountReceived, i.Metadata = "succeeded", 200, map[string]string{"daybook_charge": charge.ID}
	})
	equal(t, "releases told", s.reconcile().Told, 1)
	s.want(charge, "released/failed 2.00 USD, succeeded 0")
}

func TestAPendingRefundMayFailOrSucceed(t *testing.T) {
	s := newShop(t)
	charge := must(s.Serve(t.Context(), s.request("2 USD"), succeeding))
	s.with(func() { s.refundStatus = "pending" })
	for _, c := range []struct {
		status string
		state  ledger.RefundState
		want   string
	}{
		{"failed", ledger.RefundRejected, "settled/completed 2.00 USD, succeeded 200"},
		{"succeeded", ledger.RefundSucceeded, "settled/completed 1.50 USD, succeeded 150"},
	} {
		part := billing.RefundInput{ChargeID: charge.ID, Key: c.status, Amount: money("0.50 USD")}
		wantErr(t, errorOf(s.RefundPart(t.Context(), part)), billing.ErrRefundPending)
		equal(t, "refunds pending", s.reconcile().RefundsPending, 1)
		var id string
		s.change(func(i *intent) { i.refunds[0].Status, id = c.status, i.refunds[0].ID })
		equal(t, "refunds resolved", s.reconcile().RefundsResolved, 1)
		refunds := must(s.ledger.Refunds(t.Context(), charge.ID))
		last := refunds[len(refunds)-1]
		equal(t, "refund", fmt.Sprint(last.State, " ", last.Reference), fmt.Sprint(c.state, " ", id))
		s.want(charge, c.want)
	}

	// The rest fails too, and a person then refunds it in the dashboard.
	wantErr(t, errorOf(s.Refund(t.Context(), charge.ID)), billing.ErrRefundPending)
	s.change(func(i *intent) { i.refunds[0].Status = "failed" })
	wantErr(t, errors.Join(s.reconcile().Errors...), billing.ErrRefundRejected)
	s.change(func(i *intent) {
		i.refunds = append([]*refund{{ID: "re_manual", Status: "succeeded", Amount: 150}}, i.refunds...)
	})
	s.reconcile()
	s.want(charge, "refunded/completed 1.50 USD, succeeded 0")
}

func TestALateRetryOfARefundFindsItOnAnyPage(t *testing.T) {
	s := newShop(t)
	charge := must(s.Serve(t.Context(), s.request("2 USD"), succeeding))
	part := func(key, amount string) error {
		return errorOf(s.RefundPart(t.Context(), billing.RefundInput{ChargeID: charge.ID, Key: key, Amount: money(amount)}))
	}
	s.next(none, replyLost)
	wantCode(t, part("lost", "0.10 USD"), billing.CodePaymentOutcomeUnknown)
	ok(t, errors.Join(part("a", "0.01 USD"), part("b", "0.01 USD"), part("c", "0.01 USD")))
	s.forgetKeys()
	ok(t, part("lost", "0.10 USD"))
	wantErr(t, part("odd", "0.005 USD"), ledger.ErrInvalidAmount)
	s.want(charge, "settled/completed 1.87 USD, succeeded 187")
}

func TestVerifyRefusesWhatCannotPay(t *testing.T) {
	s := newShop(t)
	for _, edit := range []func(*intent){
		func(i *intent) { i.Customer = "cus_2" },
		func(i *intent) { i.CaptureMethod = "automatic" },
		func(i *intent) { i.Status = "requires_action" },
		func(i *intent) { i.Currency = "isk" },
	} {
		s.intentID = s.authorize(500, "usd", s.now.Add(week))
		s.change(edit)
		wantCode(t, errorOf(s.rail.Verify(t.Context(), s.intentID, customer)), billing.CodePaymentRequired)
	}
	for _, id := range []string{"", "pi_unknown", "pi_1/cancel", "pi_1_secret_x"} {
		wantCode(t, errorOf(s.rail.Verify(t.Context(), id, customer)), billing.CodePaymentRequired)
	}
	s.intentID = s.authorize(500, "usd", s.now.Add(-time.Second))
	wantCode(t, errorOf(s.Serve(t.Context(), s.request("2 USD"), unreachable)), billing.CodeAuthorizationExpired)
}

func TestRounding(t *testing.T) {
	rail := &stripe.Rail{}
	for amount, want := range map[string]string{"0 USD": "0 USD", "0.000001 USD": "0.01 USD", "1.23 EUR": "1.23 EUR", "99.01 JPY": "100 JPY"} {
		equal(t, amount, must(rail.RoundAmount(money(amount))), money(want))
	}
	for _, amount := range []ledger.Money{money("1 usd"), money("1 USDC"), money("1 KWD"), {Currency: "USD", Micros: math.MaxInt64}} {
		if errorOf(rail.RoundAmount(amount)) == nil {
			t.Errorf("%s was rounded", amount)
		}
	}
}
