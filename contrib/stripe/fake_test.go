package stripe_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"time"
)

const customer = "cus_1"

type intent struct {
	ID               string            `json:"id"`
	Status           string            `json:"status"`
	CaptureMethod    string            `json:"capture_method"`
	Customer         string            `json:"customer"`
	Currency         string            `json:"currency"`
	AmountCapturable int64             `json:"amount_capturable"`
	AmountReceived   int64             `json:"amount_received"`
	ClientSecret     string            `json:"client_secret"`
	Metadata         map[string]string `json:"metadata"`
	LatestCharge     json.RawMessage   `json:"latest_charge"`

	declines bool
	refunds  []*refund // the newest first
}

type refund struct {
	ID       string            `json:"id"`
	Status   string            `json:"status"`
	Amount   int64             `json:"amount"`
	Metadata map[string]string `json:"metadata"`
}

// remaining returns what was received, less the refunds in any of the statuses.
func (i *intent) remaining(statuses ...string) int64 {
	left := i.AmountReceived
	for _, r := range i.refunds {
		if slices.Contains(statuses, r.Status) {
			left -= r.Amount
		}
	}
	return left
}

type reply struct {
	status int
	body   []byte
}

func replyWith(status int, body any) reply { return reply{status, must(json.Marshal(body))} }

func failure(status int, kind, code string, about *intent) reply {
	return replyWith(status, map[string]any{"error": map[string]any{"type": kind, "code": code, "message": "It failed.", "payment_intent": about}})
}

func invalid(code string, about *intent) reply {
	return failure(http.StatusBadRequest, "invalid_request_error", code, about)
}

// mishap is what befalls one request.
type mishap int

const (
	none        mishap = iota
	rateLimited        // a 429, which is not saved under the key
	failsBefore        // a 500 with no effect, which is saved
	failsAfter         // a 500 after the effect, which is saved
	replyLost          // it takes effect, and the connection is dropped
)

// fake is the part of Stripe that the rail uses, with state. As Stripe does,
// it replays the first reply to an idempotency key, even a 500.
type fake struct {
	mu           sync.Mutex
	intents      map[string]*intent
	saved        map[string]reply
	mishaps      []mishap // of the coming requests
	refundStatus string   // of new refunds
	lastID       int

	// watch, if set, is given each request first, and may refuse it.
	watch func(*http.Request) bool
}

func newFake() *fake {
	return &fake{intents: map[string]*intent{}, saved: map[string]reply{}, refundStatus: "succeeded"}
}

// with runs a change to the fake's state, or a look at it.
func (f *fake) with(use func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	use()
}

func (f *fake) next(mishaps ...mishap) { f.with(func() { f.mishaps = mishaps }) }
func (f *fake) forgetKeys()            { f.with(func() { clear(f.saved) }) }

func (f *fake) newID(prefix string) string {
	f.lastID++
	return prefix + strconv.Itoa(f.lastID)
}

// authorize returns the ID of a new PaymentIntent that holds an amount.
func (f *fake) authorize(amount int64, currency string, until time.Time) (id string) {
	f.with(func() {
		id = f.newID("pi_")
		f.intents[id] = &intent{
			ID: id, Status: "requires_capture", CaptureMethod: "manual", Customer: customer,
			Currency: currency, AmountCapturable: amount, ClientSecret: id + "_secret_x",
			LatestCharge: fmt.Appendf(nil, `{"id":"ch_1","payment_method_details":{"card":{"capture_before":%d}}}`, until.Unix()),
		}
	})
	return id
}

func (f *fake) handler() http.Handler {
	mux := http.NewServeMux()
	for pattern, operation := range map[string]func(*intent, *http.Request) reply{
		"GET /v1/payment_intents/{id}":          func(i *intent, _ *http.Request) reply { return replyWith(http.StatusOK, i) },
		"POST /v1/payment_intents/{id}/capture": capture,
		"POST /v1/payment_intents/{id}/cancel":  cancel,
		"POST /v1/refunds":                      f.createRefund,
		"GET /v1/refunds":                       listRefunds,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if f.watch != nil && !f.watch(r) {
				http.Error(w, "refused by the test", http.StatusTeapot)
				return
			}
			answer, lost := f.answer(r, operation)
			if lost {
				panic(http.ErrAbortHandler)
			}
			w.WriteHeader(answer.status)
			_, _ = w.Write(answer.body)
		})
	}
	return mux
}

