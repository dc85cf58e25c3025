package events

import (
	"context"
	"fmt"
	"time"

	"github.com/daybook/daybook/core/internal/check"
)

// WaitID returns once the log has reached an ID. It is for a store on a
// PostgreSQL standby: pass it the ID that an append on the primary has returned,
// and later reads show that event. Any other database has nothing to wait for,
// so there an ID that the log has not reached is [ErrCursorAhead].
func (s *Store) WaitID(ctx context.Context, id int64) (err error) {
	ctx, observed := s.observe(ctx, "events.WaitID")
	defer observed.End(&err)

	if err := s.admit(check.NotNegative("event ID", id)); err != nil {
		return err
	}
	return s.awaitID(ctx, id)
}

func (s *Store) awaitID(ctx context.Context, id int64) error {
	return s.pollUntil(ctx, func(ctx context.Context) (string, error) {
		end, err := s.readEnd(ctx, id, nil)
		if err != nil || end.id >= id {
			return "", err
		}
		return fmt.Sprintf("waiting for event %d, with the standby at event %d", id, end.id), nil
	})
}

// A wait is usually short, so its polls start close together and then spread out.
const (
	firstWaitPause = time.Millisecond
	maxWaitPause   = 100 * time.Millisecond
)

// pollUntil calls look until it fails, or no longer says what it is waiting for.
func (s *Store) pollUntil(ctx context.Context, look func(context.Context) (waiting string, err error)) error {
	pause, maxPause := firstWaitPause, maxWaitPause
	if s.engine.Paced() {
		maxPause = s.engine.Dialect().PollInterval
		pause = maxPause / 4
	}
	for {
		waiting, err := untilClosed(ctx, s, look)
		if err != nil || waiting == "" {
			return err
		}
		select {
		case <-time.After(pause):
			pause = min(pause*3/2, maxPause)
		case <-s.closing.Done():
			return ErrClosed
		case <-ctx.Done():
			return fmt.Errorf("events: %s: %w", waiting, ctx.Err())
		}
	}
}
