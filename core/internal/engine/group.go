package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/daybook/daybook/driver"
)

// maxRepeats bounds how often a repeatable write is sent again after an unknown outcome.
const maxRepeats = 4

// commit sees a group through to an answer for each of its writes, the same
// answer as if they had run one by one.
func (q *queue) commit(ctx context.Context, group []*pendingWrite) {
	retry := q.engine.NewRetry()
	repeats := 0
	for len(group) > 0 {
		var err error
		group, err = q.tryOnce(ctx, group)
		if len(group) == 0 {
			return
		}

		var busy *lockBusyError
		switch {
		case !wroteNothing(err):
			// Only the repeatable writes are left in the group.
			repeats++
			if repeats > maxRepeats {
				finishAll(group, err)
				return
			}
		case errors.As(err, &busy):
			group = finishThoseWhoNeed(busy.key, group, err)
			continue
		case errors.Is(err, driver.ErrRetryable):
			// No write is at fault.
		case len(group) > 1 && !errors.Is(err, driver.ErrUnavailable):
			// One write spoiled the batch. Halving finds it, and commits its neighbours.
			half := len(group) / 2
			q.commit(ctx, group[:half])
			q.commit(ctx, group[half:])
			return
		default:
			finishAll(group, err)
			return
		}

		if !retry.again(ctx, err) {
			finishAll(group, withContext(ctx, err))
			return
		}
	}
}

func finishAll(group []*pendingWrite, err error) {
	for _, p := range group {
		p.finish(err)
	}
}

// finishThoseWhoNeed finishes the writes that need a lock, and returns the others.
func finishThoseWhoNeed(key lockKey, group []*pendingWrite, err error) []*pendingWrite {
	return slices.DeleteFunc(group, func(p *pendingWrite) bool {
		needsLock := slices.Contains(p.write.keys, key)
		if needsLock {
			p.finish(err)
		}
		return needsLock
	})
}

// attempt is one sending of a batch. It is cancelled when all its callers have given up.
type attempt struct {
	callers int
	cancel  context.CancelFunc
}

func (a *attempt) dropCaller() {
	a.callers--
	if a.callers == 0 {
		a.cancel()
	}
}

// tryOnce sends the group as one batch. It finishes the writes that it has an
// answer for, and returns those that may be sent again, and why.
func (q *queue) tryOnce(ctx context.Context, group []*pendingWrite) ([]*pendingWrite, error) {
	// The writes of a queue all lock the same logs.
	endTurn, err := q.awaitTurn(ctx, group[0].write)
	if err != nil {
		return group, err
	}
	defer endTurn()

	// A caller who does the committing is cancelled by ctx itself.
	a := &attempt{}
	attemptCtx := ctx
	if group[0].done != nil {
		attemptCtx, a.cancel = context.WithCancel(ctx)
		defer a.cancel()
	}
	group = q.beginAttempt(a, group)
	if len(group) == 0 {
		return nil, nil
	}

	writes := make([]*Write, len(group))
	for i, p := range group {
		writes[i] = p.write
	}
	errs, err := q.engine.runObservedBatch(attemptCtx, writes)
	if err != nil {
		err = writeError(ctx, err)
		return q.failAttempt(group, err), err
	}
	for i, p := range group {
		p.finish(errs[i])
	}
	return nil, nil
}

// beginAttempt returns the writes whose callers still wait. From here on, one who gives up is told that the outcome is unknown.
func (q *queue) beginAttempt(a *attempt, group []*pendingWrite) []*pendingWrite {
	q.mu.Lock()
	defer q.mu.Unlock()
	group = slices.DeleteFunc(group, (*pendingWrite).isAbandoned)
	for _, p := range group {
		p.attempt = a
	}
	a.callers = len(group)
	return group
}

// failAttempt returns the writes that are safe to send again, and finishes the others.
func (q *queue) failAttempt(group []*pendingWrite, err error) []*pendingWrite {
	inDoubt := !wroteNothing(err)
	// Any other error may be a neighbour's, and quote its values.
	concernsAll := inDoubt || errors.Is(err, driver.ErrRetryable)
	alone := len(group) == 1

	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.DeleteFunc(group, func(p *pendingWrite) bool {
		p.attempt = nil
		if concernsAll || alone {
			p.lastErr = err
		}
		if !inDoubt {
			return false
		}
		p.write.doubted.Store(true)
		if p.write.Repeatable {
			return false
		}
		p.finish(err)
		return true
	})
}
