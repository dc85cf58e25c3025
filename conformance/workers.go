package conformance

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/worker"
)

func init() {
	topic("workers",
		testCase{"deliver each event once and in order on three replicas", workersDeliverOnce},
		testCase{"finish the work in hand and repeat nothing after a stop", workerStopsGracefully},
		testCase{"take over from a replica that is cut off and fence it", workerIsFenced},
		testCase{"retry a failure or a panic while other assets go on", workerRetries},
		testCase{"park an event until it is retried or dropped", workerParks},
		testCase{"park many assets with long names and errors", workerParksMany},
		testCase{"keep parked events from compaction", parkedEventsSurviveCompaction},
		testCase{"lose parked and queued events to an erase", eraseRemovesParkedEvents},
		testCase{"move with an export and are verified", workersAreExported},
		testCase{"follow a filter and start at the end", workerFiltersAndStartsAtEnd},
		testCase{"start over when reset and end when deleted", workerIsReset},
		testCase{"need their migration", workerNeedsMigration},
	)
}

// addTo appends one event of the type x for each letter, to the asset of that name.
func (t *fixture) addTo(s *events.Store, assets string) {
	t.Helper()
	t.add(s, generate(len(assets), func(i int) events.Input { return input(assets[i:i+1], "x") })...)
}

func workersDeliverOnce(t *fixture) {
	s, r := t.store(), newReceiver()
	// The first four events return only once all four are in hand.
	var together sync.WaitGroup
	together.Add(4)
	r.before = func(_ context.Context, e events.Event) error {
		if e.ID <= 4 {
			together.Done()
			together.Wait()
		}
		return nil
	}
	want := deliveries{}
	replicas := generate(3, func(i int) runningWorker {
		// Their clocks are hours apart.
		clock := func() time.Time { return time.Now().Add(time.Duration(i-1) * 5 * time.Hour) }
		return t.startWorker(t.workerStore(t.otherConn(), events.Options{Clock: clock}), r, worker.Options{Concurrency: 4})
	})
	// Whichever holds the lease, it is handed over at least once, and long before it would run out.
	for _, replica := range replicas {
		for _, e := range t.add(s, generate(40, func(i int) events.Input { return input(fmt.Sprint(i%7), "x") })...) {
			want[e.AssetID] = append(want[e.AssetID], e.ID)
		}
		t.wantDeliveries(r, want)
		replica.stop()
	}
	t.wantDeliveries(r, want)
	t.awaitWorker(s)
	equal(t, "the log's format", t.queryInt("SELECT version FROM {p}event_format"), 1)
}

func workerStopsGracefully(t *fixture) {
	s, r := t.workerStore(t.Conn, events.Options{}), newReceiver()
	t.addTo(s, "aaabb")
	finish := make(chan struct{})
	r.before = func(ctx context.Context, e events.Event) error {
		if e.ID == 1 {
			<-finish
		}
		return ctx.Err()
	}
	w := t.startWorker(s, r, worker.Options{Concurrency: 2})
	t.wantDeliveries(r, deliveries{"b": {4, 5}})
	w.cancel()
	close(finish)
	w.stop()
	t.wantDeliveries(r, deliveries{"a": {1}, "b": {4, 5}})
	t.wantConsumers(s, events.Consumer{Name: workerName, AfterID: 1, Lag: 4})

	t.addTo(s, "ab")
	t.workOff(s, r, worker.Options{})
	t.wantDeliveries(r, deliveries{"a": {1, 2, 3, 6}, "b": {4, 5, 7}})

	// A handler that outstays StopTimeout is interrupted, which does not count as an attempt.
	t.addTo(s, "a")
	stubborn := newReceiver()
	stubborn.before = func(ctx context.Context, _ events.Event) error {
		<-ctx.Done()
		return ctx.Err()
	}
	w = t.startWorker(s, stubborn, worker.Options{StopTimeout: time.Millisecond})
	t.await("the handler", func() bool { return stubborn.attemptsAt(8) == 1 })
	w.stop()
	t.workOff(s, r, worker.Options{})
	t.wantDeliveries(r, deliveries{"a": {1, 2, 3, 6, 8}, "b": {4, 5, 7}})
}

