package postgres_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/dialect/postgres"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

// patience turns a hang into a failure.
const patience = 2 * time.Minute

// The server that the tests share, or why there is none.
var (
	serverURL   string
	errNoServer error
)

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		if err := play(role); err != nil {
			log.Fatal(err)
		}
		return
	}
	flag.Parse()
	var remove func() error
	serverURL, remove, errNoServer = pgtest.Open(context.Background(), pgtest.Options{})
	if errNoServer != nil {
		// An example cannot skip itself.
		remove = func() error { return nil }
		check(flag.Set("test.skip", "^Example"))
	}
	check(os.Setenv("DATABASE_URL", serverURL))
	status := m.Run()
	if err := errors.Join(remove(), goleak.Find(goleak.IgnoreAnyFunction("os/signal.loop"), goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1"))); err != nil {
		fmt.Println(err)
		status = 1
	}
	os.Exit(status)
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newSchema returns the URL of an empty schema.
func newSchema(t *testing.T) string {
	t.Helper()
	pgtest.Require(t, errNoServer)
	url, drop, err := pgtest.NewSchema(t.Context(), serverURL)
	ok(t, err)
	t.Cleanup(func() { ok(t, drop()) })
	return url
}

func open(t *testing.T, url string) *postgres.Conn {
	t.Helper()
	conn, err := postgres.Open(t.Context(), url)
	ok(t, err)
	t.Cleanup(func() { ok(t, conn.Close()) })
	return conn
}

func newPool(t *testing.T, url string) *pgxpool.Pool {
	t.Helper()
	pool, err := pgxpool.New(t.Context(), url)
	ok(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func openDB(t *testing.T, url string, opts core.Options) *core.DB {
	t.Helper()
	db, err := core.Open(t.Context(), url, opts)
	ok(t, err)
	t.Cleanup(func() { ok(t, db.Close()) })
	return db
}

func openStore(t *testing.T, url string) *events.Store {
	t.Helper()
	store, err := events.Open(t.Context(), openDB(t, url, core.Options{}), events.Options{})
	ok(t, err)
	return store
}

func input(assetID string) events.Input {
	return events.Input{AssetType: "thing", AssetID: assetID, Type: "changed", Data: 1, Actor: events.User("u1")}
}

func appendOne(t *testing.T, store *events.Store) int64 {
	t.Helper()
	e, err := store.Append(t.Context(), input("a"))
	ok(t, err)
	return e.ID
}

func batch(sql ...string) []driver.Statement {
	statements := make([]driver.Statement, len(sql))
	for i := range sql {
		statements[i].SQL = sql[i]
	}
	return statements
}

// value returns the first value that a statement gives.
func value(t *testing.T, conn driver.Executor, sql string, args ...any) any {
	t.Helper()
	rows, err := conn.Execute(t.Context(), driver.Statement{SQL: sql, Args: args})
	ok(t, err)
	if len(rows.Values) == 0 {
		return nil
	}
	return rows.Values[0][0]
}

func want(t *testing.T, what string, got, want any) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}

// await waits until a query gives true.
func await(t *testing.T, conn driver.Executor, query string) {
	t.Helper()
	for deadline := time.Now().Add(patience); value(t, conn, query) != true; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still false: %s", query)
		}
	}
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(patience):
		t.Fatal("nothing arrived")
		panic("unreachable")
	}
}

// follow sends each ID that a follower sees, or its error.
func follow(t *testing.T, store *events.Store, poll time.Duration) <-chan any {
	return followUnder(t.Context(), t, store, poll)
}

func followUnder(ctx context.Context, t *testing.T, store *events.Store, poll time.Duration) <-chan any {
	seen, done := make(chan any, 1000), make(chan struct{})
	go func() {
		defer close(done)
		for e, err := range store.Follow(ctx, events.FollowOptions{PollInterval: poll}) {
			if err != nil {
				seen <- err
				return
			}
			seen <- e.ID
		}
	}()
	t.Cleanup(func() { <-done })
	return seen
}
