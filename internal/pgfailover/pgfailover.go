// Package pgfailover has the errors that replication gives a PostgreSQL client, for both packages that talk to one.
package pgfailover

import (
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/sqlstate"
)

// ReadOnlySQL gives "on" if a session's new transactions cannot write: it is on a
// standby, or its server has been told to refuse writes. Otherwise it gives "off".
const ReadOnlySQL = "SELECT pg_catalog.current_setting('transaction_read_only')"

// ErrReadOnly marks the errors that [ReadOnly] returns.
var ErrReadOnly = errors.New("the server is read-only, as a standby is; writes must go to the primary")

// MayBeReadOnly reports whether a write was refused for being one. A user's SQL can
// bring that on itself, and [ReadOnlySQL] then tells whether it was the server's doing.
func MayBeReadOnly(err error) bool {
	return err != nil && sqlstate.Of(err) == "25006" && errors.Is(err, driver.ErrRolledBack)
}

// ReadOnly explains a write that a read-only server has refused. If the pool has led to
// a writable server before, the primary has probably moved, and a new connection will
// find it. Otherwise the pool is meant for a standby, and waiting would not help.
func ReadOnly(refusal error, wasWritable bool) error {
	err := fmt.Errorf("%w: %w", ErrReadOnly, refusal)
	if wasWritable {
		return driver.Mark(err, driver.ErrRetryable)
	}
	return err
}

// ErrWaitCancelled is the error of a commit whose wait for a synchronous standby was cancelled.
// The server reports success with a warning, but a failover would lose the commit, so its outcome is unknown.
var ErrWaitCancelled = driver.Mark(errors.New("the primary has committed, but its wait for a standby was cancelled"),
	driver.ErrRetryable, driver.ErrUnavailable)

// Doubt returns an error for a write that has succeeded, if its context has ended meanwhile.
// Some drivers then ask the server to cancel, and take its answer for a success, warning and all.
func Doubt(ctx context.Context) error {
	if ctx.Err() == nil {
		return nil
	}
	return fmt.Errorf("the commit may not have reached a standby: %w", ctx.Err())
}
