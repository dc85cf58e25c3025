package events

import (
	"context"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/driver"
)

// maxListenerStall is how long an append waits for a listener that makes no
// progress. That listener may have started the append on another goroutine, and be waiting for it.
const maxListenerStall = time.Second

// listeners is a store's subscriptions, and the events that they have yet to hear.
//
// A write takes three steps here: awaitListeners before it is sent, enqueue as
// its commit is decoded, and deliver before it returns. One goroutine at a time
// calls the listeners. A caller does so only for its own events, and leaves the
// rest to a background goroutine, so that it is free to leave when its context ends.
type listeners struct {
	subscribers[func(Event)]

	// full is set while the queue holds as much as a page. It changes under queueMu.
	full atomic.Bool

	queueMu    sync.Mutex
	queue      []delivery
	bytes      int // of the queue's payloads and metadata
	lastQueued int64
	delivered  int64 // counts events, to tell a slow listener from a stalled one

	delivering bool          // some goroutine is calling the listeners
	staying    int           // callers that stay until the queue is empty
	holds      int64         // counts the appends that have had to wait for room
	openings   int64         // counts the times that a full queue has got room
	changed    chan struct{} // closed when a waiting caller should look again; nil if none waits
}

// delivery is an event, and those who were subscribed when it was committed.
type delivery struct {
	event Event
	write *engine.Write
	to    []*subscriber[func(Event)]
}

// awaitListeners holds an append back while the queue is full. After an error nothing was written.
//
// It comes before the write, because a caller who ran out of time afterwards
// would have added to the queue all the same.
func (s *Store) awaitListeners(ctx context.Context) error {
	l := &s.listeners
	if !l.full.Load() || s.engine.InTx() || calledByListener() {
		return nil
	}
	l.queueMu.Lock()
	defer l.queueMu.Unlock()
	l.holds++
	l.broadcast()
	// All who waited go on once there is room, or the quickest of them would starve the rest.
	openings := l.openings
	l.await(ctx, func() bool { return !l.full.Load() || l.openings != openings }, true)
	if err := ctx.Err(); err != nil {
		return driver.Mark(fmt.Errorf("events: waiting for a slow listener: %w", err), driver.ErrRolledBack)
	}
	return nil
}

// enqueue queues the events that w has stored. It is called in commit order, and does not block.
func (s *Store) enqueue(w *engine.Write, stored []Event) {
	l := &s.listeners
	to := l.current()
	if len(to) == 0 || s.engine.InTx() {
		return
	}
	l.queueMu.Lock()
	defer l.queueMu.Unlock()
	for _, e := range stored {
		l.queue = append(l.queue, delivery{e.clone(), w, to})
		l.lastQueued = e.ID
		l.resize(e.contentBytes())
	}
	if w.Abandoned() && !l.delivering {
		s.deliverInBackground()
	}
}

// enqueueLate queues events that an earlier attempt of w has stored, unless later ones have been queued since.
func (s *Store) enqueueLate(w *engine.Write, stored []Event) {
	l := &s.listeners
	l.queueMu.Lock()
	lastQueued := l.lastQueued
	l.queueMu.Unlock()
	s.enqueue(w, slices.DeleteFunc(slices.Clone(stored), func(e Event) bool { return e.ID <= lastQueued }))
}

// deliver sees to it that the queue is delivered. w is the caller's own write, or nil.
//
// Unless another caller is there already, it stays until the queue is empty. So
// a lone append returns after its listeners, and after those of any append that they make.
func (s *Store) deliver(ctx context.Context, w *engine.Write) {
	// Inside a transaction, a listener that writes would wait for the lock that this caller holds.
	if s.engine.InTx() {
		return
	}
	l := &s.listeners
	l.queueMu.Lock()
	defer l.queueMu.Unlock()
	joining := l.delivering
	switch {
	case !joining && len(l.queue) == 0:
		return
	case joining && (l.staying > 0 || calledByListener()):
		return
	}

	l.staying++
	defer func() { l.staying-- }()
	if !joining {
		s.deliverOwn(w)
	}
	// Under a steady load the queue never empties, but then it fills, and an append that was held back takes this caller's place.
	holds := l.holds
	l.await(ctx, func() bool { return !l.delivering || l.holds != holds }, joining)
}

