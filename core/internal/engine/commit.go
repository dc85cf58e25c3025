package engine

import (
	"context"
	"errors"
)

// ErrKeySeen is what a guard of [Keyed.Screen] explains its verdict with.
var ErrKeySeen = errors.New("an idempotency key was seen before")

// ErrResolveAgain is what a guard explains its verdict with when a fact that
// [Part.Resolve] found missing has since appeared. The commit is then planned anew.
var ErrResolveAgain = errors.New("the commit must be planned again")

// Part is one of several writes that succeed or fail together.
type Part struct {
	// Hold, if set, keeps the part's store open until release is called, which is before any Finish.
	Hold func() (release func(), err error)
	// Resolve, if set, reads the immutable facts that Plan needs.
	Resolve func(ctx context.Context) error
	// Plan adds the part's locks and statements, with a guard for each way in which it can be refused.
	Plan func(w *Write)
	// Repeatable is as for a Write.
	Repeatable bool
	// Keyed is set if the part has idempotency keys.
	Keyed *Keyed
	// Finish, if set, hears how the whole commit ended, on its caller's goroutine.
	Finish func(err error)
}

// Keyed is the side of a Part that can turn a commit into a replay.
type Keyed struct {
	// Screen adds guards that refuse with ErrKeySeen. They run before every
	// part, so that no other refusal can hide a replay. claimed holds the keys
	// of the commit's earlier parts: Screen adds its own, and fails on a repeat.
	Screen func(w *Write, claimed map[string]bool) error
	// Replay looks up the original result. It reports false if none of the keys is stored.
	Replay func(ctx context.Context) (seen bool, err error)
	// Mixed returns the error for when only some of a commit's parts were seen.
	Mixed func() error
}

// Commit runs parts in order as one write. If all the keyed ones were committed
// before, nothing runs and replayed is true.
func (e *Engine) Commit(ctx context.Context, parts []Part) (replayed bool, err error) {
	replayed, err = e.commitParts(ctx, parts)
	for _, part := range parts {
		if part.Finish != nil {
			part.Finish(err)
		}
	}
	return replayed, err
}

func (e *Engine) commitParts(ctx context.Context, parts []Part) (replayed bool, err error) {
	for _, part := range parts {
		if part.Hold != nil {
			release, err := part.Hold()
			if err != nil {
				return false, err
			}
			defer release()
		}
	}
	for {
		replayed, err = e.planAndRun(ctx, parts)
		if !errors.Is(err, ErrResolveAgain) {
			return replayed, err
		}
	}
}

func (e *Engine) planAndRun(ctx context.Context, parts []Part) (replayed bool, err error) {
	for _, part := range parts {
		if part.Resolve != nil {
			if err := part.Resolve(ctx); err != nil {
				return false, notWritten(err)
			}
		}
	}
	w := e.NewWrite()
	w.Repeatable = true
	claimed := map[string]bool{}
	for _, part := range parts {
		if part.Keyed != nil {
			if err := part.Keyed.Screen(w, claimed); err != nil {
				return false, err
			}
		}
	}
	for _, part := range parts {
		part.Plan(w)
		w.Repeatable = w.Repeatable && part.Repeatable
	}
	for {
		err := e.Run(ctx, w)
		if w.Repeated() && !w.Repeatable && len(claimed) > 0 {
			return false, e.resend(ctx, w, err)
		}
		if !errors.Is(err, ErrKeySeen) {
			return false, err
		}
		if replayed, err := replay(ctx, parts); replayed || err != nil {
			return replayed, w.InDoubt(err)
		}
		// The keys were purged or erased after the guard saw them, so the commit is new after all.
	}
}

// resend runs a keyed commit again after an unknown outcome, although some of its
// parts have no key. The keys let only one attempt commit, so if this one does, its
// results are the true ones.
//
// Any other ending leaves the first error standing. A replay would be a success
// without the results of those parts, and a refusal may be the first attempt's doing.
func (e *Engine) resend(ctx context.Context, w *Write, unknownOutcome error) error {
	retry := e.NewRetry()
	if retry.again(ctx, unknownOutcome) {
		w.Repeatable = true
		if e.Run(ctx, w) == nil {
			return nil
		}
	}
	return withContext(ctx, unknownOutcome)
}

func replay(ctx context.Context, parts []Part) (replayed bool, err error) {
	var unseen *Keyed
	for _, part := range parts {
		if part.Keyed == nil {
			continue
		}
		seen, err := part.Keyed.Replay(WithConfirmedReads(ctx))
		if err != nil {
			return false, err
		}
		if seen {
			replayed = true
		} else {
			unseen = part.Keyed
		}
	}
	if replayed && unseen != nil {
		return false, unseen.Mixed()
	}
	return replayed, nil
}

// Staged is a write that waits for a commit, with room for its result.
type Staged[T any] struct {
	engine  *Engine
	prepare func(e *Engine, result *T) (Part, error)
	result  T
}

// Stage returns a write for e, or for any engine if e is nil. prepare is called
// for each commit, and returns a Part that fills in result.
func Stage[T any](e *Engine, prepare func(e *Engine, result *T) (Part, error)) *Staged[T] {
	return &Staged[T]{engine: e, prepare: prepare}
}

// Result returns what the last commit gave, or the zero value if it failed.
func (s *Staged[T]) Result() T { return s.result }

// Prepare returns the write's Part for one commit on e.
func (s *Staged[T]) Prepare(e *Engine) (Part, error) {
	if s == nil || s.prepare == nil {
		return Part{}, errors.New("the write is empty; get one from a Stage function")
	}
	if s.engine != nil && s.engine != e {
		return Part{}, errors.New("the write was staged on another DB, or on a store bound to a transaction")
	}
	// Decoders may outlive a caller who gave up, so they get a result of their own.
	var none T
	s.result = none
	result := new(T)
	part, err := s.prepare(e, result)
	finish := part.Finish
	part.Finish = func(err error) {
		// finish may be what fills in the result.
		if finish != nil {
			finish(err)
		}
		if err == nil {
			s.result = *result
		}
	}
	return part, err
}
