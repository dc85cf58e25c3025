package conformance

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

func init() {
	topic("group-commit",
		testCase{"sends waiting writes as one batch and acknowledges after it", groupsWaitingWrites},
		testCase{"decides as if the writes ran one by one", groupDecidesSerially},
		testCase{"spares the neighbours of a write that fails", groupSparesNeighboursOfFailure},
		testCase{"spares the neighbours of callers who give up", groupSparesNeighboursOfQuitters},
		testCase{"does not rerun a group whose outcome is unknown", groupInDoubtIsNotSplit},
		testCase{"keeps a group within the dialect's limits", groupStaysWithinLimits},
	)
}

// holdAppend holds a batch that appends one event, so that what is queued next forms a group.
func (t *fixture) holdAppend(s spied) (release func() error) {
	t.Helper()
	return t.holdBatch(s.spy, func() error { return t.tryAdd(s.Store, input("held", "x")) })
}

func (t *fixture) queueAppend(ctx context.Context, s *events.Store, in ...events.Input) (wait func() error) {
	t.Helper()
	return t.queue(ctx, func(ctx context.Context) error { return errorOf(s.AppendAll(ctx, in)) })
}

func groupsWaitingWrites(t *fixture) {
	s := t.spiedStore()
	second := t.storeOn(s.db, events.Options{})
	release := t.holdAppend(s)
	stored := make([]events.Event, 20)
	var acknowledged atomic.Int64
	waits := generate(len(stored), func(i int) func() error {
		return t.queue(t.ctx, func(ctx context.Context) (err error) {
			defer acknowledged.Add(1)
			stored[i], err = []*events.Store{s.Store, second}[i%2].Append(ctx, carrying(i, input(awkwardTexts[i%3], "x")))
			return err
		})
	})
	var early int64
	s.batches.next(followedBy(func() error {
		early = acknowledged.Load()
		return nil
	}))
	t.ok(errors.Join(release(), waitAll(waits...)))
	equal(t, "batches", s.batches.take(), 2)
	equal(t, "appends acknowledged before the batch was", early, 0)
	slices.SortFunc(stored, func(a, b events.Event) int { return int(a.ID - b.ID) })
	equal(t, "each caller's event", stored, t.wholeLog(s.Store)[1:])
}

func waitAll(waits ...func() error) error {
	return errors.Join(generate(len(waits), func(i int) error { return waits[i]() })...)
}

func groupDecidesSerially(t *fixture) {
	s := t.spiedStore()
	release := t.holdAppend(s)
	add := func(in ...events.Input) func() error { return t.queueAppend(t.ctx, s.Store, in...) }
	tag := func() func() error {
		return t.queue(t.ctx, func(ctx context.Context) error { return errorOf(s.CreateTag(ctx, tagInput("held", "t", 1))) })
	}
	// Whichever of two rivals goes first, the other is refused.
	loser := func(a, b func() error) error {
		if (a() == nil) == (b() == nil) {
			t.Fatalf("two rivals got %v and %v, want one to succeed", a(), b())
		}
		return errors.Join(a(), b())
	}
	version1, version2 := add(expecting(0, input("a", "x"))), add(expecting(0, input("a", "x")))
	same1, same2 := add(keyed("k", input("b", "x"))), add(keyed("k", input("b", "x")))
	reused1, reused2 := add(keyed("k", input("c", "x"))), add(keyed("k", input("c", "y")))
	doomed := add(keyed("j", input("b", "x")), expecting(9, input("d", "x")))
	others := []func() error{same1, same2, add(input("b", "x")), add(keyed("i", input("b", "x")), expecting(0, input("e", "x")))}
	tag1, tag2 := tag(), tag()

	t.ok(errors.Join(release(), waitAll(others...)))
	t.wantConflict(loser(version1, version2), "a", 0, 1)
	t.wantErr(loser(reused1, reused2), events.ErrKeyReused)
	t.wantConflict(doomed(), "d", 9, 0)
	_ = errorAs[*events.TagConflictError](t, loser(tag1, tag2))
	// The held batch and the group, and perhaps one attempt that assumed no refusal.
	if batches := s.batches.take(); batches > 3 {
		t.Fatalf("the refusals split the group: %d batches were sent", batches)
	}
	t.wantLog(s.Store, idRange(1, 7)...)
	equal(t, "versions of the shared asset", versions(t.list(s.Store, "b", 0)), []int64{1, 2, 3})
}

