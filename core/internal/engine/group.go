package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/daybook/daybook/driver"
)

// maxRepeats bounds how often a repeatable write is sent again after an unknown outcome.
const maxRepeats = 4

// commit sees a group through to an answer for each of its tickets, the same
// answer as if the writes had run one by one.
func (l *lane) commit(ctx context.Context, group []*ticket) {
	retry := l.engine.NewRetry()
	for repeats := 0; ; {
		var err error
		if group, err = l.attempt(ctx, group); len(group) == 0 {
			return
		}
		switch {
		case !wroteNothing(err):
			if repeats++; repeats > maxRepeats {
				l.finish(group, err)
				return
			}
		case errors.Is(err, driver.ErrRetryable):
		case len(group) > 1 && !errors.Is(err, driver.ErrUnavailable):
			// One write spoiled the batch. Halving finds it, and commits its neighbours.
			l.commit(ctx, group[:len(group)/2])
			l.commit(ctx, group[len(group)/2:])
			return
		default:
			l.finish(group, err)
			return
		}
		if !retry.again(ctx, err) {
			l.finish(group, withContext(ctx, err))
			return
		}
	}
}

// attempt sends the group once. It returns the tickets that may be sent again, and why.
func (l *lane) attempt(ctx context.Context, group []*ticket) ([]*ticket, error) {
	flightCtx, f := ctx, &flight{}
	if len(group) > 0 && group[0].done != nil {
		flightCtx, f.cancel = context.WithCancel(ctx)
		defer f.cancel()
	}
	if group = l.board(group, f); len(group) == 0 {
		return nil, nil
	}
	writes := make([]*Write, len(group))
	for i, t := range group {
		writes[i] = t.write
	}
	b := l.engine.assemble(writes, true)
	results, err := l.engine.send(flightCtx, b.statements)
	if b.assumedWrongly(err) {
		b = l.engine.assemble(writes, false)
		results, err = l.engine.send(flightCtx, b.statements)
	}
	if err != nil {
		err = writeError(ctx, b.classify(err))
		return l.land(group, err), err
	}

	errs := b.decode(results)
	for i, t := range group {
		t.finish(errs[i])
	}
	return nil, nil
}

// board puts the tickets whose callers still wait on a flight.
func (l *lane) board(group []*ticket, f *flight) []*ticket {
	l.mu.Lock()
	defer l.mu.Unlock()
	group = slices.DeleteFunc(group, (*ticket).hasLeft)
	for _, t := range group {
		t.flight = f
	}
	f.waiting = len(group)
	return group
}

// land ends a failed flight, and returns the tickets whose writes are safe to send again.
func (l *lane) land(group []*ticket, err error) []*ticket {
	inDoubt := !wroteNothing(err)
	// In a group, the error may be a neighbour's, and quote its values.
	ownErr := inDoubt || len(group) == 1 || errors.Is(err, driver.ErrRetryable)

	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(group, func(t *ticket) bool {
		t.flight = nil
		if ownErr {
			t.lastErr = err
		}
		if inDoubt {
			t.write.doubted.Store(true)
			if !t.write.Repeatable {
				t.finish(err)
				return true
			}
		}
		return false
	})
}

func (l *lane) finish(group []*ticket, err error) {
	for _, t := range group {
		t.finish(err)
	}
}

func (t *ticket) finish(err error) {
	t.err = err
	if t.done != nil {
		close(t.done)
	}
}
