// Paid-api is a prepaid API that keeps everything in Daybook, and has no table of its own.
// A call costs 0.01 USD. Each customer gets 0.05 USD a month, and can buy more by card.
//
// The card provider is the test rail, and a name in the Payment header stands in for an API key:
//
//	go run ./examples/paid-api
//	curl -i localhost:8402/shout -d hello -H 'Payment: customer-1' -H 'Idempotency-Key: k1'
//	curl localhost:8402/top-ups -d amount=5 -H 'Payment: customer-1' -H 'Idempotency-Key: k2'
//	curl localhost:8402/charges/CHARGE_ID/refunds -d amount=0.004 -H 'Payment: support' -H 'Idempotency-Key: k3'
//	curl localhost:8402/statement -H 'Payment: customer-1'
//
// CHARGE_ID is the Charge-Id header of the first response.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net/http"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/billing/billingtest"
	_ "github.com/daybook/daybook/dialect/sqlite"
)

func main() {
	address := flag.String("listen", "localhost:8402", "the `ADDRESS` to serve on")
	url := flag.String("db", "memory:", "the ledger's `URL`, such as sqlite:ledger.db")
	flag.Parse()
	if err := run(*address, *url); err != nil {
		log.Fatal(err)
	}
}

func run(address, url string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	db, err := core.Open(ctx, url, core.Options{})
	if err != nil {
		return err
	}
	defer db.Close()
	api, err := newAPI(ctx, db, &billingtest.Rail{}, time.Now)
	if err != nil {
		return err
	}

	server := &http.Server{Addr: address, Handler: api, ReadTimeout: 10 * time.Second}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(server.ListenAndServe)
	group.Go(func() error {
		reconcileUntilDone(ctx, api.biller)
		return server.Shutdown(context.WithoutCancel(ctx))
	})
	log.Printf("serving on http://%s/shout", address)
	if err := group.Wait(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// reconcileUntilDone finishes the charges that crashes and timeouts leave behind.
func reconcileUntilDone(ctx context.Context, biller *billing.Biller) {
	ticks := time.Tick(time.Minute)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		report, err := biller.Reconcile(ctx, billing.ReconcileOptions{})
		if err := errors.Join(append(report.Errors, err)...); err != nil {
			log.Printf("reconciling: %q", err)
		}
	}
}
