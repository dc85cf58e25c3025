package events

import (
	"errors"
	"fmt"

	"github.com/daybook/daybook/core"
)

var (
	// ErrClosed matches a call on a closed Store, or on one whose DB is closed.
	ErrClosed = core.ErrClosed

	// ErrNotFound matches a request for an event, tag, asset or consumer that does not exist.
	ErrNotFound = errors.New("events: not found")

	// ErrInvalidInput matches input that was refused before the database was touched. The message names the field.
	ErrInvalidInput = errors.New("events: invalid input")

	// ErrConflict matches a write that was refused because the log has moved on since its
	// caller read it: a [*VersionConflictError], or a failed [Store.StageExpectNone].
	ErrConflict = errors.New("events: conflict")

	// ErrKeyReused matches an append whose idempotency key was used before for something else.
	ErrKeyReused = errors.New("events: idempotency key reused")

	// ErrScrubIncomplete matches an Erase that removed the events, but may have
	// left their bytes in the database's files. Call [Store.Scrub] until it succeeds.
	ErrScrubIncomplete = errors.New("events: the erased events are gone, but scrubbing must be repeated")
)

// invalid marks the first of errs that is not nil as invalid input.
func invalid(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return fmt.Errorf("%w: %w", ErrInvalidInput, err)
		}
	}
	return nil
}

// VersionConflictError (returned as a pointer) says that an asset was not at the expected version.
type VersionConflictError struct {
	AssetID          string
	Expected, Actual int64
}

func (e *VersionConflictError) Error() string {
	return fmt.Sprintf("events: version conflict: asset %q is at version %d, expected %d", e.AssetID, e.Actual, e.Expected)
}

// Is makes the error match [ErrConflict].
func (e *VersionConflictError) Is(target error) bool { return target == ErrConflict }

// UnknownEventError (returned as a pointer) says that the event to be tagged was never written, or is gone.
type UnknownEventError struct {
	AssetID string
	Version int64
}

func (e *UnknownEventError) Error() string {
	return fmt.Sprintf("events: asset %q has no version %d", e.AssetID, e.Version)
}

// TagConflictError (returned as a pointer) says that an asset already has a tag of that name.
type TagConflictError struct{ AssetID, Name string }

func (e *TagConflictError) Error() string {
	return fmt.Sprintf("events: asset %q already has a tag %q", e.AssetID, e.Name)
}