func workerIsFenced(t *fixture) {
	s := t.workerStore(t.Conn, events.Options{})
	t.addTo(s, "ab")

	// The first replica is cut off with event 1 in hand, just before it would park event 2.
	conn := pausableConn{t.otherConn(), new(sync.RWMutex)}
	cutOff, interrupted := make(chan struct{}), make(chan struct{})
	first := newReceiver()
	first.before = func(ctx context.Context, e events.Event) error {
		switch {
		case e.ID > 2:
			return nil
		case first.attemptsAt(e.ID) > 1:
			<-ctx.Done()
		case e.ID == 1:
			<-ctx.Done()
			close(interrupted)
		default:
			conn.gate.Lock()
			close(cutOff)
		}
		return errNotYet
	}
	t.startWorker(t.workerStore(conn, events.Options{}), first, worker.Options{Concurrency: 2, Lease: 2 * time.Second})
	receive(t, "the cut", cutOff)
	reconnect := sync.OnceFunc(conn.gate.Unlock)
	t.Cleanup(reconnect)

	second := newReceiver()
	replica := t.startWorker(s, second, worker.Options{})
	t.wantDeliveries(second, deliveries{"a": {1}, "b": {2}})
	receive(t, "the end of the first replica's handler", interrupted)

	reconnect()
	t.addTo(s, "b")
	t.wantDeliveries(second, deliveries{"a": {1}, "b": {2, 3}})
	replica.stop()

	// The first replica's late save was refused, and it works again only under a new lease.
	t.addTo(s, "a")
	t.wantDeliveries(first, deliveries{"a": {4}})
	t.wantParked(s)
}

func workerRetries(t *fixture) {
	s, r := t.workerStore(t.Conn, events.Options{}), newReceiver(1)
	t.addTo(s, "aabb")
	r.before = func(_ context.Context, e events.Event) error {
		if e.ID == 3 && r.attemptsAt(3) == 1 {
			panic("once")
		}
		return nil
	}
	t.startWorker(s, r, worker.Options{MaxAttempts: 1000, RetryDelay: time.Millisecond})
	t.wantDeliveries(r, deliveries{"b": {3, 4}})
	t.addTo(s, "ab")
	t.wantDeliveries(r, deliveries{"b": {3, 4, 6}})
	t.wantConsumers(s, events.Consumer{Name: workerName, Lag: 6})

	r.failOn()
	t.wantDeliveries(r, deliveries{"a": {1, 2, 5}, "b": {3, 4, 6}})
	t.awaitWorker(s)
	t.await("an empty backlog", func() bool { return t.queryInt("SELECT count(*) FROM {p}event_backlog") == 0 })
	equal(t, "the log's format", t.queryInt("SELECT version FROM {p}event_format"), 1)
}

func workerParks(t *fixture) {
	s, r := t.workerStore(t.Conn, events.Options{}), newReceiver(2, 3)
	t.add(s, input("a", "x"), padded(100_000, input("a", "x")))
	t.addTo(s, "babc")
	opts := worker.Options{MaxAttempts: 3, RetryDelay: time.Millisecond}
	t.workOff(s, r, opts)
	t.wantDeliveries(r, deliveries{"a": {1}, "c": {6}})
	parked := t.parked(s)
	t.wantParked(s, 2, 3)
	t.wantEvents("the first parked event", []events.Event{parked[0].Event}, t.wholeLog(s)[1:2])
	equal(t, "its attempts and error", fmt.Sprint(r.attemptsAt(2), parked[0].Attempts, " ", parked[0].Error), "3 3 no answer for a")
	equal(t, "the log's format", t.queryInt("SELECT version FROM {p}event_format"), 2)

	// They stay parked for the next replica, which another process then tells what to do.
	t.addTo(s, "abc")
	t.startWorker(s, r, opts)
	t.wantDeliveries(r, deliveries{"a": {1}, "c": {6, 9}})
	operator := t.storeOn(t.otherDB(), events.Options{})
	t.wantErr(worker.Retry(t.ctx, operator, workerName, 4), events.ErrNotFound)
	t.wantErr(worker.Drop(t.ctx, operator, "other", 2), events.ErrNotFound)
	t.ok(worker.Drop(t.ctx, operator, workerName, 3))
	t.wantDeliveries(r, deliveries{"a": {1}, "b": {5, 8}, "c": {6, 9}})

	t.ok(worker.Retry(t.ctx, operator, workerName, 2))
	t.await("a second parking", func() bool { return len(t.parked(s)) == 1 })
	equal(t, "attempts", r.attemptsAt(2), 6)
	r.failOn()
	t.ok(worker.Retry(t.ctx, operator, workerName, 2))
	t.addTo(s, "a")
	t.wantDeliveries(r, deliveries{"a": {1, 2, 4, 7, 10}, "b": {5, 8}, "c": {6, 9}})
	t.wantParked(s)
}

