package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/pgsession"
	"github.com/daybook/daybook/internal/pgwatch"
)

// Snapshot implements driver.Snapshotter. A snapshot may last long, so it takes its
// connection out of the pool, which is then free to open another, and closes it at the end.
func (c *Conn) Snapshot(ctx context.Context, read func(driver.Executor) error) error {
	if c.closed.Load() {
		return errClosed
	}
	pooled, err := c.pool.acquire(ctx)
	if err != nil {
		return unreachable(ctx, err)
	}
	conn := pooled.Hijack()
	defer conn.Close(ctx)

	s := &snapshot{session: sessionOf(conn), watchdog: c.pool.watchdog}
	if s.session.changed {
		return driver.Mark(errors.New("a user's SQL has changed the connection's session"), driver.ErrRetryable)
	}
	begin := []driver.Statement{{SQL: "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY"}, {SQL: pgsession.StayOpenSQL}}
	if _, err := s.run(ctx, autocommit, begin); err != nil {
		return err
	}
	return read(s)
}

// snapshot is a session in an open transaction. Its statements carry no pgwatch.Tag,
// so that nobody takes it for an orphan while its reader is busy.
type snapshot struct {
	session  *session
	watchdog *pgwatch.Watchdog
}

// Execute uses a savepoint, so that a prepared statement that has gone stale does not end the transaction.
func (s *snapshot) Execute(ctx context.Context, statement driver.Statement) (driver.Rows, error) {
	return only(s.run(ctx, savepoint, []driver.Statement{statement}))
}

func (s *snapshot) run(ctx context.Context, f *frame, statements []driver.Statement) ([]driver.Rows, error) {
	b := batch{frame: f, steps: [][]driver.Statement{statements}}
	call := &pgwatch.Call{PID: s.session.conn.PID(), Steps: b.steps, Progress: s.session.progress, Abort: s.session.abort}
	s.watchdog.Begin(call)
	results, err := s.session.run(ctx, b)
	if s.watchdog.End(call, false) && err != nil {
		err = fmt.Errorf("%w: %w", pgwatch.ErrSilent, err)
	}
	return results, err
}
