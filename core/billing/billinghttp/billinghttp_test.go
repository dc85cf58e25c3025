package billinghttp_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/billing/billinghttp"
	"github.com/daybook/daybook/core/billing/billingtest"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	_ "github.com/daybook/daybook/dialect/sqlite"
)

// site charges 10 micros a request, of the 100 that each payer allows.
type site struct {
	t      *testing.T
	now    time.Time
	rail   *billingtest.Rail
	biller *billing.Biller
	opts   billinghttp.Options
	logged bytes.Buffer
	runs   int
}

func usd(micros int64) ledger.Money { return ledger.Money{Currency: "USD", Micros: micros} }

func newSite(t *testing.T) *site {
	s := &site{t: t, now: time.Unix(1e9, 0), rail: &billingtest.Rail{}}
	db := must(core.Open(t.Context(), "memory:", core.Options{}))
	t.Cleanup(func() { _ = db.Close() })
	books := must(ledger.Open(t.Context(), db, ledger.Options{Clock: func() time.Time { return s.now }}))
	s.biller = must(billing.New(books, billing.Options{Rails: map[string]billing.Rail{
		"card": s.rail, "policy:a": s.rail, "policy:b": s.rail, "greedy": greedyRail{s.rail},
	}}))
	s.opts = billinghttp.Options{
		Price: func(*http.Request) (ledger.Money, error) { return usd(10), nil },
		Proof: func(r *http.Request) (billing.Proof, error) {
			payer := r.Header.Get("Payer")
			return billing.Proof{Rail: "card", ID: payer, Payer: payer, Kind: ledger.KindReusable, Limit: new(usd(100))}, nil
		},
		Responses: must(events.Open(t.Context(), db, events.Options{})),
		Logger:    slog.New(slog.NewTextHandler(&s.logged, nil)),
	}
	return s
}

// post takes the request's headers as names and values in turn.
func (s *site) post(handler http.HandlerFunc, body string, header ...string) *httptest.ResponseRecorder {
	// The reader hides the body's length, as a chunked request does.
	r := httptest.NewRequest(http.MethodPost, "/work", io.MultiReader(strings.NewReader(body)))
	for i := 0; i < len(header); i += 2 {
		r.Header.Add(header[i], header[i+1])
	}
	r.Header.Add("Payer", "p1")
	w := httptest.NewRecorder()
	must(billinghttp.New(s.biller, s.opts))(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.runs++
		handler(w, r)
	})).ServeHTTP(w, r)
	return w
}

func echo(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Secret-Result", "caf\xe9")
	w.Header().Set("Set-Cookie", "session=1")
	w.WriteHeader(http.StatusCreated)
	_, _ = io.Copy(w, r.Body)
}

func (s *site) wantMoney(want string) {
	s.t.Helper()
	var words []string
	for _, m := range s.rail.Movements() {
		words = append(words, fmt.Sprintf("%s:%d", m.Operation, m.Amount.Micros))
	}
	equal(s.t, "money moved", strings.Join(words, " "), want)
}

