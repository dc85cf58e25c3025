package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/pgsession"
)

// Tx returns a Conn inside a transaction that the caller opened, for the
// stores' WithTx. Each call runs under a savepoint, so one that fails leaves the
// transaction usable, unless its context ended: pgx then closes the connection.
//
// The caller must not use tx during a call, and still commits or rolls it back.
func Tx(tx pgx.Tx) driver.Conn { return &txConn{tx: tx, turn: make(chan struct{}, 1)} }

type txConn struct {
	tx   pgx.Tx
	turn chan struct{}
}

func (c *txConn) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	return only(c.Transact(ctx, []driver.Statement{s}))
}

func (c *txConn) Transact(ctx context.Context, statements []driver.Statement) ([]driver.Rows, error) {
	return c.TransactInSteps(ctx, [][]driver.Statement{statements}, nil)
}

func (c *txConn) TransactInSteps(ctx context.Context, steps [][]driver.Statement, check func([]driver.Rows) error) ([]driver.Rows, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, driver.Mark(ctx.Err(), driver.ErrRolledBack)
	}
	// Once tx has ended, its connection may be someone else's. An empty batch finds that out, and sends nothing.
	if err := c.tx.SendBatch(ctx, &pgx.Batch{}).Close(); err != nil {
		return nil, driver.Mark(err, driver.ErrRolledBack)
	}
	s := sessionOf(c.tx.Conn())
	// A SET LOCAL is meant to last until the caller commits, so nothing can be restored here.
	s.changed = s.changed || slices.ContainsFunc(steps, pgsession.Needed)
	return s.run(ctx, batch{frame: savepoint, steps: steps, check: check})
}
