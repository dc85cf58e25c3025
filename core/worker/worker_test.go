package worker_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/daybook/daybook/conformance/fault"
	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/worker"
	"github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newConn(t *testing.T) driver.Conn {
	conn, err := sqlite.Open(t.Context(), ":memory:", sqlite.Options{})
	ok(t, err)
	t.Cleanup(func() { ok(t, conn.Close()) })
	return conn
}

func openStore(t *testing.T, conn driver.Conn) *events.Store {
	_, store := openBoth(t, conn)
	return store
}

func openBoth(t *testing.T, conn driver.Conn) (*core.DB, *events.Store) {
	dialect := sqlite.Dialect()
	dialect.PollInterval = 5 * time.Millisecond
	db := core.New(conn, dialect, core.Options{})
	t.Cleanup(func() { ok(t, db.Close()) })
	store, err := events.Open(t.Context(), db, events.Options{})
	ok(t, err)
	return db, store
}

// fill appends count events, to so many assets in turn.
func fill(t *testing.T, store *events.Store, count, assets int) {
	inputs := make([]events.Input, count)
	for i := range inputs {
		inputs[i] = events.Input{AssetType: "order", AssetID: fmt.Sprint(i % assets), Type: "x", Data: i, Actor: events.System("test")}
	}
	_, err := store.AppendAll(t.Context(), inputs)
	ok(t, err)
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(2 * time.Minute)
	for !holds() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(2 * time.Millisecond)
	}
}

func caughtUp(t *testing.T, store *events.Store) func() bool {
	return func() bool {
		consumers, err := store.Consumers(t.Context())
		ok(t, err)
		return len(consumers) == 1 && consumers[0].Lag == 0
	}
}

// start runs a replica until stop is called or the test ends.
func start(t *testing.T, store *events.Store, handle func(context.Context, events.Event) error, opts worker.Options) (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- worker.Run(ctx, store, "w", handle, opts) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-ended
	})
	t.Cleanup(func() { _ = stop() })
	return stop
}

func ignore(context.Context, events.Event) error { return nil }

func TestBadInputIsNamed(t *testing.T) {
	conn := newConn(t)
	store, ctx := openStore(t, conn), t.Context()
	run := func(opts worker.Options) error { return worker.Run(ctx, store, "w", ignore, opts) }
	for words, err := range map[string]error{
		"Options.Concurrency": run(worker.Options{Concurrency: -1}),
		"Options.MaxAttempts": run(worker.Options{MaxAttempts: -1}),
		"Options.RetryDelay":  run(worker.Options{RetryDelay: -1}),
		"Options.StopTimeout": run(worker.Options{StopTimeout: -1}),
		"Options.Lease is -1": run(worker.Options{Lease: -1}),
		"Lease is 30ns":       run(worker.Options{Lease: 30}),
		"Filter.Types[0]":     run(worker.Options{Filter: &events.Filter{Types: []string{""}}}),
		"worker name":         worker.Run(ctx, store, "", ignore, worker.Options{}),
		"handler":             worker.Run(ctx, store, "w", nil, worker.Options{}),
		"store":               worker.Run(ctx, nil, "w", ignore, worker.Options{}),
		"transaction":         worker.Run(ctx, store.WithTx(conn), "w", ignore, worker.Options{}),
		"event ID":            worker.Drop(ctx, store, "w", 0),
	} {
		if !errors.Is(err, events.ErrInvalidInput) || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want invalid input that names %s", err, words)
		}
	}
	if consumers, _ := store.Consumers(ctx); len(consumers) > 0 {
		t.Errorf("a refused worker left %v", consumers)
	}
}

type nilError struct{ text string }

func (e *nilError) Error() string { return e.text }

