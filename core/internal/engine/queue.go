package engine

import (
	"context"
	"runtime"
	"slices"
	"time"
)

// A group stops growing at any of these, or at the dialect's limits. One write always goes.
const (
	maxGroupWrites = 1024
	maxGroupBytes  = 4 << 20
	maxGroupLocks  = 256 // PostgreSQL's locks come from a fixed table that all sessions share
)

// Between two groups, a queue yields to returning callers until none has come for
// this share of the time that the last commit took. The count of yields is for a
// clock that stands still, as in testing/synctest.
const (
	patienceShare = 16
	maxPatience   = 200 * time.Microsecond
	maxIdleYields = 2000
)

// queue is a group commit. It sends one batch at a time; the writes that arrive
// meanwhile wait, and go out together as the next. There is no timer.
//
// For as long as a queue is active, exactly one goroutine commits for it.
type queue struct {
	*queues
	key queueKey

	// Guarded by queues.mu.
	pending    []*pendingWrite
	abandoned  int  // how many of them have been given up since they were last swept
	awaitsLock bool // its first batch is waiting for the lock of its key
}

// pendingWrite is a write whose caller has no answer yet.
type pendingWrite struct {
	write *Write
	done  chan struct{} // closed once err is set; nil if the caller does the committing
	err   error

	// Guarded by queues.mu.
	attempt *attempt // the one under way, if any
	lastErr error    // why the last attempt failed
}

func (p *pendingWrite) isAbandoned() bool { return p.write.Abandoned() }

func (p *pendingWrite) finish(err error) {
	p.err = err
	if p.done != nil {
		close(p.done)
	}
}

// abandon is for a caller whose context has ended. It says what became of the write.
func (q *queue) abandon(ctx context.Context, p *pendingWrite) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	select {
	case <-p.done:
		return p.err
	default:
	}
	p.write.abandoned.Store(true)
	if p.attempt != nil {
		p.attempt.dropCaller()
		return unknown(ctx.Err())
	}

	// Behind a stalled batch, the queue must not grow with callers who have gone.
	q.abandoned++
	if q.abandoned > len(q.pending)/2 {
		q.pending = slices.DeleteFunc(q.pending, (*pendingWrite).isAbandoned)
		q.abandoned = 0
	}
	if p.lastErr != nil {
		return withContext(ctx, p.lastErr)
	}
	return notWritten(ctx.Err())
}

// handOver leaves the writes that arrived during a lone writer's commit to another goroutine.
func (q *queue) handOver() {
	if !q.retireIfEmpty() {
		go q.drain()
	}
}

// retireIfEmpty ends the queue if no write is pending, and reports whether it did.
func (q *queue) retireIfEmpty() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.awaitsLock = false
	if len(q.pending) > 0 {
		return false
	}
	delete(q.active, q.key)
	if len(q.active) == 0 {
		q.idle.Broadcast()
	}
	return true
}

// drain commits groups until the queue is empty.
func (q *queue) drain() {
	for {
		if q.pacer != nil {
			// If this fails, Transact waits for its own turn or reports why there is none.
			_ = q.pacer.AwaitTurn(q.engine.closing)
		}
		group := q.takeGroup()
		size := len(group)
		began := time.Now()
		q.commit(context.Background(), group)
		q.awaitReturningCallers(size, time.Since(began))
		if q.retireIfEmpty() {
			return
		}
	}
}

// awaitReturningCallers yields to the callers just released for as long as they
// keep coming back with more. Otherwise busy writers settle into two groups that
// take turns, and pay for twice the commits.
func (q *queue) awaitReturningCallers(released int, commitTook time.Duration) {
	if released < 2 {
		return
	}
	patience := min(commitTook/patienceShare, maxPatience)
	length := q.length()
	target := min(length+released, maxGroupWrites)
	lastArrival := time.Now()
	idleYields := 0
	for length < target {
		runtime.Gosched()
		if current := q.length(); current > length {
			length = current
			lastArrival = time.Now()
			idleYields = 0
			continue
		}
		idleYields++
		if idleYields == maxIdleYields || time.Since(lastArrival) >= patience {
			return
		}
	}
}

func (q *queue) length() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.pending)
}

// takeGroup removes the oldest pending write, and with it those that can share its transaction.
func (q *queue) takeGroup() []*pendingWrite {
	q.mu.Lock()
	defer q.mu.Unlock()
	group := make([]*pendingWrite, 0, min(len(q.pending), maxGroupWrites))
	var size groupSize
	full := false
	q.pending = slices.DeleteFunc(q.pending, func(p *pendingWrite) bool {
		first := len(group) == 0
		if full || p.write.runsAlone && !first {
			return false
		}
		size.add(p.write)
		if !first && q.exceedsLimits(size) {
			full = true
			return false
		}
		group = append(group, p)
		full = p.write.runsAlone
		return true
	})
	return group
}

// groupSize is an estimate. A group that turns out to pass one of the dialect's
// limits is refused before it is sent, and split.
type groupSize struct{ writes, bytes, locks, statements int }

func (s *groupSize) add(w *Write) {
	s.writes++
	s.bytes += w.bytes
	s.locks += len(w.keys)
	s.statements += len(w.statements)
}

func (q *queue) exceedsLimits(s groupSize) bool {
	limits := &q.engine.dialect.Limits
	return s.writes > maxGroupWrites || s.bytes > maxGroupBytes || s.locks > maxGroupLocks ||
		exceeds(s.bytes, limits.BatchBytes) || exceeds(s.statements, limits.BatchStatements)
}
