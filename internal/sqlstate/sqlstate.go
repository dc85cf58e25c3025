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
	// Too many connections, a server that is stopping or starting, or a session ended for idling.
	case c.in("53300", "57P01", "57P02", "57P03", "57P05", "25P03"):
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

// RefusesCommit reports whether a commit that failed with this code certainly
// did not happen. Failures of the connection, the server or its disk leave that open.
func (c Code) RefusesCommit() bool {
	return c != "" && !c.in("08", "40003", "53", "57P", "58", "XX")
}

// MayBeStale reports whether a prepared statement that failed with this code may
// succeed if prepared anew: the session has lost it, or its tables have changed.
func (c Code) MayBeStale() bool { return c.in("26000", "0A000", "42804", "42883") }