func TestEveryKindOfFailureIsParked(t *testing.T) {
	store := openStore(t, newConn(t))
	fill(t, store, 5, 5)
	start(t, store, func(_ context.Context, e events.Event) error {
		switch e.ID {
		case 1:
			panic(io.EOF)
		case 2:
			runtime.Goexit()
		case 3:
			return (*nilError)(nil)
		case 4:
			return &nilError{}
		}
		return context.Canceled // The handler's own, since its context has not ended.
	}, worker.Options{MaxAttempts: 2, RetryDelay: time.Millisecond})
	await(t, "the worker", caughtUp(t, store))

	parked, err := worker.Parked(t.Context(), store, "w")
	ok(t, err)
	var got []string
	for _, p := range parked {
		got = append(got, fmt.Sprint(p.Attempts, " ", p.Error))
	}
	want := []string{"2 panic: EOF", "2 the handler called runtime.Goexit", "2 <nil>", "2 an error without a message", "2 context canceled"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAStopBeforeTheStartIsNoFailure(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	err := worker.Run(ctx, openStore(t, newConn(t)), "w", ignore, worker.Options{})
	if err != context.Canceled { //nolint:errorlint // It must be the context's own.
		t.Errorf("got %v", err)
	}
}

func TestRunEndsWhenTheStoreCloses(t *testing.T) {
	store := openStore(t, newConn(t))
	fill(t, store, 1, 1)
	err := worker.Run(t.Context(), store, "w", func(ctx context.Context, _ events.Event) error {
		_ = store.Close()
		<-ctx.Done()
		return nil
	}, worker.Options{})
	if !errors.Is(err, events.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

// counted tells how many writes a worker has made, and so how often it has renewed its lease.
type counted struct {
	driver.Conn
	writes atomic.Int64
}

func (c *counted) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	defer c.writes.Add(1)
	return c.Conn.Transact(ctx, batch)
}

func TestQueuedEventsAreSkippedOnceErased(t *testing.T) {
	conn := newConn(t)
	store, watched := openStore(t, conn), &counted{Conn: conn}
	fill(t, store, 4, 2)
	var handled []int64
	inHand, finish := make(chan struct{}), make(chan struct{})
	stop := start(t, openStore(t, watched), func(_ context.Context, e events.Event) error {
		if e.ID == 1 {
			close(inHand)
			<-finish
		}
		handled = append(handled, e.ID)
		return nil
	}, worker.Options{Lease: 300 * time.Millisecond})

	<-inHand
	_, err := store.Erase(t.Context(), "1", events.System("test"))
	ok(t, err)
	// The lease is renewed under a slow handler. One renewal learns of the erase, and the next of its events.
	writes := watched.writes.Load()
	await(t, "renewals", func() bool { return watched.writes.Load() >= writes+4 })
	close(finish)
	await(t, "the worker", caughtUp(t, store))
	_ = stop()
	if !slices.Equal(handled, []int64{1, 3, 5}) {
		t.Errorf("handled %v, want asset 0's events and the tombstone", handled)
	}
}

// The failing asset has more events than the worker reads ahead, and the stored backlog more than a page.
func TestALongBacklogHoldsNobodyUp(t *testing.T) {
	const long, many = 6000, 1100
	store := openStore(t, newConn(t))
	fill(t, store, long, 1)
	fill(t, store, many, many)
	opts := worker.Options{Concurrency: 8, MaxAttempts: 1}
	stop := start(t, store, func(context.Context, events.Event) error { return io.EOF }, opts)
	await(t, "the parking", caughtUp(t, store))
	_ = stop()
	parked, err := worker.Parked(t.Context(), store, "w")
	if len(parked) != many {
		t.Fatalf("%d events are parked (%v), want %d", len(parked), err, many)
	}

	var seen sequences
	start(t, store, seen.handle, opts)
	fill(t, store, many+1, many+1)
	await(t, "the asset that is not parked", func() bool { return seen.count() > 0 })
	if seen.count() != 1 {
		t.Fatalf("%d events were handled, though all assets but one are parked", seen.count())
	}
	_, err = worker.RetryAll(t.Context(), store, "w")
	ok(t, err)
	await(t, "all events", func() bool { return seen.count() == long+2*many+1 })
	seen.check(t, 0)
}

// sequences receives events, and notes any that come before an earlier one of their asset.
type sequences struct {
	mu       sync.Mutex
	versions map[string]int64
	distinct int
	repeats  int
	skips    []int64
}

func (s *sequences) handle(_ context.Context, e events.Event) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.versions == nil {
		s.versions = map[string]int64{}
	}
	switch newest := s.versions[e.AssetID]; {
	case e.Version <= newest:
		s.repeats++
	case e.Version == newest+1:
		s.versions[e.AssetID] = e.Version
		s.distinct++
	default:
		s.skips = append(s.skips, e.ID)
	}
	return nil
}

func (s *sequences) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.distinct + len(s.skips)
}

func (s *sequences) check(t *testing.T, maxRepeats int) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.skips) > 0 || s.repeats > maxRepeats {
		t.Errorf("these events came too early: %v; and %d came again", s.skips, s.repeats)
	}
}

// dice is a seeded source that goroutines can share.
type dice struct {
	mu     sync.Mutex
	random *rand.Rand
}

