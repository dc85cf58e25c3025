package conformance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

func init() {
	topic("consumers",
		testCase{"can be waited for", consumerIsAwaited},
		testCase{"lists its failure and narrows it to one event", consumerListsFailure},
		testCase{"loses an error that may quote erased events", consumerErrorIsErased},
		testCase{"refuses a changed filter until it is reset", consumerKeepsFilter},
		testCase{"keeps its filter and failure through an export", consumerStateIsExported},
		testCase{"is rebuilt in one commit", consumerIsRebuilt},
		testCase{"can refuse a rebuild on compacted history", rebuildRefusesCompacted},
		testCase{"gets the tombstone of a stream that asset types shared", consumerGetsSharedTombstone},
		testCase{"runs on format 1 and keeps state once that is migrated", consumerRunsOnFormat1},
	)
}

// failingOn returns notePage, except for a page that holds an ID.
func (t *fixture) failingOn(id int64) events.Handler {
	return t.beforePage(func(page []events.Event) error {
		if slices.Contains(ids(page), id) {
			return fmt.Errorf("%w: \x00\xff %s", errInjected, strings.Repeat("é", 40_000))
		}
		return nil
	})
}

// wantFailure checks the log's only consumer.
func (t *fixture) wantFailure(s *events.Store, afterID, fromID, toID int64, words string) {
	t.Helper()
	all, err := s.Consumers(t.ctx)
	t.ok(err)
	c := all[0]
	equal(t, "the cursor and the failed events", []int64{c.AfterID, c.FailedFromID, c.FailedToID}, []int64{afterID, fromID, toID})
	if !strings.Contains(c.LastError, words) || c.FailedAt.IsZero() {
		t.Fatalf("got the error %.200q at %v, want one with %q", c.LastError, c.FailedAt, words)
	}
}

func consumerIsAwaited(t *fixture) {
	s, other := t.projectedStore(2), t.storeOn(t.otherDB(), events.Options{})
	waiting := t.background(func() error { return other.WaitConsumer(t.ctx, "c", 2) })
	t.wantHandled(s, "c", t.notePage, events.ConsumeOptions{}, 2)
	t.ok(waiting())

	// What the consumer has not passed is waited for until the context ends.
	ctx, cancel := context.WithTimeout(t.ctx, 50*time.Millisecond)
	defer cancel()
	t.wantErr(other.WaitConsumer(ctx, "c", 3), context.DeadlineExceeded)

	consuming := t.background(func() error { return s.Consume(t.ctx, "c", t.notePage, events.ConsumeOptions{}) })
	t.ok(other.WaitConsumer(t.ctx, "c", t.addOne(s, input("a", "x")).ID))
	t.wantNotes(1, 2, 3)

	spied := t.spiedStore()
	spied.reads.next(followedBy(func() error { return errorOf(s.DeleteConsumer(t.ctx, "c")) }))
	t.wantErr(spied.WaitConsumer(t.ctx, "c", 4), events.ErrNotFound)
	t.wantErr(consuming(), events.ErrNotFound)
	t.wantErr(s.WaitConsumer(t.ctx, "c", -1), events.ErrInvalidInput)
}

func consumerListsFailure(t *fixture) {
	s, opts := t.projectedStore(7), events.ConsumeOptions{}
	t.wantErr(s.Consume(t.ctx, "c", t.failingOn(5), opts), errInjected)
	t.wantFailure(s, 0, 1, 7, errInjected.Error())
	t.wantNotes()
	t.wantNaming(s.Consume(t.ctx, "c", t.failingOn(5), opts), errInjected, "events 5 to 5")
	t.wantFailure(s, 4, 5, 5, errInjected.Error())
	t.wantNotes(1, 2, 3, 4)

	func() {
		defer func() { equal(t, "panic", recover(), any("oops")) }()
		_, _ = s.CatchUp(t.ctx, "c", t.beforePage(func([]events.Event) error { panic("oops") }), opts)
	}()
	t.wantFailure(s, 4, 5, 7, "panic: oops")

	t.wantHandled(s, "c", t.notePage, opts, 3)
	t.wantConsumers(s, events.Consumer{Name: "c", AfterID: 7})
	equal(t, "failures stored", t.queryInt("SELECT count(*) AS stored FROM {p}event_consumer_failures"), 0)
}

