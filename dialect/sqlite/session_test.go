package sqlite_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
)

// users returns one write of a user's, marked as the core marks it.
func users(sql ...string) []driver.Statement {
	write := make([]driver.Statement, len(sql))
	for i := range sql {
		write[i] = driver.Statement{SQL: sql[i], RestoreSession: i == len(sql)-1}
	}
	return write
}

// onEachKind runs a test on a file and in memory.
func onEachKind(t *testing.T, test func(t *testing.T, conn *sqlite.Conn)) {
	t.Helper()
	t.Run("file", func(t *testing.T) { test(t, open(t, tempPath(t))) })
	t.Run("memory", func(t *testing.T) { test(t, open(t, "")) })
}

// The pragmas come from the engine, so one that a later release adds is tried too.
func TestNoPragmaOutlastsItsCall(t *testing.T) {
	notOfTheSession := strings.Fields(`application_id auto_vacuum data_version default_cache_size encoding
		page_size schema_version user_version`)
	onEachKind(t, func(t *testing.T, conn *sqlite.Conn) {
		execute(t, conn, "CREATE TABLE t (n)")
		changed := 0
		for _, row := range execute(t, conn, "PRAGMA pragma_list") {
			name := fmt.Sprint(row[0])
			if slices.Contains(notOfTheSession, name) || name == "wal_checkpoint" {
				continue
			}
			read := func() string {
				var text strings.Builder
				for _, readOnly := range []bool{false, true} {
					for _, sql := range []string{"PRAGMA " + name, "SELECT 'a' LIKE 'A'"} {
						rows, _ := conn.Execute(t.Context(), driver.Statement{SQL: sql, ReadOnly: readOnly})
						fmt.Fprint(&text, rows.Values)
					}
				}
				return text.String()
			}
			before := read()
			for _, setting := range []string{"0", "1", "50000000", "exclusive", "memory"} {
				if strings.HasSuffix(name, "heap_limit") && setting == "1" {
					continue
				}
				// Errors do not matter: a pragma can take effect even if its statement or batch fails.
				set := "PRAGMA " + name + " = " + setting
				_, _ = conn.Execute(t.Context(), users(set)[0])
				_, _ = conn.Execute(t.Context(), driver.Statement{SQL: "EXPLAIN " + set, ReadOnly: true, RestoreSession: true})
				_, _ = conn.Transact(t.Context(), users(set, "SELECT * FROM absent"))
				equal(t, "after "+set, read(), before)
			}
			changed++
		}
		if changed < 40 {
			t.Errorf("only %d pragmas were tried", changed)
		}
	})
}

func TestAWriteHasItsOwnSettingsUntilItEnds(t *testing.T) {
	onEachKind(t, func(t *testing.T, conn *sqlite.Conn) {
		execute(t, conn, "CREATE TABLE t (n CHECK (n > 0))")
		must(t, errorOf(conn.Transact(t.Context(), users("PRAGMA ignore_check_constraints = 1", "INSERT INTO t VALUES (0)", "PRAGMA user_version = 7"))))
		if _, err := conn.Transact(t.Context(), users("INSERT INTO t VALUES (0)")); err == nil {
			t.Error("the next write escaped the check")
		}
		equal[any](t, "what the file stores", value(t, conn, "PRAGMA user_version"), int64(7))
	})
}

func TestAnExclusiveLockEndsWithItsWrite(t *testing.T) {
	path := tempPath(t)
	conn := open(t, path)
	must(t, errorOf(conn.Transact(t.Context(), users("PRAGMA locking_mode = EXCLUSIVE", "CREATE TABLE t (n)"))))
	execute(t, open(t, path), "INSERT INTO t VALUES (1)")
}

