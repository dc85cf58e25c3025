package engine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/driver"
)

func holds(batch []driver.Statement, sql string) bool {
	return slices.ContainsFunc(batch, func(s driver.Statement) bool { return s.SQL == sql })
}

// stalling returns a Conn on which a batch with the statement "stall" waits until release is called.
func stalling() (conn *recorder, release func()) {
	released := make(chan struct{})
	conn = &recorder{answer: func(_ context.Context, batch []driver.Statement) error {
		if holds(batch, "stall") {
			<-released
		}
		return nil
	}}
	return conn, func() { close(released) }
}

func onLog(e *engine.Engine, log, sql string) *engine.Write {
	w := newWrite(e, sql)
	w.LockLog(log)
	return w
}

func usersWrite(e *engine.Engine, sql string, names ...string) *engine.Write {
	w := e.NewWrite()
	w.LockNames(names...)
	w.AddCallers(nil, engine.Statement(sql))
	return w
}

func waitAll(t *testing.T, waits ...func() error) {
	t.Helper()
	for _, wait := range waits {
		if err := wait(); err != nil {
			t.Error(err)
		}
	}
}

// A write that did wait here would deadlock the bubble, which fails the test.
func TestAWriteWaitsOnlyForThoseThatNeedItsLocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, release := stalling()
		e := engine.New(conn, driver.Postgres(), engine.Options{})
		defer e.Close()
		ctx := t.Context()
		stalled := []func() error{
			start(ctx, e, onLog(e, "a", "stall")),
			start(ctx, e, onLog(e, "a", "same log")),
			start(ctx, e, usersWrite(e, "stall", "consumer 1")),
			start(ctx, e, usersWrite(e, "same consumer", "consumer 1")),
			start(ctx, e, usersWrite(e, "stall")),
		}
		charge := newWrite(e, "charge")
		charge.LockNames("authorization")
		waitAll(t,
			start(ctx, e, onLog(e, "b", "other log")),
			start(ctx, e, usersWrite(e, "other consumer", "consumer 2")),
			start(ctx, e, usersWrite(e, "other SQL")),
			start(ctx, e, charge))
		if sent := strings.Join(conn.sent(), "\n"); strings.Contains(sent, "same") {
			t.Errorf("a write overtook one with its lock:\n%s", sent)
		}
		release()
		waitAll(t, stalled...)
	})
}

func TestManyLogsUseABoundedNumberOfConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, release := stalling()
		e := engine.New(conn, driver.Postgres(), engine.Options{})
		defer e.Close()
		var waits []func() error
		for i := range 500 {
			waits = append(waits, start(t.Context(), e, onLog(e, fmt.Sprint("log", i), "stall")))
		}
		time.Sleep(time.Minute)
		if inFlight := len(conn.sent()); inFlight != 16 {
			t.Errorf("%d batches are in flight", inFlight)
		}
		release()
		waitAll(t, waits...)
	})
}

// isolating is a Conn that can isolate any SQL but "leaky".
type isolating struct{ *recorder }

func (isolating) Isolates(usersSQL []driver.Statement) bool { return !holds(usersSQL, "leaky") }

func TestUsersSQLSharesATransactionOnlyWhereItCanBeIsolated(t *testing.T) {
	for name, c := range map[string]struct {
		conn func(*recorder) driver.Conn
		want []string
	}{
		"plain":    {func(r *recorder) driver.Conn { return r }, []string{"first", "a; b", "safe", "leaky"}},
		"isolator": {func(r *recorder) driver.Conn { return isolating{r} }, []string{"first", "a; safe; b", "leaky"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := &recorder{}
			e := engine.New(c.conn(r), driver.SQLite(), engine.Options{})
			defer e.Close()
			var waits []func() error
			for _, w := range []*engine.Write{newWrite(e, "first"), newWrite(e, "a"), usersWrite(e, "safe"), usersWrite(e, "leaky"), newWrite(e, "b")} {
				waits = append(waits, start(t.Context(), e, w))
			}
			waitAll(t, waits...)
			if got := r.sent(); !slices.Equal(got, c.want) {
				t.Errorf("%s: sent %q, want %q", name, got, c.want)
			}
			for _, s := range slices.Concat(r.batches...) {
				if isUsers := s.SQL == "safe" || s.SQL == "leaky"; s.RestoreSession != isUsers {
					t.Errorf("%s: RestoreSession is %v after %q", name, s.RestoreSession, s.SQL)
				}
			}
		})
	}
}

// stepping is a Conn on which the query "refuse" gives a verdict.
type stepping struct {
	driver.Conn
	ran []string
}

func (c *stepping) TransactInSteps(_ context.Context, steps [][]driver.Statement, check func([]driver.Rows) error) ([]driver.Rows, error) {
	var all []driver.Rows
	for i, step := range steps {
		results := make([]driver.Rows, len(step))
		for n, s := range step {
			c.ran = append(c.ran, s.SQL)
			if s.SQL == "refuse" {
				results[n].Values = [][]any{{"too_late"}}
			}
		}
		if i < len(steps)-1 {
			if err := check(results); err != nil {
				return nil, driver.Mark(err, driver.ErrRolledBack)
			}
		}
		all = append(all, results...)
	}
	return all, nil
}

func TestAStepperIsRefusedWithoutAnErrorAndBeforeUsersSQL(t *testing.T) {
	conn := &stepping{}
	e := engine.New(conn, driver.SQLite(), engine.Options{})
	defer e.Close()
	w := e.NewWrite()
	w.Guard(engine.Statement("refuse"), func(_ context.Context, verdict string) error { return errors.New(verdict) })
	w.Add(nil, engine.Statement("ours"))
	w.AddCallers(nil, engine.Statement("theirs"))
	err := e.Run(t.Context(), w)
	if err == nil || err.Error() != "too_late" || !slices.Equal(conn.ran, []string{"refuse", "ours"}) {
		t.Errorf("ran %q, with the error %v", conn.ran, err)
	}
}

func TestTooManyLocksAreRefusedBeforeAnythingIsSent(t *testing.T) {
	var sent atomic.Bool
	conn := driver.NewConn(nil, func(context.Context, []driver.Statement) ([]driver.Rows, error) {
		sent.Store(true)
		return nil, errors.New("sent")
	})
	e := engine.New(conn, driver.Postgres(), engine.Options{})
	defer e.Close()
	w := newWrite(e, "claim")
	for i := range driver.Postgres().Limits.Locks + 1 {
		w.LockNames(fmt.Sprint(i))
	}
	err := e.Run(t.Context(), w)
	if !errors.Is(err, engine.ErrTooLarge) || !errors.Is(err, driver.ErrRolledBack) || sent.Load() {
		t.Errorf("got %v; sent is %v", err, sent.Load())
	}
}

func TestWritesThatWaitForLocksLeaveConnectionsForTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, release := stalling()
		e := engine.New(conn, driver.Postgres(), engine.Options{})
		defer e.Close()
		var waits []func() error
		for i := range 100 {
			waits = append(waits, start(t.Context(), e, usersWrite(e, "stall", fmt.Sprint("consumer", i))))
		}
		waitAll(t, start(t.Context(), e, onLog(e, "a", "append")))
		release()
		waitAll(t, waits...)
	})
}
