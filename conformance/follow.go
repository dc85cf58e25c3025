package conformance

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

func init() {
	topic("follow",
		testCase{"replays and then is woken by local appends", followReplaysThenWakes},
		testCase{"polls for other processes' events and filters them", followPolls},
		testCase{"skips no event of writers that commit concurrently", followSkipsNothing},
		testCase{"rides out failures that may pass and ends on others", followRidesOutFailures},
		testCase{"ends when its cursor is beyond the log", followEndsBeyondLog},
		testCase{"gives each of many live followers its own selection", followersShareReads},
		testCase{"polls many logs in one statement", followPollsLogsTogether},
	)
}

const (
	oftenPoll = 20 * time.Millisecond
	neverPoll = time.Hour
)

// follower pulls from a Follow.
type follower struct {
	t    *fixture
	next func() (events.Event, error, bool)
}

func (t *fixture) follow(ctx context.Context, s *events.Store, opts events.FollowOptions) follower {
	next, stop := iter.Pull2(s.Follow(ctx, opts))
	t.Cleanup(stop)
	return follower{t, next}
}

// want checks the IDs of the next events.
func (f follower) want(ids ...int64) {
	f.t.Helper()
	for _, id := range ids {
		e, err, _ := f.next()
		f.t.ok(err)
		equal(f.t, "followed ID", e.ID, id)
	}
}

// wantEnd checks that an error comes next, and nothing after it.
func (f follower) wantEnd(want error) {
	f.t.Helper()
	_, err, _ := f.next()
	f.t.wantErr(err, want)
	if _, _, more := f.next(); more {
		f.t.Fatal("the follower went on after its error")
	}
}

func followReplaysThenWakes(t *fixture) {
	s := t.spiedStore()
	t.add(s.Store, input("a", "x"), input("a", "x"), padded(pageBreaking, input("b", "x")))
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	f := t.follow(ctx, s.Store, events.FollowOptions{AfterID: 1, PollInterval: neverPoll})
	f.want(2, 3)
	t.addOne(s.Store, input("a", "x"))
	f.want(4)

	// This event comes just too late for the read that the one before it caused.
	t.addOne(s.Store, input("a", "x"))
	s.reads.next(followedBy(func() error { return t.tryAdd(s.Store, input("a", "x")) }))
	f.want(5, 6)
	cancel()
	f.wantEnd(context.Canceled)
}

func followPolls(t *fixture) {
	// The spy hides notifications, so only polling can tell.
	s, other := t.spiedStore(), t.storeOn(t.otherDB(), events.Options{})
	filtered := t.follow(t.ctx, s.Store, events.FollowOptions{AssetID: "a", TypePrefix: "x", PollInterval: oftenPoll})
	s.reads.next(followedBy(func() error { return t.tryAdd(other, input("b", "x"), input("a", "x1"), input("a", "y")) }))
	filtered.want(2)
	t.add(other, input("b", "x"), input("a", "x2"))
	filtered.want(5)

	atEnd := t.follow(t.ctx, s.Store, events.FollowOptions{AfterID: 5, PollInterval: oftenPoll})
	s.reads.next(followedBy(func() error { return t.tryAdd(other, input("a", "x3"), input("a", "snap")) }))
	atEnd.want(6, 7)
	t.wantCompacted(other, compactAll("snap"), 4, 1)
	t.addOne(other, input("a", "x4"))
	filtered.want(8)
}

func followSkipsNothing(t *fixture) {
	const writers, each = 4, 4
	stores := generate(writers, func(int) *events.Store { return t.storeOn(t.otherDB(), events.Options{}) })
	written := t.background(func() error {
		return errors.Join(atOnce(writers, func(i int) (err error) {
			for range each {
				err = errors.Join(err, t.tryAdd(stores[i], input(awkwardTexts[i], "x")))
			}
			return err
		})...)
	})
	t.follow(t.ctx, stores[0], events.FollowOptions{PollInterval: oftenPoll}).want(idRange(1, writers*each)...)
	t.ok(written())
}

func followRidesOutFailures(t *fixture) {
	s := t.spiedStore()
	f := t.follow(t.ctx, s.Store, events.FollowOptions{PollInterval: oftenPoll})
	t.addOne(s.Store, input("a", "x"))
	f.want(1)
	t.addOne(s.Store, input("a", "x"))
	s.reads.next(failing(driver.Mark(errInjected, driver.ErrRetryable, driver.ErrUnavailable)), failing(errInjected), losingReply(errInjected))
	f.want(2)
	s.reads.next(failing(driver.Mark(errInjected, driver.ErrRolledBack)))
	f.wantEnd(errInjected)
}

