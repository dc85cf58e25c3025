package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/internal/worklog"
)

var errGoexit = errors.New("the handler called runtime.Goexit")

// startHandlers fills the free places, oldest event first.
func (t *tenure) startHandlers() {
	for t.handling < t.Concurrency && t.ready.Len() > 0 && len(t.unsaved) < maxUnsaved && t.lease.held() {
		a := t.ready.take()
		e := a.queue[0]
		if t.removed[e.ID] {
			t.succeeded(a)
			continue
		}
		e.Metadata = maps.Clone(e.Metadata) // The handler may change it, and the schedule reads it again.
		ctx, err, interrupted := t.lease.ctx, errGoexit, false
		t.handling++
		t.spawn(func() {
			err = t.call(ctx, e)
			interrupted = ctx.Err() != nil
		}, func() {
			t.handling--
			t.settle(a, err, interrupted)
		})
	}
}

// call turns a panic into an error.
func (r *replica) call(ctx context.Context, e events.Event) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
			r.logger.ErrorContext(ctx, "daybook: the worker's handler panicked", "event", e.ID, "error", err, "stack", string(debug.Stack()))
		}
	}()
	return r.handle(ctx, e)
}

// settle takes the outcome of an attempt at the asset's first event.
func (t *tenure) settle(a *asset, err error, interrupted bool) {
	eventID, attempts := a.queue[0].ID, a.Attempts+1
	switch {
	case err == nil:
		t.succeeded(a)
	case interrupted:
		// The lease or the time to stop ran out, which is not the event's fault. It is read
		// again if the tenure goes on, since the handler may have changed its payload.
		t.setBack(a)
		t.place(a)
	case attempts < t.MaxAttempts:
		t.logger.WarnContext(t.ioCtx, "daybook: the worker's handler failed; trying again", "event", eventID, "attempts", attempts, "error", err)
		t.retryAt(a, time.Now().Add(retryDelay(t.RetryDelay, attempts)))
	default:
		t.logger.ErrorContext(t.ioCtx, "daybook: the worker parked an event", "event", eventID, "attempts", attempts, "error", err)
		t.park(a, storable(err))
	}
}

// retryDelay returns the pause after so many failed attempts, give or take a quarter.
func retryDelay(first time.Duration, attempts int) time.Duration {
	delays := backoff.ExponentialBackOff{InitialInterval: first, Multiplier: 2, RandomizationFactor: 0.25, MaxInterval: max(first, maxRetryDelay)}
	var delay time.Duration
	for range min(attempts, 64) { // By then, any first delay has grown to the longest.
		delay = delays.NextBackOff()
	}
	return delay
}

// storable returns an error's message as text that every backend can hold.
func storable(err error) string {
	text := fmt.Sprint(err) // Unlike a call of Error, it survives a nil pointer.
	text = strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\uFFFD"), "\uFFFD")
	if len(text) > worklog.MaxErrorBytes {
		text = strings.ToValidUTF8(strings.Clone(text[:worklog.MaxErrorBytes]), "")
	}
	return cmp.Or(text, "an error without a message")
}
