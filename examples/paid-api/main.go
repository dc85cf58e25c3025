// Paid-api is an HTTP server that charges for each call. Its payment provider
// is the test rail, and a proof of payment is only a name:
//
//	go run ./examples/paid-api
//	curl -i localhost:8402/shout -d hello -H 'Payment: customer-1' -H 'Idempotency-Key: k1'
//
// A call costs 0.01 USD, and each customer has allowed 0.05 USD.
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
	"github.com/daybook/daybook/core/ledger"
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
	biller, err := newBiller(ctx, db, &billingtest.Rail{})
	if err != nil {
		return err
	}

	server := &http.Server{Addr: address, Handler: newAPI(biller), ReadTimeout: 10 * time.Second}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(server.ListenAndServe)
	group.Go(func() error {
		reconcileUntilDone(ctx, biller)
		return server.Shutdown(context.WithoutCancel(ctx))
	})
	log.Printf("serving on http://%s/shout", address)
	if err := group.Wait(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func newBiller(ctx context.Context, db *core.DB, rail billing.Rail) (*billing.Biller, error) {
	books, err := ledger.Open(ctx, db, ledger.Options{})
	if err != nil {
		return nil, err
	}
	return billing.New(books, billing.Options{Rails: map[string]billing.Rail{railName: rail}})
}

// reconcileUntilDone finishes the charges that crashes and timeouts leave behind.
func reconcileUntilDone(ctx context.Context, biller *billing.Biller) {
	for ticks := time.Tick(time.Minute); ; {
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