func followEndsBeyondLog(t *fixture) {
	s := t.spiedStore()
	t.add(s.Store, stream("a", "x", "x", "x")...)
	for _, opts := range []events.FollowOptions{{AfterID: 50}, {AfterID: 50, TypePrefix: "x"}} {
		err := errorOf(gather(s.Follow(t.ctx, opts)))
		t.wantNaming(err, events.ErrCursorAhead, "at ID 50, and the log ends at ID 3")
	}

	// The log goes back, as in a restore, under a follower that is live and a consumer that is not.
	live := t.follow(t.ctx, s.Store, events.FollowOptions{PollInterval: oftenPoll})
	live.want(1, 2, 3)
	t.ok(s.ResetConsumer(t.ctx, "c", 3))
	t.ok(errorOf(t.db.Transact(t.ctx, []driver.Statement{
		t.statement("DELETE FROM {p}events WHERE id > 1"), t.statement("UPDATE {p}event_log SET last_id = 1"),
	})))
	live.wantEnd(events.ErrCursorAhead)
	t.wantErr(s.Consume(t.ctx, "c", ignorePage, events.ConsumeOptions{}), events.ErrCursorAhead)
}

func followersShareReads(t *fixture) {
	s, other := t.store(), t.storeOn(t.otherDB(), events.Options{})
	cases := []struct {
		opts events.FollowOptions
		want []int64
	}{
		{events.FollowOptions{}, idRange(1, 6)},
		{events.FollowOptions{}, idRange(1, 6)},
		{events.FollowOptions{AssetID: "a"}, []int64{1, 2, 5, 6}},
		{events.FollowOptions{TypePrefix: "x"}, []int64{1, 3, 6}},
		{events.FollowOptions{Filter: &events.Filter{Types: []string{"x", "z"}, AssetPrefix: "a"}}, []int64{1, 5, 6}},
	}
	t.addOne(s, input("a", "x"))
	started := make(chan struct{}, len(cases))
	followed := t.background(func() error {
		return errors.Join(atOnce(len(cases), func(i int) error {
			opts := cases[i].opts
			opts.PollInterval = oftenPoll
			var got []int64
			for e, err := range s.Follow(t.ctx, opts) {
				if err != nil {
					return err
				}
				// Each has a copy of its own, so none may see what the others do to theirs.
				if e.Data[0] == '!' {
					return fmt.Errorf("event %d shares its data with another follower", e.ID)
				}
				e.Data[0] = '!'
				got = append(got, e.ID)
				if e.ID == 1 {
					started <- struct{}{}
				}
				if e.ID == 6 {
					break
				}
			}
			if !slices.Equal(got, cases[i].want) {
				return fmt.Errorf("follower %d got the IDs %v, want %v", i, got, cases[i].want)
			}
			return nil
		})...)
	})
	for range cases {
		receive(t, "a follower to start", started)
	}
	t.add(s, input("a", "y"), padded(pageBreaking, input("b", "x")))
	t.add(other, input("b", "z"), input("a", "z"))
	t.addOne(s, input("a", "x"))
	t.ok(followed())
}

// pollCounter is a Conn that tells once one read has named the heads of so many logs. It hides notifications.
type pollCounter struct {
	driver.Conn
	logs   int
	polled func()
}

func (c pollCounter) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	rows, err := c.Conn.Execute(ctx, s)
	if err == nil && strings.Count(s.SQL, "_event_log") == c.logs {
		c.polled()
	}
	return rows, err
}

func followPollsLogsTogether(t *fixture) {
	const logs = 6 // D1 allows five terms in a compound SELECT.
	polled := make(chan struct{})
	db := t.dbOn(pollCounter{t.Conn, logs, sync.OnceFunc(func() { close(polled) })})
	options := generate(logs, func(i int) events.Options { return events.Options{TablePrefix: fmt.Sprintf("%s%d_", t.prefix, i)} })
	stores := generate(logs, func(i int) *events.Store { return t.storeOn(db, options[i]) })
	followed := t.background(func() error {
		return errors.Join(atOnce(logs, func(i int) error {
			for _, err := range stores[i].Follow(t.ctx, events.FollowOptions{PollInterval: oftenPoll}) {
				return err
			}
			return nil
		})...)
	})
	receive(t, "a poll of all the logs", polled)
	for _, opts := range options {
		t.addOne(t.storeOn(t.db, opts), input("a", "x"))
	}
	t.ok(followed())
}
