package postgres_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/dialect/postgres"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/driver/sqldb"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

// tenants is two logs and a ledger with two authorizations, on one DB.
type tenants struct {
	url         string
	db          *core.DB
	held, other *events.Store
	books       *ledger.Ledger
	admin       driver.Conn
	fromWaiting string // the end of a query for the DB's sessions that wait for a lock
}

func newTenants(t *testing.T, r route, url string) tenants {
	ctx, name := t.Context(), rand.Text()
	ts := tenants{url: url, admin: open(t, url)}
	ts.fromWaiting = " FROM pg_stat_activity WHERE application_name = '" + name + "' AND wait_event_type = 'Lock'"
	ts.db, ts.held = logOn(t, r.connect(t, r.reach(t, url)+"&application_name="+name, 4))
	var logErr, booksErr error
	ts.other, logErr = events.Open(ctx, ts.db, events.Options{TablePrefix: "other_"})
	ts.books, booksErr = ledger.Open(ctx, ts.db, ledger.Options{})
	ok(t, errors.Join(logErr, booksErr))
	for _, id := range []string{"held", "other"} {
		_, _, err := ts.books.OpenAuthorization(ctx, ledger.AuthorizationInput{
			ID: id, Rail: "card", Payer: "p", Kind: ledger.KindReusable, Limit: &ledger.Money{Currency: "USD", Micros: 1e9},
		})
		ok(t, err)
	}
	ok(t, errorOf(ts.held.Append(ctx, input("a"))))
	value(t, ts.db, "CREATE TABLE totals AS SELECT name, 0 AS n FROM unnest(ARRAY['held', 'other']) AS name")
	return ts
}

func (ts tenants) begin(t *testing.T) pgx.Tx {
	tx, err := newPool(t, ts.url).Begin(t.Context())
	ok(t, err)
	t.Cleanup(func() { _ = tx.Rollback(context.Background()) }) // It fails once the transaction has committed.
	return tx
}

func chargeOn(authorization string) ledger.ChargeInput {
	in := charge(rand.Text(), 1)
	in.AuthorizationID = authorization
	return in
}

// consume catches up a consumer of the log "held" that counts in the row of its name.
func (ts tenants) consume(ctx context.Context, name string) error {
	return errorOf(ts.held.CatchUp(ctx, name, func(_ context.Context, page []events.Event) ([]driver.Statement, error) {
		return []driver.Statement{{SQL: "UPDATE totals SET n = n + ? WHERE name = ?", Args: []any{len(page), name}}}, nil
	}, events.ConsumeOptions{}))
}

// wantOthersToGoOn makes writes of each kind that need nothing that is held.
func (ts tenants) wantOthersToGoOn(t *testing.T) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var others errgroup.Group
	for range 8 {
		others.Go(func() error { return errorOf(ts.other.Append(ctx, input("a"))) })
		others.Go(func() error { return errorOf(ts.books.CreateCharge(ctx, chargeOn("other"))) })
		others.Go(func() error {
			return errorOf(ts.db.Commit(ctx, ts.other.StageAppend(input("a")), ts.books.StageCreateCharge(chargeOn("other"))))
		})
		others.Go(func() error { return errorOf(ts.db.Commit(ctx, core.StageSQL(batch("SELECT 1")...))) })
		others.Go(func() error { return ts.consume(ctx, "other") })
	}
	ok(t, others.Wait())
}

