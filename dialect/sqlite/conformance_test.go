package sqlite_test

import (
	"path/filepath"
	"testing"

	"go.uber.org/goleak"

	"github.com/daybook/daybook/conformance"
	"github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func open(t *testing.T, path string) *sqlite.Conn {
	t.Helper()
	conn, err := sqlite.Open(t.Context(), path, sqlite.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := conn.Close(); err != nil {
			t.Error(err)
		}
	})
	return conn
}

func TestConformanceOnFile(t *testing.T) {
	conformance.Run(t, func(t *testing.T) conformance.Database {
		path := filepath.Join(t.TempDir(), "daybook.db")
		connect := func(t *testing.T) driver.Conn { return open(t, path) }
		return conformance.Database{Conn: connect(t), Dialect: sqlite.Dialect(), Connect: connect}
	})
}

func TestConformanceInMemory(t *testing.T) {
	conformance.Run(t, func(t *testing.T) conformance.Database {
		return conformance.Database{Conn: open(t, ""), Dialect: sqlite.Dialect()}
	})
}
