package conformance

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/daybook/daybook/core/aggregate"
	"github.com/daybook/daybook/core/events"
)

func init() {
	topic("aggregate",
		testCase{"decides again after a conflict", aggregateDecidesAgain},
		testCase{"loads from a snapshot after compaction and starts afresh after erasing", aggregateSurvivesRemoval},
		testCase{"gives a repeated command its first answer", aggregateAnswersOnce},
	)
}

// tallies returns a repository whose state is the sum of its events' data.
func (t *fixture) tallies(s *events.Store, snapshotEvery int) *aggregate.Repository[int] {
	t.Helper()
	r, err := aggregate.New(s, aggregate.Options[int]{AssetType: "tally", SnapshotEvery: snapshotEvery, Apply: func(sum int, e events.Event) (int, error) {
		n, err := strconv.Atoi(string(e.Data))
		return sum + n, err
	}})
	t.ok(err)
	return r
}

// adding is a command that adds numbers to a tally, unless that has reached a limit.
func adding(limit int, numbers ...int) func(int) ([]events.Input, error) {
	return func(sum int) ([]events.Input, error) {
		if sum >= limit {
			return nil, errInjected
		}
		return generate(len(numbers), func(i int) events.Input {
			return events.Input{Type: "added", Data: numbers[i], Actor: events.User("u1")}
		}), nil
	}
}

func (t *fixture) wantTally(r *aggregate.Repository[int], want int) (version int64) {
	t.Helper()
	sum, version, err := r.Load(t.ctx, "a")
	t.ok(err)
	equal(t, "tally", sum, want)
	return version
}

func aggregateDecidesAgain(t *fixture) {
	const commands, limit = 6, 4
	stores := t.twoStores()
	sums := make([]int, commands)
	errs := atOnce(commands, func(i int) (err error) {
		sums[i], _, err = t.tallies(stores[i%2], 3).Update(t.ctx, "a", adding(limit, 1))
		return err
	})
	for i, err := range errs {
		if err != nil && !errors.Is(err, errInjected) {
			t.Fatalf("command %d: %v", i, err)
		}
	}
	slices.Sort(sums)
	equal(t, "the commands' answers", sums, []int{0, 0, 1, 2, 3, 4})
	t.wantTally(t.tallies(stores[0], 0), limit)
}

func aggregateSurvivesRemoval(t *fixture) {
	s := t.spiedStore()
	r := t.tallies(s.Store, 3)
	for range 2 {
		_, _, err := r.Update(t.ctx, "a", adding(100, 1, 2))
		t.ok(err)
	}
	_, _, err := r.Update(t.ctx, "a", adding(100, 10))
	t.ok(err)
	t.wantCompacted(s.Store, compactAll(events.SnapshotType), 4, 1)
	s.reads.take()
	equal(t, "version", t.wantTally(r, 16), 6)
	equal(t, "reads of a load", s.reads.take(), 1)

	t.ok(errorOf(s.Erase(t.ctx, "tally/a", events.User("u1"))))
	equal(t, "version after erasing", t.wantTally(r, 0), 7)
	sum, stored, err := r.Update(t.ctx, "a", adding(100, 5))
	t.ok(err)
	equal(t, "answer after erasing", fmt.Sprint(sum, versions(stored)), "5 [8]")

	// A compaction up to an event that is no snapshot leaves too little.
	t.wantCompacted(s.Store, compactAll("added"), 1, 1)
	_, _, err = r.Load(t.ctx, "a")
	t.wantNaming(err, aggregate.ErrHistoryGone, "version 7")
}

func aggregateAnswersOnce(t *fixture) {
	s := t.store()
	r := t.tallies(s, 5)
	_, first, err := r.UpdateOnce(t.ctx, "a", "k", adding(1, 1, 2, 3))
	t.ok(err)
	_, _, err = r.UpdateOnce(t.ctx, "a", "other", adding(100, 10, 20))
	t.ok(err)

	// Decided again, the command would now be refused.
	sum, again, err := r.UpdateOnce(t.ctx, "a", "k", adding(1, 1, 2, 3))
	t.ok(err)
	equal(t, "repeated sum", sum, 6)
	equal(t, "repeated events", again, first)

	t.wantCompacted(s, compactAll(events.SnapshotType), 5, 1)
	sum, again, err = r.UpdateOnce(t.ctx, "a", "k", adding(1, 1, 2, 3))
	t.ok(err)
	equal(t, "sum once the history is gone", sum, 36)
	equal(t, "IDs once the history is gone", ids(again), ids(first))
}
