package sqldb

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"io"
	"net"
	"regexp"

	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/sqlstate"
)

// SQLite's drivers share no error type, but all repeat the engine's words.
var (
	// It is anchored because other messages can quote a user's text.
	busyPattern    = regexp.MustCompile(`^(sqlite3: )?(database (table |schema )?is locked|locking protocol)`)
	refusedPattern = regexp.MustCompile(`constraint failed|SQL logic error|no such |syntax error|already exists|cannot store |datatype mismatch|readonly database`)
)

// notWritten marks a failure that came before any commit was sent.
func notWritten(ctx context.Context, err error) error {
	return driver.Mark(classify(ctx, err), driver.ErrRolledBack)
}

// commitError marks the failure of a commit. Only the database's own refusal shows that nothing was written.
func (db *database) commitError(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if sqlstate.Of(err).RefusesCommit() || db.sqlite && (busyPattern.MatchString(err.Error()) || refusedPattern.MatchString(err.Error())) {
		return notWritten(ctx, err)
	}
	return classify(ctx, err)
}

func classify(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	code := sqlstate.Of(err)
	switch {
	case ctx.Err() != nil:
		return driver.Mark(err, ctx.Err())
	case code.Connection(), code == "" && disconnected(err):
		return driver.Mark(err, driver.ErrRetryable, driver.ErrUnavailable)
	case busyPattern.MatchString(err.Error()):
		return driver.Mark(err, driver.ErrRetryable)
	}
	return driver.Mark(err, code.Classes()...)
}

func disconnected(err error) bool {
	var network *net.OpError
	var unsent interface{ SafeToRetry() bool } // pgx's, for a connection that it has closed
	return errors.Is(err, sqldriver.ErrBadConn) || errors.Is(err, sql.ErrConnDone) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.As(err, &network) || errors.As(err, &unsent) && unsent.SafeToRetry()
}
