package events

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/daybook/daybook/core/internal/check"
)

// startupGrace is how long a consumer that is only just starting has to appear.
const startupGrace = 5 * time.Second

// WaitConsumer returns once the consumer has passed id, in whichever process it
// runs. Its tables then show that event, so a caller can read its own writes.
//
// It waits for as long as ctx lasts, even for a consumer that has failed. One that
// is deleted meanwhile, or does not appear within five seconds, is [ErrNotFound].
func (s *Store) WaitConsumer(ctx context.Context, name string, id int64) (err error) {
	ctx, observed := s.observe(ctx, "events.WaitConsumer")
	defer observed.End(&err)

	if err := s.admit(check.Name("consumer name", name), check.NotNegative("event ID", id)); err != nil {
		return err
	}
	mustExistAt := time.Now().Add(startupGrace)
	return s.pollUntil(ctx, func(ctx context.Context) (string, error) {
		stored, err := s.readCursor(ctx, name)
		if errors.Is(err, ErrNotFound) && time.Now().Before(mustExistAt) {
			return fmt.Sprintf("waiting for consumer %q, which does not exist", name), nil
		}
		if err != nil || stored.afterID >= id {
			return "", err
		}
		mustExistAt = time.Time{}
		return fmt.Sprintf("waiting for event %d, with consumer %q at event %d", id, name, stored.afterID), nil
	})
}