func TestOthersGoOnBesideAnOpenTransaction(t *testing.T) {
	eachRoute(t, func(t *testing.T, r route, url string) {
		ctx, ts := t.Context(), newTenants(t, r, url)
		// Creating a consumer locks its log, so this one exists already.
		ok(t, ts.consume(ctx, "other"))
		appendOne(t, ts.held)
		tx := ts.begin(t)
		appendOne(t, ts.held.WithTx(postgres.Tx(tx)))
		ok(t, errorOf(ts.books.WithTx(postgres.Tx(tx)).CreateCharge(ctx, chargeOn("held"))))

		// These must wait, and start out in the same queues as those that need not.
		var waiters errgroup.Group
		for range 8 {
			waiters.Go(func() error { return errorOf(ts.held.Append(ctx, input("a"))) })
			waiters.Go(func() error { return errorOf(ts.books.CreateCharge(ctx, chargeOn("held"))) })
			waiters.Go(func() error {
				return errorOf(ts.db.Commit(ctx, ts.other.StageAppend(input("a")), ts.books.StageCreateCharge(chargeOn("held"))))
			})
		}
		ts.wantOthersToGoOn(t)
		await(t, ts.admin, "SELECT count(*) = 2"+ts.fromWaiting)
		ts.wantOthersToGoOn(t)
		want(t, "events consumed meanwhile", value(t, ts.admin, "SELECT n FROM totals WHERE name = 'other'"), int64(2))

		ok(t, tx.Commit(ctx))
		ok(t, receive(t, start(waiters.Wait)))
		want(t, "the next ID", appendOne(t, ts.held), int64(3+8+1))
		want(t, "charges that waited", value(t, ts.admin, "SELECT count(*) FROM daybook_charges WHERE authorization_id = 'held'"), int64(1+16))
	})
}

func TestOthersGoOnBesideABlockedConsumer(t *testing.T) {
	eachRoute(t, func(t *testing.T, r route, url string) {
		ctx, ts := t.Context(), newTenants(t, r, url)
		tx := ts.begin(t)
		ok(t, errorOf(tx.Exec(ctx, "UPDATE totals SET n = n WHERE name = 'held'")))
		var copies errgroup.Group
		for range 6 {
			copies.Go(func() error { return ts.consume(ctx, "held") })
		}
		await(t, ts.admin, "SELECT count(*) > 0"+ts.fromWaiting+" AND query LIKE '%UPDATE totals%'")

		ok(t, receive(t, start(func() error { return errorOf(ts.held.Append(ctx, input("a"))) })))
		ts.wantOthersToGoOn(t)
		want(t, "events that the other consumer saw", value(t, ts.admin, "SELECT n FROM totals WHERE name = 'other'"), int64(2))

		ok(t, tx.Commit(ctx))
		ok(t, receive(t, start(copies.Wait)))
		ok(t, ts.consume(ctx, "held"))
		want(t, "events that the blocked consumer saw", value(t, ts.admin, "SELECT n FROM totals WHERE name = 'held'"), int64(2))
	})
}

// database/sql's pools have no limit by default, so there the bound is Daybook's own.
func TestManyLogsStayWithinThePool(t *testing.T) {
	const poolSize, maxBatches = 4, 16
	server := pgtest.Local(t, pgtest.Options{Settings: []string{"autovacuum=off"}})
	for _, c := range []struct {
		connect           func(*testing.T, string, int) conn
		logs, size, bound int
	}{{ownPool, 500, poolSize, poolSize}, {through(sqldb.New), 50, 0, maxBatches}} {
		t.Run(fmt.Sprint("at most ", c.bound), func(t *testing.T) {
			proxy := pgtest.NewProxy(t, server.URL)
			connected := c.connect(t, proxy.URL, c.size)
			connected.SetSilenceTimeout(-1) // On a slow machine, the watchdog would add its own connection.
			db := core.New(connected, postgres.Dialect(), core.Options{})
			defer db.Close()
			stores := make([]*events.Store, c.logs)
			for i := range stores {
				var err error
				stores[i], err = events.Open(t.Context(), db, events.Options{TablePrefix: fmt.Sprintf("log%d_", i)})
				ok(t, err)
			}
			var writers errgroup.Group
			for _, store := range slices.Concat(stores, stores) {
				writers.Go(func() error { return errorOf(store.Append(t.Context(), input("a"))) })
			}
			ok(t, writers.Wait())
			if opened := proxy.Opened(); opened > c.bound {
				t.Errorf("%d connections were opened, want at most %d", opened, c.bound)
			}
		})
	}
}
