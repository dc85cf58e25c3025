package billing_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/billing/billingtest"
	"github.com/daybook/daybook/core/ledger"
	_ "github.com/daybook/daybook/dialect/sqlite"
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
	biller := must(billing.New(books, billing.Options{Rails: map[string]billing.Rail{"card": &billingtest.Rail{}}}))

	request := billing.Request{
		Proof:    billing.Proof{Rail: "card", ID: "mandate-1", Payer: "customer-1", Kind: ledger.KindReusable, Limit: new(must(ledger.ParseMoney("5 USD")))},
		Resource: "/translate", Price: must(ledger.ParseMoney("0.25 USD")), Variable: true,

		IdempotencyKey: "job-1", Hash: billing.HashCustom("translate", "/translate", "Guten Tag"),
	}
	translate := func(ctx context.Context, work *billing.Work) error {
		return work.Complete(ctx, billing.Completion{ResultRef: "results/1", Amount: new(must(ledger.ParseMoney("0.09 USD")))})
	}
	charge := must(biller.Serve(ctx, request, translate))
	fmt.Println(charge.State, charge.Amount)

	// A retry is not run, and not billed.
	_, err := biller.Serve(ctx, request, translate)
	if refused, ok := errors.AsType[*billing.PaymentError](err); ok {
		fmt.Println(refused.Code.HTTPStatus(), refused.Code, refused.Charge.ResultRef)
	}

	fmt.Println(must(biller.Refund(ctx, charge.ID)).State)
	// Output:
	// settled/completed 0.09 USD
	// 409 already_paid results/1
	// refunded/completed
}

func ExampleBiller_Reconcile() {
	ctx, now := context.Background(), time.Now()
	db := must(core.Open(ctx, "memory:", core.Options{}))
	defer db.Close()
	books := must(ledger.Open(ctx, db, ledger.Options{Clock: func() time.Time { return now }}))
	rail := &billingtest.Rail{}
	biller := must(billing.New(books, billing.Options{Rails: map[string]billing.Rail{"card": rail}}))

	// The provider takes the money, but its answer is lost.
	rail.Next(billingtest.Settle, billingtest.TimeOutAfter)
	charge, _ := biller.Serve(ctx, billing.Request{
		Proof:    billing.Proof{Rail: "card", ID: "mandate-1", Payer: "customer-1", Kind: ledger.KindReusable, Uncapped: true},
		Resource: "/search", Price: must(ledger.ParseMoney("0.01 USD")),
	}, func(context.Context, *billing.Work) error { return nil })
	fmt.Println(charge.State)

	now = now.Add(time.Hour)
	report := must(biller.Reconcile(ctx, billing.ReconcileOptions{}))
	fmt.Println(report.Charges[0].After, "with", len(rail.Movements()), "payment")
	// Output:
	// unknown/completed
	// settled/completed with 1 payment
}
