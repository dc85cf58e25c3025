package embedded

import (
	"context"
	"errors"

	"github.com/ncruces/go-sqlite3"

	"github.com/daybook/daybook/driver"
)

// isIOFailure reports whether a commit that failed so may still be found after a restart.
func isIOFailure(err error) bool {
	return errors.Is(err, sqlite3.IOERR) || errors.Is(err, sqlite3.NOMEM) || errors.Is(err, sqlite3.CORRUPT)
}

// classify marks an error of the engine with what it means to the core.
func classify(ctx context.Context, err error, wroteNothing bool) error {
	var classes []error
	if wroteNothing {
		classes = append(classes, driver.ErrRolledBack)
	}
	busy := errors.Is(err, sqlite3.BUSY) || errors.Is(err, sqlite3.PROTOCOL)
	switch {
	case ctx.Err() != nil && (busy || errors.Is(err, sqlite3.INTERRUPT)):
		classes = append(classes, ctx.Err())
	case busy:
		classes = append(classes, driver.ErrRetryable)
	case errors.Is(err, sqlite3.READONLY), errors.Is(err, sqlite3.NOTADB), errors.Is(err, sqlite3.CANTOPEN):
		classes = append(classes, driver.ErrUnavailable)
	}
	return driver.Mark(err, classes...)
}
