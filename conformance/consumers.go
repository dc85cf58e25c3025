package conformance

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

func init() {
	topic("consumers",
		testCase{"catches up in pages and resumes from its cursor", consumerResumes},
		testCase{"leaves the cursor where it was when the handler fails", consumerStopsOnFailure},
		testCase{"applies a page once when another copy gets there first", consumerLosesRace},
		testCase{"counts each event once with two copies running", consumerCopiesCountOnce},
		testCase{"drops the page in hand when it is reset or deleted", consumerIsReset},
		testCase{"starts over when it is reset while idle and ends when it is deleted", idleConsumerIsReset},
		testCase{"stays live and survives a lost reply", consumerStaysLive},
		testCase{"holds compaction back until it has passed", consumerHoldsCompaction},
	)
}

func ignorePage(context.Context, []events.Event) ([]driver.Statement, error) { return nil, nil }

// notePage is a handler that notes each event's ID, and so fails if it is applied twice.
func (t *fixture) notePage(_ context.Context, page []events.Event) ([]driver.Statement, error) {
	return generate(len(page), func(i int) driver.Statement { return t.note(page[i].ID) }), nil
}

// beforePage returns notePage with a step before it.
func (t *fixture) beforePage(step func(page []events.Event) error) events.Handler {
	return func(ctx context.Context, page []events.Event) ([]driver.Statement, error) {
		if err := step(page); err != nil {
			return nil, err
		}
		return t.notePage(ctx, page)
	}
}

func (t *fixture) wantHandled(s *events.Store, name string, handler events.Handler, opts events.ConsumeOptions, want int64) {
	t.Helper()
	handled, err := s.CatchUp(t.ctx, name, handler, opts)
	t.ok(err)
	equal(t, "events handled", handled, want)
}

// wantConsumers ignores when they were updated.
func (t *fixture) wantConsumers(s *events.Store, want ...events.Consumer) {
	t.Helper()
	got, err := s.Consumers(t.ctx)
	t.ok(err)
	for i := range got {
		got[i].UpdatedAt = time.Time{}
	}
	equal(t, "consumers", got, want)
}

// projectedStore opens a log of count events, beside an empty {p}notes.
func (t *fixture) projectedStore(count int) *events.Store {
	t.Helper()
	s := t.store()
	t.createNotes()
	t.add(s, slices.Repeat(stream("a", "x"), count)...)
	return s
}

func consumerResumes(t *fixture) {
	s := t.projectedStore(3)
	var pages [][]int64
	handler := t.beforePage(func(page []events.Event) error {
		pages = append(pages, ids(page))
		return nil
	})
	opts := events.ConsumeOptions{AssetID: "a", TypePrefix: "x", PageSize: 2}
	t.wantHandled(s, "c", handler, opts, 3)
	t.add(s, input("b", "x"), input("a", "x"), input("a", "y"))
	t.wantConsumers(s, events.Consumer{Name: "c", AfterID: 3, Lag: 3})

	t.wantHandled(t.storeOn(t.otherDB(), events.Options{}), "c", handler, opts, 1)
	equal(t, "pages", pages, [][]int64{{1, 2}, {3}, {5}})
	t.wantConsumers(s, events.Consumer{Name: "c", AfterID: 6})
	t.wantNotes(1, 2, 3, 5)
}

func consumerStopsOnFailure(t *fixture) {
	s := t.projectedStore(2)
	opts := events.ConsumeOptions{PageSize: 1}
	t.wantErr(s.Consume(t.ctx, "c", t.beforePage(func(page []events.Event) error {
		if page[0].ID == 2 {
			// The handler's error is final, whatever it says of itself.
			return errTransient
		}
		return nil
	}), opts), errInjected)
	for _, bad := range []driver.Statement{t.note(1), {SQL: "COMMIT"}} {
		err := s.Consume(t.ctx, "c", func(context.Context, []events.Event) ([]driver.Statement, error) {
			return []driver.Statement{t.note(2), bad}, nil
		}, opts)
		t.wantDefinite(err)
		t.wantNaming(err, driver.ErrRolledBack, `consumer "c", handling events 2 to 2`)
	}
	t.wantFailure(s, 1, 2, 2, "statement 2")
	t.wantNotes(1)
}

