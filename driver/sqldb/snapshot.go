package sqldb

import (
	"context"
	"database/sql"
	"errors"

	"github.com/jmoiron/sqlx"

	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/pgsession"
)

// Snapshot implements driver.Snapshotter, on one of the pool's connections. There is
// none where that would hold up writers: in a pool of one, or on SQLite outside WAL mode.
func (c *Conn) Snapshot(ctx context.Context, read func(driver.Executor) error) error {
	db, err := c.identify(ctx)
	if err != nil {
		return notWritten(ctx, err)
	}
	if c.pool.Stats().MaxOpenConnections == 1 {
		return errors.ErrUnsupported
	}
	conn, err := c.pool.Connx(ctx)
	if err != nil {
		return notWritten(ctx, err)
	}
	defer conn.Close()
	if db.sqlite {
		return snapshotOfSQLite(ctx, conn, read)
	}

	tx, err := conn.BeginTxx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if err != nil {
		return notWritten(ctx, err)
	}
	defer tx.Rollback() //nolint:errcheck // The transaction only read.
	if _, err := tx.ExecContext(ctx, pgsession.StayOpenSQL); err != nil {
		return notWritten(ctx, err)
	}
	return read(&snapshot{on: tx})
}

// snapshotOfSQLite does without an sql.Tx, which the pool's settings may make immediate.
func snapshotOfSQLite(ctx context.Context, conn *sqlx.Conn, read func(driver.Executor) error) error {
	var journalMode string
	if err := conn.GetContext(ctx, &journalMode, "PRAGMA journal_mode"); err != nil {
		return notWritten(ctx, err)
	}
	if journalMode != "wal" {
		return errors.ErrUnsupported
	}
	defer func() {
		if _, err := conn.ExecContext(context.WithoutCancel(ctx), "ROLLBACK"); err != nil {
			discard(conn)
		}
	}()
	if _, err := conn.ExecContext(ctx, "BEGIN DEFERRED"); err != nil {
		return notWritten(ctx, err)
	}
	return read(&snapshot{on: conn})
}

// snapshot is an open transaction that only reads.
type snapshot struct {
	on sqlx.QueryerContext
	// failure ends it. After some errors SQLite rolls back by itself, and would then show a newer state.
	failure error
}

func (s *snapshot) Execute(ctx context.Context, statement driver.Statement) (driver.Rows, error) {
	if s.failure != nil {
		return driver.Rows{}, s.failure
	}
	rows, err := readAll(s.on.QueryxContext(ctx, statement.SQL, statement.Args...))
	s.failure = notWritten(ctx, err)
	return rows, s.failure
}
