// D1 keeps orders and their charges in Cloudflare D1, and says what that cost.
//
//	export CLOUDFLARE_API_TOKEN=...
//	go run ./examples/d1 -account ACCOUNT_ID -database DATABASE_ID
//
// It leaves tables whose names start with example_.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/dialect/d1http"
)

const tablePrefix = "example_"

func main() {
	opts := d1http.Options{Token: os.Getenv("CLOUDFLARE_API_TOKEN")}
	flag.StringVar(&opts.Account, "account", "", "the account's `ID`")
	flag.StringVar(&opts.Database, "database", "", "the database's `ID`, or the gateway's binding")
	flag.StringVar(&opts.Endpoint, "endpoint", "", "the gateway's `URL` (default Cloudflare's API)")
	flag.Parse()
	if err := run(context.Background(), opts, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, opts d1http.Options, out io.Writer) error {
	conn, err := d1http.New(opts)
	if err != nil {
		return err
	}
	defer conn.Close()
	db := core.New(conn, d1http.Dialect(), core.Options{})
	defer db.Close()

	orders, ordersErr := events.Open(ctx, db, events.Options{TablePrefix: tablePrefix})
	books, booksErr := ledger.Open(ctx, db, ledger.Options{TablePrefix: tablePrefix})
	if err := errors.Join(ordersErr, booksErr); err != nil {
		return err
	}

	before := conn.Usage()
	price := ledger.Money{Currency: "USD", Micros: 4_200_000}
	// Over HTTP a reply can be lost. The key makes the whole commit safe to repeat.
	placed := orders.StageAppend(events.Input{
		AssetType: "order", AssetID: "order-1", Type: "placed", Data: price, Actor: events.User("customer-1"), IdempotencyKey: "checkout-1",
	})
	report, err := db.Commit(ctx, placed,
		books.StageOpenAuthorization(ledger.AuthorizationInput{ID: "card-1", Rail: "card", Payer: "customer-1", Kind: ledger.KindReusable, Uncapped: true}),
		books.StageCreateCharge(ledger.ChargeInput{
			ID: "order-1", AuthorizationID: "card-1", RequestID: "checkout-1", Resource: "/orders", Payer: "customer-1",
			Flow: ledger.FlowAuthorization, Fulfillment: ledger.FulfillmentPending, Amount: price,
		}))
	if err != nil {
		return err
	}
	after := conn.Usage()

	card, err := books.GetAuthorization(ctx, "card-1")
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "event %d, replayed: %v, reserved: %s\n", placed.Result().ID, report.Replayed, card.Reserved)
	fmt.Fprintf(out, "requests: %d, rows written: %d\n", after.Requests-before.Requests, after.RowsWritten-before.RowsWritten)
	return nil
}
