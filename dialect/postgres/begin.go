package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/daybook/daybook/driver"
)

// InTransaction implements driver.Beginner. work may pause for as long as it
// likes: the transaction does not carry the tag by which idle ones are ended.
func (c *Conn) InTransaction(ctx context.Context, work func(driver.Executor) error) error {
	if c.closed.Load() {
		return errClosed
	}
	if err := c.pool.learnSettings(ctx); err != nil {
		return driver.Mark(err, driver.ErrRolledBack)
	}
	_, err := c.pool.onConnection(ctx, func(pooled *pgxpool.Conn) ([]driver.Rows, bool, error) {
		unusable, err := c.pool.inTransactionOn(ctx, pooled, work)
		return nil, unusable, err
	})
	return err
}

// inTransactionOn is runOn for a transaction whose statements come one by one.
func (p *pool) inTransactionOn(ctx context.Context, pooled *pgxpool.Conn, work func(driver.Executor) error) (unusable bool, err error) {
	defer pooled.Release()
	s := sessionOf(pooled.Conn())
	if s.changed {
		_ = s.conn.Close(ctx)
		return true, nil
	}
	t := &openTransaction{pool: p, attempt: s.newAttempt(batch{frame: transaction, saver: &p.saver, ownsPool: p.owned})}
	if err := t.watched(func() error { return s.checkAlive(ctx) }); err != nil {
		return ctx.Err() == nil && s.used, unreachable(ctx, err)
	}
	s.used = true
	return false, p.onCluster(ctx, s, true, func() error { return t.runAndCommit(ctx, work) })
}

func (t *openTransaction) runAndCommit(ctx context.Context, work func(driver.Executor) error) error {
	// Also after a panic, the connection must go back clean.
	defer func() {
		t.dropRequests()
		if !t.committed {
			t.undo(ctx)
		}
	}()
	if err := t.watched(func() error { return t.sendSteps(ctx) }); err != nil {
		return err
	}
	if err := errors.Join(work(t), ctx.Err()); err != nil {
		return driver.Mark(err, driver.ErrRolledBack)
	}
	t.queueEnd()
	err := t.watched(func() error { return t.roundTrip(ctx, true) })
	if err != nil && t.committed {
		// The commit stands, but the session has not been restored.
		_ = t.conn.Close(ctx)
		return nil
	}
	return err
}

// openTransaction is an attempt that sends each statement as it comes.
type openTransaction struct {
	attempt
	pool *pool
}

func (t *openTransaction) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	if err := errors.Join(ctx.Err(), checkArguments([]driver.Statement{s})); err != nil {
		return driver.Rows{}, driver.Mark(err, driver.ErrRolledBack)
	}
	t.results = nil
	t.requests = append(t.requests, request{Statement: s, kind: batchRequest})
	err := t.watched(func() error { return t.roundTrip(ctx, false) })
	return only(t.results, err)
}

// watched sends the queued requests under the watchdog, which must not take the pauses between them for silence.
func (t *openTransaction) watched(send func() error) error {
	statements := make([]driver.Statement, len(t.requests))
	for i, r := range t.requests {
		statements[i] = r.Statement
	}
	err := t.watch(t.pool.watchdog, statements, send)
	if t.stale {
		t.statements.distrust()
		return driver.Mark(err, driver.ErrRetryable)
	}
	return err
}
