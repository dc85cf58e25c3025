package worker

import (
	"context"
	"fmt"

	"github.com/daybook/daybook/core/events"
)

// ParkedEvent is an event that a worker has given up on. Its asset's later events wait behind it.
type ParkedEvent struct {
	Event    events.Event `json:"event"`
	Attempts int          `json:"attempts"`
	Error    string       `json:"error"` // of the last attempt, cut to 1,024 bytes
}

// Parked returns a worker's parked events, oldest first. A name that has never run has none.
func Parked(ctx context.Context, store *events.Store, name string) ([]ParkedEvent, error) {
	log, err := logOf(store)
	if err != nil {
		return nil, err
	}
	found, err := log.Parked(ctx, name)
	if err != nil {
		return nil, err
	}
	parked := make([]ParkedEvent, len(found))
	for i := range found {
		parked[i] = ParkedEvent(found[i])
	}
	return parked, nil
}

// Retry gives a parked event back to its worker, for a new round of attempts. It
// does not wait for them. An event that is not parked is [events.ErrNotFound].
func Retry(ctx context.Context, store *events.Store, name string, eventID int64) error {
	return unpark(ctx, store, name, eventID, false)
}

// RetryAll is [Retry] for all of a worker's parked events. It returns how many there were.
func RetryAll(ctx context.Context, store *events.Store, name string) (int64, error) {
	log, err := logOf(store)
	if err != nil {
		return 0, err
	}
	return log.Unpark(ctx, name, 0, false)
}

// Drop makes a worker skip a parked event, and go on with the rest of its asset.
// The event stays in the log. One that is not parked is [events.ErrNotFound].
func Drop(ctx context.Context, store *events.Store, name string, eventID int64) error {
	return unpark(ctx, store, name, eventID, true)
}

func unpark(ctx context.Context, store *events.Store, name string, eventID int64, drop bool) error {
	log, err := logOf(store)
	if err != nil {
		return err
	}
	if eventID < 1 {
		return invalid(fmt.Errorf("the event ID is %d; IDs start at 1", eventID))
	}
	unparked, err := log.Unpark(ctx, name, eventID, drop)
	if err == nil && unparked == 0 {
		return fmt.Errorf("%w: worker %q has no parked event %d", events.ErrNotFound, name, eventID)
	}
	return err
}
