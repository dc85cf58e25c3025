package postgres

import (
	"context"
	"errors"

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

func (s *snapshot) run(ctx context.Context, f *frame, statements []driver.Statement) (results []driver.Rows, err error) {
	err = s.session.watch(s.watchdog, statements, func() error {
		results, err = s.session.run(ctx, batch{frame: f, steps: [][]driver.Statement{statements}})
		return err
	})
	return results, err
}
