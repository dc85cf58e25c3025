package billing_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/billing/billingtest"
	"github.com/daybook/daybook/core/ledger"
)

func next(operation billingtest.Operation, outcomes ...billingtest.Outcome) func(*billingtest.Rail) {
	return func(r *billingtest.Rail) { r.Next(operation, outcomes...) }
}

func noRefunds(r *billingtest.Rail) { r.NoRefunds = true }

func TestFlows(t *testing.T) {
	const settle, refund = billingtest.Settle, billingtest.Refund
	costing := func(micros int64) billing.Handler {
		return completing(billing.Completion{Amount: new(usd(micros))}, nil)
	}
	unknown := code(billing.CodePaymentOutcomeUnknown)
	for _, c := range []struct {
		name       string
		request    billing.Request
		handler    billing.Handler
		rail       func(*billingtest.Rail)
		err        error
		outcome    string
		reconciled string // "" if there is nothing to reconcile
	}{
		{"paid", request(), succeeding, nil, nil, "settled/completed settle:10", ""},
		{"work fails", request(), failing, nil, errWork, "released/failed", ""},
		{"work fails after completing", request(), completing(billing.Completion{}, errWork), nil, errWork, "settled/completed settle:10", ""},
		{"variable price", request(variable), costing(4), nil, nil, "settled/completed settle:4", ""},
		{"variable price of zero", request(variable), costing(0), nil, nil, "released/completed", ""},
		{"variable price above the hold", request(variable), costing(11), nil, ledger.ErrInvalidAmount, "released/failed", ""},
		{"variable price not given", request(variable), succeeding, nil, billing.ErrFulfillmentMissing, "released/failed", ""},
		{"long result", request(), completing(billing.Completion{ResultRef: strings.Repeat("r", 1025)}, nil), nil, ledger.ErrInvalidInput, "released/failed", ""},
		{"release unheard", request(), failing, next(billingtest.Release, billingtest.TimeOutBefore), errWork, "released/failed", ""},
		{"rejected", request(), succeeding, next(settle, billingtest.Reject), code(billing.CodeSettlementRejected), "failed/completed", ""},
		{"timeout before", request(), succeeding, next(settle, billingtest.TimeOutBefore), unknown, "unknown/completed+settle", "settled/completed settle:10"},
		{"timeout after", request(), succeeding, next(settle, billingtest.TimeOutAfter), unknown, "unknown/completed+settle settle:10", "settled/completed settle:10"},

		{"upfront", request(upfront), succeeding, nil, nil, "settled/completed settle:10", ""},
		{"upfront rejected", request(upfront), nil, next(settle, billingtest.Reject), code(billing.CodeSettlementRejected), "failed/pending", ""},
		{"upfront timeout before", request(upfront), nil, next(settle, billingtest.TimeOutBefore), unknown, "unknown/pending+settle", "released/failed"},
		{"upfront timeout after", request(upfront), nil, next(settle, billingtest.TimeOutAfter), unknown, "unknown/pending+settle settle:10", "refunded/failed settle:10 refund:10"},
		{"upfront work fails", request(upfront), failing, nil, errWork, "refunded/failed settle:10 refund:10", ""},
		{"no refunds", request(upfront), failing, noRefunds, billing.ErrCannotRefund, "settled/failed settle:10", "settled/failed settle:10"},
		{"refund rejected", request(upfront), failing, next(refund, billingtest.Reject), billing.ErrRefundRejected, "refund_pending/failed+refund settle:10", "refunded/failed settle:10 refund:10"},
		{"refund timeout before", request(upfront), failing, next(refund, billingtest.TimeOutBefore), unknown, "unknown/failed+refund settle:10", "refunded/failed settle:10 refund:10"},
		{"refund timeout after", request(upfront), failing, next(refund, billingtest.TimeOutAfter), unknown, "unknown/failed+refund settle:10 refund:10", "refunded/failed settle:10 refund:10"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newShop(t)
			if c.rail != nil {
				c.rail(s.rail)
			}
			if c.handler == nil {
				c.handler = func(context.Context, *billing.Work) error { panic("the handler ran unpaid") }
			}
			charge, err := s.Serve(t.Context(), c.request, c.handler)
			wantErr(t, err, c.err)
			equal(t, "outcome", s.outcome(charge), c.outcome)
			if report := s.reconcile(); c.reconciled == "" {
				equal(t, "charges examined", report.Examined, 0)
			} else {
				equal(t, "outcome once reconciled", s.outcome(charge), c.reconciled)
			}
			ok(t, s.ledger.Verify(t.Context()))
		})
	}
}

