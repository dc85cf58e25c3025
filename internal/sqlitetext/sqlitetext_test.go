package sqlitetext_test

import (
	"testing"

	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/sqlitetext"
)

func TestCanShare(t *testing.T) {
	for sql, want := range map[string]bool{
		"insert into t values (1)":                   true,
		"\ufeff; -- PRAGMA\n/*/ ATTACH */ SELECT(1)": true,
		"INSERT INTO changes (a) VALUES (1)":         true,
		"SELECT price_changes() FROM t":              true,
		"/* SELECT */ PRAGMA query_only = 1":         false,
		"-- SELECT 1":                                false,
		"EXPLAIN PRAGMA query_only = 1":              false,
		"CREATE TEMP TABLE t (a)":                    false,
		"ATTACH 'other.db' AS other":                 false,
		"SELECT CHANGES ( )":                         false,
		`SELECT "changes"/**/()`:                     false,
		"INSERT INTO t VALUES (last_insert_rowid())": false,
	} {
		if got := sqlitetext.CanShare([]driver.Statement{{SQL: "SELECT 1"}, {SQL: sql}}); got != want {
			t.Errorf("CanShare(%q) = %v", sql, got)
		}
	}
}
