package engine

import (
	"context"
	"errors"
	"testing"

	"github.com/daybook/daybook/driver"
)

// A caller can give up just as its write moves from one queue to the queue of a busy lock.
func TestAnAbandonedWriteFailsInItsNextQueue(t *testing.T) {
	e := New(nil, driver.Postgres(), Options{})
	defer e.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	w := e.NewWrite()
	w.abandoned.Store(true)
	err := e.queues.runIn(ctx, queueKey{lock: 1}, w)
	if !errors.Is(err, context.Canceled) || !errors.Is(err, driver.ErrRolledBack) {
		t.Errorf("got %v", err)
	}
}