func TestTemporaryObjectsAndAttachmentsEndWithTheirWrite(t *testing.T) {
	onEachKind(t, func(t *testing.T, conn *sqlite.Conn) {
		s := openLog(t, conn)
		// What the Conn's owner sets up stays.
		execute(t, conn, "CREATE TEMP TABLE owners (n)")
		execute(t, conn, "ATTACH ':memory:' AS owned")
		for range 2 {
			must(t, errorOf(conn.Transact(t.Context(), users(
				`ATTACH ':memory:' AS "a ""b"`, `CREATE TABLE "a ""b".t AS SELECT 1`,
				"CREATE TEMP TRIGGER swallow BEFORE INSERT ON main.daybook_events BEGIN SELECT RAISE(IGNORE); END",
				"CREATE TABLE temp.daybook_events AS SELECT * FROM main.daybook_events WHERE 0",
				"CREATE TEMP VIEW v AS SELECT 1",
				"CREATE TEMP TABLE parent (id INTEGER PRIMARY KEY AUTOINCREMENT)", "CREATE TEMP TABLE child (id UNIQUE REFERENCES parent)",
				"INSERT INTO parent VALUES (1)", "INSERT INTO child VALUES (1)", "PRAGMA query_only = 1",
			))))
			must(t, errorOf(conn.Execute(t.Context(), driver.Statement{SQL: "ATTACH ':memory:' AS read", ReadOnly: true, RestoreSession: true})))
			must(t, errorOf(s.Append(t.Context(), input("a", "x", 1))))
		}
		equal[any](t, "events", value(t, conn, "SELECT count(*) FROM main.daybook_events"), int64(2))
		equal[any](t, "temporary objects", value(t, conn, "SELECT group_concat(name) FROM temp.sqlite_master WHERE name <> 'sqlite_sequence'"), "owners")
		equal[any](t, "databases", value(t, conn, "SELECT group_concat(name) FROM pragma_database_list"), "main,temp,owned")
		equal[any](t, "foreign keys", value(t, conn, "PRAGMA foreign_keys"), int64(1))
	})
}

func TestTurningForeignKeysOffIsRefusedRatherThanUndone(t *testing.T) {
	conn := open(t, "")
	_, err := conn.Execute(t.Context(), users("PRAGMA foreign_keys = OFF")[0])
	if !errors.Is(err, driver.ErrRolledBack) || !strings.Contains(err.Error(), "on the Conn itself") {
		t.Errorf("got %v", err)
	}
	execute(t, conn, "PRAGMA foreign_keys = OFF")
	must(t, errorOf(conn.Execute(t.Context(), users("CREATE TABLE t (n)")[0])))
	equal[any](t, "the setting of the Conn's owner", value(t, conn, "PRAGMA foreign_keys"), int64(0))
}

func TestWritesThatWouldAffectEachOtherFailTheirBatch(t *testing.T) {
	conn := open(t, "")
	execute(t, conn, "CREATE TABLE parent (id INTEGER PRIMARY KEY)")
	execute(t, conn, "CREATE TABLE child (id REFERENCES parent DEFERRABLE INITIALLY DEFERRED)")
	const orphan, mend = "INSERT INTO child VALUES (1)", "INSERT INTO parent VALUES (1)"
	for _, first := range []string{orphan, "PRAGMA recursive_triggers = 1"} {
		if _, err := conn.Transact(t.Context(), slices.Concat(users(first), users(mend))); !errors.Is(err, driver.ErrRolledBack) {
			t.Errorf("%s beside another write gave %v", first, err)
		}
	}
	if _, err := conn.Transact(t.Context(), users(orphan)); !errors.Is(err, driver.ErrRolledBack) {
		t.Errorf("a violation found by the commit gave %v", err)
	}
	must(t, errorOf(conn.Transact(t.Context(), slices.Concat(users(orphan, mend), users("SELECT 1")))))
}

