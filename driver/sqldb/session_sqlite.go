package sqldb

import (
	"context"
	"slices"

	"github.com/jmoiron/sqlx"

	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/pgsession"
	"github.com/daybook/daybook/internal/sqlitesession"
	"github.com/daybook/daybook/internal/sqlitetext"
)

// mayChangeSQLiteSession reports whether the call holds a user's SQL, and does more than read and write rows.
func (c *call) mayChangeSQLiteSession() bool {
	if c.work != nil {
		return c.db.sqlite
	}
	return c.db.sqlite &&
		slices.ContainsFunc(c.batch, func(s driver.Statement) bool { return s.RestoreSession }) &&
		slices.ContainsFunc(c.batch, func(s driver.Statement) bool { return sqlitetext.KindOf(s.SQL) != sqlitetext.Data })
}

// restoringSQLite runs work, and then puts the connection back as it was.
func (c *call) restoringSQLite(ctx context.Context, conn *sqlx.Conn, work func(*sqlx.Conn) ([]driver.Rows, error)) ([]driver.Rows, error) {
	run := func(sql string) (driver.Rows, error) {
		return readAll(conn.QueryxContext(context.WithoutCancel(ctx), sql))
	}
	saved, err := sqlitesession.Save(run)
	if err != nil {
		return nil, notWritten(ctx, err)
	}
	defer func() {
		// A fileless database would go with its connection.
		if saved.Restore(run) != nil && !c.db.fileless {
			discard(conn)
		}
	}()
	results, err := work(conn)

	// The pragma does nothing inside a transaction, so only a lone statement, which wrote nothing, gets here.
	if err == nil && saved.ForeignKeys() && !isTrue(run("PRAGMA foreign_keys")) {
		err = notWritten(ctx, sqlitesession.ErrForeignKeysOff)
	}
	return results, err
}

// sqliteShareableSQL looks for what could carry one write's doings to the next
// in a transaction: a deferred foreign key, or a trigger, view or default that asks
// what the last statement did. An attached database's schema is not looked into.
const sqliteShareableSQL = `SELECT NOT EXISTS (
		SELECT 1 FROM (SELECT sql FROM sqlite_master UNION ALL SELECT sql FROM sqlite_temp_master)
		WHERE sql LIKE '%deferred%' OR sql LIKE '%last_insert_rowid%' OR replace(sql, ' ', '') LIKE '%changes(%')
	AND NOT EXISTS (SELECT 1 FROM pragma_database_list WHERE name NOT IN ('main', 'temp'))
	AND NOT (SELECT defer_foreign_keys FROM pragma_defer_foreign_keys)`

func (t *transaction) checkSQLiteCanShare(ctx context.Context) error {
	rows, err := t.query(ctx, t.tx, driver.Statement{SQL: sqliteShareableSQL})
	if err == nil && !isTrue(rows, nil) {
		return pgsession.ErrCannotShare
	}
	return err
}

// isTrue reports whether a query gave 1 or true.
func isTrue(rows driver.Rows, err error) bool {
	if err != nil || len(rows.Values) != 1 {
		return false
	}
	n, _ := driver.Int64(rows.Values[0][0])
	return n == 1 || rows.Values[0][0] == true
}