func (d *dice) below(n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.random.IntN(n)
}

// flaky delays some events and fails at others, so that assets overtake each other.
func (d *dice) flaky(seen *sequences) func(context.Context, events.Event) error {
	return func(ctx context.Context, e events.Event) error {
		switch d.below(10) {
		case 0:
			return io.EOF
		case 1:
			time.Sleep(3 * time.Millisecond)
		}
		return seen.handle(ctx, e)
	}
}

func TestStopsAtAnyMomentRepeatNothing(t *testing.T) {
	const count = 1500
	store, d := openStore(t, newConn(t)), &dice{random: rand.New(rand.NewPCG(1, 0))}
	fill(t, store, count, 20)
	var seen sequences
	for seen.count() < count {
		target := min(seen.count()+d.below(60), count)
		stop := start(t, store, d.flaky(&seen), worker.Options{Concurrency: 8, MaxAttempts: 2, RetryDelay: time.Millisecond, Lease: time.Hour})
		await(t, "progress", func() bool {
			_, err := worker.RetryAll(t.Context(), store, "w")
			ok(t, err)
			return seen.count() >= target
		})
		if err := stop(); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		ok(t, store.Verify(t.Context()))
	}
	seen.check(t, 0)
}

func TestFaultsAndDeathsMissNothing(t *testing.T) {
	const rounds, each = 12, 100
	conn, d := newConn(t), &dice{random: rand.New(rand.NewPCG(2, 0))}
	store := openStore(t, conn)
	var seen sequences

	// A dead replica reaches neither the database nor the receiver.
	startMortal := func() (kill func()) {
		var running, dead atomic.Bool
		faulty := fault.New(conn, func([]driver.Statement) fault.Kind {
			switch {
			case dead.Load():
				return fault.LoseRequest
			case running.Load() && d.below(5) == 0:
				return fault.Kind(1 + d.below(int(fault.Cancel)))
			}
			return fault.None
		})
		db, replica := openBoth(t, faulty)
		handle := d.flaky(&seen)
		stop := start(t, replica, func(ctx context.Context, e events.Event) error {
			running.Store(true)
			if dead.Load() {
				return io.EOF
			}
			return handle(ctx, e)
		}, worker.Options{Concurrency: 8, MaxAttempts: 2, RetryDelay: time.Millisecond, Lease: 300 * time.Millisecond})
		return func() {
			dead.Store(true)
			ok(t, db.Close())
			_ = stop()
			faulty.Flush(t.Context())
		}
	}
	awaitCount := func(count int) {
		await(t, fmt.Sprint(count, " events"), func() bool {
			_, err := worker.RetryAll(t.Context(), store, "w")
			ok(t, err)
			return seen.count() >= count
		})
	}

	replicas := []func(){startMortal(), startMortal()}
	for round := range rounds {
		fill(t, store, each, 15)
		awaitCount(round*each + d.below(each))
		replicas[0]()
		replicas = []func(){replicas[1], startMortal()}
	}
	awaitCount(rounds * each)
	seen.check(t, math.MaxInt)
	ok(t, store.Verify(t.Context()))
}

// A database in memory has no snapshots, so the export reads the worker's state piece by piece.
func TestAnExportBesideAWorkerMissesNothing(t *testing.T) {
	const count = 600
	store, d := openStore(t, newConn(t)), &dice{random: rand.New(rand.NewPCG(3, 0))}
	fill(t, store, count, 20)
	var seen sequences
	start(t, store, d.flaky(&seen), worker.Options{Concurrency: 4, MaxAttempts: 1})
	for seen.count() < count {
		var file strings.Builder
		ok(t, store.Export(t.Context(), &file))
		seen.mu.Lock()
		seenOnCopy := &sequences{versions: maps.Clone(seen.versions), distinct: seen.distinct}
		seen.mu.Unlock()
		_, err := worker.RetryAll(t.Context(), store, "w")
		ok(t, err)

		db, copied := openBoth(t, newConn(t))
		_, err = events.Import(t.Context(), db, strings.NewReader(file.String()), events.Options{})
		ok(t, err)
		_, err = worker.RetryAll(t.Context(), copied, "w")
		ok(t, err)
		stop := start(t, copied, seenOnCopy.handle, worker.Options{Concurrency: 4})
		await(t, "the copy's worker", func() bool { return seenOnCopy.count() >= count })
		_ = stop()
		seenOnCopy.check(t, math.MaxInt)
	}
}
