package driver

import "errors"

// A Conn wraps these, with [Mark] or %w, to say what a failure means. A failed
// write that does not match ErrRolledBack may have committed, and is treated so.
var (
	// ErrRolledBack says that the failed statement or batch wrote nothing, and never will.
	ErrRolledBack = errors.New("nothing was written")

	// ErrRetryable says that trying again may help. It is enough for a read to
	// be repeated; a write must match ErrRolledBack too.
	ErrRetryable = errors.New("trying again may help")

	// ErrUnavailable says that no statement was at fault: the database could
	// not be reached, or refused the credentials. Daybook then does not split a
	// group of writes in search of the one to blame.
	ErrUnavailable = errors.New("the database is unavailable")
)

// Mark returns an error that reads as err does, and matches both err and each of classes.
func Mark(err error, classes ...error) error {
	if err == nil {
		return nil
	}
	return &markedError{append([]error{err}, classes...)}
}

type markedError struct{ matches []error }

func (e *markedError) Error() string   { return e.matches[0].Error() }
func (e *markedError) Unwrap() []error { return e.matches }
