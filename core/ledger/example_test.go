package ledger_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/ledger"
	_ "github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// openExample returns a ledger in which a customer has allowed 1 USD, as "budget".
func openExample(ctx context.Context) (*core.DB, *ledger.Ledger) {
	db := must(core.Open(ctx, "memory:", core.Options{}))
	l := must(ledger.Open(ctx, db, ledger.Options{Clock: func() time.Time { return noon }}))
	if _, _, err := l.OpenAuthorization(ctx, ledger.AuthorizationInput{
		ID: "budget", Rail: "card", Payer: "customer-1", Kind: ledger.KindReusable, Limit: new(must(ledger.ParseMoney("1 USD"))),
	}); err != nil {
		log.Panic(err)
	}
	return db, l
}

func exampleCharge(id, price string) ledger.ChargeInput {
	return ledger.ChargeInput{
		ID: id, AuthorizationID: "budget", RequestID: "request-" + id, Resource: "/search", Payer: "customer-1",
		Flow: ledger.FlowAuthorization, Fulfillment: ledger.FulfillmentRunning, Amount: must(ledger.ParseMoney(price)),
	}
}

func Example() {
	ctx := context.Background()
	db := must(core.Open(ctx, "memory:", core.Options{}))
	defer db.Close()

	l := must(ledger.Open(ctx, db, ledger.Options{}))
	_, _, err := l.OpenAuthorization(ctx, ledger.AuthorizationInput{
		ID: "budget", Rail: "card", Payer: "customer-1", Kind: ledger.KindReusable,
		Limit: &ledger.Money{Currency: "USD", Micros: 5_000_000},
	})
	if err != nil {
		log.Panic(err)
	}

	// Hold up to 0.25 USD while the work runs.
	held := must(l.CreateCharge(ctx, ledger.ChargeInput{
		ID: "charge-1", AuthorizationID: "budget", RequestID: "request-1", Resource: "/search", Payer: "customer-1",
		Flow: ledger.FlowAuthorization, Fulfillment: ledger.FulfillmentRunning,
		Amount: must(ledger.ParseMoney("0.25 USD")),
	}))

	// It cost 0.10 USD. Record the intent, call the provider, and record its answer.
	settling := must(l.TransitionCharge(ctx, ledger.Transition{
		ChargeID: "charge-1", From: held.Charge.State, IfVersion: held.Charge.Version,
		To:     ledger.State{Payment: ledger.PaymentSettling, Fulfillment: ledger.FulfillmentCompleted},
		Amount: new(must(ledger.ParseMoney("0.10 USD"))), Pending: new(ledger.OperationSettle),
	}))
	settled := must(l.TransitionCharge(ctx, ledger.Transition{
		ChargeID: "charge-1", From: settling.Charge.State, IfVersion: settling.Charge.Version,
		To:         ledger.State{Payment: ledger.PaymentSettled, Fulfillment: ledger.FulfillmentCompleted},
		Settlement: &ledger.Settlement{Reference: "txn-77"}, Pending: new(ledger.Operation("")),
	}))

	for _, r := range []ledger.Result{held, settling, settled} {
		fmt.Printf("%s: reserved %s, consumed %s\n", r.Charge.State, r.Authorization.Reserved, r.Authorization.Consumed)
	}
	// Output:
	// reserved/running: reserved 0.25 USD, consumed 0.00 USD
	// settling/completed: reserved 0.25 USD, consumed 0.00 USD
	// settled/completed: reserved 0.00 USD, consumed 0.10 USD
}

func ExampleParseMoney() {
	price, _ := ledger.ParseMoney("0.0125 USD")
	fmt.Println(price.Micros, price)

	_, err := ledger.ParseMoney("0.0000001 USD")
	fmt.Println(err)
	// Output:
	// 12500 0.0125 USD
	// ledger: invalid amount: "0.0000001 USD" has more than six decimals
}

func ExampleRefusedError() {
	ctx := context.Background()
	db, l := openExample(ctx)
	defer db.Close()

	for _, id := range []string{"first", "first", "second"} {
		_, err := l.CreateCharge(ctx, exampleCharge(id, "0.60 USD"))
		if refused, ok := errors.AsType[*ledger.RefusedError](err); ok {
			fmt.Println(id, refused.Status)
		}
	}
	// Output:
	// first exists
	// second insufficient
}

