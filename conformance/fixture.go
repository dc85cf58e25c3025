package conformance

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/driver"
)

// caseTimeout turns a hang into a failure. No case asserts how long anything takes.
const caseTimeout = 5 * time.Minute

// fixture is one case's test, with its database.
type fixture struct {
	*testing.T
	Database
	ctx context.Context //nolint:containedctx // It lives as long as the case.
	db  *core.DB

	// prefix starts the name of every table that the case creates.
	prefix string
}

func newFixture(t *testing.T, database Database) *fixture {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), caseTimeout)
	t.Cleanup(cancel)
	f := &fixture{T: t, Database: database, ctx: ctx, prefix: "conf_" + strings.ToLower(rand.Text()[:10]) + "_"}
	t.Cleanup(f.dropTables)
	f.db = f.dbOn(database.Conn)
	return f
}

// dbOn returns a DB that is closed with the case.
func (t *fixture) dbOn(conn driver.Conn) *core.DB {
	db := core.New(conn, t.Dialect, core.Options{})
	t.Cleanup(func() { t.ok(db.Close()) })
	return db
}

// otherDB returns a DB with a group commit of its own, as another process has.
func (t *fixture) otherDB() *core.DB {
	if t.Connect == nil {
		return t.dbOn(t.Conn)
	}
	return t.dbOn(t.Connect(t.T))
}

// tables returns the case's tables, sorted.
func (t *fixture) tables(ctx context.Context, db *core.DB) []string {
	rows, err := db.Execute(ctx, driver.Statement{
		SQL:  "SELECT name FROM (" + t.Dialect.Tables + ") AS tables WHERE substr(name, 1, CAST(? AS INTEGER)) = ?",
		Args: []any{int64(len(t.prefix)), t.prefix}, ReadOnly: true,
	})
	t.ok(err)
	names := make([]string, len(rows.Values))
	for i, values := range rows.Values {
		names[i], err = driver.Text(values[0])
		t.ok(err)
	}
	slices.Sort(names)
	return names
}

func (t *fixture) dropTables() {
	ctx, cancel := context.WithTimeout(context.Background(), caseTimeout)
	defer cancel()
	db := core.New(t.Conn, t.Dialect, core.Options{})
	defer db.Close()

	// Tables go before those that they refer to: charge_transitions, charges, authorizations.
	names := t.tables(ctx, db)
	slices.SortStableFunc(names, func(a, b string) int { return referenceDepth(b) - referenceDepth(a) })
	drops := make([]driver.Statement, len(names))
	for i, name := range names {
		drops[i].SQL = "DROP TABLE " + name
	}
	_, err := db.Transact(ctx, drops)
	t.ok(err)
}

func referenceDepth(table string) int {
	return slices.IndexFunc([]string{"charges", "charge_transitions"}, func(suffix string) bool { return strings.HasSuffix(table, suffix) })
}

// exec runs the case's own SQL, in which {p} is the table prefix.
func (t *fixture) exec(sql string, args ...any) driver.Rows {
	t.Helper()
	rows, err := t.db.Execute(t.ctx, t.statement(sql, args...))
	t.ok(err)
	return rows
}

func (t *fixture) statement(sql string, args ...any) driver.Statement {
	return driver.Statement{SQL: strings.ReplaceAll(sql, "{p}", t.prefix), Args: args}
}

// queryInt returns the one integer that a query gives.
func (t *fixture) queryInt(sql string, args ...any) int64 {
	t.Helper()
	rows := t.exec(sql, args...)
	if len(rows.Values) != 1 {
		t.Fatalf("%s gave %d rows, want 1", sql, len(rows.Values))
	}
	n, err := driver.Int64(rows.Values[0][0])
	t.ok(err)
	return n
}

func (t *fixture) ok(err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

func (t *fixture) wantErr(err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

// equal makes no difference between a nil and an empty slice or map.
func equal[T any](t *fixture, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%.4000s", what, diff)
	}
}

// errorAs returns the error of type E that err must hold.
func errorAs[E error](t *fixture, err error) E {
	t.Helper()
	found, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("got error %v, want a %T", err, found)
	}
	return found
}
