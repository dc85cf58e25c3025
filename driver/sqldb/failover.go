package sqldb

import (
	"context"
	"errors"

	"github.com/jmoiron/sqlx"

	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/pgfailover"
	"github.com/daybook/daybook/internal/pgsession"
)

func isReadOnly(ctx context.Context, conn *sqlx.Conn) (bool, error) {
	var setting string
	err := conn.GetContext(ctx, &setting, pgfailover.ReadOnlySQL)
	return setting == "on", err
}

// workOnPostgres runs work, and allows for what replication can make of its result.
func (c *call) workOnPostgres(ctx context.Context, conn *sqlx.Conn, work func(*sqlx.Conn) ([]driver.Rows, error)) ([]driver.Rows, error) {
	results, err := work(conn)
	if err == nil {
		err = pgfailover.Doubt(ctx)
	}
	if err == nil {
		return results, nil
	}
	if !pgfailover.MayBeReadOnly(err) {
		return nil, err
	}
	// Asking is the last resort, since the server may have been promoted meanwhile.
	if c.work != nil || pgsession.Needed(c.batch) {
		readOnly, _ := isReadOnly(ctx, conn) // If it does not answer, the refusal stands as it is.
		if !readOnly {
			return nil, err
		}
	}
	discard(conn)
	return nil, pgfailover.ReadOnly(err, c.db.wasWritable)
}

// sendToPrimary works through the idle connections to a server that has turned
// read-only, with no pause. database/sql has no way to drop them all.
func (c *call) sendToPrimary(ctx context.Context, send sendFunc) ([]driver.Rows, error) {
	results, err := send(c, ctx)
	if !c.mayTryAnotherServer(err) {
		return results, err
	}
	for idle := c.pool.Stats().Idle; idle > 0 && c.mayTryAnotherServer(err); idle-- {
		results, err = send(c, ctx)
	}
	return results, err
}

func (c *call) mayTryAnotherServer(err error) bool {
	return errors.Is(err, pgfailover.ErrReadOnly) && c.db.wasWritable && !c.checked
}
