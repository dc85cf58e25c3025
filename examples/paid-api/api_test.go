package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/billing/billingtest"
)

type client struct {
	t     *testing.T
	api   *api
	cards billingtest.Rail
	now   time.Time
}

func newClient(t *testing.T) *client {
	db, err := core.Open(t.Context(), "memory:", core.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	c := &client{t: t, now: time.Date(2030, 1, 30, 12, 0, 0, 0, time.UTC)}
	c.api, err = newAPI(t.Context(), db, &c.cards, func() time.Time { return c.now })
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func (c *client) do(method, path, caller, key, body string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header = http.Header{"Payment": {caller}, "Idempotency-Key": {key}, "Content-Type": {"application/x-www-form-urlencoded"}}
	c.api.ServeHTTP(w, r)
	return w
}

// post wants a status and some words in the response, and returns its charge's ID.
func (c *client) post(path, caller, key, body string, status int, words string) string {
	c.t.Helper()
	w := c.do(http.MethodPost, path, caller, key, body)
	if w.Code != status || !strings.Contains(w.Body.String(), words) {
		c.t.Fatalf("got %d %s, want %d with %q", w.Code, w.Body, status, words)
	}
	return w.Header().Get("Charge-Id")
}

func (c *client) wantStatement(available string, calls int, days ...statementDay) {
	c.t.Helper()
	var got statement
	if err := json.Unmarshal(c.do(http.MethodGet, "/statement", "c1", "", "").Body.Bytes(), &got); err != nil {
		c.t.Fatal(err)
	}
	want := []any{available, calls, append([]statementDay{}, days...)}
	if diff := cmp.Diff(want, []any{got.Available, len(got.Calls), got.Days}); diff != "" {
		c.t.Errorf("statement (-want +got):\n%s", diff)
	}
}

func TestAnAllowanceRunsOutAndATopUpLasts(t *testing.T) {
	c := newClient(t)
	c.post("/shout", "", "", "hi", 402, "payment_required")
	c.post("/shout", "c1", "", "", 400, "empty_body")
	for _, key := range []string{"k1", "k1", "k2", "k3", "k4", "k5"} {
		c.post("/shout", "c1", key, "hi", 200, `"HI"`)
	}
	c.post("/shout", "c1", "k1", "bye", 422, "idempotency_key_reused")
	c.post("/shout", "c1", "k6", "hi", 402, "insufficient_authorization")

	c.cards.Next(billingtest.Settle, billingtest.Reject)
	c.post("/top-ups", "c1", "declined", "amount=1", 402, "settlement_rejected")
	c.post("/top-ups", "c1", "t1", "amount=-1", 400, "invalid_amount")
	for range 2 {
		c.post("/top-ups", "c1", "t1", "amount=1", 201, `"1.00 USD"`)
	}
	c.post("/shout", "c1", "k6", "hi", 200, `"HI"`)
	c.wantStatement("0.99 USD", 6, statementDay{"2030-01-30", "0.06 USD", "0.00 USD"})
	if kept := c.cards.Kept(currency).String(); kept != "1.00 USD" {
		t.Errorf("the card has paid %s", kept)
	}

	// February's allowance is spent before the top-up, and the rest of it lapses.
	c.now = c.now.AddDate(0, 0, 2)
	c.post("/shout", "c1", "", "hi", 200, `"HI"`)
	c.wantStatement("1.03 USD", 1, statementDay{"2030-02-01", "0.01 USD", "0.00 USD"})
	c.now = c.now.AddDate(0, 1, 0)
	c.wantStatement("1.04 USD", 0)
}

func TestARefundGoesBackToTheBalance(t *testing.T) {
	c := newClient(t)
	refunds := "/charges/" + c.post("/shout", "c1", "", "hi", 200, "") + "/refunds"
	c.now = c.now.AddDate(0, 0, 1)
	c.post(refunds, "c1", "r1", "amount=0.004", 403, "forbidden")
	c.post(refunds, support, "", "amount=0.004", 400, "Idempotency-Key")
	for range 2 {
		c.post(refunds, support, "r1", "amount=0.004", 200, `"0.006 USD"`)
	}
	c.post(refunds, support, "r2", "amount=0.007", 409, "refund_refused")
	c.wantStatement("0.044 USD", 1, statementDay{"2030-01-30", "0.01 USD", "0.00 USD"}, statementDay{"2030-01-31", "0.00 USD", "0.004 USD"})

	topUp := c.post("/top-ups", "c1", "", "amount=1", 201, "")
	c.post("/charges/"+topUp+"/refunds", support, "r3", "amount=1", 404, "unknown_charge")
}
