package conformance

import (
	"errors"
	"fmt"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
)

func init() {
	topic("conditions",
		testCase{"hold a stream that is read but not written", expectHoldsStream},
		testCase{"hold a whole query", expectNoneHoldsQuery},
		testCase{"let one of several racers take a name", expectNoneHasOneWinner},
		testCase{"let one of two writers change what the other has read", expectPreventsWriteSkew},
		testCase{"do not stop a replay", conditionsYieldToReplay},
	)
	topic("append",
		testCase{"keeps an event's own time", keepsOwnTime},
		testCase{"finds an event by its key", findsByKey},
	)
}

func expectHoldsStream(t *fixture) {
	s := t.store()
	t.add(s, stream("price", "x", "x")...)
	order := s.StageAppend(input("order", "x"))
	with := func(condition core.Write) error { return errorOf(t.db.Commit(t.ctx, order, condition)) }

	err := with(s.StageExpect("price", 1))
	t.wantConflict(err, "price", 1, 2)
	t.wantErr(err, events.ErrConflict)
	t.wantConflict(with(s.StageExpect("order", 0)), "order", 0, 1)
	t.wantNaming(with(s.StageExpect("", 0)), events.ErrInvalidInput, "asset ID")
	t.wantNaming(with(s.StageExpect("price", -1)), events.ErrInvalidInput, "version")
	t.wantLog(s, 1, 2)

	t.commitNew(t.db, s.StageExpect("price", 2), s.StageExpect("order", 0), order)
	t.commitNew(t.db, s.StageExpect("nobody", 0))
	t.wantLog(s, 1, 2, 3)
}

func takingName(userID, name string) (events.Input, events.Filter) {
	in := input(userID, "name.taken")
	in.Metadata = map[string]string{"name": name}
	return in, events.Filter{Types: []string{in.Type}, Metadata: in.Metadata}
}

func expectNoneHoldsQuery(t *fixture) {
	s := t.store()
	first, nameTaken := takingName("user-1", "north")
	other, _ := takingName("user-2", "south")
	t.add(s, input("a", "x"), first, other)
	next := s.StageAppend(input("a", "x"))
	with := func(condition core.Write) error { return errorOf(t.db.Commit(t.ctx, condition, next)) }

	t.wantNaming(with(s.StageExpectNone(nameTaken, 1)), events.ErrConflict, "event 2")
	t.wantErr(with(s.StageExpectNone(events.Filter{}, 2)), events.ErrConflict)
	t.wantNaming(with(s.StageExpectNone(events.Filter{Types: []string{""}}, 0)), events.ErrInvalidInput, "Filter.Types")
	t.wantNaming(with(s.StageExpectNone(nameTaken, -1)), events.ErrInvalidInput, "afterID")
	t.wantErr(errorOf(t.db.Commit(t.ctx, s.StageAppend(first), s.StageExpectNone(nameTaken, 3))), events.ErrConflict)
	t.wantLog(s, 1, 2, 3)

	t.ok(with(s.StageExpectNone(nameTaken, 2)))
	t.wantLog(s, 1, 2, 3, 4)
}

// countWinners returns how many of errs are nil. The others must be conflicts.
func (t *fixture) countWinners(errs []error) (winners int) {
	t.Helper()
	for _, err := range errs {
		if err == nil {
			winners++
		} else if !errors.Is(err, events.ErrConflict) {
			t.ok(err)
		}
	}
	return winners
}

func expectNoneHasOneWinner(t *fixture) {
	dbs := []*core.DB{t.db, t.otherDB()}
	stores := generate(len(dbs), func(i int) *events.Store { return t.storeOn(dbs[i], events.Options{}) })
	errs := atOnce(8, func(i int) error {
		s := stores[i%2]
		in, nameTaken := takingName(fmt.Sprint("user-", i), "north")
		return errorOf(dbs[i%2].Commit(t.ctx, s.StageExpectNone(nameTaken, 0), s.StageAppend(in)))
	})
	equal(t, "winners", t.countWinners(errs), 1)
	t.wantLog(stores[0], 1)
}

// The two streams are in different logs, so only the condition's own lock keeps the writers apart.
func expectPreventsWriteSkew(t *fixture) {
	dbs := []*core.DB{t.db, t.otherDB()}
	prefixes := []string{t.prefix, t.prefix + "b_"}
	written := generate(2, func(i int) *events.Store { return t.storeOn(dbs[i], events.Options{TablePrefix: prefixes[i]}) })
	read := generate(2, func(i int) *events.Store { return t.storeOn(dbs[i], events.Options{TablePrefix: prefixes[1-i]}) })
	for round := range 5 {
		asset := fmt.Sprint("shift-", round)
		errs := atOnce(2, func(i int) error {
			return errorOf(dbs[i].Commit(t.ctx, read[i].StageExpect(asset, 0), written[i].StageAppend(input(asset, "left"))))
		})
		equal(t, "winners", t.countWinners(errs), 1)
	}
}

func conditionsYieldToReplay(t *fixture) {
	s := t.store()
	in, nameTaken := takingName("user-1", "north")
	parts := []core.Write{s.StageExpect("user-1", 0), s.StageExpectNone(nameTaken, 0), s.StageAppend(keyed("k", in))}
	t.commitNew(t.db, parts...)
	t.commitReplay(t.db, parts...)
	t.wantLog(s, 1)
}

func happenedAt(at time.Time, in events.Input) events.Input {
	in.At = at
	return in
}

func keepsOwnTime(t *fixture) {
	s := t.store()
	at := time.Date(1969, 7, 20, 22, 17, 40, 123_999_999, time.FixedZone("", 2*3600))
	want := time.Date(1969, 7, 20, 20, 17, 40, 123_000_000, time.UTC)
	staged := s.StageAppend(happenedAt(at, input("a", "x")))
	t.commitNew(t.db, staged)
	stored := []events.Event{
		staged.Result(),
		t.addOne(s, happenedAt(at, input("a", "x"))),
		t.addOne(s, happenedAt(at, keyed("k", input("a", "x")))),
	}
	for _, e := range stored {
		equal(t, "time", e.CreatedAt, want)
	}
	equal(t, "the log", t.wholeLog(s), stored)
	equal(t, "a replay without the time", t.addOne(s, keyed("k", input("a", "x"))), stored[2])

	tooLate := time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)
	t.wantNaming(t.tryAdd(s, happenedAt(tooLate, input("a", "x"))), events.ErrInvalidInput, "At")
	t.ok(s.Verify(t.ctx))
}

func findsByKey(t *fixture) {
	s := t.store()
	want := t.add(s, keyed("k", input("a", "x")), input("a", "checkpoint"))[0]
	got, err := s.GetByKey(t.ctx, "a", "k")
	t.ok(err)
	equal(t, "the event", got, want)
	t.wantErr(errorOf(s.GetByKey(t.ctx, "b", "k")), events.ErrNotFound)
	t.wantErr(errorOf(s.GetByKey(t.ctx, "a", "")), events.ErrInvalidInput)

	t.ok(errorOf(s.Compact(t.ctx, events.CompactOptions{AssetID: "a", CheckpointTypes: []string{"checkpoint"}})))
	want.AssetType, want.Type, want.Data = "", "", nil
	got, err = s.GetByKey(t.ctx, "a", "k")
	t.ok(err)
	equal(t, "the compacted event", got, want)
}
