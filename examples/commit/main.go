// Commit places orders. Each records an event, reserves its price and inserts
// the application's own row, all in one atomic batch.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	_ "github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
)

const (
	customer = "customer-1"
	budgetID = "budget-1"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	db, err := core.Open(ctx, "memory:", core.Options{})
	if err != nil {
		return err
	}
	defer db.Close()
	s, err := openShop(ctx, db, dollars(50))
	if err != nil {
		return err
	}
	for _, o := range []order{
		{"order-1", "kettle", dollars(30)},
		{"order-1", "kettle", dollars(30)}, // The customer clicked twice.
		{"order-2", "toaster", dollars(25)},
		{"order-3", "mug", dollars(8)},
	} {
		if err := s.place(ctx, o); err != nil {
			return err
		}
	}
	return s.printTotals(ctx)
}

func dollars(n int64) ledger.Money { return ledger.Money{Currency: "USD", Micros: n * 1_000_000} }

type shop struct {
	db       *core.DB
	log      *events.Store
	payments *ledger.Ledger
}

type order struct {
	id, item string
	price    ledger.Money
}

func openShop(ctx context.Context, db *core.DB, budget ledger.Money) (*shop, error) {
	store, err := events.Open(ctx, db, events.Options{})
	if err != nil {
		return nil, err
	}
	payments, err := ledger.Open(ctx, db, ledger.Options{})
	if err != nil {
		return nil, err
	}
	_, err = db.Commit(ctx,
		core.StageSQL(driver.Statement{SQL: "CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, item TEXT NOT NULL)"}),
		payments.StageOpenAuthorization(ledger.AuthorizationInput{
			ID: budgetID, Rail: "card", Payer: customer, Kind: ledger.KindReusable, Limit: &budget,
		}))
	return &shop{db, store, payments}, err
}

func (s *shop) place(ctx context.Context, o order) error {
	placed := s.log.StageAppend(events.Input{
		AssetType: "order", AssetID: o.id, Type: "order.placed", Actor: events.User(customer),
		Data:           map[string]string{"item": o.item, "price": o.price.String()},
		IdempotencyKey: "place", // makes the whole commit safe to repeat
	})
	hold := s.payments.StageCreateCharge(ledger.ChargeInput{
		ID: o.id, AuthorizationID: budgetID, RequestID: o.id, Resource: "/orders", Payer: customer,
		Flow: ledger.FlowAuthorization, Fulfillment: ledger.FulfillmentRunning, Amount: o.price,
	})
	row := core.StageSQL(driver.Statement{SQL: "INSERT INTO orders (id, item) VALUES (?, ?)", Args: []any{o.id, o.item}})

	report, err := s.db.Commit(ctx, placed, hold, row)
	switch refused, isRefused := errors.AsType[*ledger.RefusedError](err); {
	case isRefused:
		fmt.Printf("%s: refused, %s\n", o.id, refused.Status)
	case err != nil:
		return err
	case report.Replayed:
		fmt.Printf("%s: already placed, as event %d\n", o.id, placed.Result().ID)
	default:
		fmt.Printf("%s: placed as event %d, with %s reserved in all\n", o.id, placed.Result().ID, hold.Result().Authorization.Reserved)
	}
	return nil
}

// printTotals shows that the refused and the repeated order left nothing behind.
func (s *shop) printTotals(ctx context.Context) error {
	placed, err := s.log.ListAll(ctx, events.ListOptions{})
	if err != nil {
		return err
	}
	rows, err := s.db.Execute(ctx, driver.Statement{SQL: "SELECT id FROM orders", ReadOnly: true})
	if err != nil {
		return err
	}
	budget, err := s.payments.GetAuthorization(ctx, budgetID)
	if err != nil {
		return err
	}
	fmt.Printf("%d events, %d rows, %s reserved\n", len(placed), len(rows.Values), budget.Reserved)
	return nil
}