func TestPanickingOrCancelledWorkIsNotBilled(t *testing.T) {
	for flow, want := range map[ledger.Flow]string{ledger.FlowAuthorization: "released/failed", ledger.FlowUpfront: "refunded/failed settle:10 refund:10"} {
		r := request(func(r *billing.Request) { r.Flow = flow })
		s := newShop(t)
		var charge ledger.Charge
		func() {
			defer func() { equal[any](t, "panic", recover(), "boom") }()
			_, _ = s.Serve(t.Context(), r, func(_ context.Context, w *billing.Work) error {
				charge = w.Charge()
				panic("boom")
			})
		}()
		equal(t, "outcome of a panic", s.outcome(charge), want)

		s = newShop(t)
		ctx, cancel := context.WithCancel(t.Context())
		charge, err := s.Serve(ctx, r, func(ctx context.Context, _ *billing.Work) error {
			cancel()
			return ctx.Err()
		})
		cancel()
		wantErr(t, err, context.Canceled)
		equal(t, "outcome of a cancellation", s.outcome(charge), want)
	}
}

func TestRefusalsHaveTheirCodes(t *testing.T) {
	s := newShop(t)
	with := func(id string, change func(*billing.Request)) billing.Request {
		return request(change, func(r *billing.Request) { r.Proof.ID = id })
	}
	nonce := func(r *billing.Request) {
		r.Requirements = []billing.Requirement{billing.Nonce("s", "n", s.ledger.Now().Add(time.Hour))}
	}
	capped := func(r *billing.Request) { r.Requirements = []billing.Requirement{billing.SpendCap(usd(30), time.Hour)} }
	for i, c := range []struct {
		request billing.Request
		err     error
	}{
		{with("single", singleUse), nil},
		{with("single", singleUse), code(billing.CodeProofAlreadyUsed)},
		{with("a", nonce), nil},
		{with("b", nonce), code(billing.CodeProofAlreadyUsed)},
		{with("a", capped), nil},
		{with("c", capped), code(billing.CodeSpendCapExceeded)},
		{with("a", func(r *billing.Request) { r.Price = usd(81) }), code(billing.CodeInsufficientAuthorization)},
		{with("old", func(r *billing.Request) { r.Proof.ExpiresAt = s.ledger.Now() }), code(billing.CodeAuthorizationExpired)},
		{with("a", func(r *billing.Request) { r.IdempotencyKey = "a b" }), code(billing.CodeInvalidRequest)},
		{with("a", func(r *billing.Request) { r.IdempotencyKey = strings.Repeat("k", 256) }), code(billing.CodeInvalidRequest)},
		{with("a", func(r *billing.Request) { r.Proof.Rail = "cash" }), ledger.ErrInvalidInput},
		{with("a", func(r *billing.Request) { r.ID = "same" }), nil},
		{with("a", func(r *billing.Request) { r.ID = "same" }), ledger.ErrInconsistent},
	} {
		ran := false
		_, err := s.Serve(t.Context(), c.request, func(context.Context, *billing.Work) error { ran = true; return nil })
		wantErr(t, err, c.err)
		equal(t, fmt.Sprint("whether the handler of request ", i, " ran"), ran, c.err == nil)
	}
	// A requirement refuses before the authorization is opened.
	wantErr(t, errorOf(s.ledger.GetAuthorization(t.Context(), billing.AuthorizationID("card", "c"))), ledger.ErrNotFound)
}

func TestRetriesWithAKey(t *testing.T) {
	for _, c := range []struct {
		name    string
		first   billing.Request
		handler billing.Handler
		rail    func(*billingtest.Rail)
		retry   error
	}{
		{"paid", request(keyed), succeeding, nil, code(billing.CodeAlreadyPaid)},
		{"paid and failed", request(keyed, upfront), failing, noRefunds, code(billing.CodeAlreadyPaid)},
		{"released", request(keyed), failing, nil, nil},
		{"refunded", request(keyed, upfront), failing, nil, nil},
		{"rejected", request(keyed), succeeding, next(billingtest.Settle, billingtest.Reject), code(billing.CodeSettlementRejected)},
		{"unknown", request(keyed), succeeding, next(billingtest.Settle, billingtest.TimeOutAfter), code(billing.CodePaymentOutcomeUnknown)},
		{"another request", request(keyed, func(r *billing.Request) { r.Hash = "other" }), failing, nil, code(billing.CodeIdempotencyKeyReused)},
		{"another payer", request(keyed, func(r *billing.Request) { r.Proof.Payer = "p2" }), succeeding, nil, nil},
		{"the rail's key", request(keyed, func(r *billing.Request) { r.IdempotencyKey, r.Proof.IdempotencyKey = "", "key" }), succeeding, nil, code(billing.CodeAlreadyPaid)},
		{"the client's key first", request(keyed, func(r *billing.Request) { r.IdempotencyKey, r.Proof.IdempotencyKey = "own", "key" }), succeeding, nil, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newShop(t)
			if c.rail != nil {
				c.rail(s.rail)
			}
			first, _ := s.Serve(t.Context(), c.first, c.handler)
			second, err := s.Serve(t.Context(), request(keyed, func(r *billing.Request) { r.Proof.ID = "a new proof" }), succeeding)
			wantErr(t, err, c.retry)
			if first.ID == "" || second.ID == first.ID {
				t.Errorf("the charges are %q and %q", first.ID, second.ID)
			}
		})
	}
}

