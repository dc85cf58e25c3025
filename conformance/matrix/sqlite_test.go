package matrix

import (
	"database/sql"
	"io"
	"path/filepath"
	"testing"

	_ "github.com/mattn/go-sqlite3"
	_ "modernc.org/sqlite"

	"github.com/daybook/daybook/conformance"
	"github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/driver/sqldb"
)

// The names that the drivers register.
const (
	mattn   = "sqlite3"
	modernc = "sqlite"
)

func init() {
	addRow("sqlite-file", func(t *testing.T, r *row) {
		r.note("ncruces/go-sqlite3")
		r.suite(t, func(t *testing.T) conformance.Database {
			url := "sqlite:" + tempFile(t)
			connect := func(t *testing.T) driver.Conn { return openURL(t, url) }
			return conformance.Database{Conn: connect(t), Dialect: sqlite.Dialect(), Connect: connect}
		})
	})
	addRow("sqlite-memory", func(t *testing.T, r *row) {
		r.note("ncruces/go-sqlite3")
		r.suite(t, func(t *testing.T) conformance.Database {
			return conformance.Database{Conn: openURL(t, "memory:"), Dialect: sqlite.Dialect()}
		})
	})
	// One has a rollback journal and waits for locks; the other has a WAL and does not.
	addRow("sqldb-mattn", sqliteThrough(mattn, ""))
	addRow("sqldb-modernc", sqliteThrough(modernc, "?_pragma=journal_mode(WAL)"))
}

func sqliteThrough(driverName, query string) func(*testing.T, *row) {
	return func(t *testing.T, r *row) {
		var version string
		ok(t, openPool(t, driverName, ":memory:").QueryRow("SELECT sqlite_version()").Scan(&version))
		r.note("SQLite " + version)
		r.suite(t, func(t *testing.T) conformance.Database {
			return pooled(t, driverName, tempFile(t)+query, driver.SQLite(), sqldb.New)
		})
	}
}

func tempFile(t *testing.T) string { return filepath.Join(t.TempDir(), "daybook.db") }

// openURL returns a Conn that is closed with the test.
func openURL(t *testing.T, url string) driver.Conn {
	t.Helper()
	conn, _, err := driver.Open(t.Context(), url)
	ok(t, err)
	if closer, can := conn.(io.Closer); can {
		t.Cleanup(func() { ok(t, closer.Close()) })
	}
	return conn
}

// openPool returns a pool that is closed with the test.
func openPool(t *testing.T, driverName, dsn string) *sql.DB {
	t.Helper()
	pool, err := sql.Open(driverName, dsn)
	ok(t, err)
	t.Cleanup(func() { ok(t, pool.Close()) })
	// Each row shares its server's connections with others.
	pool.SetMaxOpenConns(8)
	pool.SetMaxIdleConns(8)
	return pool
}

// pooled is a backend on a database/sql driver.
func pooled(t *testing.T, driverName, dsn string, dialect driver.Dialect, wrap func(*sql.DB) *sqldb.Conn) conformance.Database {
	t.Helper()
	pool := openPool(t, driverName, dsn)
	return conformance.Database{
		Conn: wrap(pool), Dialect: dialect,
		Connect: func(t *testing.T) driver.Conn { return wrap(openPool(t, driverName, dsn)) },
		Begin: func(t *testing.T) conformance.Tx {
			tx, err := pool.Begin()
			ok(t, err)
			return conformance.Tx{Conn: sqldb.Tx(tx), Commit: tx.Commit, Rollback: tx.Rollback}
		},
	}
}
