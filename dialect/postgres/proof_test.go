package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

func TestErrorThatEndsTheConnectionProvesNothing(t *testing.T) {
	eachRoute(t, func(t *testing.T, r route, url string) {
		if r.pooler {
			t.Skip("the proxy plays the pooler")
		}
		proxy := pgtest.NewProxy(t, url)
		db, store := logOn(t, r.connect(t, proxy.URL, 1))
		value(t, db, "CREATE TABLE t (mark text)")
		writes := map[string]func(mark string) error{
			"Append": func(mark string) error { return errorOf(store.Append(t.Context(), input(mark))) },
			"Commit": func(mark string) error { return errorOf(db.Commit(t.Context(), store.StageAppend(input(mark)))) },
			"Execute": func(mark string) error {
				return errorOf(db.Execute(t.Context(), driver.Statement{SQL: "INSERT INTO t VALUES (?)", Args: []any{mark}}))
			},
		}
		for i, code := range []string{"XX000", "58000", "57P01", "08P01", "53300", "40001", "25P03", "26000", "28000"} {
			for name, write := range writes {
				// The error comes in place of all the replies, or in the middle of them.
				fault := pgtest.Fault{Kind: pgtest.Answer, Marker: name + code, Code: code, Severity: []string{"FATAL", "FATAL", "ERROR"}[i%3], Withheld: i % 2 * 6}
				proxy.Inject(fault)
				err := write(fault.Marker)
				want(t, "faults left", proxy.Withdraw(), 0)
				if err != nil && !errors.Is(err, core.ErrOutcomeUnknown) {
					t.Errorf("%+v: got %v, want an unknown outcome", fault, err)
				}
				want(t, fmt.Sprintf("copies after %+v", fault), value(t, db,
					"SELECT count(*) FROM (SELECT mark FROM t UNION ALL SELECT asset_id FROM daybook_events) AS marks WHERE mark = ?", fault.Marker), int64(1))
			}
		}
	})
}

func TestRefusalsLeaveNoErrorInTheServersLog(t *testing.T) {
	server := pgtest.Local(t, pgtest.Options{})
	logged := 0
	// newErrors counts those since it was last called. A server logs an error before it sends it.
	newErrors := func() int {
		log, err := server.Log()
		ok(t, err)
		before := logged
		logged = strings.Count(log, "ERROR:") + strings.Count(log, "WARNING:")
		return logged - before
	}
	wantCode(t, pgtest.Exec(t.Context(), server.URL, "SELECT 1/0"), "22012")
	want(t, "errors after a true one", newErrors(), 1)

	for _, r := range routes {
		url, _, err := pgtest.NewSchema(t.Context(), server.URL)
		ok(t, err)
		t.Run(r.name, func(t *testing.T) { beRefused(t, r, r.reach(t, url), newErrors) })
	}
}

func beRefused(t *testing.T, r route, url string, newErrors func() int) {
	ctx := t.Context()
	db, store := logOn(t, r.connect(t, url, 4))
	books, err := ledger.Open(ctx, db, ledger.Options{})
	ok(t, err)
	ok(t, openBudget(ctx, books, 10))
	value(t, db, "CREATE TABLE seen (id bigint PRIMARY KEY)")
	see := func(id int64) driver.Statement {
		return driver.Statement{SQL: "INSERT INTO seen VALUES (?)", Args: []any{id}}
	}

	// Each caller's SQL would fail if it ran after its commit had been refused.
	first, keyed := input("a"), input("b")
	first.ExpectedVersion, keyed.IdempotencyKey = new(int64(0)), "k"
	ok(t, errorOf(db.Commit(ctx, store.StageAppend(first), store.StageAppend(keyed), core.StageSQL(see(-1)))))
	_, err = db.Commit(ctx, store.StageAppend(first), core.StageSQL(see(-1)))
	want(t, "a conflict", errors.Is(err, events.ErrConflict), true)
	report, err := db.Commit(ctx, core.StageSQL(see(-1)), store.StageAppend(keyed))
	ok(t, err)
	want(t, "a replay", report.Replayed, true)
	_, err = db.Commit(ctx, books.StageCreateCharge(charge("c", 11)), core.StageSQL(see(-1)))
	_, overspent := errors.AsType[*ledger.RefusedError](err)
	want(t, "an overspending", overspent, true)
	want(t, "errors after refusals", newErrors(), 0)

	// Of many commits at once, one wins each version.
	var racers errgroup.Group
	for range 8 {
		racers.Go(func() error {
			for version := range int64(5) {
				in := input("contested")
				in.ExpectedVersion = &version
				_, err := db.Commit(ctx, store.StageAppend(in), core.StageSQL(see(-10-version)))
				if err != nil && !errors.Is(err, events.ErrConflict) {
					return err
				}
			}
			return nil
		})
	}
	ok(t, racers.Wait())
	// The first group in which a loser's SQL fails teaches the DB to look before it runs such SQL.
	want(t, "at most one error after races within groups", newErrors() <= 1, true)

	// All copies of a consumer have the page before any commits it.
	const copies = 3
	var arrived sync.WaitGroup
	arrived.Add(copies)
	for range copies {
		meet := sync.OnceFunc(func() {
			arrived.Done()
			arrived.Wait()
		})
		racers.Go(func() error {
			return errorOf(store.CatchUp(ctx, "c", func(_ context.Context, page []events.Event) ([]driver.Statement, error) {
				meet()
				return []driver.Statement{see(page[0].ID)}, nil
			}, events.ConsumeOptions{PageSize: 1}))
		})
	}
	ok(t, racers.Wait())
	want(t, "rows", value(t, db, "SELECT count(*) FROM seen"), int64(1+5+7))
	want(t, "errors after consumers' races", newErrors(), 0)
}
