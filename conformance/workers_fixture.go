package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/worker"
	"github.com/daybook/daybook/driver"
)

const workerName = "hooks"

// workerStore opens the case's log as another process would, but polls often, so that the cases wait little.
func (t *fixture) workerStore(conn driver.Conn, opts events.Options) *events.Store {
	dialect := t.Dialect
	dialect.PollInterval = min(cmp.Or(dialect.PollInterval, time.Second), 50*time.Millisecond)
	db := core.New(conn, dialect, core.Options{})
	t.Cleanup(func() { t.ok(db.Close()) })
	return t.storeOn(db, opts)
}

func (t *fixture) otherConn() driver.Conn {
	if t.Connect == nil {
		return t.Conn
	}
	return t.Connect(t.T)
}

// receiver is the outside world of a case's workers. It fails on the events that it is told to.
type receiver struct {
	mu       sync.Mutex
	failing  map[int64]bool
	attempts map[int64]int
	got      map[string][]int64 // the IDs that each asset has delivered
	before   func(ctx context.Context, e events.Event) error
}

func newReceiver(failing ...int64) *receiver {
	r := &receiver{attempts: map[int64]int{}, got: map[string][]int64{}}
	r.failOn(failing...)
	return r
}

func (r *receiver) failOn(ids ...int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failing = map[int64]bool{}
	for _, id := range ids {
		r.failing[id] = true
	}
}

func (r *receiver) handle(ctx context.Context, e events.Event) error {
	r.mu.Lock()
	r.attempts[e.ID]++
	fails := r.failing[e.ID]
	r.mu.Unlock()
	if fails {
		return fmt.Errorf("no answer for %s", e.AssetID)
	}
	if r.before != nil {
		if err := r.before(ctx, e); err != nil {
			return err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.got[e.AssetID] = append(r.got[e.AssetID], e.ID)
	return nil
}

func (r *receiver) attemptsAt(id int64) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.attempts[id]
}

type deliveries = map[string][]int64

func (r *receiver) deliveries() (all deliveries, count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	all = deliveries{}
	for assetID, ids := range r.got {
		all[assetID] = slices.Clone(ids)
		count += len(ids)
	}
	return all, count
}

// await polls until a condition holds.
func (t *fixture) await(what string, holds func() bool) {
	t.Helper()
	for !holds() {
		select {
		case <-time.After(20 * time.Millisecond):
		case <-t.ctx.Done():
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// wantDeliveries waits for as many deliveries as want has, and compares them.
func (t *fixture) wantDeliveries(r *receiver, want deliveries) {
	t.Helper()
	total := 0
	for _, ids := range want {
		total += len(ids)
	}
	var got deliveries
	t.await("the deliveries", func() bool {
		var count int
		got, count = r.deliveries()
		return count >= total
	})
	equal(t, "deliveries", got, want)
}

// awaitWorker waits until the worker's cursor has reached the end of the log.
func (t *fixture) awaitWorker(s *events.Store) {
	t.Helper()
	t.await("the worker to catch up", func() bool {
		consumers, err := s.Consumers(t.ctx)
		t.ok(err)
		return len(consumers) == 1 && consumers[0].Lag == 0
	})
}

func (t *fixture) parked(s *events.Store) []worker.ParkedEvent {
	t.Helper()
	parked, err := worker.Parked(t.ctx, s, workerName)
	t.ok(err)
	return parked
}

func (t *fixture) wantParked(s *events.Store, want ...int64) {
	t.Helper()
	parked := t.parked(s)
	equal(t, "parked events", generate(len(parked), func(i int) int64 { return parked[i].Event.ID }), want)
}

// runningWorker is one replica. It is stopped with the case, at the latest.
type runningWorker struct {
	t      *fixture
	cancel func()
	wait   func() error
}

// startWorker parks at the first failure, unless opts says otherwise. Its lease outlasts the case.
func (t *fixture) startWorker(s *events.Store, r *receiver, opts worker.Options) runningWorker {
	opts.MaxAttempts = cmp.Or(opts.MaxAttempts, 1)
	opts.Lease = cmp.Or(opts.Lease, 2*caseTimeout)
	ctx, cancel := context.WithCancel(t.ctx)
	ended := make(chan error, 1)
	go func() { ended <- worker.Run(ctx, s, workerName, r.handle, opts) }()
	w := runningWorker{t, cancel, sync.OnceValue(func() error { return <-ended })}
	t.Cleanup(func() {
		cancel()
		_ = w.wait()
	})
	return w
}

func (w runningWorker) stop() {
	w.t.Helper()
	w.cancel()
	if err := w.wait(); err != context.Canceled { //nolint:errorlint // Anything joined to it is a failure to stop well.
		w.t.Fatalf("the worker ended with %v", err)
	}
}

// workOff runs a worker until it has caught up.
func (t *fixture) workOff(s *events.Store, r *receiver, opts worker.Options) {
	t.Helper()
	w := t.startWorker(s, r, opts)
	t.awaitWorker(s)
	w.stop()
}

// pausableConn stands for a process that is cut off: while it is paused, its requests wait.
type pausableConn struct {
	driver.Conn
	gate *sync.RWMutex
}

func (c pausableConn) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	c.gate.RLock()
	defer c.gate.RUnlock()
	return c.Conn.Execute(ctx, s)
}

func (c pausableConn) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	c.gate.RLock()
	defer c.gate.RUnlock()
	return c.Conn.Transact(ctx, batch)
}

var errNotYet = errors.New("not yet")
