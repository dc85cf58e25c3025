package billinghttp_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/billing/billinghttp"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func Example() {
	ctx := context.Background()
	db := must(core.Open(ctx, "memory:", core.Options{}))
	defer db.Close()
	books := must(ledger.Open(ctx, db, ledger.Options{}))
	responses := must(events.Open(ctx, db, events.Options{TablePrefix: "responses_"}))
	biller := must(billing.New(books, billing.Options{Rails: map[string]billing.Rail{"balance": billing.BalanceRail{}}}))
	cent := must(ledger.ParseMoney("0.01 USD"))

	paid := must(billinghttp.New(biller, billinghttp.Options{
		Price: func(*http.Request) (ledger.Money, error) { return cent, nil },
		Proof: func(r *http.Request) (billing.Proof, error) {
			customer := r.Header.Get("Customer") // A real server checks an API key here.
			return billing.Proof{Rail: "balance", ID: customer, Payer: customer, Kind: ledger.KindReusable, Limit: &cent}, nil
		},
		Responses: responses,
	}))
	mux := http.NewServeMux()
	mux.Handle("POST /greet", paid(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "hello")
	})))

	for _, key := range []string{"first", "first", "second"} {
		r, w := httptest.NewRequest(http.MethodPost, "/greet", nil), httptest.NewRecorder()
		r.Header = http.Header{"Customer": {"c1"}, "Idempotency-Key": {key}}
		mux.ServeHTTP(w, r)
		fmt.Print(w.Code, " ", w.Body)
	}
	// Output:
	// 200 hello
	// 200 hello
	// 402 {"title":"Payment Required","status":402,"code":"insufficient_authorization","detail":"The price is more than is available."}
}
