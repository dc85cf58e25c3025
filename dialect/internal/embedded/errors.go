package embedded

import (
	"context"
	"errors"
	"slices"

	"github.com/ncruces/go-sqlite3"

	"github.com/daybook/daybook/driver"
)

// isRefusal reports whether the engine turned a statement down before it could commit.
// A failure of the disk, an interrupt, or a code that is not listed may come after the commit.
// The codes are at https://sqlite.org/rescode.html.
func isRefusal(err error) bool {
	refusals := []sqlite3.ErrorCode{
		sqlite3.ERROR, sqlite3.CONSTRAINT, sqlite3.MISMATCH, sqlite3.TOOBIG, sqlite3.AUTH, sqlite3.FULL,
		sqlite3.BUSY, sqlite3.LOCKED, sqlite3.PROTOCOL, sqlite3.READONLY, sqlite3.CANTOPEN, sqlite3.NOTADB,
	}
	return slices.ContainsFunc(refusals, func(code sqlite3.ErrorCode) bool { return errors.Is(err, code) })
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