func groupSparesNeighboursOfFailure(t *fixture) {
	s := t.spiedStore()
	t.createNotes()
	heard := t.record(s.Store, "")
	commit := func(in events.Input, notes ...driver.Statement) func() error {
		return t.queue(t.ctx, func(ctx context.Context) error {
			return errorOf(s.db.Commit(ctx, s.StageAppend(in), core.StageSQL(notes...)))
		})
	}
	release := t.holdAppend(s)
	before := t.queueAppend(t.ctx, s.Store, input("a", "x"))
	failed := commit(input("a", "failed"), t.note(1), t.note(1))
	between := commit(input("a", "x"), t.note(2))
	refused := commit(expecting(9, input("b", "refused")), t.note(3))
	after := t.queueAppend(t.ctx, s.Store, input("a", "x"))

	t.ok(waitAll(release, before, between, after))
	t.wantDefinite(failed())
	t.wantConflict(refused(), "b", 9, 0)
	t.wantLog(s.Store, 1, 2, 3, 4)
	t.wantNotes(2)
	equal(t, "IDs heard", ids(heard.events()), idRange(1, 4))
}

func groupSparesNeighboursOfQuitters(t *fixture) {
	s := t.spiedStore()
	release := t.holdAppend(s)
	early, quitEarly := context.WithCancel(t.ctx)
	late, quitLate := context.WithCancel(t.ctx)
	defer quitLate()
	inFlight := t.queueAppend(late, s.Store, input("a", "quit in flight"))
	queued := t.queueAppend(early, s.Store, input("a", "quit in the queue"))
	stayed := t.queueAppend(t.ctx, s.Store, input("a", "stayed"))

	quitEarly()
	t.wantErr(queued(), context.Canceled)
	t.wantDefinite(queued())
	s.batches.next(func(_ context.Context, send func() error) error {
		quitLate()
		_ = inFlight()
		return send()
	})
	t.ok(waitAll(release, stayed))
	t.wantErr(inFlight(), core.ErrOutcomeUnknown)
	t.wantErr(inFlight(), context.Canceled)
	equal(t, "events stored", typesOf(t.list(s.Store, "a", 0)), []string{"quit in flight", "stayed"})
}

func typesOf(all []events.Event) []string {
	return generate(len(all), func(i int) string { return all[i].Type })
}

func groupInDoubtIsNotSplit(t *fixture) {
	s := t.spiedStore()
	release := t.holdAppend(s)
	plain1, plain2 := t.queueAppend(t.ctx, s.Store, input("a", "x")), t.queueAppend(t.ctx, s.Store, input("a", "x"))
	withKey := t.queueAppend(t.ctx, s.Store, keyed("k", input("a", "x")))
	s.batches.next(losingReply(errInjected))
	t.ok(waitAll(release, withKey))
	t.wantErr(plain1(), core.ErrOutcomeUnknown)
	t.wantErr(plain2(), core.ErrOutcomeUnknown)
	t.wantLog(s.Store, 1, 2, 3, 4)

	// Nor is a group split when the database is away.
	release = t.holdAppend(s)
	plain1, plain2 = t.queueAppend(t.ctx, s.Store, input("a", "x")), t.queueAppend(t.ctx, s.Store, input("a", "x"))
	s.batches.next(failing(driver.Mark(errInjected, driver.ErrRolledBack, driver.ErrUnavailable)))
	t.ok(release())
	t.wantErr(plain1(), errInjected)
	t.wantErr(plain2(), errInjected)
}

func groupStaysWithinLimits(t *fixture) {
	conn, db := t.limitedDB(driver.Limits{BatchStatements: 20, BatchBytes: 40_000})
	s := spied{t.storeOn(db, events.Options{}), conn, db}
	release := t.holdAppend(s)
	waits := generate(8, func(i int) func() error {
		return t.queueAppend(t.ctx, s.Store, keyed(awkwardTexts[i], padded(5000, input("a", "x"))))
	})
	t.ok(waitAll(append([]func() error{release}, waits...)...))
	t.wantLog(s.Store, idRange(1, 9)...)
}
