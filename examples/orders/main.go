// Orders is an HTTP service built on the log: an aggregate decides (order.go), a
// projection lists (summaries.go), and a worker sends webhooks (webhooks.go).
// Any number of replicas may share one database, which is only a URL:
//
//	go run ./examples/orders -db sqlite:orders.db
//	curl localhost:8080/orders/17 -d '{"customer":"c-1","cents":4200}' -H 'Idempotency-Key: k1'
//	curl localhost:8080/orders/17/pay -X POST
//	curl localhost:8080/customers/c-1/orders
//
// The other steps are ship, deliver and cancel. Without -webhook, webhooks are only logged.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/aggregate"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/worker"
	_ "github.com/daybook/daybook/dialect/d1http"
	_ "github.com/daybook/daybook/dialect/postgres"
	_ "github.com/daybook/daybook/dialect/sqlite"
)

type config struct {
	databaseURL, webhookURL string
	lease                   time.Duration
}

func main() {
	var c config
	address := flag.String("listen", "localhost:8080", "the `ADDRESS` to serve on")
	flag.StringVar(&c.databaseURL, "db", "memory:", "the database's `URL`, such as sqlite:orders.db or postgres://localhost/shop")
	flag.StringVar(&c.webhookURL, "webhook", "", "the `URL` to post each event to")
	flag.DurationVar(&c.lease, "lease", 0, "how soon another replica sends the webhooks when one dies (default: the worker's)")
	flag.Parse()

	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	if err := run(listener, c); err != nil {
		log.Fatal(err)
	}
}

type service struct {
	config
	db     *core.DB
	store  *events.Store
	orders *aggregate.Repository[Order]
}

// run serves until the process is told to stop.
func run(listener net.Listener, c config) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	db, err := core.Open(ctx, c.databaseURL, core.Options{Logger: slog.Default()})
	if err != nil {
		return err
	}
	defer db.Close()
	s, err := newService(ctx, db, c)
	if err != nil {
		return err
	}

	orderEvents := &events.Filter{AssetTypes: []string{"order"}, Types: slices.Collect(maps.Keys(statusAfter))}
	server := &http.Server{Handler: http.TimeoutHandler(s.routes(), 30*time.Second, ""), ReadTimeout: 10 * time.Second}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return server.Serve(listener) })
	group.Go(func() error {
		return s.store.Consume(ctx, summariesConsumer, summarize, events.ConsumeOptions{Filter: orderEvents})
	})
	group.Go(func() error {
		return worker.Run(ctx, s.store, "order-webhooks", s.sendWebhook, worker.Options{Filter: orderEvents, Concurrency: 16, Lease: c.lease})
	})
	group.Go(func() error {
		<-ctx.Done()
		return server.Shutdown(context.WithoutCancel(ctx))
	})
	log.Printf("serving on http://%s", listener.Addr())
	if err := group.Wait(); !errors.Is(err, context.Canceled) && !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func newService(ctx context.Context, db *core.DB, c config) (*service, error) {
	store, err := events.Open(ctx, db, events.Options{Schema: &schema})
	if err != nil {
		return nil, err
	}
	// On PostgreSQL, of replicas that create a table at once all but one fail, and then find it.
	if _, err := db.Transact(ctx, summariesTable); err != nil {
		if _, err := db.Transact(ctx, summariesTable); err != nil {
			return nil, err
		}
	}
	orders, err := aggregate.New(store, aggregate.Options[Order]{AssetType: "order", Apply: apply})
	return &service{config: c, db: db, store: store, orders: orders}, err
}
