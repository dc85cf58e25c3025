package engine

import (
	"context"
	"errors"

	"github.com/daybook/daybook/driver"
)

// InSnapshot calls read once, with a view of e whose reads all see one state of
// the database. If the Conn cannot give one, read gets e itself.
func (e *Engine) InSnapshot(ctx context.Context, read func(*Engine) error) error {
	snapshotter, ok := e.conn.(driver.Snapshotter)
	if !ok {
		return read(e)
	}
	if err := e.admit(ctx); err != nil {
		return err
	}
	retry := e.NewRetry()
	for {
		began := false
		err := snapshotter.Snapshot(ctx, func(snapshot driver.Executor) error {
			began = true
			return read(e.WithTx(snapshotConn{snapshot}))
		})
		switch {
		case began:
			return err
		case errors.Is(err, errors.ErrUnsupported):
			return read(e)
		case !errors.Is(err, driver.ErrRetryable) || !retry.again(ctx, err):
			return withContext(ctx, err)
		}
	}
}

// snapshotConn is a Conn that can only read.
type snapshotConn struct{ driver.Executor }

func (snapshotConn) Transact(context.Context, []driver.Statement) ([]driver.Rows, error) {
	return nil, notWritten(errors.New("a snapshot cannot be written to"))
}
