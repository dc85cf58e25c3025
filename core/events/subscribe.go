package events

import (
	"errors"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
)

var errNoListener = errors.New("the listener is nil")

// SubscribeOptions filters a subscription.
type SubscribeOptions struct {
	TypePrefix string  // literal and case-sensitive
	Filter     *Filter // nil: no further condition
}

// Subscribe calls listener for each event that this Store accepts from now on:
// after its commit, in ID order, one call at a time. With no other append in
// flight, listeners have run before Append returns.
//
// Listeners should be quick: a lone append runs them on its own goroutine, and
// once 1,024 events or 8 MiB wait to be heard, appends wait too. For slow work,
// other processes' events, or an append whose reply was lost, use [Store.Follow].
// A listener may call the store, and cancel. If it panics, that is logged and
// the store carries on.
func (s *Store) Subscribe(listener func(Event), opts SubscribeOptions) (cancel func(), err error) {
	if err := s.checkOpen(); err != nil {
		return nil, err
	}
	if listener == nil {
		return nil, invalid(errNoListener)
	}
	f, err := newFilter("", opts.TypePrefix, opts.Filter)
	if err != nil {
		return nil, invalid(err)
	}
	return s.listeners.add(func(e Event) {
		if f.matches(&e) {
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

func (s *Store) surviving(listener func()) {
	defer func() {
		if cause := recover(); cause != nil {
			s.engine.Logger().Error("daybook: a listener panicked", "panic", cause, "stack", string(debug.Stack()))
		}
	}()
	listener()
}