func consumerErrorIsErased(t *fixture) {
	s := t.unscrubbedStore(func() error { return nil })
	t.add(s, input("a", "x"), input("b", "x"), input("c", "x"))
	erase := func(assetID string) error { return errorOf(s.Erase(t.ctx, assetID, events.User("u1"))) }
	errSecret := errors.New("a secret")
	opts := events.ConsumeOptions{PageSize: 1}
	t.wantErr(s.Consume(t.ctx, "c", t.beforePage(func([]events.Event) error { return errSecret }), opts), errSecret)
	t.ok(erase("c"))
	t.wantFailure(s, 0, 1, 1, "a secret")
	t.ok(erase("a"))
	t.wantFailure(s, 0, 1, 1, "erased")

	// The erasure may also come while the handler has the event.
	t.wantErr(s.Consume(t.ctx, "c", t.beforePage(func([]events.Event) error { return errors.Join(erase("b"), errSecret) }), opts), errSecret)
	t.wantFailure(s, 0, 2, 2, "erased")

	// Or after a compaction that did not wait for the consumer has taken the event.
	first := t.add(s, stream("d", "x", "saved")...)[0].ID
	t.ok(s.ResetConsumer(t.ctx, "c", first-1))
	t.wantErr(s.Consume(t.ctx, "c", t.beforePage(func([]events.Event) error { return errSecret }), opts), errSecret)
	t.ok(errorOf(s.Compact(t.ctx, events.CompactOptions{AssetID: "d", CheckpointTypes: []string{"saved"}, IgnoreConsumers: true})))
	t.ok(erase("d"))
	t.wantFailure(s, first-1, first, first, "erased")
}

func consumerKeepsFilter(t *fixture) {
	s := t.store()
	t.add(s, stream("a", "x", "y")...)
	types := func(names ...string) events.ConsumeOptions {
		return events.ConsumeOptions{Filter: &events.Filter{Types: names}}
	}
	t.wantHandled(s, "c", ignorePage, types("x", "z"), 1)
	t.wantHandled(s, "c", ignorePage, types("z", "x", "x"), 0)
	for _, changed := range []events.ConsumeOptions{{}, {TypePrefix: "x"}, types("x", "y")} {
		t.wantNaming(errorOf(s.CatchUp(t.ctx, "c", ignorePage, changed)), events.ErrFilterChanged, `{"types":["x","z"]}`)
	}
	t.wantErr(s.Consume(t.ctx, "c", ignorePage, types("y")), events.ErrFilterChanged)

	// Without a Filter, the rest may change.
	t.wantHandled(s, "plain", ignorePage, events.ConsumeOptions{TypePrefix: "x"}, 1)
	t.wantHandled(s, "plain", ignorePage, events.ConsumeOptions{TypePrefix: "y"}, 0)
	t.wantNaming(errorOf(s.CatchUp(t.ctx, "plain", ignorePage, types("y"))), events.ErrFilterChanged, `{"typePrefix":"y"}`)

	t.ok(s.ResetConsumer(t.ctx, "c", 1))
	t.wantHandled(s, "c", ignorePage, types("y"), 1)
	// Older code deletes only the cursor.
	t.exec("DELETE FROM {p}event_consumers")
	t.wantHandled(s, "c", ignorePage, events.ConsumeOptions{}, 2)
}

func consumerStateIsExported(t *fixture) {
	s, opts := t.projectedStore(2), events.ConsumeOptions{Filter: &events.Filter{Types: []string{"x"}}}
	t.wantErr(s.Consume(t.ctx, "c", t.failingOn(1), opts), errInjected)
	var file bytes.Buffer
	t.ok(errors.Join(s.Verify(t.ctx), s.Export(t.ctx, &file)))
	target := events.Options{TablePrefix: t.prefix + "copy_"}
	t.ok(errorOf(events.Import(t.ctx, t.db, &file, target)))
	copied := t.storeOn(t.db, target)
	t.wantFailure(copied, 0, 1, 2, errInjected.Error())
	t.wantErr(errorOf(copied.CatchUp(t.ctx, "c", ignorePage, events.ConsumeOptions{})), events.ErrFilterChanged)
	t.wantHandled(copied, "c", ignorePage, opts, 2)
}

