package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/billing/billinghttp"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
)

// Calls are paid from a balance in the ledger, and top-ups by card.
const (
	balanceRail = "balance"
	cardRail    = "test"
)

const currency = "USD"

var (
	price     = ledger.Money{Currency: currency, Micros: 10_000}
	allowance = ledger.Money{Currency: currency, Micros: 50_000}
)

type api struct {
	http.ServeMux
	books  *ledger.Ledger
	biller *billing.Biller
}

func newAPI(ctx context.Context, db *core.DB, cards billing.Rail, clock func() time.Time) (*api, error) {
	books, err := ledger.Open(ctx, db, ledger.Options{Clock: clock})
	if err != nil {
		return nil, err
	}
	responses, err := events.Open(ctx, db, events.Options{})
	if err != nil {
		return nil, err
	}
	rails := map[string]billing.Rail{balanceRail: billing.BalanceRail{}, cardRail: cards}
	biller, err := billing.New(books, billing.Options{Rails: rails, Logger: slog.Default()})
	if err != nil {
		return nil, err
	}
	a := &api{books: books, biller: biller}

	fromBalance, err := billinghttp.New(biller, billinghttp.Options{
		Price: func(*http.Request) (ledger.Money, error) { return price, nil },
		Proof: a.balanceProof, Responses: responses, Logger: slog.Default(),
	})
	if err != nil {
		return nil, err
	}
	byCard, err := billinghttp.New(biller, billinghttp.Options{
		Price: amountIn, Prepare: payFirst, Proof: cardProof, Responses: responses, Logger: slog.Default(),
	})
	if err != nil {
		return nil, err
	}
	a.Handle("POST /shout", fromBalance(endpoint(shout)))
	a.Handle("POST /top-ups", byCard(endpoint(a.topUp)))
	a.Handle("POST /charges/{id}/refunds", endpoint(a.refund))
	a.Handle("GET /statement", endpoint(a.statement))
	return a, nil
}

// shout is what the API sells. An error costs the customer nothing.
func shout(w http.ResponseWriter, r *http.Request) error {
	text, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	if len(text) == 0 {
		return &billinghttp.Problem{Code: "empty_body", Detail: "There is nothing to shout."}
	}
	chargeID := billinghttp.FromContext(r.Context()).Charge().ID
	return send(w, http.StatusOK, map[string]string{"result": string(bytes.ToUpper(text)), "chargeId": chargeID})
}

// endpoint is a handler whose error becomes the response.
type endpoint func(http.ResponseWriter, *http.Request) error

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := e(w, r)
	if err == nil {
		return
	}
	problem, ok := errors.AsType[*billinghttp.Problem](err)
	if !ok {
		slog.Error("serving a request", "pattern", r.Pattern, "error", err)
		problem = &billinghttp.Problem{Status: http.StatusInternalServerError, Code: "internal_error"}
	}
	problem.ServeHTTP(w, r)
}

func send(w http.ResponseWriter, status int, body any) error {
	text, err := json.Marshal(body)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(text, '\n')) // A client that has gone can retry with its key.
	return nil
}
