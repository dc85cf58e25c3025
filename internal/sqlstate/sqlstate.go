// Package sqlstate says what PostgreSQL's error codes mean to Daybook. The codes
// are listed at https://www.postgresql.org/docs/current/errcodes-appendix.html.
package sqlstate

import (
	"errors"
	"strings"

	"github.com/daybook/daybook/driver"
)

// Code is a SQLSTATE. Its first two characters are its class.
type Code string

// Of returns the code that the server sent with err, or "" if there is none.
func Of(err error) Code {
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return Code(coded.SQLState())
	}
	return ""
}

func (c Code) in(prefixes ...string) bool {
	for _, prefix := range prefixes {
		if strings.HasPrefix(string(c), prefix) {
			return true
		}
	}
	return false
}

// Classes returns those of driver.ErrRetryable and driver.ErrUnavailable that the code stands for.
func (c Code) Classes() []error {
	switch {
	// A serialization failure, a deadlock, or the server's lock_timeout.
	case c.in("40001", "40P01", "55P03"):
		return []error{driver.ErrRetryable}
	// Too many connections, a server that is stopping or starting, or a session ended by a timeout.
	case c.in("53300", "57P01", "57P02", "57P03", "57P05", "25P03", "25P04"):
		return []error{driver.ErrRetryable, driver.ErrUnavailable}
	// Bad credentials, no such database, a dropped one, or a read-only standby.
	case c.in("28", "3D000", "57P04", "25006"):
		return []error{driver.ErrUnavailable}
	}
	return nil
}

// Connection reports whether the code is a connection exception. A pooler makes
// these up when it loses the server, so they do not tell how far a batch got.
func (c Code) Connection() bool { return c.in("08") }

// RefusesCommit reports whether a commit that failed with this code certainly did
// not happen, provided that the connection has outlived the error. Failures of the
// connection, the server, its disk or a foreign server leave that open.
func (c Code) RefusesCommit() bool {
	return c != "" && !c.in("08", "40003", "53", "57000", "57P", "58", "F0", "HV", "XX")
}

// RefusesTransaction reports whether a statement failed for being inside a
// transaction block, as VACUUM does, or a procedure that commits.
func (c Code) RefusesTransaction() bool { return c.in("25001", "2D000") }

// MayCommitPart is for a statement that refused a transaction block with code c. It
// reports whether some of its work may be committed when it fails outside one.
// CREATE INDEX CONCURRENTLY, for one, leaves an invalid index.
func (c Code) MayCommitPart(failure Code) bool {
	// A command checks its names and privileges first. A procedure can fail in any way at any point.
	return c.in("2D000") || !failure.in("3D", "3F", "42")
}

// MayBeStale reports whether a prepared statement that failed with this code may
// succeed if prepared anew: the session has lost it, or its tables have changed.
func (c Code) MayBeStale() bool { return c.in("26000", "0A000", "42804", "42883") }
