package conformance

import (
	"context"
	"encoding/json"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

func init() {
	topic("erase",
		testCase{"leaves a tombstone in place of one asset's events and tags and keys", eraseLeavesTombstone},
		testCase{"says when the events are gone but not scrubbed", eraseReportsFailedScrub},
		testCase{"makes a long read start again", eraseRestartsRead},
	)
}

// unscrubbedStore opens the log with scrub in place of the dialect's, which may work on the whole database.
func (t *fixture) unscrubbedStore(scrub func() error) *events.Store {
	t.Helper()
	dialect := t.Dialect
	dialect.Scrub = func(context.Context, driver.Executor, []string) error { return scrub() }
	return t.storeOn(t.dbIn(dialect), events.Options{})
}

func eraseLeavesTombstone(t *fixture) {
	s := t.store()
	secret, bystander := keyed("k", input("a", "x")), keyed("k", input("A", "x"))
	secret.Metadata = map[string]string{"email": "someone@example.com"}
	stored := t.add(s, secret, bystander, input("a", "x"))
	t.tag(s, "a", "t", 1)
	kept := t.tag(s, "A", "t", 1)
	t.ok(s.ResetConsumer(t.ctx, "slow", 0))
	heard := t.record(s, "")
	f := t.follow(t.ctx, s, events.FollowOptions{AfterID: 2, AssetID: "a", PollInterval: neverPoll})
	f.want(3)

	t.wantErr(errorOf(s.Erase(t.ctx, "unknown", events.User("u1"))), events.ErrNotFound)
	report, err := s.Erase(t.ctx, "a", events.System("privacy"))
	t.ok(err)
	equal(t, "report", report, events.EraseReport{Removed: 2, Tombstone: events.Event{
		ID: 4, Version: 3, AssetType: "thing", AssetID: "a", Type: events.TombstoneType,
		Data: json.RawMessage("{}"), Actor: events.System("privacy"), CreatedAt: report.Tombstone.CreatedAt,
	}})
	equal(t, "the log", t.wholeLog(s), []events.Event{stored[1], report.Tombstone})
	equal(t, "tags", t.listTags(s, ""), []events.Tag{kept})
	equal(t, "events heard", heard.events(), []events.Event{report.Tombstone})
	f.want(4)

	equal(t, "the other asset's key", t.addOne(s, bystander), stored[1])
	next := t.addOne(s, expecting(3, secret))
	equal(t, "ID and version under an erased key", []int64{next.ID, next.Version}, []int64{5, 4})
}

func eraseReportsFailedScrub(t *fixture) {
	failure := errInjected
	s := t.unscrubbedStore(func() error { return failure })
	t.addOne(s, input("a", "x"))
	report, err := s.Erase(t.ctx, "a", events.User("u1"))
	t.wantErr(err, events.ErrScrubIncomplete)
	t.wantErr(err, errInjected)
	equal(t, "the log", t.wholeLog(s), []events.Event{report.Tombstone})
	failure = nil
	t.ok(s.Scrub(t.ctx))
}

func eraseRestartsRead(t *fixture) {
	s, other := t.spiedStore(), t.unscrubbedStore(func() error { return nil })
	t.add(other, input("a", "x"), padded(pageBreaking, input("a", "x")))
	s.reads.next(followedBy(func() error { return errorOf(other.Erase(t.ctx, "a", events.User("u1"))) }))
	equal(t, "types", typesOf(t.list(s.Store, "a", 0)), []string{events.TombstoneType})
}
