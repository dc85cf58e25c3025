package conformance

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/worker"
	"github.com/daybook/daybook/driver"
)

func init() {
	topic("rewind",
		testCase{"ends followers whose events were replaced", rewindEndsFollowers},
		testCase{"is not mistaken for compaction or erasing", removalIsNoRewind},
		testCase{"is found by the fingerprint of a user's own cursor", fingerprintFindsRewind},
		testCase{"makes a consumer read its page again", consumerRereadsAfterRewind},
		testCase{"makes a worker read again", workerRereadsAfterRewind},
		testCase{"hides no later event from listeners", listenersHearAfterRewind},
		testCase{"leaves nothing to wait for", waitIDOnPrimary},
	)
}

// stillStore opens the case's log with a clock that stands still, so that times tell no two events apart.
func (t *fixture) stillStore() *events.Store {
	return t.storeOn(t.db, events.Options{Clock: func() time.Time { return sampleTime }})
}

// replaceData does in one step what a restore and new appends do: other events get the IDs from fromID on.
func (t *fixture) replaceData(fromID int64) {
	t.Helper()
	t.exec(`UPDATE {p}events SET data = '"é"', size = 4 WHERE id >= CAST(? AS BIGINT)`, fromID)
}

func rewindEndsFollowers(t *fixture) {
	s := t.stillStore()
	t.add(s, input("a", "x"), input("a", "x"), input("b", "y"))
	var followers []follower
	for _, opts := range []events.FollowOptions{{}, {}, {AssetID: "a"}, {Filter: &events.Filter{Types: []string{"x"}}}} {
		opts.PollInterval = oftenPoll
		f := t.follow(t.ctx, s, opts)
		f.want(1, 2)
		followers = append(followers, f)
	}
	followers[0].want(3)
	followers[1].want(3)

	// The last event is the same again, as after an append that was sent twice.
	t.exec(`UPDATE {p}events SET data = '"é"', size = 4 WHERE id = 2`)
	t.add(s, input("a", "x"))
	for _, f := range followers {
		f.wantEnd(events.ErrRewound)
	}

	// A follower that has been given nothing is misled too, if an event that it passed over is replaced by one it wants.
	f := t.follow(t.ctx, s, events.FollowOptions{AfterID: 3, AssetID: "c", PollInterval: oftenPoll})
	t.add(s, input("c", "x"), input("b", "x"))
	f.want(5)
	t.exec(`UPDATE {p}events SET asset_id = 'c' WHERE id = 6`)
	f.wantEnd(events.ErrRewound)
}

func removalIsNoRewind(t *fixture) {
	s := t.store()
	long := carrying(strings.Repeat("é😀", 200), input(strings.Repeat("ü", 120)+"a", "x"))
	t.add(s, input("a", "x"), input("b", "x"), long)
	f := t.follow(t.ctx, s, events.FollowOptions{PollInterval: oftenPoll})
	f.want(1, 2, 3)
	t.add(s, input("a", "saved"))
	f.want(4)
	t.ok(errorOf(s.Compact(t.ctx, events.CompactOptions{AssetID: "a", CheckpointTypes: []string{"saved"}})))
	t.ok(errorOf(s.EraseAll(t.ctx, events.EraseOptions{AssetIDs: []string{"b"}, Actor: events.User("u"), SkipScrub: true})))
	t.add(s, input("a", "x"))
	f.want(5, 6)
}

func fingerprintFindsRewind(t *fixture) {
	s := t.stillStore()
	stored := t.add(s, stream("a", "x", "x", "saved")...)
	after := func(e events.Event) events.FollowOptions {
		return events.FollowOptions{AfterID: e.ID, AfterFingerprint: e.Fingerprint(), PollInterval: oftenPoll}
	}
	refusal := func(opts events.FollowOptions) error { return errorOf(gather(s.Follow(t.ctx, opts))) }
	t.follow(t.ctx, s, after(stored[1])).want(3)

	t.replaceData(2)
	t.wantNaming(refusal(after(stored[1])), events.ErrRewound, "ID 2")
	t.wantErr(refusal(after(events.Event{ID: 9})), events.ErrRewound)
	t.wantNaming(refusal(events.FollowOptions{AfterID: 1, AfterFingerprint: "1"}), events.ErrInvalidInput, "AfterFingerprint")

	t.ok(errorOf(s.Compact(t.ctx, events.CompactOptions{AssetID: "a", CheckpointTypes: []string{"saved"}})))
	t.follow(t.ctx, s, after(stored[0])).want(3)
}

func consumerRereadsAfterRewind(t *fixture) {
	s := t.stillStore()
	t.createNotes()
	t.add(s, carrying(1, input("a", "x")), carrying(2, input("a", "x")))
	var pages []string
	_, err := s.CatchUp(t.ctx, "c", func(_ context.Context, page []events.Event) ([]driver.Statement, error) {
		pages = append(pages, fmt.Sprintf("%s %s", page[0].Data, page[1].Data))
		t.replaceData(2)
		return []driver.Statement{t.note(int64(len(pages)))}, nil
	}, events.ConsumeOptions{})
	t.ok(err)
	equal(t, "pages", pages, []string{`1 2`, `1 "é"`})
	t.wantNotes(2)

	// The handler's own error ends the run, even if it tells of another log's rewind.
	_, err = s.CatchUp(t.ctx, "d", func(context.Context, []events.Event) ([]driver.Statement, error) {
		return nil, events.ErrRewound
	}, events.ConsumeOptions{})
	t.wantErr(err, events.ErrRewound)
}

func workerRereadsAfterRewind(t *fixture) {
	s := t.stillStore()
	t.add(s, carrying(1, input("a", "x")))
	running, stop := context.WithCancel(t.ctx)
	defer stop()
	handled := make(chan string, 100)
	rewind := sync.OnceValue(func() error {
		return errorOf(t.db.Execute(t.ctx, t.statement(`UPDATE {p}events SET data = '2'`)))
	})
	wait := t.background(func() error {
		return worker.Run(running, s, "w", func(_ context.Context, e events.Event) error {
			handled <- string(e.Data)
			return rewind()
		}, worker.Options{})
	})
	equal(t, "first delivery", receive(t, "the event", handled), "1")
	equal(t, "second delivery", receive(t, "the event that replaced it", handled), "2")
	stop()
	t.wantErr(wait(), context.Canceled)
}

func listenersHearAfterRewind(t *fixture) {
	s := t.store()
	heard := t.record(s, "")
	t.add(s, stream("a", "x", "x")...)
	t.exec("DELETE FROM {p}events WHERE id = 2")
	t.exec("UPDATE {p}event_log SET last_id = 1")
	t.add(s, input("b", "x"))
	equal(t, "IDs heard", ids(heard.events()), []int64{1, 2, 2})
}

func waitIDOnPrimary(t *fixture) {
	s := t.store()
	t.ok(s.WaitID(t.ctx, t.addOne(s, input("a", "x")).ID))
	t.wantErr(s.WaitID(t.ctx, 2), events.ErrCursorAhead)
	t.wantErr(s.WaitID(t.ctx, -1), events.ErrInvalidInput)
}
