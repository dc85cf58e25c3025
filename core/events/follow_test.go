package events_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
)

// followers runs followers in the background until the test ends.
type followers struct {
	t       *testing.T
	running sync.WaitGroup
	events  atomic.Int64 // that all of them have had
}

func newFollowers(t *testing.T) *followers {
	t.Helper()
	f := &followers{t: t}
	t.Cleanup(f.running.Wait)
	return f
}

// start returns a channel that gets the error with which the follower ends.
func (f *followers) start(s *events.Store, opts events.FollowOptions) <-chan error {
	ended := make(chan error, 1)
	f.running.Go(func() {
		for _, err := range s.Follow(f.t.Context(), opts) {
			if err != nil {
				ended <- err
				return
			}
			f.events.Add(1)
		}
	})
	return ended
}

func (f *followers) want(total int64) {
	f.t.Helper()
	if got := f.events.Load(); got != total {
		f.t.Fatalf("the followers have had %d events, want %d", got, total)
	}
}

// settle lets a second pass on the test's own clock.
func settle() {
	time.Sleep(time.Second)
	synctest.Wait()
}

// elsewhere opens a log as another process would, whose appends wake nobody.
func (r *readRig) elsewhere(prefix string) *events.Store {
	r.t.Helper()
	db := core.New(r.Conn, sqlite.Dialect(), core.Options{})
	r.t.Cleanup(func() { r.ok(db.Close()) })
	s, err := events.Open(r.t.Context(), db, events.Options{TablePrefix: prefix})
	r.ok(err)
	return s
}

func TestManyIdleLogsCostFewQueries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// These take two statements to poll, as 500 do, and a quarter of the time to create.
		const logs, seconds = 260, 5
		r, f := newReadRig(t), newFollowers(t)
		for i := range logs {
			f.start(r.open(fmt.Sprintf("log%d_", i)), events.FollowOptions{})
		}
		settle()
		r.reads.Store(0)
		time.Sleep(seconds * time.Second)
		if reads := r.reads.Load(); reads == 0 || reads >= 10*seconds {
			t.Errorf("%d queries in %d idle seconds, want some, and fewer than 10 a second", reads, seconds)
		}

		for _, prefix := range []string{"log0_", "log99_"} {
			r.add(r.elsewhere(prefix), 1, anEvent("a", "x"))
		}
		settle()
		f.want(2)
	})
}

func TestFollowersOfOneLogShareARead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const each, appends = 100, 10
		r, f := newReadRig(t), newFollowers(t)
		s, twin := r.open(""), r.open("")
		for i := range each {
			f.start(s, events.FollowOptions{PollInterval: time.Hour})
			f.start(twin, events.FollowOptions{PollInterval: time.Hour, AssetID: fmt.Sprint(i)})
		}
		settle()
		r.reads.Store(0)
		for i := range appends {
			r.add(s, 1, anEvent(fmt.Sprint(i), "x"))
			settle()
		}
		f.want(appends * (each + 1))
		if reads := r.reads.Load(); reads != appends {
			t.Errorf("%d reads for %d appends, want one for each", reads, appends)
		}

		// The first follower's store is no more needed than any other.
		r.ok(s.Close())
		r.add(twin, 1, anEvent("0", "x"))
		settle()
		f.want(appends*(each+1) + 1)
	})
}

func TestASlowFollowerCostsTheOthersNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Each read starts with up to four events that were passed, to see that the log still has them.
		const rounds, each, readAgain = 10, 300, 4
		r, f := newReadRig(t), newFollowers(t)
		s, opts := r.open(""), events.FollowOptions{PollInterval: time.Hour}
		f.start(s, opts)
		slow, stop := iter.Pull2(s.Follow(t.Context(), opts))
		defer stop()
		r.add(s, 1, anEvent("a", "x"))
		_, err, _ := slow()
		r.ok(err)
		settle()

		r.rows.Store(0)
		for range rounds {
			r.add(s, each, anEvent("a", "x"))
			settle()
		}
		f.want(1 + rounds*each)
		if rows := r.rows.Swap(0); rows > rounds*(each+readAgain) {
			t.Errorf("%d rows were read, want at most %d: nothing is read for a follower that is busy", rows, rounds*(each+readAgain))
		}

		// Nothing was kept for it either, so it reads for itself, and misses nothing.
		for id := int64(2); id <= 1+rounds*each; id++ {
			e, err, _ := slow()
			if err != nil || e.ID != id {
				t.Fatalf("the slow follower got event %d and error %v, want event %d", e.ID, err, id)
			}
		}
		if rows := r.rows.Load(); rows < rounds*each || rows > rounds*each+readAgain {
			t.Errorf("%d rows were read for the slow follower, want about %d", rows, rounds*each)
		}
	})
}

