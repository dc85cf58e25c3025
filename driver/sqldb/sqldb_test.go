package sqldb_test

import (
	"database/sql"
	"path/filepath"
	"testing"

	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/driver/sqldb"
)

// The conformance matrix tests this package, but not on the driver of ncruces, which the examples use.
func TestAPreparedWriteSeesTheLastRowID(t *testing.T) {
	pool := must(sql.Open("sqlite3", "file:"+filepath.Join(t.TempDir(), "app.db")))
	defer pool.Close()
	conn := sqldb.New(pool)
	must(conn.Execute(t.Context(), driver.Statement{SQL: "CREATE TABLE parents (id INTEGER PRIMARY KEY)"}))
	must(conn.Execute(t.Context(), driver.Statement{SQL: "CREATE TABLE children (parent INTEGER)"}))

	for parent := int64(1); parent <= 3; parent++ {
		results := must(conn.Transact(t.Context(), []driver.Statement{
			{SQL: "INSERT INTO parents DEFAULT VALUES"},
			{SQL: "INSERT INTO children VALUES (last_insert_rowid())"},
			{SQL: "SELECT parent FROM children ORDER BY rowid DESC LIMIT 1"},
		}))
		if got := results[2].Values[0][0]; got != parent {
			t.Errorf("the child of parent %d was stored with %v", parent, got)
		}
	}
}
