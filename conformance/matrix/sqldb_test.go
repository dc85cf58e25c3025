package matrix

import (
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/mattn/go-sqlite3"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/driver/sqldb"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

// These test driver/sqldb, and are here because the drivers stay out of its module.

func eachSQLiteDriver(t *testing.T, test func(t *testing.T, driverName string)) {
	for _, driverName := range []string{mattn, modernc} {
		t.Run(driverName, func(t *testing.T) { test(t, driverName) })
	}
}

func TestPoolThatSplitsMemoryIsRefused(t *testing.T) {
	eachSQLiteDriver(t, func(t *testing.T, driverName string) {
		pool := openPool(t, driverName, ":memory:")
		db := core.New(sqldb.New(sqlx.NewDb(pool, driverName)), driver.SQLite(), core.Options{})
		defer db.Close()
		if _, err := events.Open(t.Context(), db, events.Options{}); err == nil || !strings.Contains(err.Error(), "SetMaxOpenConns(1)") {
			t.Fatalf("got error %v, want one that says how to mend the pool", err)
		}

		pool.SetMaxOpenConns(1)
		store, err := events.Open(t.Context(), db, events.Options{})
		ok(t, err)
		errs := make([]error, 20)
		var writers sync.WaitGroup
		for i := range errs {
			writers.Go(func() {
				e, err := store.Append(t.Context(), events.Input{AssetType: "t", AssetID: "a", Type: "x", Data: i, Actor: events.User("u1")})
				_, readErr := store.Get(t.Context(), "a", e.Version)
				errs[i] = errors.Join(err, readErr)
			})
		}
		writers.Wait()
		ok(t, errors.Join(errs...))
	})
}

func TestWriteTransactionIsImmediateWhateverTheDSN(t *testing.T) {
	eachSQLiteDriver(t, func(t *testing.T, driverName string) {
		dsn := "file:" + tempFile(t) + "?_txlock=deferred&_busy_timeout=0"
		pool := openPool(t, driverName, dsn)
		_, err := pool.Exec("CREATE TABLE t (n INTEGER)")
		ok(t, err)
		writer, err := openPool(t, driverName, dsn).Begin()
		ok(t, err)
		_, err = writer.Exec("INSERT INTO t VALUES (1)")
		ok(t, err)

		// A deferred transaction that only reads would not notice the writer.
		conn, read := sqldb.New(pool), []driver.Statement{{SQL: "SELECT count(*) FROM t"}}
		if _, err := conn.Transact(t.Context(), read); !errors.Is(err, driver.ErrRetryable) || !errors.Is(err, driver.ErrRolledBack) {
			t.Fatalf("beside a writer, got error %v, want one that may be retried", err)
		}
		ok(t, writer.Commit())
		_, err = conn.Transact(t.Context(), read)
		ok(t, err)
	})
}

func TestRecurringStatementsStayPreparedWithinABound(t *testing.T) {
	pool := openPool(t, libpq, new(row).schema(t, anyVersion))
	pool.SetMaxOpenConns(1)
	conn := sqldb.New(pool)
	run := func(statements, times int) (prepared int) {
		for i := range statements * times {
			_, err := conn.Transact(t.Context(), []driver.Statement{{SQL: fmt.Sprint("SELECT ", i/times)}})
			ok(t, err)
		}
		ok(t, pool.QueryRow("SELECT count(*) FROM pg_prepared_statements").Scan(&prepared))
		return prepared
	}
	once, often, many := run(3, 1), run(3, 4), run(400, 2)
	ok(t, conn.Close())
	if closed := run(0, 0); once != 0 || often != 3 || many < 100 || many > 256 || closed != 0 {
		t.Errorf("prepared: %d after one use, %d of 3 after several, %d of 400, and %d after Close", once, often, many, closed)
	}
}

// The fault itself shows only with that version's library, in the migrations of the row sqldb-mattn.
func TestWritesAreNotKeptPreparedOnSQLite338(t *testing.T) {
	for version, wantKept := range map[string]bool{"3.38.5": false, "3.39.2": true} {
		pool := openPool(t, mattn, ":memory:")
		pool.SetMaxOpenConns(1)
		_, err := pool.Exec("CREATE TABLE t (n INTEGER)")
		ok(t, err)
		prepares := countPreparedInserts(t, pool, version)

		conn := sqldb.New(pool)
		const runs = 5
		for range runs {
			_, err := conn.Transact(t.Context(), []driver.Statement{{SQL: "INSERT INTO t VALUES (1)"}})
			ok(t, err)
		}
		if kept := *prepares < runs; kept != wantKept {
			t.Errorf("SQLite %s prepared a statement %d times for %d runs", version, *prepares, runs)
		}
	}
}

// countPreparedInserts also makes the pool's one connection claim a version.
func countPreparedInserts(t *testing.T, pool *sql.DB, version string) *int {
	conn, err := pool.Conn(t.Context())
	ok(t, err)
	defer conn.Close()
	prepares := new(int)
	ok(t, conn.Raw(func(raw any) error {
		engine, _ := raw.(*sqlite3.SQLiteConn)
		engine.RegisterAuthorizer(func(action int, _, _, _ string) int {
			if action == sqlite3.SQLITE_INSERT {
				*prepares++
			}
			return sqlite3.SQLITE_OK
		})
		return engine.RegisterFunc("sqlite_version", func() string { return version }, true)
	}))
	return prepares
}

// lib/pq goes on waiting for a silent server after its context has ended.
func TestSilentConnectionOfLibpqIsLeftBehind(t *testing.T) {
	// The watchdog ends the stalled sessions of every process, so it gets a database of its own.
	proxy := pgtest.NewProxy(t, new(row).database(t, ""))
	pool, err := sql.Open(libpq, proxy.URL)
	ok(t, err)
	defer pool.Close()
	conn := sqldb.New(pool)
	defer proxy.HangUp()
	defer conn.Close()
	conn.SetSilenceTimeout(400 * time.Millisecond)
	db := core.New(conn, driver.Postgres(), core.Options{})
	defer db.Close()
	store, err := events.Open(t.Context(), db, events.Options{})
	ok(t, err)

	for i, kind := range []pgtest.FaultKind{pgtest.Silence, pgtest.SilenceReply} {
		key := fmt.Sprint("key", i)
		proxy.Inject(pgtest.Fault{Kind: kind, Marker: key})
		e, err := store.Append(t.Context(), events.Input{AssetType: "t", AssetID: "a", Type: "x", Data: 1, Actor: events.User("u1"), IdempotencyKey: key})
		ok(t, err)
		if left := proxy.Withdraw(); e.ID != int64(i+1) || left != 0 {
			t.Fatalf("got ID %d with %d faults left, want ID %d and none", e.ID, left, i+1)
		}
	}
}
