package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jmoiron/sqlx"

	"github.com/daybook/daybook/driver"
)

// Tx returns a Conn inside a transaction that the caller opened, for the
// stores' WithTx. Each call runs under a savepoint, so one that fails leaves the
// transaction usable. If the database has ended the transaction itself, as it may
// when a context ends during a statement, tx is rolled back and the error says so.
//
// The caller must not use tx during a call, and still commits or rolls it back.
func Tx[T *sql.Tx | *sqlx.Tx](tx T) driver.Conn {
	c := &txConn{turn: make(chan struct{}, 1)}
	switch tx := any(tx).(type) {
	case *sql.Tx:
		c.tx = &sqlx.Tx{Tx: tx}
	case *sqlx.Tx:
		c.tx = tx
	}
	return c
}

type txConn struct {
	tx   *sqlx.Tx
	turn chan struct{}
}

func (c *txConn) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	return only(c.Transact(ctx, []driver.Statement{s}))
}

func (c *txConn) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	return c.TransactInSteps(ctx, [][]driver.Statement{batch}, nil)
}

func (c *txConn) TransactInSteps(ctx context.Context, steps [][]driver.Statement, check func([]driver.Rows) error) ([]driver.Rows, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, notWritten(ctx, ctx.Err())
	}
	if _, err := c.tx.ExecContext(ctx, "SAVEPOINT daybook"); err != nil {
		return nil, notWritten(ctx, err)
	}
	results, err := runSteps(steps, check, func(_ int, s driver.Statement) (driver.Rows, error) {
		return readAll(c.tx.QueryxContext(ctx, s.SQL, s.Args...))
	})
	if err != nil {
		return nil, notWritten(ctx, errors.Join(err, c.end(ctx, "ROLLBACK TO daybook", "RELEASE daybook")))
	}
	if err := c.end(ctx, "RELEASE daybook"); err != nil {
		return nil, notWritten(ctx, err)
	}
	return results, nil
}

// end leaves the savepoint, or else the whole transaction: once SQLite has
// rolled one back by itself, each later statement would commit on its own.
func (c *txConn) end(ctx context.Context, statements ...string) error {
	ctx, cancel := forCleanup(ctx)
	defer cancel()
	for _, sql := range statements {
		if _, err := c.tx.ExecContext(ctx, sql); err != nil {
			_ = c.tx.Rollback() // It fails if the database has ended the transaction already.
			return fmt.Errorf("the caller's transaction is rolled back: %w", err)
		}
	}
	return nil
}
