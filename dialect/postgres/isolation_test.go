package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/dialect/postgres"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/driver/sqldb"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

// sessionSQL shows all that the tests change in a session.
const sessionSQL = `SELECT concat_ws(' ', current_setting('search_path'), session_user, current_user, current_setting('synchronous_commit'),
	current_setting('TimeZone'), current_setting('client_encoding'), nullif(current_setting('app.tenant', true), ''),
	(SELECT count(*) FROM pg_class WHERE relnamespace = pg_my_temp_schema()),
	(SELECT count(*) FROM pg_prepared_statements WHERE from_sql),
	(SELECT count(*) FROM pg_cursors WHERE name <> ''),
	(SELECT count(*) FROM pg_listening_channels()),
	(SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()), 'é')`

// write returns the statements of one write with a user's SQL.
func write(shares bool, sql ...string) []driver.Statement {
	statements := batch(sql...)
	last := &statements[len(sql)-1]
	last.RestoreSession, last.SharesTransaction = true, shares
	return statements
}

func TestSessionIsRestoredAfterEveryKindOfCall(t *testing.T) {
	eachRoute(t, func(t *testing.T, r route, url string) {
		ok(t, pgtest.Exec(t.Context(), url, `CREATE FUNCTION act(sql text, fail boolean) RETURNS int LANGUAGE plpgsql
			AS $$ BEGIN EXECUTE sql; ASSERT NOT fail; RETURN 1; END $$`,
			"CREATE TABLE later (sql text, fail boolean)",
			"CREATE FUNCTION act_later() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM act(NEW.sql, NEW.fail); RETURN NULL; END $$",
			"CREATE CONSTRAINT TRIGGER later AFTER INSERT ON later INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION act_later()"))
		c := r.connect(t, r.reach(t, url), 1)
		db := core.New(c, postgres.Dialect(), core.Options{})
		usual := value(t, c, sessionSQL)
		for _, change := range []string{
			"SET search_path = pg_catalog", "RESET ALL", "SET ROLE pg_monitor", "SET SESSION AUTHORIZATION pg_monitor",
			"SET synchronous_commit = off", "SET TimeZone = 'Asia/Tokyo'", "SET client_encoding = LATIN1",
			"SELECT set_config('app.' || 'tenant', 'other', false)", "CREATE TEMP TABLE t ()", "PREPARE p AS SELECT 1",
			"DECLARE c CURSOR WITH HOLD FOR SELECT 1", "LISTEN news", fmt.Sprintf("SELECT pg_advisory_lock(%d)", rand.Int64()), "DEALLOCATE ALL",
		} {
			for _, fail := range []bool{false, true} {
				for _, sql := range []string{"SELECT act(?, CAST(? AS boolean))", "INSERT INTO later VALUES (?, CAST(? AS boolean))"} {
					s := driver.Statement{SQL: sql, Args: []any{change, fmt.Sprint(fail)}}
					var err error
					switch rand.IntN(3) {
					case 0:
						_, err = db.Execute(t.Context(), s)
					case 1:
						_, err = db.Transact(t.Context(), []driver.Statement{s})
					default:
						_, err = db.Commit(t.Context(), core.StageSQL(s))
					}
					what := fmt.Sprint(sql, s.Args)
					want(t, fmt.Sprintf("%s failed, with %v", what, err), err != nil, fail)
					want(t, what+" is in doubt", errors.Is(err, core.ErrOutcomeUnknown), false)
					want(t, "the session after "+what, value(t, c, sessionSQL), usual)
				}
			}
		}
	})
}

