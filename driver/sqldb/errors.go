package sqldb

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"io"
	"net"
	"regexp"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/sqlstate"
)

// undoTimeout bounds a rollback, and the restoring of a session.
const undoTimeout = 10 * time.Second

// SQLite's drivers share no error type, but all repeat the engine's words.
var (
	// It is anchored because other messages can quote a user's text.
	busyPattern    = regexp.MustCompile(`^(sqlite3: )?(database (table |schema )?is locked|locking protocol)`)
	refusedPattern = regexp.MustCompile(`constraint failed|SQL logic error|no such |syntax error|already exists|cannot store |datatype mismatch|readonly database`)
)

// endedPattern matches how pgx tells of a connection that has ended. lib/pq gives ErrBadConn.
var endedPattern = regexp.MustCompile(`^(FATAL: |conn closed$)`)

// notWritten marks a failure that came before any commit was sent.
func notWritten(ctx context.Context, err error) error {
	return driver.Mark(classify(ctx, err), driver.ErrRolledBack)
}

// commitError marks the failure of a commit. Only the database's own refusal shows that nothing was written.
// session is the connection, or the transaction that still holds it.
func (db *database) commitError(ctx context.Context, session sqlx.ExecerContext, err error) error {
	if err == nil {
		return nil
	}
	var refused bool
	if db.sqlite {
		refused = busyPattern.MatchString(err.Error()) || refusedPattern.MatchString(err.Error())
	} else {
		refused = sqlstate.Of(err).RefusesCommit() && outlivedError(ctx, session)
	}
	if refused {
		return notWritten(ctx, err)
	}
	return classify(ctx, err)
}

// outlivedError reports whether PostgreSQL's connection still answers. A pooler that
// loses the server makes up an error, with any code, and then hangs up. The drivers
// have no common way to show an error's severity.
func outlivedError(ctx context.Context, session sqlx.ExecerContext) bool {
	ctx, cancel := forCleanup(ctx)
	defer cancel()
	// An empty statement is accepted even in a failed transaction.
	_, err := session.ExecContext(ctx, ";")
	return err == nil
}

// forCleanup returns a context for work that the end of the call's own must not cut short.
func forCleanup(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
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
	case code.Classes() == nil && endedPattern.MatchString(err.Error()):
		return driver.Mark(err, driver.ErrRetryable, driver.ErrUnavailable)
	case busyPattern.MatchString(err.Error()):
		return driver.Mark(err, driver.ErrRetryable)
	}
	return driver.Mark(err, code.Classes()...)
}

// noHostPattern matches the errors of pgx and lib/pq when no host has given a connection. That need not be the
// network's doing: in the middle of a failover, every host that answers is a standby.
var noHostPattern = regexp.MustCompile(`^(failed to connect to |pq: could not connect to any of the hosts)`)

func disconnected(err error) bool {
	var network *net.OpError
	var broken interface{ SafeToRetry() bool } // pgx's, for a connection that has failed, sent to or not
	return errors.Is(err, sqldriver.ErrBadConn) || errors.Is(err, sql.ErrConnDone) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.As(err, &network) || errors.As(err, &broken) || noHostPattern.MatchString(err.Error())
}
