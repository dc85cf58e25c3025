package events

import (
	"errors"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/engine"
)

var errNoListener = errors.New("the listener is nil")

// SubscribeOptions filters a subscription.
type SubscribeOptions struct {
	TypePrefix string // literal and case-sensitive
}

// Subscribe calls listener for each event that this Store accepts from now on:
// after its commit, in ID order, one call at a time. With no other append in
// flight, listeners have run before Append returns.
//
// Listeners run on an appending goroutine, so they should be quick; for slow
// work, other processes' events, or an append whose reply was lost, use
// [Store.Follow]. A listener may call the store, and cancel. If it panics, that
// is logged and the store carries on.
func (s *Store) Subscribe(listener func(Event), opts SubscribeOptions) (cancel func(), err error) {
	if err := s.checkOpen(); err != nil {
		return nil, err
	}
	if listener == nil {
		return nil, invalid(errNoListener)
	}
	if err := invalid(check.OptionalName("type prefix", opts.TypePrefix)); err != nil {
		return nil, err
	}
	return s.listeners.add(func(e Event) {
		if strings.HasPrefix(e.Type, opts.TypePrefix) {
			listener(e.clone())
		}
	}), nil
}

// SubscribeRejections calls listener for each append of this Store that stores
// nothing, with the error that the caller is about to get and the input at
// fault (the first, if none is). It runs on the appending goroutine, so calls may overlap.
func (s *Store) SubscribeRejections(listener func(error, Input)) (cancel func(), err error) {
	if err := s.checkOpen(); err != nil {
		return nil, err
	}
	if listener == nil {
		return nil, invalid(errNoListener)
	}
	return s.rejections.add(listener), nil
}

func (s *Store) notifyRejection(err error, in Input) {
	for _, sub := range s.rejections.current() {
		if !sub.cancelled.Load() {
			s.surviving(func() { sub.listener(err, in) })
		}
	}
}

// subscribers is a list that is replaced rather than changed, so a copy of it stays valid.
type subscribers[F any] struct {
	mu   sync.Mutex
	list []*subscriber[F]
}

type subscriber[F any] struct {
	listener  F
	cancelled atomic.Bool
}

func (s *subscribers[F]) add(listener F) (cancel func()) {
	sub := &subscriber[F]{listener: listener}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.list = append(slices.Clip(s.list), sub)
	return func() {
		sub.cancelled.Store(true)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.list = slices.DeleteFunc(slices.Clone(s.list), func(other *subscriber[F]) bool { return other == sub })
	}
}

func (s *subscribers[F]) current() []*subscriber[F] {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.list
}

// listeners queues events as they are committed. Whichever appender finds
// nobody delivering empties the queue, so a listener's own Append only adds to it.
type listeners struct {
	subscribers[func(Event)]

	queueMu    sync.Mutex
	queue      []delivery
	lastQueued int64
	delivering bool
}

type delivery struct {
	event Event
	to    []*subscriber[func(Event)]
}

// enqueue is called in commit order.
func (s *Store) enqueue(w *engine.Write, stored []Event) {
	l := &s.listeners
	to := l.current()
	if len(to) == 0 || s.engine.InTx() {
		return
	}
	l.queueMu.Lock()
	defer l.queueMu.Unlock()
	for _, e := range stored {
		if e.ID > l.lastQueued {
			l.queue, l.lastQueued = append(l.queue, delivery{e.clone(), to}), e.ID
		}
	}
	if w.Abandoned() {
		go s.deliver()
	}
}

func (s *Store) deliver() {
	// What is queued is other appenders' to deliver: here, a listener that writes would wait for its own goroutine's lock.
	if s.engine.InTx() {
		return
	}
	l := &s.listeners
	l.queueMu.Lock()
	defer l.queueMu.Unlock()
	if l.delivering {
		return
	}
	l.delivering = true
	defer func() { l.delivering = false }()
	for len(l.queue) > 0 {
		next := l.queue[0]
		l.queue[0], l.queue = delivery{}, l.queue[1:]
		s.deliverUnlocked(next)
	}
}

func (s *Store) deliverUnlocked(d delivery) {
	s.listeners.queueMu.Unlock()
	// Deferred, so that the lock is in order even if a listener ends its goroutine.
	defer s.listeners.queueMu.Lock()
	for _, sub := range d.to {
		if !sub.cancelled.Load() {
			s.surviving(func() { sub.listener(d.event) })
		}
	}
}

func (s *Store) surviving(listener func()) {
	defer func() {
		if cause := recover(); cause != nil {
			s.engine.Logger().Error("daybook: a listener panicked", "panic", cause, "stack", string(debug.Stack()))
		}
	}()
	listener()
}