// A follower that keeps up reads its last few events again, which must not get in its way.
func TestAFollowerGoesOnWhateverItHasPassed(t *testing.T) {
	large := anEvent("a", "x")
	large.Data = strings.Repeat("x", 64<<10)
	for name, test := range map[string]struct {
		passed events.Input
		change string
	}{
		"larger than its share of a page": {large, "SELECT 1"},
		"gone":                            {anEvent("a", "x"), "DELETE FROM daybook_events WHERE id > 1"},
		"undecodable":                     {anEvent("a", "x"), "UPDATE daybook_events SET metadata = '[' WHERE id = 2"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, f := newReadRig(t), newFollowers(t)
				s := r.open("")
				r.add(s, 1, anEvent("a", "x"))
				r.add(s, 1, test.passed)
				f.start(s, events.FollowOptions{PollInterval: time.Hour})
				settle()
				_, err := r.db.Transact(t.Context(), []driver.Statement{{SQL: test.change}})
				r.ok(err)
				r.textBytes.Store(0)
				for added := range int64(6) {
					r.add(s, 1, anEvent("b", "x"))
					settle()
					f.want(3 + added)
				}
				if read := r.textBytes.Load(); read == 0 || read > 8<<10 {
					t.Errorf("%d bytes were read for six small events", read)
				}
			})
		})
	}
}

func TestALogThatIsDroppedEndsOnlyItsOwnFollowers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, f := newReadRig(t), newFollowers(t)
		f.start(r.open("kept_"), events.FollowOptions{})
		ended := f.start(r.open("dropped_"), events.FollowOptions{})
		settle()
		_, err := r.db.Transact(t.Context(), []driver.Statement{{SQL: "DROP TABLE dropped_event_log"}})
		r.ok(err)
		settle()
		r.add(r.elsewhere("kept_"), 1, anEvent("a", "x"))
		settle()
		f.want(1)
		if err := <-ended; !strings.Contains(err.Error(), "dropped_event_log") {
			t.Errorf("got error %v, want one that names the table", err)
		}
	})
}

// standby is a Conn on which pg_is_in_recovery() gives what the test says.
type standby struct {
	driver.Conn
	inRecovery atomic.Int64
}

func (c *standby) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	s.SQL = strings.ReplaceAll(s.SQL, "pg_is_in_recovery()", fmt.Sprint(c.inRecovery.Load()))
	return c.Conn.Execute(ctx, s)
}

// openStandby opens the default log through a standby.
func (r *readRig) openStandby() (*events.Store, *standby) {
	r.t.Helper()
	conn, dialect := &standby{Conn: r.Conn}, sqlite.Dialect()
	conn.inRecovery.Store(1)
	dialect.Standbys = true
	db := core.New(conn, dialect, core.Options{})
	r.t.Cleanup(func() { r.ok(db.Close()) })
	s, err := events.Open(r.t.Context(), db, events.Options{})
	r.ok(err)
	return s, conn
}

func TestAFollowerNoticesARewindOfWhatAStandbyCaughtUpWith(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, f := newReadRig(t), newFollowers(t)
		primary := r.open("")
		s, _ := r.openStandby()
		r.add(primary, 8, anEvent("a", "x"))
		ended := f.start(s, events.FollowOptions{AfterID: 10})
		settle()
		r.add(primary, 2, anEvent("a", "x"))
		settle()

		_, err := r.db.Transact(t.Context(), []driver.Statement{{SQL: "UPDATE daybook_events SET event_type = 'y' WHERE id > 8"}})
		r.ok(err)
		r.add(primary, 1, anEvent("a", "x"))
		settle()
		f.want(0)
		if err := <-ended; !errors.Is(err, events.ErrRewound) {
			t.Errorf("got error %v, want ErrRewound", err)
		}
	})
}

func TestAFollowerAheadOfAStandbyWaitsUntilItIsPromoted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, f := newReadRig(t), newFollowers(t)
		primary := r.open("")
		s, conn := r.openStandby()

		f.start(s, events.FollowOptions{AfterID: 2})
		farAhead := f.start(s, events.FollowOptions{AfterID: 50})
		settle()
		r.add(primary, 3, anEvent("a", "x"))
		settle()
		f.want(1)
		if len(farAhead) > 0 {
			t.Fatalf("the follower did not wait: %v", <-farAhead)
		}
		conn.inRecovery.Store(0)
		if err := <-farAhead; !errors.Is(err, events.ErrCursorAhead) {
			t.Errorf("got error %v, want ErrCursorAhead", err)
		}
	})
}
