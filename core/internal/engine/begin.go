package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// CanBegin reports whether [Engine.InTransaction] works on this Conn.
func (e *Engine) CanBegin() bool {
	_, ok := e.conn.(driver.Beginner)
	return ok
}

// InTransaction calls work in a write transaction outside the group commit, and
// commits if it returns nil. After a transient failure of the database, it calls work anew.
//
// A statement that fails dooms the transaction, as it does on PostgreSQL. Its error
// is the one returned, whatever work makes of it. Otherwise work's own error is final.
func (e *Engine) InTransaction(ctx context.Context, work func(*Transaction) error) error {
	beginner, ok := e.conn.(driver.Beginner)
	if !ok {
		return notWritten(errors.ErrUnsupported)
	}
	var workErr error
	_, err := retrying(ctx, e, false, func() (struct{}, error) {
		return struct{}{}, beginner.InTransaction(ctx, func(executor driver.Executor) error {
			tx := &Transaction{engine: e, executor: executor}
			defer tx.end() //nolint:errcheck // This call is for a panic; the one below takes the error.
			err := work(tx)
			if failure := tx.end(); failure != nil || err == nil {
				return failure
			}
			workErr = err
			return errors.New("the work failed")
		})
	})
	if workErr != nil {
		return workErr
	}
	return err
}

// Transaction is an open transaction. It is safe for concurrent use, and refuses all work once it has ended.
type Transaction struct {
	engine *Engine

	mu       sync.Mutex
	executor driver.Executor // nil once it has ended
	failure  error           // of the first statement that failed
}

func (tx *Transaction) end() (failure error) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	tx.executor = nil
	return tx.failure
}

// Run takes the locks of w and runs its statements.
func (tx *Transaction) Run(ctx context.Context, w *Write) error {
	return tx.engine.WithTx(transactionConn{tx}).Run(ctx, w)
}

// Execute runs a statement that a user wrote.
func (tx *Transaction) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	checked, err := tx.engine.CheckCallers([]driver.Statement{s})
	if err == nil {
		checked, err = tx.engine.prepareToSend(checked)
	}
	return tx.do(func() (rows driver.Rows, _ error) {
		if err == nil {
			rows, err = tx.executor.Execute(ctx, checked[0])
		}
		if err != nil {
			return driver.Rows{}, fmt.Errorf("statement (%s): %w", sqltext.Excerpt(s.SQL), err)
		}
		return rows, nil
	})
}

// do runs one statement, unless the transaction is over.
func (tx *Transaction) do(run func() (driver.Rows, error)) (driver.Rows, error) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	switch {
	case tx.executor == nil:
		return driver.Rows{}, notWritten(errors.New("the transaction has ended"))
	case tx.failure != nil:
		return driver.Rows{}, tx.failure
	}
	rows, err := run()
	tx.failure = notWritten(err)
	return rows, tx.failure
}

// transactionConn runs Daybook's own statements. A batch needs no savepoint, since any failure dooms the transaction.
type transactionConn struct{ tx *Transaction }

func (c transactionConn) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	return c.tx.do(func() (driver.Rows, error) { return c.tx.executor.Execute(ctx, s) })
}

func (c transactionConn) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	results := make([]driver.Rows, len(batch))
	for i, s := range batch {
		var err error
		results[i], err = c.Execute(ctx, s)
		if err != nil {
			return nil, err
		}
	}
	return results, nil
}