// start serves on loopback. Each request has a connection of its own, or net/http would resend one whose reply is lost.
func (f *fake) start() *httptest.Server {
	server := httptest.NewUnstartedServer(f.handler())
	server.Config.SetKeepAlivesEnabled(false)
	server.Start()
	return server
}

func (f *fake) answer(r *http.Request, operation func(*intent, *http.Request) reply) (answer reply, lost bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	befalls := none
	if len(f.mishaps) > 0 {
		befalls, f.mishaps = f.mishaps[0], f.mishaps[1:]
	}
	key := r.Header.Get("Idempotency-Key")
	about := f.intents[r.PathValue("id")+r.FormValue("payment_intent")]
	answer, replayed := f.saved[key]
	switch {
	case befalls == rateLimited:
		return failure(http.StatusTooManyRequests, "invalid_request_error", "rate_limit", nil), false
	case replayed:
		return answer, befalls == replyLost
	case about == nil:
		return failure(http.StatusNotFound, "invalid_request_error", "resource_missing", nil), false
	case befalls != failsBefore:
		answer = operation(about, r)
	}
	if befalls == failsBefore || befalls == failsAfter {
		answer = failure(http.StatusInternalServerError, "api_error", "", nil)
	}
	if key != "" {
		f.saved[key] = answer
	}
	return answer, befalls == replyLost
}

func formInt(r *http.Request, name string, otherwise int64) int64 {
	if r.FormValue(name) == "" {
		return otherwise
	}
	return must(strconv.ParseInt(r.FormValue(name), 10, 64))
}

func capture(i *intent, r *http.Request) reply {
	amount := formInt(r, "amount_to_capture", i.AmountCapturable)
	switch {
	case i.Status != "requires_capture":
		return invalid("payment_intent_unexpected_state", i)
	case amount > i.AmountCapturable:
		return invalid("amount_too_large", i)
	case i.declines:
		return failure(http.StatusPaymentRequired, "card_error", "card_declined", i)
	}
	i.Status, i.AmountReceived, i.AmountCapturable = "succeeded", amount, 0
	i.Metadata = map[string]string{"daybook_charge": r.FormValue("metadata[daybook_charge]")}
	return replyWith(http.StatusOK, i)
}

func cancel(i *intent, _ *http.Request) reply {
	if i.Status != "requires_capture" {
		return invalid("payment_intent_unexpected_state", i)
	}
	i.Status, i.AmountCapturable = "canceled", 0
	return replyWith(http.StatusOK, i)
}

func (f *fake) createRefund(i *intent, r *http.Request) reply {
	left := i.remaining("succeeded", "pending")
	amount := formInt(r, "amount", left)
	switch {
	case left == 0:
		return invalid("charge_already_refunded", nil)
	case amount > left:
		return invalid("amount_too_large", nil)
	}
	made := &refund{f.newID("re_"), f.refundStatus, amount, map[string]string{"daybook_key": r.FormValue("metadata[daybook_key]")}}
	i.refunds = slices.Insert(i.refunds, 0, made)
	return replyWith(http.StatusOK, made)
}

// listRefunds gives pages of two, so that a few refunds need several.
func listRefunds(i *intent, r *http.Request) reply {
	from := 1 + slices.IndexFunc(i.refunds, func(made *refund) bool { return made.ID == r.FormValue("starting_after") })
	to := min(from+2, len(i.refunds))
	return replyWith(http.StatusOK, map[string]any{"object": "list", "data": i.refunds[from:to], "has_more": to < len(i.refunds)})
}