func consumerLosesRace(t *fixture) {
	s, other := t.projectedStore(2), t.storeOn(t.otherDB(), events.Options{})
	t.wantHandled(s, "c", t.beforePage(func([]events.Event) error {
		return errorOf(other.CatchUp(t.ctx, "c", t.notePage, events.ConsumeOptions{}))
	}), events.ConsumeOptions{}, 0)
	t.wantNotes(1, 2)
}

func consumerCopiesCountOnce(t *fixture) {
	const count = 12
	stores := []*events.Store{t.projectedStore(count), t.storeOn(t.otherDB(), events.Options{})}
	handled := make([]int64, len(stores))
	t.ok(errors.Join(atOnce(len(stores), func(i int) (err error) {
		handled[i], err = stores[i].CatchUp(t.ctx, "c", t.notePage, events.ConsumeOptions{PageSize: 3 + i})
		return err
	})...))
	equal(t, "events handled by both", handled[0]+handled[1], count)
	t.wantNotes(idRange(1, count)...)
}

func consumerIsReset(t *fixture) {
	s := t.projectedStore(3)
	t.wantErr(s.ResetConsumer(t.ctx, "c", 4), events.ErrNotFound)
	t.ok(s.ResetConsumer(t.ctx, "c", 1))

	// Even a reset to where the cursor already is drops the page.
	calls := 0
	t.wantHandled(s, "c", t.beforePage(func([]events.Event) error {
		if calls++; calls > 1 {
			return nil
		}
		return s.ResetConsumer(t.ctx, "c", 1)
	}), events.ConsumeOptions{}, 2)
	equal(t, "calls of the handler", calls, 2)

	var existed []bool
	remove := func([]events.Event) error {
		found, err := s.DeleteConsumer(t.ctx, "c")
		existed = append(existed, found)
		return err
	}
	t.ok(s.ResetConsumer(t.ctx, "c", 0))
	t.wantErr(s.Consume(t.ctx, "c", t.beforePage(remove), events.ConsumeOptions{PageSize: 1}), events.ErrNotFound)
	t.ok(remove(nil))
	equal(t, "existed", existed, []bool{true, false})
	t.wantNotes(2, 3)
}

func consumerStaysLive(t *fixture) {
	other, s := t.projectedStore(1), t.spiedStore()
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	// The first batch creates the consumer, the second stores its filter, and the third commits a page.
	s.batches.next(nil, nil, losingReply(errInjected))
	var seen []int64
	t.wantErr(s.Consume(ctx, "c", t.beforePage(func(page []events.Event) error {
		if seen = append(seen, ids(page)...); len(seen) == 3 {
			cancel()
			return nil
		}
		return t.tryAdd(other, input("a", "x"))
	}), events.ConsumeOptions{PollInterval: oftenPoll}), context.Canceled)
	equal(t, "IDs seen", seen, []int64{1, 2, 3})
	t.wantNotes(1, 2)
}

func consumerHoldsCompaction(t *fixture) {
	s := t.store()
	t.add(s, history("a", 4)...)
	t.ok(errors.Join(s.ResetConsumer(t.ctx, "slow", 1), s.ResetConsumer(t.ctx, "behind", 3), s.ResetConsumer(t.ctx, "past", 4)))
	opts := compactAll("snap")
	t.wantCompacted(s, opts, 1, 1, "behind", "slow")
	t.wantHandled(s, "slow", ignorePage, events.ConsumeOptions{}, 4)
	t.wantCompacted(s, opts, 2, 1, "behind")
	opts.IgnoreConsumers = true
	t.wantCompacted(s, opts, 1, 1)
	t.wantHandled(s, "behind", ignorePage, events.ConsumeOptions{}, 1)
}

func idleConsumerIsReset(t *fixture) {
	s, other := t.projectedStore(2), t.storeOn(t.otherDB(), events.Options{})
	consuming := t.background(func() error {
		return s.Consume(t.ctx, "c", t.notePage, events.ConsumeOptions{PollInterval: oftenPoll})
	})
	awaitNotes := func() {
		for t.queryInt("SELECT count(*) AS notes FROM {p}notes") < 2 {
			time.Sleep(oftenPoll)
		}
	}
	awaitNotes()
	t.exec("DELETE FROM {p}notes")
	t.ok(other.ResetConsumer(t.ctx, "c", 0))
	awaitNotes()
	t.ok(errorOf(other.DeleteConsumer(t.ctx, "c")))
	t.wantErr(consuming(), events.ErrNotFound)
}
