package engine

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/daybook/daybook/driver"
)

// maxBatchesInFlight bounds the connections that writes use, however many logs there
// are. Batches that wait for a named lock get as many again, so that they cannot keep out the rest.
const maxBatchesInFlight = 16

// queues sends each write to the queue for the locks that it needs, so that it
// waits only behind writes that it would have to wait for in the database too.
// A queue exists only while it has work.
type queues struct {
	engine *Engine
	pacer  driver.Pacer // or nil

	inFlight, awaitingLocks semaphore
	logTurns                sync.Map // a semaphore of one for each log; see awaitTurn

	mu     sync.Mutex // also guards every queue, and its pending writes
	active map[queueKey]*queue
	idle   sync.Cond // signalled when active becomes empty
}

// queueKey names a queue. At most one field is set, and the zero key is the shared queue.
type queueKey struct {
	logs  string  // for the writes that lock exactly these logs
	lock  lockKey // for writes that may keep or await this lock for long
	write *Write  // for one write that needs no lock
}

func newQueues(e *Engine) *queues {
	qs := &queues{engine: e, active: map[queueKey]*queue{}}
	qs.inFlight = make(semaphore, maxBatchesInFlight)
	qs.awaitingLocks = make(semaphore, maxBatchesInFlight)
	qs.pacer, _ = e.conn.(driver.Pacer)
	qs.idle.L = &qs.mu
	return qs
}

// usualQueue returns the queue that a write takes unless one of its locks is held for long.
func (qs *queues) usualQueue(w *Write) queueKey {
	switch {
	case qs.engine.dialect.Lock == "":
		// The database runs one write transaction at a time, so sharing it is pure gain.
		return queueKey{}
	case len(w.logs) > 0:
		return queueKey{logs: strings.Join(w.logs, ",")}
	case !w.mayBlock:
		// Charges on different authorizations share a queue, so that they can share their statements.
		return queueKey{}
	case len(w.keys) > 0:
		return queueKey{lock: keyOf(w.names[0])}
	}
	return queueKey{write: w}
}

// run commits w. If someone holds one of its named locks for long, w steps
// aside and waits for it there, so that its usual queue keeps moving.
func (qs *queues) run(ctx context.Context, w *Write) error {
	usual := qs.usualQueue(w)
	w.waitsForLocks = len(w.keys) == 1 && w.keys[0] == usual.lock

	held, known := qs.awaitedLock(w)
	if !known {
		err := qs.runIn(ctx, usual, w)
		var busy *lockBusyError
		if !errors.As(err, &busy) {
			return err
		}
		held = busy.key
	}

	w.waitsForLocks = true
	if len(w.logs) == 0 {
		return qs.runIn(ctx, queueKey{lock: held}, w)
	}
	// Logs are locked before names, so w would keep its logs locked while it
	// waited. An empty write waits in its place; only ctx can make that matter.
	standIn := &Write{engine: qs.engine, keys: []lockKey{held}, waitsForLocks: true}
	_ = qs.runIn(ctx, queueKey{lock: held}, standIn)
	if err := qs.engine.admit(ctx); err != nil {
		return err
	}
	return qs.runIn(ctx, usual, w)
}

// awaitedLock returns a lock of w's that another write of this process is already waiting for.
func (qs *queues) awaitedLock(w *Write) (key lockKey, found bool) {
	if len(w.keys) == 0 {
		return 0, false
	}
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for _, key := range w.keys {
		q := qs.active[queueKey{lock: key}]
		if q != nil && q.awaitsLock {
			return key, true
		}
	}
	return 0, false
}

// runIn commits w in the queue of that key, and returns its outcome.
func (qs *queues) runIn(ctx context.Context, key queueKey, w *Write) error {
	// No queue would send or answer a write whose caller gave up on it in an earlier one.
	if w.Abandoned() {
		return notWritten(cmp.Or(ctx.Err(), context.Canceled))
	}
	p := &pendingWrite{write: w}

	qs.mu.Lock()
	if qs.engine.Closed() {
		qs.mu.Unlock()
		return notWritten(ErrClosed)
	}
	q, wasActive := qs.active[key]
	if !wasActive {
		q = &queue{queues: qs, key: key, awaitsLock: w.waitsForLocks}
		qs.active[key] = q
	}
	if !wasActive && qs.pacer == nil {
		// A lone writer commits on its own goroutine, and pays for no hand-over.
		qs.mu.Unlock()
		defer q.handOver()
		q.commit(ctx, []*pendingWrite{p})
		return p.err
	}
	p.done = make(chan struct{})
	q.pending = append(q.pending, p)
	qs.mu.Unlock()

	if !wasActive {
		go q.drain()
	}
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		return q.abandon(ctx, p)
	}
}

// awaitTurn blocks until a batch that starts with w may be sent. The caller ends the
// turn once it has decoded the results.
//
// The database orders the commits to a log, but not the arrival of their replies.
// A write to two logs is in neither one's queue, so without turns it could be
// decoded out of order, and listeners would hear of events out of order.
func (qs *queues) awaitTurn(ctx context.Context, w *Write) (end func(), err error) {
	if qs.engine.dialect.Lock == "" {
		return func() {}, nil
	}
	// The logs are sorted, so turns cannot deadlock.
	needed := make([]semaphore, 0, len(w.logs)+1)
	for _, log := range w.logs {
		needed = append(needed, qs.logTurn(log))
	}
	if w.waitsForLocks {
		needed = append(needed, qs.awaitingLocks)
	} else {
		needed = append(needed, qs.inFlight)
	}

	for i, s := range needed {
		if err := s.acquire(ctx); err != nil {
			releaseAll(needed[:i])
			return nil, notWritten(err)
		}
	}
	return func() { releaseAll(needed) }, nil
}

func (qs *queues) logTurn(log string) semaphore {
	stored, found := qs.logTurns.Load(log)
	if !found {
		stored, _ = qs.logTurns.LoadOrStore(log, make(semaphore, 1))
	}
	turn, _ := stored.(semaphore)
	return turn
}

// countPending returns how many writes are waiting for a turn, in all the queues.
func (qs *queues) countPending() (count int) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for _, q := range qs.active {
		for _, p := range q.pending {
			if !p.isAbandoned() {
				count++
			}
		}
	}
	return count
}

// awaitIdle returns once no queue has work.
func (qs *queues) awaitIdle() {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for len(qs.active) > 0 {
		qs.idle.Wait()
	}
}

// semaphore admits as many holders as its capacity, first come first served.
type semaphore chan struct{}

func (s semaphore) acquire(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	default:
	}
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func releaseAll(held []semaphore) {
	for _, s := range held {
		<-s
	}
}