func ExampleLedger_History() {
	ctx := context.Background()
	db, l := openExample(ctx)
	defer db.Close()

	held := must(l.CreateCharge(ctx, exampleCharge("charge-1", "0.25 USD")))
	must(l.TransitionCharge(ctx, ledger.Transition{
		ChargeID: "charge-1", From: held.Charge.State,
		To: ledger.State{Payment: ledger.PaymentReleased, Fulfillment: ledger.FulfillmentFailed},
	}))
	for _, entry := range must(l.History(ctx, "charge-1")) {
		fmt.Println(entry.Version, entry.State, entry.Amount)
	}
	// Output:
	// 1 reserved/running 0.25 USD
	// 2 released/failed 0.25 USD
}

func ExampleLedger_PendingCharges() {
	ctx := context.Background()
	db, l := openExample(ctx)
	defer db.Close()

	stuck := exampleCharge("stuck", "0.25 USD")
	stuck.At = l.Now().Add(-time.Hour)
	must(l.CreateCharge(ctx, stuck))
	must(l.CreateCharge(ctx, exampleCharge("fresh", "0.25 USD")))

	for charge, err := range l.PendingCharges(ctx, l.Now().Add(-15*time.Minute)) {
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(charge.ID, charge.State)
	}
	// Output: stuck reserved/running
}

func ExampleLedger_SpendSince() {
	ctx := context.Background()
	db, l := openExample(ctx)
	defer db.Close()

	must(l.CreateCharge(ctx, exampleCharge("first", "0.25 USD")))
	must(l.CreateCharge(ctx, exampleCharge("second", "0.005 USD")))

	spend := must(l.SpendSince(ctx, "customer-1", l.Now().Add(-24*time.Hour)))
	fmt.Println(spend.Count, spend.Totals)
	// Output: 2 [0.255 USD]
}

func ExampleLedger_Claim() {
	ctx := context.Background()
	db, l := openExample(ctx)
	defer db.Close()

	fmt.Println(l.Claim(ctx, "nonces", "n-1", l.Now().Add(time.Minute)))
	fmt.Println(l.Claim(ctx, "nonces", "n-1", l.Now().Add(time.Minute)))

	must(l.Claim(ctx, "nonces", "long-gone", l.Now().Add(-time.Minute)))
	fmt.Println(l.PurgeClaims(ctx))
	// Output:
	// true <nil>
	// false <nil>
	// 1 <nil>
}

func ExampleLedger_Audit() {
	ctx := context.Background()
	db, l := openExample(ctx)
	defer db.Close()

	must(l.CreateCharge(ctx, exampleCharge("charge-1", "0.25 USD")))
	must(db.Execute(ctx, driver.Statement{SQL: "UPDATE daybook_authorizations SET reserved_micros = 7"}))

	for _, d := range must(l.Audit(ctx)).Discrepancies {
		fmt.Printf("%s: %s\n", d.AuthorizationID, d.Problem)
	}
	// Output: budget: reserved is 7 micros, but its charges add up to 250000
}

func ExampleLedger_StageCreateCharge() {
	ctx := context.Background()
	db, l := openExample(ctx)
	defer db.Close()
	must(db.Execute(ctx, driver.Statement{SQL: "CREATE TABLE orders (id TEXT PRIMARY KEY)"}))

	// An order is stored only if its price can be held.
	for _, id := range []string{"order-1", "order-2"} {
		order := core.StageSQL(driver.Statement{SQL: "INSERT INTO orders VALUES (?)", Args: []any{id}})
		hold := l.StageCreateCharge(exampleCharge(id, "0.60 USD"))
		if _, err := db.Commit(ctx, order, hold); err != nil {
			fmt.Println(err)
			continue
		}
		fmt.Println("reserved", hold.Result().Authorization.Reserved)
	}
	fmt.Println(must(db.Execute(ctx, driver.Statement{SQL: "SELECT id FROM orders"})).Values)
	// Output:
	// reserved 0.60 USD
	// ledger: insufficient: the amount does not fit the authorization's limit
	// [[order-1]]
}

func ExampleDDL() {
	statements := must(ledger.DDL(driver.Postgres(), "shop_"))
	fmt.Println(statements[2])
	// Output: CREATE INDEX IF NOT EXISTS shop_charges_authorization_idx ON shop_charges (authorization_id)
}