// deliverOwn delivers the events of w if they are next, and starts a goroutine
// for all others. Like the functions below, it is called with queueMu held.
func (s *Store) deliverOwn(w *engine.Write) {
	l := &s.listeners
	l.delivering = true
	defer s.deliverInBackground()
	for len(l.queue) > 0 && l.queue[0].write == w {
		s.deliverNext()
	}
}

// deliverInBackground starts a goroutine for what is queued, if anything is.
func (s *Store) deliverInBackground() {
	l := &s.listeners
	l.delivering = len(l.queue) > 0
	if !l.delivering {
		l.broadcast()
		return
	}
	go func() {
		l.queueMu.Lock()
		defer l.queueMu.Unlock()
		// This ends the delivery, or carries it on if a listener has ended the goroutine.
		defer s.deliverInBackground()
		for len(l.queue) > 0 {
			s.deliverNext()
		}
	}()
}

// deliverNext gives the oldest event to its listeners, without the lock.
func (s *Store) deliverNext() {
	l := &s.listeners
	next := l.queue[0]
	l.queue[0] = delivery{}
	l.queue = l.queue[1:]
	l.delivered++
	l.resize(-next.event.contentBytes())

	l.queueMu.Unlock()
	defer l.queueMu.Lock()
	for _, sub := range next.to {
		if !sub.cancelled.Load() {
			s.surviving(func() { sub.listener(next.event) })
		}
	}
}

// resize accounts for an event that has entered or left the queue.
func (l *listeners) resize(bytes int) {
	l.bytes += bytes
	full := len(l.queue) >= maxPageRows || l.bytes >= maxPageBytes
	wasFull := l.full.Swap(full)
	if wasFull && !full {
		l.openings++
		l.broadcast()
	}
}

func (l *listeners) broadcast() {
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// await releases the lock until ready holds or ctx ends, or, with unlessStalled, the listeners stall.
func (l *listeners) await(ctx context.Context, ready func() bool, unlessStalled bool) {
	var ticks <-chan time.Time
	if unlessStalled {
		ticks = time.Tick(maxListenerStall)
	}
	deliveredAtTick := l.delivered
	for !ready() && ctx.Err() == nil {
		if l.changed == nil {
			l.changed = make(chan struct{})
		}
		changed, ticked := l.changed, false
		l.queueMu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		case <-ticks:
			ticked = true
		}
		l.queueMu.Lock()
		if ticked {
			if l.delivered == deliveredAtTick {
				return
			}
			deliveredAtTick = l.delivered
		}
	}
}

// calledByListener reports whether a listener, of any store, is further up this
// goroutine's stack. Its appends must not wait for the listeners, and since it is
// given no context, only the stack can tell them from others. Quick listeners rarely lead here.
func calledByListener() bool {
	callers := make([]uintptr, 64)
	n := runtime.Callers(0, callers)
	for n == len(callers) {
		callers = make([]uintptr, 2*n)
		n = runtime.Callers(0, callers)
	}
	caller := runtime.FuncForPC(reflect.ValueOf((*Store).deliverNext).Pointer()).Name()
	frames := runtime.CallersFrames(callers[:n])
	for {
		frame, more := frames.Next()
		if frame.Function == caller {
			return true
		}
		if !more {
			return false
		}
	}
}

// contentBytes is about how much memory the event's payload and metadata take.
func (e Event) contentBytes() int {
	size := len(e.Data)
	for key, value := range e.Metadata {
		size += len(key) + len(value)
	}
	return size
}