func workerParksMany(t *fixture) {
	const assets = 50 // With these names and errors, several commits' worth.
	s, r := t.workerStore(t.Conn, events.Options{}), newReceiver()
	var down atomic.Bool
	down.Store(true)
	r.before = func(context.Context, events.Event) error {
		if down.Load() {
			return fmt.Errorf("\x00\xff%s", strings.Repeat("\x01é", 1000))
		}
		return nil
	}
	want := deliveries{}
	for range 2 {
		for _, e := range t.add(s, generate(assets, func(i int) events.Input { return input(fmt.Sprint(strings.Repeat(`"`, 1000), i), "x") })...) {
			want[e.AssetID] = append(want[e.AssetID], e.ID)
		}
	}
	t.workOff(s, r, worker.Options{Concurrency: 16})
	t.wantParked(s, idRange(1, assets)...)
	equal(t, "the error", t.parked(s)[0].Error, "\ufffd\ufffd"+strings.Repeat("\x01é", 339)+"\x01")

	down.Store(false)
	retried, err := worker.RetryAll(t.ctx, s, workerName)
	t.ok(err)
	equal(t, "events retried", retried, assets)
	t.startWorker(s, r, worker.Options{Concurrency: 16})
	t.wantDeliveries(r, want)
}

func parkedEventsSurviveCompaction(t *fixture) {
	s, r := t.workerStore(t.Conn, events.Options{}), newReceiver(2)
	t.add(s, slices.Concat(stream("a", "x", "x", "x", "saved"), stream("b", "x", "saved"))...)
	t.workOff(s, r, worker.Options{})
	compact := func(opts events.CompactOptions) int64 {
		opts.AllAssets, opts.CheckpointTypes = true, []string{"saved"}
		report, err := s.Compact(t.ctx, opts)
		t.ok(err)
		return report.Removed
	}
	equal(t, "a dry run's count", compact(events.CompactOptions{DryRun: true}), 2)
	compact(events.CompactOptions{IgnoreConsumers: true})
	t.wantLog(s, 2, 3, 4, 6)

	// What waited behind a dropped event is spared until it has been handled.
	t.ok(worker.Drop(t.ctx, s, workerName, 2))
	compact(events.CompactOptions{})
	t.wantLog(s, 3, 4, 6)
	w := t.startWorker(s, r, worker.Options{})
	t.wantDeliveries(r, deliveries{"a": {1, 3, 4}, "b": {5, 6}})
	w.stop()
	compact(events.CompactOptions{})
	t.wantLog(s, 4, 6)
}

func eraseRemovesParkedEvents(t *fixture) {
	s, r := t.workerStore(t.Conn, events.Options{}), newReceiver(1, 3)
	invoice := input("b", "x")
	invoice.AssetType = "invoice"
	t.addTo(s, "aab")
	t.add(s, invoice)
	// The worker is about to fail at event 5 when that is erased.
	t.addTo(s, "cc")
	fail := make(chan struct{})
	r.before = func(ctx context.Context, e events.Event) error {
		if e.ID != 5 {
			return nil
		}
		select {
		case <-fail:
		case <-ctx.Done():
		}
		return errNotYet
	}
	t.startWorker(s, r, worker.Options{Filter: &events.Filter{Types: []string{"x"}}})
	t.await("the parking", func() bool { return len(t.parked(s)) == 2 && r.attemptsAt(5) == 1 })

	actor := events.System("privacy")
	t.ok(errorOf(s.EraseAll(t.ctx, events.EraseOptions{AssetIDs: []string{"a", "b", "c"}, AssetType: input("a", "x").AssetType, Actor: actor})))
	t.wantParked(s)
	close(fail)
	t.wantDeliveries(r, deliveries{"a": {7}, "b": {4, 8}, "c": {9}})
	equal(t, "stored errors", t.queryInt("SELECT count(error) FROM {p}event_backlog"), 0)
	t.ok(s.Verify(t.ctx))
}

