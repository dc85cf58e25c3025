package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/billing/billingtest"
)

func TestAnswers(t *testing.T) {
	db, err := core.Open(t.Context(), "memory:", core.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	rail := &billingtest.Rail{}
	rail.Next(billingtest.Settle, billingtest.Accept, billingtest.Reject, billingtest.TimeOutAfter)
	biller, err := newBiller(t.Context(), db, rail)
	if err != nil {
		t.Fatal(err)
	}
	for i, c := range []struct {
		customer, key, body string
		status              int
		want                answer
	}{
		{"", "", "hi", 402, answer{Error: "payment_required"}},
		{"c1", "k1", "hi", 200, answer{Result: "HI", Settlement: "settle-1"}},
		{"c1", "k1", "hi", 409, answer{Error: "already_paid", Settlement: "settle-1"}},
		{"c1", "k1", "bye", 422, answer{Error: "idempotency_key_reused", Settlement: "settle-1"}},
		{"c1", "k 2", "hi", 400, answer{Error: "invalid_request"}},
		{"c1", "", "", 400, answer{Error: "empty_body"}},
		{"c1", "", "hi", 402, answer{Error: "settlement_rejected"}},
		{"c1", "", "hi", 503, answer{Error: "payment_outcome_unknown"}},
		{"c1", "", "a", 200, answer{Result: "A", Settlement: "settle-3"}},
		{"c1", "", "b", 200, answer{Result: "B", Settlement: "settle-4"}},
		{"c1", "", "c", 200, answer{Result: "C", Settlement: "settle-5"}},
		{"c1", "", "d", 402, answer{Error: "insufficient_authorization"}},
	} {
		r, w := httptest.NewRequest(http.MethodPost, "/shout", strings.NewReader(c.body)), httptest.NewRecorder()
		r.Header = http.Header{"Payment": {c.customer}, "Idempotency-Key": {c.key}}
		newAPI(biller).ServeHTTP(w, r)
		var got answer
		err := json.Unmarshal(w.Body.Bytes(), &got)
		if got.ChargeID = ""; err != nil || w.Code != c.status || got != c.want {
			t.Errorf("call %d: got %d %s, want %d %+v", i+1, w.Code, w.Body, c.status, c.want)
		}
	}
}
