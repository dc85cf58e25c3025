package ledger_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
)

// pay makes a charge on "budget", and settles it.
func pay(ctx context.Context, l *ledger.Ledger, id, price string) {
	from := must(l.CreateCharge(ctx, exampleCharge(id, price))).Charge.State
	for _, payment := range []ledger.PaymentState{ledger.PaymentSettling, ledger.PaymentSettled} {
		to := ledger.State{Payment: payment, Fulfillment: ledger.FulfillmentCompleted}
		from = must(l.TransitionCharge(ctx, ledger.Transition{ChargeID: id, From: from, To: to})).Charge.State
	}
}

func ExampleLedger_Grant() {
	ctx := context.Background()
	db, l := openExample(ctx)
	defer db.Close()

	for _, in := range []ledger.GrantInput{
		{ID: "top-up-1", AuthorizationID: "budget", Amount: must(ledger.ParseMoney("20 USD"))},
		{ID: "plan-march", AuthorizationID: "budget", Amount: must(ledger.ParseMoney("5 USD")), ExpiresAt: noon.AddDate(0, 1, 0)},
	} {
		if _, _, err := l.Grant(ctx, in); err != nil {
			log.Panic(err)
		}
	}
	must(l.CreateCharge(ctx, exampleCharge("charge-1", "7 USD")))

	for g, err := range l.Grants(ctx, "budget") {
		fmt.Println(must(g, err).ID, "used", g.Used)
	}
	fmt.Println("available", must(l.Available(ctx, "budget")))
	// Output:
	// plan-march used 5.00 USD
	// top-up-1 used 2.00 USD
	// available 19.00 USD
}

func ExampleLedger_Revoke() {
	ctx := context.Background()
	db, l := openExample(ctx)
	defer db.Close()

	if err := l.Revoke(ctx, "budget"); err != nil {
		log.Panic(err)
	}
	_, err := l.CreateCharge(ctx, exampleCharge("charge-1", "0.10 USD"))
	fmt.Println(err)
	// Output: ledger: revoked: the authorization is revoked
}

func ExampleLedger_BeginRefund() {
	ctx := context.Background()
	db, l := openExample(ctx)
	defer db.Close()
	pay(ctx, l, "charge-1", "0.80 USD")

	// Record the intent, call the provider, and record its answer.
	must(l.BeginRefund(ctx, ledger.RefundInput{ChargeID: "charge-1", Key: "ticket-9", Amount: must(ledger.ParseMoney("0.30 USD"))}))
	done := must(l.FinishRefund(ctx, ledger.RefundOutcome{
		ChargeID: "charge-1", Key: "ticket-9", State: ledger.RefundSucceeded, Reference: "re-41",
	}))
	fmt.Println(done.Charge.State, done.Charge.Amount)
	// Output: settled/completed 0.50 USD
}

func ExampleLedger_Charges() {
	ctx := context.Background()
	db, l := openExample(ctx)
	defer db.Close()
	pay(ctx, l, "charge-1", "0.25 USD")
	pay(ctx, l, "charge-2", "0.10 USD")

	today := ledger.ChargeQuery{Payer: "customer-1", Since: noon, Until: noon.AddDate(0, 0, 1)}
	for c, err := range l.Charges(ctx, today) {
		fmt.Println(must(c, err).ID, c.Amount)
	}
	for _, day := range must(l.DailyTotals(ctx, today)) {
		fmt.Println(day.Day.Format("2 January"), day.Charged, "less", day.Refunded)
	}
	// Output:
	// charge-1 0.25 USD
	// charge-2 0.10 USD
	// 1 March 0.35 USD less 0.00 USD
}

func ExampleChange() {
	ctx := context.Background()
	db, _ := openExample(ctx)
	defer db.Close()

	store := must(events.Open(ctx, db, events.Options{}))
	l := must(ledger.Open(ctx, db, ledger.Options{Events: store}))
	pay(ctx, l, "charge-1", "0.25 USD")

	for _, e := range must(store.ListAll(ctx, events.ListOptions{TypePrefix: "ledger."})) {
		var change ledger.Change
		if err := json.Unmarshal(e.Data, &change); err != nil {
			log.Panic(err)
		}
		fmt.Println(e.Type, change.Payer, change.Amount)
	}
	// Output:
	// ledger.charge.created customer-1 0.25 USD
	// ledger.charge.settling customer-1 0.25 USD
	// ledger.charge.settled customer-1 0.25 USD
}
