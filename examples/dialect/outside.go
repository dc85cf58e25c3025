// Package outside is a whole backend, written as a third party would: in a
// module of its own, with only Daybook's exported names. It reaches PostgreSQL
// through database/sql, and is a row of the conformance matrix.
//
// It does not undo what a user's SQL leaves in a session; see driver.Statement's
// RestoreSession. For real work with a database/sql pool, use driver/sqldb.
package outside

import (
	"context"
	"database/sql"
	"errors"

	"github.com/daybook/daybook/driver"
)

// Dialect starts from a family and adjusts it.
func Dialect() driver.Dialect {
	d := driver.Postgres()
	d.Name = "outside"
	// Every write here has a transaction, in which neither VACUUM nor a concurrent index build can run.
	d.Reclaim, d.Scrub = nil, nil
	d.Migrations.Concurrently = ""
	return d
}

// NewConn makes a Conn of two functions.
func NewConn(db *sql.DB) driver.Conn {
	transact := func(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
		tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
		if err != nil {
			return nil, driver.Mark(err, driver.ErrRolledBack, driver.ErrUnavailable)
		}
		results := make([]driver.Rows, len(batch))
		for i, s := range batch {
			results[i], err = readAll(tx.QueryContext(ctx, s.SQL, s.Args...))
			if err != nil {
				return nil, driver.Mark(errors.Join(err, tx.Rollback()), driver.ErrRolledBack)
			}
		}
		// A failed commit is left unmarked: it may have taken effect.
		return results, tx.Commit()
	}
	execute := func(ctx context.Context, s driver.Statement) (driver.Rows, error) {
		if s.ReadOnly {
			return readAll(db.QueryContext(ctx, s.SQL, s.Args...))
		}
		// A lone write gets a transaction too, whose rollback proves that a failure wrote nothing.
		results, err := transact(ctx, []driver.Statement{s})
		if err != nil {
			return driver.Rows{}, err
		}
		return results[0], nil
	}
	return driver.NewConn(execute, transact)
}

func readAll(rows *sql.Rows, err error) (driver.Rows, error) {
	if err != nil {
		return driver.Rows{}, err
	}
	defer rows.Close()
	var result driver.Rows
	result.Columns, err = rows.Columns()
	for err == nil && rows.Next() {
		values, targets := make([]any, len(result.Columns)), make([]any, len(result.Columns))
		for i := range values {
			targets[i] = &values[i]
		}
		err = rows.Scan(targets...)
		result.Values = append(result.Values, values)
	}
	return result, errors.Join(err, rows.Err())
}
