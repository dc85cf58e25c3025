// Package outside is a whole backend, written as a third party would: in a
// module of its own, with only Daybook's exported names. It reaches PostgreSQL
// through database/sql, and is a row of the conformance matrix.
//
// For real work with a database/sql pool, use driver/sqldb.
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
	d.Reclaim, d.Scrub = nil, nil // VACUUM cannot run in a transaction, and Execute always opens one.
	return d
}

// Conn is a driver.Conn.
type Conn struct{ DB *sql.DB }

// Execute runs one statement.
func (c Conn) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	results, err := c.Transact(ctx, []driver.Statement{s})
	if err != nil {
		return driver.Rows{}, err
	}
	return results[0], nil
}

// Transact runs a batch atomically.
func (c Conn) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	tx, err := c.DB.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return nil, driver.Mark(err, driver.ErrRolledBack, driver.ErrUnavailable)
	}
	results := make([]driver.Rows, len(batch))
	for i, s := range batch {
		if results[i], err = query(ctx, tx, s); err != nil {
			return nil, driver.Mark(errors.Join(err, tx.Rollback()), driver.ErrRolledBack)
		}
	}
	// A failed commit is left unmarked: it may have taken effect.
	return results, tx.Commit()
}

func query(ctx context.Context, tx *sql.Tx, s driver.Statement) (result driver.Rows, err error) {
	rows, err := tx.QueryContext(ctx, s.SQL, s.Args...)
	if err != nil {
		return result, err
	}
	defer rows.Close()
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
