package sqlite_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
)

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		playRole(role, os.Args[1], os.Args[2])
		return
	}
	goleak.VerifyTestMain(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func tempPath(t *testing.T) string { return filepath.Join(t.TempDir(), "daybook.db") }

func open(t *testing.T, path string) *sqlite.Conn {
	t.Helper()
	return openWith(t, path, sqlite.Options{})
}

func openWith(t *testing.T, path string, opts sqlite.Options) *sqlite.Conn {
	t.Helper()
	conn, err := sqlite.Open(t.Context(), path, opts)
	must(t, err)
	t.Cleanup(func() { must(t, conn.Close()) })
	return conn
}

func openLog(t *testing.T, conn driver.Conn) *events.Store {
	t.Helper()
	db := core.New(conn, sqlite.Dialect(), core.Options{})
	t.Cleanup(func() { must(t, db.Close()) })
	s, err := events.Open(t.Context(), db, events.Options{})
	must(t, err)
	return s
}

func input(assetID, eventType string, data any) events.Input {
	return events.Input{AssetType: "thing", AssetID: assetID, Type: eventType, Data: data, Actor: events.User("u1")}
}

func execute(t *testing.T, db driver.Executor, sql string, args ...any) [][]any {
	t.Helper()
	rows, err := db.Execute(t.Context(), driver.Statement{SQL: sql, Args: args})
	must(t, err)
	return rows.Values
}

// value returns the first value that a statement gives.
func value(t *testing.T, db driver.Executor, sql string) any {
	t.Helper()
	return execute(t, db, sql)[0][0]
}
