package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"regexp"

	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/ledger"
)

const (
	railName     = "test"
	maxBodyBytes = 1 << 20
)

var (
	price     = ledger.Money{Currency: "USD", Micros: 10_000}
	allowance = ledger.Money{Currency: "USD", Micros: 50_000}

	customerPattern = regexp.MustCompile(`^[\w-]{1,64}$`)
	errNothingToSay = errors.New("the body is empty")
)

// answer is the body of every response.
type answer struct {
	Result     string `json:"result,omitempty"`
	Error      string `json:"error,omitempty"`
	ChargeID   string `json:"chargeId,omitempty"`
	Settlement string `json:"settlement,omitempty"`
	ResultRef  string `json:"resultRef,omitempty"`
}

func (a answer) send(w http.ResponseWriter, status int, charge *ledger.Charge) {
	if charge != nil {
		a.ChargeID, a.ResultRef = charge.ID, charge.ResultRef
		if charge.Settlement != nil {
			a.Settlement = charge.Settlement.Reference
		}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(a) // A client that has gone can retry with its key.
}

// verify stands in for checking a signed payment or an API key.
func verify(r *http.Request) (billing.Proof, bool) {
	customer := r.Header.Get("Payment")
	return billing.Proof{Rail: railName, ID: customer, Payer: customer, Kind: ledger.KindReusable, Limit: &allowance}, customerPattern.MatchString(customer)
}

func newAPI(biller *billing.Biller) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /shout", func(w http.ResponseWriter, r *http.Request) {
		proof, ok := verify(r)
		if !ok {
			answer{Error: "payment_required"}.send(w, http.StatusPaymentRequired, nil)
			return
		}
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
		if err != nil {
			answer{Error: "unreadable_body"}.send(w, http.StatusBadRequest, nil)
			return
		}

		// The result is held back until the call is paid for.
		var result []byte
		charge, err := biller.Serve(r.Context(), billing.Request{
			Proof: proof, Resource: "/shout", Price: price,
			IdempotencyKey: r.Header.Get("Idempotency-Key"),
			Hash:           billing.HashHTTP(r.Method, "/shout", r.URL.RequestURI(), body),
		}, func(context.Context, *billing.Work) error {
			if result = bytes.ToUpper(body); len(result) == 0 {
				return errNothingToSay
			}
			return nil
		})

		switch refused, isRefusal := errors.AsType[*billing.PaymentError](err); {
		case err == nil:
			answer{Result: string(result)}.send(w, http.StatusOK, &charge)
		case isRefusal:
			answer{Error: string(refused.Code)}.send(w, refused.Code.HTTPStatus(), refused.Charge)
		case errors.Is(err, errNothingToSay):
			answer{Error: "empty_body"}.send(w, http.StatusBadRequest, nil)
		default:
			log.Printf("serving a paid call: %q", err)
			answer{Error: "internal_error"}.send(w, http.StatusInternalServerError, nil)
		}
	})
	return mux
}
