package events_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
)

// These tests run on synctest's clock, so a slow machine changes nothing.

func (r *readRig) listen(s *events.Store, listener func(events.Event)) {
	r.t.Helper()
	_, err := s.Subscribe(listener, events.SubscribeOptions{})
	r.ok(err)
}

func TestSlowListenerSlowsAppendsButHoldsNonePastItsDeadline(t *testing.T) {
	const appenders, batch, pace = 16, 20, 5 * time.Millisecond
	// No deadline falls on an instant at which the listener makes room. That append would be under way, and so in doubt.
	for _, patience := range []time.Duration{200*time.Millisecond + time.Microsecond, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			r := newReadRig(t)
			s := r.open("")
			var heard atomic.Int64
			r.listen(s, func(e events.Event) {
				time.Sleep(pace)
				if heard.Add(1) != e.ID {
					t.Errorf("event %d came out of turn", e.ID)
				}
			})
			in := make([]events.Input, batch)
			for i := range in {
				in[i] = anEvent("a", "x")
			}

			end := time.Now().Add(10 * time.Second)
			var running sync.WaitGroup
			for range appenders {
				running.Go(func() {
					for time.Now().Before(end) && !t.Failed() {
						ctx, cancel := context.WithTimeout(t.Context(), patience)
						start := time.Now()
						stored, err := s.AppendAll(ctx, in)
						cancel()
						switch {
						// The last caller waits for room, for the others' last turn, and for a full queue: 10 s.
						case time.Since(start) > min(patience, 11*time.Second):
							t.Errorf("an append took %v", time.Since(start))
						case err == nil && stored[0].ID-heard.Load() > 1024+appenders*batch:
							t.Errorf("event %d was stored with %d heard", stored[0].ID, heard.Load())
						case err != nil && (!errors.Is(err, context.DeadlineExceeded) || errors.Is(err, core.ErrOutcomeUnknown)):
							t.Errorf("an append failed with %v", err)
						}
					}
				})
			}
			running.Wait()

			last, err := s.Append(t.Context(), anEvent("a", "x"))
			r.ok(err)
			if heard.Load() != last.ID {
				t.Errorf("a lone append returned event %d with %d heard", last.ID, heard.Load())
			}
		})
	}
}

func TestListenerAppendsToAFullQueueWithoutWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReadRig(t)
		s := r.open("")
		heard := 0
		r.listen(s, func(e events.Event) {
			heard++
			if e.ID <= 5 {
				r.add(s, 1, anEvent("a", "reaction"))
			}
		})
		start := time.Now()
		r.add(s, 1100, anEvent("a", "x"))
		if heard != 1105 || time.Since(start) > 0 {
			t.Errorf("%d events were heard after %v, want 1105 at once", heard, time.Since(start))
		}
	})
}

func TestListenerMayWaitForAnAppendOnAnotherGoroutine(t *testing.T) {
	for queued, wait := range map[int]time.Duration{1: 0, 1100: time.Second} {
		synctest.Test(t, func(t *testing.T) {
			r := newReadRig(t)
			s := r.open("")
			var waited time.Duration
			r.listen(s, func(e events.Event) {
				if e.ID == 1 {
					start := time.Now()
					var helper sync.WaitGroup
					helper.Go(func() { r.add(s, 1, anEvent("a", "reaction")) })
					helper.Wait()
					waited = time.Since(start)
				}
			})
			r.add(s, queued, anEvent("a", "x"))
			synctest.Wait()
			if waited != wait {
				t.Errorf("behind %d events the listener waited %v, want %v", queued, waited, wait)
			}
		})
	}
}

func TestDeliveryOutlivesAListenerThatEndsItsGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReadRig(t)
		s := r.open("")
		var heard atomic.Int64
		r.listen(s, func(events.Event) {
			heard.Add(1)
			runtime.Goexit()
		})
		go r.add(s, 3, anEvent("a", "x"))
		synctest.Wait()
		if heard.Load() != 3 {
			t.Errorf("%d events were heard, want 3", heard.Load())
		}
	})
}