// wantProblem also checks that nothing of the handler's response got out.
func (s *site) wantProblem(w *httptest.ResponseRecorder, status int, code string) {
	s.t.Helper()
	var got struct {
		Title, Code string
		Status      int
	}
	if err := json.Unmarshal(w.Body.Bytes(), &got); err != nil {
		s.t.Fatalf("the body %q is no problem: %v", w.Body, err)
	}
	equal(s.t, "problem",
		[]any{w.Code, got.Status, got.Title, got.Code, w.Header().Get("Content-Type"), w.Header().Get("Secret-Result")},
		[]any{status, status, http.StatusText(status), code, "application/problem+json", ""})
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

const key = "Idempotency-Key"

func TestARetryGetsTheStoredResponse(t *testing.T) {
	s := newSite(t)
	const body = "any\x00\xffbytes"
	first, again := s.post(echo, body, key, "k"), s.post(echo, body, key, "k")
	chargeID := first.Header().Get("Charge-Id")
	equal(t, "first headers", first.Header(), http.Header{"Charge-Id": {chargeID}, "Secret-Result": {"caf\xe9"}, "Set-Cookie": {"session=1"}})
	equal(t, "replayed headers", again.Header(), http.Header{"Charge-Id": {chargeID}, "Secret-Result": {"caf\xe9"}, "Idempotent-Replayed": {"true"}})
	equal(t, "responses", []any{first.Code, first.Body.String(), again.Code, again.Body.String(), s.runs}, []any{201, body, 201, body, 1})
	s.wantMoney("settle:10")

	s.wantProblem(s.post(echo, "another body", key, "k"), 422, "idempotency_key_reused")
	equal(t, "another payer's response", s.post(echo, "mine", key, "k", "Payer", "p2").Body.String(), "mine")

	must(s.opts.Responses.Erase(t.Context(), "response/"+chargeID, events.System("test")))
	s.wantProblem(s.post(echo, body, key, "k"), 409, "already_paid")
	s.wantMoney("settle:10 settle:10")
}

func TestAResponseWithoutAKeyIsNotStored(t *testing.T) {
	s := newSite(t)
	equal(t, "status", s.post(func(http.ResponseWriter, *http.Request) {}, "").Code, 200)
	equal(t, "events", must(s.opts.Responses.LastID(t.Context())), 0)
	s.wantMoney("settle:10")
}

func TestNothingReachesTheClientBeforeItIsPaidFor(t *testing.T) {
	s := newSite(t)
	impatient := func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		echo(w, r)
		if err := http.NewResponseController(w).Flush(); !errors.Is(err, http.ErrNotSupported) {
			t.Errorf("flushing gave %v", err)
		}
	}
	s.rail.Next(billingtest.Settle, billingtest.Reject, billingtest.TimeOutAfter)
	for range 2 {
		s.wantProblem(s.post(impatient, "result", key, "declined"), 402, "settlement_rejected")
		s.wantProblem(s.post(impatient, "result", key, "unanswered"), 503, "payment_outcome_unknown")
	}
	s.now = s.now.Add(time.Hour)
	must(s.biller.Reconcile(t.Context(), billing.ReconcileOptions{}))
	replayed := s.post(impatient, "result", key, "unanswered")
	equal(t, "response once reconciled", []any{replayed.Code, replayed.Body.String(), s.runs}, []any{201, "result", 2})
	s.wantMoney("settle:10")
}

func TestAFailedHandlerCostsNothing(t *testing.T) {
	s := newSite(t)
	failed := s.post(http.NotFound, "", key, "k")
	equal(t, "response", []any{failed.Code, failed.Body.String(), s.logged.String()}, []any{404, "404 page not found\n", ""})
	func() {
		defer func() { equal(t, "whether the panic went on", recover() != nil, true) }()
		s.post(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(7) }, "", key, "k")
	}()
	s.wantMoney("")
	equal(t, "status of the next attempt", s.post(echo, "", key, "k").Code, 201)
}

func TestBodiesHaveLimits(t *testing.T) {
	s := newSite(t)
	s.opts.MaxRequestBytes, s.opts.MaxResponseBytes = 100, 50
	plain := func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }
	s.wantProblem(s.post(plain, strings.Repeat("x", 101)), 413, "request_too_large")
	s.wantProblem(s.post(plain, strings.Repeat("x", 51)), 500, "response_too_large")
	s.wantProblem(s.post(echo, strings.Repeat("x", 50)), 500, "response_too_large")
	s.wantMoney("")
	equal(t, "length at the limit", s.post(plain, strings.Repeat("x", 50)).Body.Len(), 50)

	s.opts.MaxRequestBytes, s.opts.MaxResponseBytes = 0, 0
	for range 2 {
		equal(t, "length at the default limit", s.post(plain, strings.Repeat("x", 1<<20), key, "k").Body.Len(), 1<<20)
	}
}