func TestWritesShareATransactionOnlyWhereThatIsSafe(t *testing.T) {
	eachRoute(t, func(t *testing.T, r route, url string) {
		ok(t, pgtest.Exec(t.Context(), url, "CREATE TABLE plain (n serial)", "CREATE TABLE deferring (n int UNIQUE DEFERRABLE)"))
		c := r.connect(t, r.reach(t, url), 1)
		usual := value(t, c, sessionSQL)
		together := func(first string, second ...string) ([]driver.Rows, error) {
			return c.Transact(t.Context(), append(write(true, first), batch(second...)...))
		}
		for _, sql := range []string{
			"INSERT INTO plain DEFAULT VALUES", "SET LOCAL search_path = pg_catalog", "SET LOCAL ROLE pg_monitor",
			"SELECT set_config('app.tenant', 'other', true)", fmt.Sprintf("SELECT pg_advisory_lock(%d)", rand.Int64()),
		} {
			results, err := together(sql, sessionSQL)
			ok(t, err)
			want(t, "the session after "+sql, results[1].Values[0][0], usual)
		}
		_, err := together("INSERT INTO plain DEFAULT VALUES", "SELECT lastval()")
		wantCode(t, err, "55000")
		want(t, "still isolates", c.Isolates(batch("SELECT 1")), true)

		for _, sql := range []string{
			"SET LOCAL synchronous_commit = remote_apply", "CREATE TEMP TABLE plain (n int) ON COMMIT DROP", "PREPARE p AS SELECT 1",
			"DO $$ BEGIN CREATE TEMP TABLE t (); DROP TABLE t; END $$", "INSERT INTO deferring VALUES (1)", "DECLARE c CURSOR FOR SELECT 1",
		} {
			_, err := together(sql, "INSERT INTO plain DEFAULT VALUES")
			want(t, "classes of the error for "+sql, classesOf(err), "rolled-back")
			want(t, "the session after "+sql, value(t, c, sessionSQL), usual)
		}
		want(t, "rows", value(t, c, "SELECT count(*) FROM plain"), int64(1))
		want(t, "still isolates", c.Isolates(batch("SELECT 1")), false)
	})
}

func TestAppendsStayInTheirSchema(t *testing.T) {
	eachRoute(t, func(t *testing.T, r route, url string) {
		tenantURL := newSchema(t)
		tenantLog := openStore(t, tenantURL)
		tenant := value(t, open(t, tenantURL), "SELECT current_schema()")
		db, store := logOn(t, r.connect(t, r.reach(t, url), 4))
		const writers, each = 8, 25
		var group errgroup.Group
		for writer := range writers {
			group.Go(func() (err error) {
				for i := 0; i < each && err == nil; i++ {
					if writer > 1 {
						_, err = store.Append(t.Context(), input("plain"))
						continue
					}
					move := driver.Statement{SQL: fmt.Sprintf("SELECT set_config('search_path', ?, %t)", writer == 0), Args: []any{tenant}}
					_, err = db.Commit(t.Context(), store.StageAppend(input("mover")), core.StageSQL(move))
				}
				return err
			})
		}
		ok(t, group.Wait())
		here, hereErr := openStore(t, url).LastID(t.Context())
		there, thereErr := tenantLog.LastID(t.Context())
		ok(t, errors.Join(hereErr, thereErr))
		want(t, "events here and there", [2]int64{here, there}, [2]int64{writers * each, 0})
	})
}

func TestSettingsReachTheirOwnCommit(t *testing.T) {
	eachRoute(t, func(t *testing.T, r route, url string) {
		atCommit(t, url, "ASSERT current_setting('app.tenant') = 'mine'")
		db := core.New(r.connect(t, r.reach(t, url), 1), postgres.Dialect(), core.Options{})
		results, err := db.Transact(t.Context(), batch("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "SET LOCAL app.tenant = mine",
			"INSERT INTO t VALUES ('')", "SHOW transaction_isolation"))
		ok(t, err)
		want(t, "isolation level", results[3].Values[0][0], "serializable")
	})
}