func TestAKeyInUseOrOutOfAttempts(t *testing.T) {
	s := newShop(t)
	for range 20 {
		_, err := s.Serve(t.Context(), request(keyed), func(ctx context.Context, _ *billing.Work) error {
			wantErr(t, errorOf(s.Serve(ctx, request(keyed), succeeding)), code(billing.CodeRequestInProgress))
			return errWork
		})
		wantErr(t, err, errWork)
	}
	wantErr(t, errorOf(s.Serve(t.Context(), request(keyed), succeeding)), code(billing.CodeIdempotencyKeyReused))
}

func TestOnlyASpentSingleUseProofIsRedacted(t *testing.T) {
	for _, c := range []struct {
		request billing.Request
		handler billing.Handler
		want    string
	}{
		{request(singleUse), succeeding, `"spent"`},
		{request(singleUse, upfront), failing, `"spent"`},
		{request(singleUse), failing, `"signed"`},
		{request(), succeeding, `"signed"`},
	} {
		s := newShop(t)
		s.rail.Redacted = json.RawMessage(`"spent"`)
		charge, _ := s.Serve(t.Context(), c.request, c.handler)
		a, err := s.ledger.GetAuthorization(t.Context(), charge.AuthorizationID)
		ok(t, err)
		equal(t, "data at "+charge.State.String(), string(a.Data), c.want)
	}
}

func TestRefundMayBeRepeated(t *testing.T) {
	s := newShop(t)
	charge, err := s.Serve(t.Context(), request(), succeeding)
	ok(t, err)
	s.rail.Next(billingtest.Refund, billingtest.TimeOutAfter)
	for _, want := range []error{code(billing.CodePaymentOutcomeUnknown), nil, nil} {
		wantErr(t, errorOf(s.Refund(t.Context(), charge.ID)), want)
	}
	equal(t, "outcome", s.outcome(charge), "refunded/completed settle:10 refund:10")
	equal(t, "keys", s.rail.Calls(), []string{charge.ID + ":settle", charge.ID + ":refund", charge.ID + ":refund"})

	unpaid, _ := s.Serve(t.Context(), request(), failing)
	wantErr(t, errorOf(s.Refund(t.Context(), unpaid.ID)), ledger.ErrInvalidTransition)
}

// The digests were computed apart from this package, from the JSON arrays in docs/billing.md. They must never change.
func TestIDsAndHashesAreStable(t *testing.T) {
	s := newShop(t)
	unkeyed, err := s.Serve(t.Context(), request(func(r *billing.Request) { r.ID = "r1" }), succeeding)
	ok(t, err)
	withKey, err := s.Serve(t.Context(), request(keyed), succeeding)
	ok(t, err)
	equal(t, "digests", []string{
		unkeyed.AuthorizationID, unkeyed.ID, withKey.ID, unkeyed.RequestHash,
		billing.HashHTTP("POST", "/work", "/work?q=<é>", []byte("body")), billing.HashCustom("RPC", "a\"\n", "\x01"),
	}, []string{
		"auth_ffc792796cc75a2ff737e0adfdfacc19", "chg_1addc559f526d97388f3761a8220902e", "chg_2be9fed8fd33a73120d338de8402065e", "",
		"2fdfc2e4b7b4e2140f9e20eccbd8976f312211b315820944312153619b3ed38f", "3c8233833831ca6a3ff77c5131ab6b07bd291a4d35c4915ca3b8a22ac1ac09fd",
	})
	if billing.HashCustom("m", "r", "\xff") == billing.HashCustom("m", "r", "\xfe") || billing.AuthorizationID("a", `b","c`) == billing.AuthorizationID(`a","b`, "c") {
		t.Error("different parts have one digest")
	}
}
