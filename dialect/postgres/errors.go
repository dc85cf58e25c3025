package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/sqlstate"
)

var errClosed = driver.Mark(errors.New("the database is closed"), driver.ErrRolledBack, driver.ErrUnavailable)

// unreachable marks a failure to get a working connection. Nothing was sent.
func unreachable(ctx context.Context, err error) error {
	// pgxpool does not export the error that a closed pool gives.
	if err.Error() == "closed pool" {
		return errClosed
	}
	// The server's own refusal, such as of a setting in the URL, lasts unless its code says otherwise.
	if code := sqlstate.Of(err); code != "" && !code.Connection() {
		return driver.Mark(classify(ctx, err, true, false), driver.ErrUnavailable)
	}
	return classify(ctx, err, true, true)
}

// refusesArguments reports whether the server would not bind a statement, and so
// never ran it. Poolers use the same code for all their own failures.
func refusesArguments(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.Code == "08P01" && refusal.Routine == "exec_bind_message"
}

// classify marks err with what it means to the core.
func classify(ctx context.Context, err error, wroteNothing, disconnected bool) error {
	classes := sqlstate.Of(err).Classes()
	switch {
	case ctx.Err() != nil:
		classes = []error{ctx.Err()}
	case disconnected && classes == nil:
		classes = []error{driver.ErrRetryable, driver.ErrUnavailable}
	}
	if wroteNothing {
		classes = append(classes, driver.ErrRolledBack)
	}
	return driver.Mark(err, classes...)
}
