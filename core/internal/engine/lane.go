package engine

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/daybook/daybook/driver"
)

// A group stops growing at any of these, or at the dialect's limits. One write always goes.
const (
	maxGroupWrites = 1024
	maxGroupBytes  = 4 << 20
	maxGroupNames  = 256 // PostgreSQL's locks come from a fixed table that all sessions share
)

// Between two groups, a lane yields to returning callers until none has come for
// this share of the time that the last commit took. The count of yields is for a
// clock that stands still, as in testing/synctest.
const (
	patienceShare = 16
	maxPatience   = 200 * time.Microsecond
	maxIdleYields = 2000
)

// lane is a group commit. It sends one batch at a time; the writes that arrive
// meanwhile wait in its queue and go out together as the next. There is no timer.
type lane struct {
	engine *Engine
	pacer  driver.Pacer // or nil

	mu        sync.Mutex
	idle      sync.Cond
	busy      bool // some goroutine is committing, and will see to the queue
	queue     []*ticket
	abandoned int // tickets given up since the queue was last swept
}

// ticket is a write's place in a lane.
type ticket struct {
	write *Write
	done  chan struct{} // closed once err is set; nil if the caller does the committing
	err   error

	// Guarded by lane.mu.
	flight  *flight // the attempt under way, if any
	lastErr error   // why the last attempt failed
}

// flight is one attempt at a batch. It is cancelled when all its callers have given up.
type flight struct {
	waiting int
	cancel  context.CancelFunc
}

func newLane(e *Engine) *lane {
	l := &lane{engine: e}
	l.pacer, _ = e.conn.(driver.Pacer)
	l.idle.L = &l.mu
	return l
}

func (l *lane) run(ctx context.Context, w *Write) error {
	t := &ticket{write: w}
	l.mu.Lock()
	if l.engine.Closed() {
		l.mu.Unlock()
		return notWritten(ErrClosed)
	}
	wasBusy := l.busy
	l.busy = true
	if !wasBusy && l.pacer == nil {
		// A lone writer commits on its own goroutine, and pays for no hand-over.
		l.mu.Unlock()
		defer l.handOver()
		l.commit(ctx, []*ticket{t})
		return t.err
	}
	t.done = make(chan struct{})
	l.queue = append(l.queue, t)
	l.mu.Unlock()
	if !wasBusy {
		go l.drain()
	}

	select {
	case <-t.done:
		return t.err
	case <-ctx.Done():
		return l.leave(ctx, t)
	}
}

// leave gives up on a ticket, and says what became of its write.
func (l *lane) leave(ctx context.Context, t *ticket) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case <-t.done:
		return t.err
	default:
	}
	t.write.abandoned.Store(true)
	if f := t.flight; f != nil {
		if f.waiting--; f.waiting == 0 {
			f.cancel()
		}
		return unknown(ctx.Err())
	}
	// Behind a stalled batch, the queue must not grow with callers who have gone.
	if l.abandoned++; l.abandoned > len(l.queue)/2 {
		l.queue, l.abandoned = slices.DeleteFunc(l.queue, (*ticket).hasLeft), 0
	}
	if t.lastErr != nil {
		return withContext(ctx, t.lastErr)
	}
	return notWritten(ctx.Err())
}

func (t *ticket) hasLeft() bool { return t.write.Abandoned() }

// handOver ends a lone writer's turn.
func (l *lane) handOver() {
	if l.keepBusy() {
		go l.drain()
	}
}

// keepBusy reports whether writes are queued, and otherwise makes the lane idle.
func (l *lane) keepBusy() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.busy = len(l.queue) > 0; !l.busy {
		l.idle.Broadcast()
	}
	return l.busy
}

func (l *lane) awaitIdle() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.busy {
		l.idle.Wait()
	}
}

// drain commits groups until the queue is empty.
func (l *lane) drain() {
	for more := true; more; more = l.keepBusy() {
		if l.pacer != nil {
			// If this fails, Transact waits for its own turn or reports why there is none.
			_ = l.pacer.AwaitTurn(l.engine.closing)
		}
		group := l.take()
		released, began := len(group), time.Now()
		l.commit(context.Background(), group)
		l.gather(released, time.Since(began))
	}
}

// gather yields to the callers just released for as long as they keep coming
// back with more. Otherwise busy writers settle into two groups that take
// turns, and pay for twice the commits.
func (l *lane) gather(released int, took time.Duration) {
	if released < 2 {
		return
	}
	patience := min(took/patienceShare, maxPatience)
	queued, lastArrival, idleYields := l.queued(), time.Now(), 0
	for target := min(queued+released, maxGroupWrites); queued < target; {
		runtime.Gosched()
		if now := l.queued(); now > queued {
			queued, lastArrival, idleYields = now, time.Now(), 0
		} else if idleYields++; idleYields == maxIdleYields || time.Since(lastArrival) >= patience {
			return
		}
	}
}

func (l *lane) queued() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.queue)
}

// take removes the next group from the queue. Its sizes are estimates: a group
// that turns out to pass a limit is refused before it is sent, and split.
func (l *lane) take() []*ticket {
	dialect := &l.engine.dialect
	exceeds := func(size, limit int) bool { return limit > 0 && size > limit }

	l.mu.Lock()
	defer l.mu.Unlock()
	var n, bytes, names, statements int
	for ; n < min(len(l.queue), maxGroupWrites); n++ {
		w := l.queue[n].write
		bytes, names, statements = bytes+w.bytes, names+len(w.names), statements+len(w.statements)
		if n > 0 && (bytes > maxGroupBytes || dialect.Lock != "" && names > maxGroupNames ||
			exceeds(bytes, dialect.Limits.BatchBytes) || exceeds(statements, dialect.Limits.BatchStatements)) {
			break
		}
	}
	group := slices.Clone(l.queue[:n])
	l.queue = slices.Delete(l.queue, 0, n)
	return group
}