func TestCountersTellOnlyOfTheirOwnWrite(t *testing.T) {
	onEachKind(t, func(t *testing.T, conn *sqlite.Conn) {
		execute(t, conn, "CREATE TABLE t (id INTEGER PRIMARY KEY)")
		execute(t, conn, "CREATE VIEW counters AS SELECT CHANGES(), last_insert_rowid()")
		const read = "SELECT * FROM counters"
		zeros := [][]any{{int64(0), int64(0)}}
		results, err := conn.Transact(t.Context(), slices.Concat(users("INSERT INTO t VALUES (6), (7)", read), users(read)))
		must(t, err)
		equal(t, "in the same write", results[1].Values, [][]any{{int64(2), int64(7)}})
		equal(t, "in the next write", results[2].Values, zeros)

		must(t, errorOf(conn.Execute(t.Context(), users("INSERT INTO t VALUES (8)")[0])))
		equal(t, "in a lone read", execute(t, conn, read), [][]any{{int64(1), int64(8)}})
		results, err = conn.Transact(t.Context(), users(read))
		must(t, err)
		equal(t, "in the next batch", results[0].Values, zeros)
	})
}

// endsAfter is a context that ends once it has been asked a number of times.
type endsAfter struct {
	context.Context //nolint:containedctx // It is a context.
	left            *atomic.Int64
}

func (c endsAfter) Err() error {
	if c.left.Add(-1) < 0 {
		return context.Canceled
	}
	return nil
}

func TestAnInterruptedStatementSaysWhatItDid(t *testing.T) {
	onEachKind(t, func(t *testing.T, conn *sqlite.Conn) {
		execute(t, conn, "CREATE TABLE t (n)")
		const stored = "SELECT (SELECT count(*) FROM t) + (SELECT count(*) FROM sqlite_master) + user_version FROM pragma_user_version"
		const rows = "(WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 100) SELECT i FROM n)"
		for _, format := range []string{
			"INSERT INTO t VALUES (%d), (0) RETURNING n", "INSERT INTO t SELECT %d FROM " + rows,
			"CREATE TABLE t%d AS SELECT * FROM " + rows, "PRAGMA user_version = %d",
		} {
			// The context ends at each point in turn at which the engine looks at it.
			for asked, done := int64(0), false; !done; asked++ {
				ctx := endsAfter{t.Context(), new(atomic.Int64)}
				ctx.left.Store(asked)
				before := value(t, conn, stored)
				_, err := conn.Execute(ctx, driver.Statement{SQL: fmt.Sprintf(format, asked+1)})
				wrote := value(t, conn, stored) != before
				if err == nil && !wrote || errors.Is(err, driver.ErrRolledBack) && wrote {
					t.Fatalf("%s gave %v, but whether it wrote is %v", format, err, wrote)
				}
				done = err == nil
			}
		}
	})
}

func TestAFailedStatementKeepsNoneOfItsRows(t *testing.T) {
	onEachKind(t, func(t *testing.T, conn *sqlite.Conn) {
		execute(t, conn, "CREATE TABLE t (n UNIQUE)")
		execute(t, conn, "CREATE TRIGGER stop AFTER INSERT ON t WHEN new.n = 9 BEGIN SELECT RAISE(FAIL, 'no'); END")
		for _, sql := range []string{"INSERT OR FAIL INTO t VALUES (1), (1)", "INSERT INTO t VALUES (1), (9)"} {
			if _, err := conn.Execute(t.Context(), driver.Statement{SQL: sql}); !errors.Is(err, driver.ErrRolledBack) {
				t.Errorf("%s gave %v", sql, err)
			}
			// In a transaction that the Conn's owner has begun, the rows do stay.
			execute(t, conn, "BEGIN")
			if _, err := conn.Execute(t.Context(), driver.Statement{SQL: sql}); err == nil || errors.Is(err, driver.ErrRolledBack) {
				t.Errorf("in a transaction, %s gave %v", sql, err)
			}
			execute(t, conn, "ROLLBACK")
		}
		_, err := conn.Transact(t.Context(), []driver.Statement{{SQL: "INSERT INTO t VALUES (1)"}, {SQL: "COMMIT"}, {SQL: "SELECT * FROM absent"}})
		if !errors.Is(err, driver.ErrRolledBack) {
			t.Errorf("a batch with a COMMIT gave %v", err)
		}
		equal[any](t, "rows", value(t, conn, "SELECT count(*) FROM t"), int64(0))
	})
}