func consumerIsRebuilt(t *fixture) {
	s := t.projectedStore(2)
	t.wantHandled(s, "c", t.notePage, events.ConsumeOptions{}, 2)
	empty := t.statement("DELETE FROM {p}notes")
	t.wantDefinite(s.RebuildConsumer(t.ctx, "c", events.RebuildOptions{Statements: []driver.Statement{empty, t.note(1), t.note(1)}}))
	t.wantConsumers(s, events.Consumer{Name: "c", AfterID: 2})
	t.wantNotes(1, 2)

	// A running copy drops the page in hand, and starts over.
	t.add(s, input("a", "x"))
	t.wantHandled(s, "c", t.beforePage(func(page []events.Event) error {
		if page[0].ID == 1 {
			return nil
		}
		return s.RebuildConsumer(t.ctx, "c", events.RebuildOptions{Statements: []driver.Statement{empty}})
	}), events.ConsumeOptions{}, 3)
	t.wantNotes(1, 2, 3)
}

func rebuildRefusesCompacted(t *fixture) {
	s := t.projectedStore(1)
	t.add(s, input("erased", "x"), ofType("person", input("erased", "x")), input("again", "x"))
	erase := events.EraseOptions{AssetIDs: []string{"erased"}, Actor: events.User("u1"), SkipScrub: true}
	t.ok(errorOf(s.EraseAll(t.ctx, erase)))
	erase.AssetIDs, erase.AssetType = []string{"again"}, "thing"
	t.ok(errorOf(s.EraseAll(t.ctx, erase)))
	t.add(s, input("erased", "x"), ofType("doc", input("d", "edit")), ofType("doc", input("d", "snap")))

	opts := events.RebuildOptions{RefuseCompacted: true, Statements: []driver.Statement{t.statement("DELETE FROM {p}notes")}}
	t.ok(s.RebuildConsumer(t.ctx, "c", opts))
	t.wantHandled(s, "c", t.notePage, events.ConsumeOptions{}, 6)
	t.wantCompacted(s, compactAll("snap"), 1, 1)
	t.wantErr(s.RebuildConsumer(t.ctx, "c", opts), events.ErrHistoryCompacted)
	opts.AssetTypes = []string{"doc"}
	t.wantErr(s.RebuildConsumer(t.ctx, "c", opts), events.ErrHistoryCompacted)
	t.wantConsumers(s, events.Consumer{Name: "c", AfterID: 9})
	t.wantNotes(1, 5, 6, 7, 8, 9)

	opts.AssetTypes = []string{"thing"}
	t.ok(s.RebuildConsumer(t.ctx, "c", opts))
	t.wantNotes()
}

func consumerGetsSharedTombstone(t *fixture) {
	s := t.store()
	t.add(s, ofType("customer", input("7", "x")), ofType("invoice", input("7", "x")), ofType("invoice", input("8", "x")))
	// The second tombstone takes the first one's place, and must stand for as much.
	for range 2 {
		t.ok(errorOf(s.EraseAll(t.ctx, events.EraseOptions{AssetIDs: []string{"7", "8"}, Actor: events.User("u1"), SkipScrub: true})))
	}
	t.createNotes()
	t.wantHandled(s, "c", t.notePage, events.ConsumeOptions{Filter: &events.Filter{AssetTypes: []string{"customer"}}}, 1)
	t.wantNotes(6)
	t.ok(s.Verify(t.ctx))
}

func consumerRunsOnFormat1(t *fixture) {
	t.format1()
	s := t.storeOn(t.db, events.Options{NoCreate: true})
	t.createNotes()
	t.add(s, stream("a", "x", "x")...)
	t.wantErr(s.Consume(t.ctx, "c", t.failingOn(2), events.ConsumeOptions{TypePrefix: "x"}), errInjected)
	t.wantConsumers(s, events.Consumer{Name: "c", Lag: 2})
	t.wantHandled(s, "c", ignorePage, events.ConsumeOptions{}, 2)
	t.ok(errors.Join(s.RebuildConsumer(t.ctx, "c", events.RebuildOptions{}), s.ResetConsumer(t.ctx, "c", 1), s.WaitConsumer(t.ctx, "c", 1)))
	t.ok(errorOf(s.EraseAll(t.ctx, events.EraseOptions{AssetIDs: []string{"b"}, Actor: events.User("u1"), SkipScrub: true})))

	t.migrate()
	t.wantErr(s.Consume(t.ctx, "c", t.failingOn(2), events.ConsumeOptions{}), errInjected)
	t.wantFailure(s, 1, 2, 2, errInjected.Error())
}