func TestRefusals(t *testing.T) {
	s := newSite(t)
	s.wantProblem(s.post(echo, "", key, "a b"), 400, "invalid_request")
	s.wantProblem(s.post(echo, "", key, "a", key, "b"), 400, "invalid_request")
	for _, c := range []struct {
		price  ledger.Money
		err    error
		status int
		code   string
	}{
		{usd(101), nil, 402, "insufficient_authorization"},
		{ledger.Money{Currency: "EUR", Micros: 1}, nil, 402, "currency_mismatch"},
		{usd(1), &billing.PaymentError{Code: billing.CodePaymentRequired, Err: errors.New("private")}, 402, "payment_required"},
		{usd(1), &billinghttp.Problem{Status: 401, Code: "unknown_customer"}, 401, "unknown_customer"},
		{usd(1), errors.New("private"), 500, "internal_error"},
	} {
		s.opts.Price = func(*http.Request) (ledger.Money, error) { return c.price, c.err }
		w := s.post(echo, "")
		s.wantProblem(w, c.status, c.code)
		equal(t, "whether the cause got out", strings.Contains(w.Body.String(), "private"), false)
	}
	equal(t, "runs and causes logged", []int{s.runs, strings.Count(s.logged.String(), "private")}, []int{0, 1})
}

func TestAHandlerMetersItsWorkAndAddsWrites(t *testing.T) {
	s := newSite(t)
	s.opts.Prepare = func(r *http.Request, request *billing.Request) error {
		request.Variable = string(must(io.ReadAll(r.Body))) == "metered"
		return nil
	}
	note := events.Input{AssetType: "note", AssetID: "n", Type: "made", Data: 1, Actor: events.System("test"), ExpectedVersion: new(int64(0))}
	metered := func(w http.ResponseWriter, r *http.Request) {
		call := billinghttp.FromContext(r.Context())
		if err := errors.Join(call.Extend(r.Context(), time.Hour), call.Raise(r.Context(), usd(30))); err != nil {
			t.Error(err)
		}
		call.SetAmount(usd(25))
		call.AddWrites(s.opts.Responses.StageAppend(note))
		echo(w, r)
	}
	equal(t, "body", s.post(metered, "metered").Body.String(), "metered")
	s.wantProblem(s.post(metered, "metered"), 500, "internal_error") // The note exists.
	s.wantProblem(s.post(echo, "metered"), 500, "internal_error")    // There is no amount.
	s.wantMoney("settle:25")
}

func TestBadOptionsAreNamed(t *testing.T) {
	s := newSite(t)
	for field, change := range map[string]func(*billinghttp.Options){
		"Price":            func(o *billinghttp.Options) { o.Price = nil },
		"Proof":            func(o *billinghttp.Options) { o.Proof = nil },
		"Responses":        func(o *billinghttp.Options) { o.Responses = nil },
		"MaxRequestBytes":  func(o *billinghttp.Options) { o.MaxRequestBytes = -1 },
		"MaxResponseBytes": func(o *billinghttp.Options) { o.MaxResponseBytes = 8<<20 + 1 },
	} {
		opts := s.opts
		change(&opts)
		_, err := billinghttp.New(s.biller, opts)
		if !errors.Is(err, ledger.ErrInvalidInput) || !strings.Contains(err.Error(), field) {
			t.Errorf("a bad %s gave %v", field, err)
		}
	}
}

func TestAccountsOfTwoPoliciesShareNoResponse(t *testing.T) {
	s := newSite(t)
	s.opts.Proof = func(r *http.Request) (billing.Proof, error) { return billing.Credit(r.Header.Get("Policy"), "42"), nil }
	var statuses []int
	for _, policy := range []string{"a", "b", "a"} {
		statuses = append(statuses, s.post(echo, "text", "Idempotency-Key", "k", "Policy", policy).Code)
	}
	equal(t, "statuses", statuses, []int{201, 422, 201})
	refusal := s.post(echo, "text", "Idempotency-Key", "k", "Policy", "b").Body.String()
	equal(t, "whether the refusal names the other's charge", strings.Contains(refusal, "chg_"), false)
	s.wantMoney("settle:10")
}

// greedyRail says that every settlement took 11 micros.
type greedyRail struct{ *billingtest.Rail }

func (greedyRail) Captured(ledger.Settlement) (ledger.Money, bool) { return usd(11), true }

func TestAClientWhoPaidTooMuchGetsTheResponse(t *testing.T) {
	s := newSite(t)
	s.opts.Proof = func(*http.Request) (billing.Proof, error) {
		return billing.Proof{Rail: "greedy", ID: "p1", Payer: "p1", Kind: ledger.KindReusable, Uncapped: true}, nil
	}
	equal(t, "body", s.post(echo, "text").Body.String(), "text")
	equal(t, "logged", strings.Contains(s.logged.String(), billing.ErrCaptureOutsideHold.Error()), true)
}