func workersAreExported(t *fixture) {
	s, r := t.workerStore(t.Conn, events.Options{}), newReceiver()
	t.addTo(s, "a")
	t.workOff(s, r, worker.Options{})
	if file := t.export(t.prefix); !strings.Contains(file, `"version":1,"stores"`) {
		t.Fatalf("a worker that has caught up needs more than version 1:\n%s", file)
	}

	// Event 2 is parked, and 4 is waiting for its second attempt.
	r.failOn(2, 4)
	t.addTo(s, "aa")
	t.workOff(s, r, worker.Options{})
	t.addTo(s, "bc")
	w := t.startWorker(s, r, worker.Options{MaxAttempts: 2, RetryDelay: time.Hour})
	t.wantDeliveries(r, deliveries{"a": {1}, "c": {5}})
	w.stop()

	file := t.export(t.prefix)
	t.ok(errorOf(t.importCopy(t.db, strings.NewReader(file))))
	t.wantExport(t.copyPrefix(), file)
	imported := t.workerStore(t.Conn, events.Options{TablePrefix: t.copyPrefix()})
	equal(t, "the copy's parked events", fmt.Sprint(t.parked(imported)), fmt.Sprint(t.parked(s)))
	r.failOn()
	t.ok(worker.Retry(t.ctx, imported, workerName, 2))
	w = t.startWorker(imported, r, worker.Options{})
	t.wantDeliveries(r, deliveries{"a": {1, 2, 3}, "b": {4}, "c": {5}})
	t.awaitWorker(imported)
	w.stop()
	t.wantDeliveries(r, deliveries{"a": {1, 2, 3}, "b": {4}, "c": {5}})

	t.ok(s.Verify(t.ctx))
	for _, damage := range []struct{ sql, words string }{
		{"UPDATE {p}event_format SET version = 1", "the log has format 1"},
		{"UPDATE {p}event_backlog SET version = 9 WHERE error IS NOT NULL", "its parked event is missing"},
		{"UPDATE {p}event_workers SET through_id = 99", "its place, 99, is beyond the head"},
		{"DELETE FROM {p}event_workers", "its worker is missing"},
	} {
		t.exec(damage.sql)
		t.wantNaming(s.Verify(t.ctx), core.ErrDamaged, damage.words)
	}
}

func workerFiltersAndStartsAtEnd(t *fixture) {
	s, r := t.workerStore(t.Conn, events.Options{}), newReceiver(3)
	opts := worker.Options{StartAtEnd: true, Filter: &events.Filter{Types: []string{"x"}}}
	t.addTo(s, "ab")
	t.workOff(s, r, opts)

	// Only a new worker starts at the end. The filter also holds for what waits behind a parked event.
	t.add(s, slices.Concat(stream("a", "x", "y", "x", "y"), stream("b", "x", "y"))...)
	t.workOff(s, r, opts)
	t.ok(worker.Drop(t.ctx, s, workerName, 3))
	w := t.startWorker(s, r, opts)
	t.await("an empty backlog", func() bool { return t.queryInt("SELECT count(*) FROM {p}event_backlog") == 0 })
	w.stop()
	t.wantDeliveries(r, deliveries{"a": {5}, "b": {7}})
}

func workerIsReset(t *fixture) {
	s, r := t.workerStore(t.Conn, events.Options{}), newReceiver(1)
	t.addTo(s, "ab")
	w := t.startWorker(s, r, worker.Options{})
	t.awaitWorker(s)
	t.wantErr(s.ResetConsumer(t.ctx, workerName, 99), events.ErrNotFound)
	t.wantParked(s, 1)

	r.failOn(3)
	t.ok(s.ResetConsumer(t.ctx, workerName, 0))
	t.wantParked(s)
	t.wantDeliveries(r, deliveries{"a": {1}, "b": {2, 2}})

	t.addTo(s, "a")
	t.awaitWorker(s)
	t.wantParked(s, 3)
	t.ok(errorOf(s.DeleteConsumer(t.ctx, workerName)))
	t.wantParked(s)
	t.wantErr(w.wait(), events.ErrNotFound)
	equal(t, "rows left", t.queryInt("SELECT (SELECT count(*) FROM {p}event_workers) + (SELECT count(*) FROM {p}event_backlog)"), 0)
}

func workerNeedsMigration(t *fixture) {
	t.format1()
	opts := events.Options{NoCreate: true}
	s, eraser, r := t.workerStore(t.Conn, opts), t.storeOn(t.db, opts), newReceiver(1)
	t.addTo(s, "a")
	t.wantNaming(t.startWorker(s, r, worker.Options{}).wait(), core.ErrNeedsMigration, "daybook migrate")
	t.wantErr(errorOf(worker.Parked(t.ctx, s, workerName)), core.ErrNeedsMigration)
	t.wantConsumers(s)

	t.migrate()
	t.workOff(s, r, worker.Options{})
	t.wantParked(s, 1)
	// A store that was opened before the migration respects its tables too.
	t.ok(errorOf(eraser.Erase(t.ctx, "a", events.System("privacy"))))
	equal(t, "stored errors", t.queryInt("SELECT count(error) FROM {p}event_backlog"), 0)
}
