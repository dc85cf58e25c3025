package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/dialect/postgres"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

// wire counts the client's sends, and can lose the reply to one.
type wire struct {
	net.Conn
	sends *atomic.Int64
	deaf  *atomic.Bool
}

func (w wire) Write(p []byte) (int, error) {
	w.sends.Add(1)
	return w.Conn.Write(p)
}

func (w wire) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	if w.deaf.CompareAndSwap(true, false) {
		return 0, errors.Join(errors.New("the reply was lost"), w.Close())
	}
	return n, err
}

func openWired(t *testing.T, url string) (*postgres.Conn, wire) {
	t.Helper()
	config, err := pgxpool.ParseConfig(url)
	ok(t, err)
	w := wire{sends: new(atomic.Int64), deaf: new(atomic.Bool)}
	dial := config.ConnConfig.DialFunc
	config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		return wire{conn, w.sends, w.deaf}, err
	}
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	ok(t, err)
	t.Cleanup(pool.Close)
	ok(t, pool.Ping(t.Context()))
	return postgres.New(pool), w
}

func TestBatchIsOneRoundTrip(t *testing.T) {
	for _, mode := range []string{"cache_statement", "exec"} {
		conn, w := openWired(t, newSchema(t)+"&default_query_exec_mode="+mode)
		for _, use := range []string{"first", "second"} {
			w.sends.Store(0)
			_, err := conn.Transact(t.Context(), batch("CREATE TABLE IF NOT EXISTS t (n int)", "INSERT INTO t VALUES (1)", "SELECT n FROM t"))
			ok(t, err)
			want(t, "sends in mode "+mode+" at the "+use+" use", w.sends.Load(), int64(1))
		}
	}
}

func TestLostReplyLeavesTheOutcomeUnknown(t *testing.T) {
	conn, w := openWired(t, newSchema(t))
	db := core.New(conn, postgres.Dialect(), core.Options{})
	value(t, db, "CREATE TABLE t (n int)")
	w.deaf.Store(true)
	_, err := conn.Transact(t.Context(), batch("INSERT INTO t VALUES (1)"))
	want(t, "classes", classesOf(err), "retryable unavailable")
	want(t, "rows", value(t, db, "SELECT count(*) FROM t"), int64(1))
}

func TestValues(t *testing.T) {
	conn := open(t, newSchema(t))
	rows, err := conn.Execute(t.Context(), driver.Statement{
		SQL:  "SELECT CAST($1 AS text), CAST($2 AS text), CAST($3 AS text), 1, 0.5::float8, true, 1.50, DATE '2026-01-02'",
		Args: []any{"", nil, int64(-7)},
	})
	ok(t, err)
	want(t, "difference", cmp.Diff([][]any{{"", nil, "-7", int64(1), 0.5, true, "1.50", "2026-01-02"}}, rows.Values), "")

	for _, args := range [][]any{{1.5}, make([]any, 1<<16)} {
		_, err := conn.Execute(t.Context(), driver.Statement{SQL: "SELECT $1", Args: args})
		want(t, "refused", errors.Is(err, driver.ErrRolledBack), true)
	}
}

func TestPreparedStatementsAreBoundedAndRenewed(t *testing.T) {
	conn := open(t, newSchema(t)+"&pool_max_conns=1&statement_cache_capacity=10")
	for i := range int64(100) {
		want(t, "a new statement", value(t, conn, fmt.Sprint("SELECT ", i)), i)
	}
	if n, _ := value(t, conn, "SELECT count(*) FROM pg_prepared_statements").(int64); n < 2 || n > 11 {
		t.Fatalf("%d statements are prepared, with room for 10", n)
	}

	value(t, conn, "CREATE TABLE t AS SELECT 1 AS n")
	want(t, "at first", value(t, conn, "SELECT * FROM t"), int64(1))
	value(t, conn, "ALTER TABLE t ALTER n TYPE text")
	want(t, "after its table changed", value(t, conn, "SELECT * FROM t"), "1")
	value(t, conn, "DEALLOCATE ALL")
	_, err := conn.Transact(t.Context(), batch("INSERT INTO t VALUES ('2')"))
	ok(t, err)
	value(t, conn, "DEALLOCATE ALL")
	_, err = conn.Transact(t.Context(), batch("INSERT INTO t VALUES ('2')"))
	ok(t, err)
	want(t, "rows after the session lost its statements", value(t, conn, "SELECT count(*) FROM t"), int64(3))
}

func TestEndedTxIsRefused(t *testing.T) {
	url := newSchema(t)
	store := openStore(t, url)
	tx, err := newPool(t, url).Begin(t.Context())
	ok(t, err)
	ok(t, tx.Commit(t.Context()))
	_, err = store.WithTx(postgres.Tx(tx)).Append(t.Context(), input("a"))
	want(t, "closed", errors.Is(err, pgx.ErrTxClosed), true)
	want(t, "the next ID", appendOne(t, store), int64(1))
}

func TestTxWithAnOldSnapshotCannotDecideOnIt(t *testing.T) {
	url := newSchema(t)
	store, pool := openStore(t, url), newPool(t, url)
	l, err := ledger.Open(t.Context(), openDB(t, url, core.Options{}), ledger.Options{})
	ok(t, err)
	ok(t, openBudget(t.Context(), l, 100))
	tx, err := pool.BeginTx(t.Context(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	ok(t, err)
	defer tx.Rollback(t.Context()) //nolint:errcheck // Nothing was written.
	want(t, "the snapshot", value(t, postgres.Tx(tx), "SELECT 1"), int64(1))

	appendOne(t, store)
	_, err = l.CreateCharge(t.Context(), charge("outside", 60))
	ok(t, err)

	first := input("a")
	first.ExpectedVersion = new(int64(0))
	_, err = store.WithTx(postgres.Tx(tx)).Append(t.Context(), first)
	wantCode(t, err, "40001")
	_, err = l.WithTx(postgres.Tx(tx)).CreateCharge(t.Context(), charge("inside", 60))
	wantCode(t, err, "40001")
}

func TestRoleWithoutCreate(t *testing.T) {
	admin := pgtest.Local(t, pgtest.Options{}).URL
	ok(t, pgtest.Exec(t.Context(), admin, "CREATE ROLE app LOGIN PASSWORD 'pw'"))
	_, server, _ := strings.Cut(admin, "@")
	db := openDB(t, "postgres://app:pw@"+server, core.Options{})
	_, err := events.Open(t.Context(), db, events.Options{})
	wantCode(t, err, "42501")

	owner := openDB(t, admin, core.Options{})
	_, err = events.Open(t.Context(), owner, events.Options{})
	ok(t, err)
	_, err = ledger.Open(t.Context(), owner, ledger.Options{})
	ok(t, err)
	value(t, owner, "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO app")

	store, err := events.Open(t.Context(), db, events.Options{})
	ok(t, err)
	appendOne(t, store)
	appendOne(t, store)
	// VACUUM passes over tables that the role does not own.
	report, err := store.Compact(t.Context(), events.CompactOptions{CheckpointTypes: []string{"changed"}, AllAssets: true})
	ok(t, err)
	want(t, "events removed", report.Removed, int64(1))
	l, err := ledger.Open(t.Context(), db, ledger.Options{})
	ok(t, err)
	ok(t, openBudget(t.Context(), l, 100))
	_, err = l.CreateCharge(t.Context(), charge("c", 1))
	ok(t, err)
}