func TestStatementsThatRefuseATransaction(t *testing.T) {
	eachRoute(t, func(t *testing.T, r route, url string) {
		db := core.New(r.connect(t, r.reach(t, url), 1), postgres.Dialect(), core.Options{})
		run := func(sql string) error { return errorOf(db.Execute(t.Context(), driver.Statement{SQL: sql})) }
		for _, sql := range []string{"CREATE TABLE t (n int)", "VACUUM t", "CREATE INDEX CONCURRENTLY ON t (n)", "DO $$ BEGIN INSERT INTO t VALUES (1); COMMIT; END $$"} {
			ok(t, run(sql))
		}
		want(t, "classes for a missing table", classesOf(run("VACUUM absent")), "rolled-back")

		// A resend would store the row again and again.
		err := run("DO $$ BEGIN INSERT INTO t VALUES (2); COMMIT; RAISE USING ERRCODE = '40001'; END $$")
		want(t, "a procedure that commits and then fails is in doubt", errors.Is(err, core.ErrOutcomeUnknown), true)
		want(t, "sum of the rows", value(t, db, "SELECT sum(n) FROM t"), int64(3))
	})
}

func TestPoolKeepsWhatItsOwnerSetUp(t *testing.T) {
	setUp := func(ctx context.Context, conn *pgx.Conn) error {
		return errorOf(conn.Exec(ctx, fmt.Sprintf(`SET TimeZone = 'Asia/Tokyo'; SET app.tenant = 'it''s é'; SET app.read = 'by a default';
			CREATE TEMP TABLE own (); PREPARE own AS SELECT 1; SELECT pg_advisory_lock(%d); SET ROLE pg_monitor`, rand.Int64())))
	}
	const showSQL = sessionSQL + " || current_setting('app.read')"
	check := func(t *testing.T, c driver.Conn) {
		db := core.New(c, postgres.Dialect(), core.Options{})
		usual, pid := value(t, c, showSQL), value(t, c, "SELECT pg_backend_pid()")
		for _, sql := range []string{"SELECT 1", "RESET ALL", "RESET ROLE", "SET app.tenant = other"} {
			value(t, db, sql)
			want(t, "the session after "+sql, value(t, c, showSQL), usual)
		}
		want(t, "the connection", value(t, c, "SELECT pg_backend_pid()"), pid)
		value(t, db, "SELECT pg_advisory_lock(?)", rand.Int64())
		want(t, "the session after a second lock", value(t, c, showSQL), usual)
	}

	t.Run("pgx", func(t *testing.T) {
		config, err := pgxpool.ParseConfig(newSchema(t) + "&pool_max_conns=1")
		ok(t, err)
		config.AfterConnect = setUp
		pool, err := pgxpool.NewWithConfig(t.Context(), config)
		ok(t, err)
		defer pool.Close()
		check(t, postgres.New(pool))
	})
	t.Run("sqldb", func(t *testing.T) {
		url := newSchema(t)
		ok(t, pgtest.Exec(t.Context(), url, "CREATE TABLE t (author text DEFAULT current_setting('app.read'))"))
		config, err := pgx.ParseConfig(url)
		ok(t, err)
		pool := stdlib.OpenDB(*config, stdlib.OptionAfterConnect(setUp))
		defer pool.Close()
		pool.SetMaxOpenConns(1)
		c := sqldb.New(pool)
		c.KeepSettings("app.tenant")
		check(t, c)
	})
}

func TestSQLInACallersTransactionDoesNotReachLaterWrites(t *testing.T) {
	pool := newPool(t, newSchema(t)+"&pool_max_conns=1")
	c := postgres.New(pool)
	defer c.Close()
	_, store := logOn(t, c)
	usual := value(t, c, sessionSQL)
	ok(t, pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error {
		db := core.New(postgres.Tx(tx), postgres.Dialect(), core.Options{})
		value(t, db, "SET search_path = pg_catalog")
		want(t, "the setting later in the transaction", value(t, db, "SHOW search_path"), "pg_catalog")
		return nil
	}))
	want(t, "ID", appendOne(t, store), int64(1))
	want(t, "the session", value(t, c, sessionSQL), usual)
}
