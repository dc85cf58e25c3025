package postgres

import (
	"context"
	"errors"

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
