package core_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/driver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// scripted is a Conn with no database behind it.
type scripted struct {
	failure  error
	requests int
	closes   int
	args     []any
}

func (c *scripted) Execute(_ context.Context, s driver.Statement) (driver.Rows, error) {
	c.requests, c.args = c.requests+1, s.Args
	return driver.Rows{}, c.failure
}

func (c *scripted) Transact(_ context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	c.requests, c.args = c.requests+1, batch[0].Args
	return make([]driver.Rows, 1), c.failure
}

func (c *scripted) Close() error {
	c.closes++
	return c.failure
}

var (
	errBusy = driver.Mark(errors.New("busy"), driver.ErrRolledBack, driver.ErrRetryable)
	write   = driver.Statement{SQL: "DELETE FROM a"}
)

// writers are the ways to send a statement that writes.
var writers = map[string]func(context.Context, *core.DB, driver.Statement) error{
	"Execute": func(ctx context.Context, db *core.DB, s driver.Statement) error {
		_, err := db.Execute(ctx, s)
		return err
	},
	"Transact": func(ctx context.Context, db *core.DB, s driver.Statement) error {
		_, err := db.Transact(ctx, []driver.Statement{s})
		return err
	},
	"Commit": func(ctx context.Context, db *core.DB, s driver.Statement) error {
		_, err := db.Commit(ctx, core.StageSQL(s))
		return err
	},
}

var registered = sync.OnceValue(func() *scripted {
	conn := &scripted{}
	driver.Register("scripted", func(context.Context, string) (driver.Conn, driver.Dialect, error) { return conn, driver.SQLite(), nil })
	return conn
})

func TestCloseClosesOnlyWhatOpenOpened(t *testing.T) {
	conn := registered()
	*conn = scripted{failure: errBusy}
	if err := core.New(conn, driver.SQLite(), core.Options{}).Close(); err != nil || conn.closes != 0 {
		t.Fatalf("closing a DB on the caller's Conn gave %v, and closed that %d times", err, conn.closes)
	}
	db, err := core.Open(t.Context(), "scripted:", core.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if first, second := db.Close(), db.Close(); !errors.Is(first, errBusy) || !errors.Is(second, errBusy) || conn.closes != 1 {
		t.Errorf("closing twice gave %v and %v, and closed the Conn %d times", first, second, conn.closes)
	}
}

func TestRetriesBackOffAndEnd(t *testing.T) {
	for name, send := range writers {
		for _, c := range []struct {
			retryTimeout, deadline, closeAfter time.Duration
			want                               time.Duration
		}{
			{0, time.Hour, time.Hour, time.Minute},
			{10 * time.Second, time.Hour, time.Hour, 10 * time.Second},
			{-1, time.Hour, time.Hour, 0},
			{0, 5 * time.Second, time.Hour, 5 * time.Second},
			{0, time.Hour, 5 * time.Second, 5 * time.Second},
		} {
			// The clock is simulated.
			synctest.Test(t, func(t *testing.T) {
				conn := &scripted{failure: errBusy}
				db := core.New(conn, driver.SQLite(), core.Options{RetryTimeout: c.retryTimeout})
				defer time.AfterFunc(c.closeAfter, func() { _ = db.Close() }).Stop()
				ctx, cancel := context.WithTimeout(t.Context(), c.deadline)
				defer cancel()

				start := time.Now()
				err := send(ctx, db, write)
				took := time.Since(start)
				if !errors.Is(err, errBusy) || errors.Is(err, core.ErrOutcomeUnknown) || errors.Is(err, context.DeadlineExceeded) != (ctx.Err() != nil) {
					t.Errorf("%s with %+v gave %v", name, c, err)
				}
				if took < c.want || took > c.want+2*time.Second || conn.requests > 10+2*int(took.Seconds()) {
					t.Errorf("%s with %+v made %d attempts in %v", name, c, conn.requests, took)
				}
			})
		}
	}
}

func TestRetriesAreLoggedWithoutArguments(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		logger := slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
		db := core.New(&scripted{failure: errBusy}, driver.SQLite(), core.Options{Logger: logger})
		_, err := db.Execute(t.Context(), driver.Statement{SQL: "SELECT ?", Args: []any{"hunter2"}})
		if all := log.String() + err.Error(); !strings.Contains(log.String(), "cause=busy") || strings.Contains(all, "hunter2") {
			t.Errorf("the log and the error say:\n%s", all)
		}
	})
}

func TestArgumentsReachTheConnAsItsThreeTypes(t *testing.T) {
	type label string
	for name, send := range writers {
		conn := &scripted{}
		err := send(t.Context(), core.New(conn, driver.SQLite(), core.Options{}), driver.Statement{SQL: "SELECT ?, ?, ?", Args: []any{label("a"), int8(-1), nil}})
		if err != nil || conn.args[0] != "a" || conn.args[1] != int64(-1) || conn.args[2] != nil {
			t.Errorf("%s bound %#v, %v", name, conn.args, err)
		}
	}
}

func TestMissingResultsMakeTheOutcomeUnknown(t *testing.T) {
	db := core.New(&scripted{}, driver.SQLite(), core.Options{})
	if _, err := db.Commit(t.Context(), core.StageSQL(write, write)); !errors.Is(err, core.ErrOutcomeUnknown) {
		t.Errorf("one result for two statements gave %v", err)
	}
}

func TestStageSQLCopiesItsStatements(t *testing.T) {
	conn, args := &scripted{}, []any{"staged"}
	staged := core.StageSQL(driver.Statement{SQL: "SELECT ?", Args: args})
	args[0] = "changed"
	if _, err := core.New(conn, driver.SQLite(), core.Options{}).Commit(t.Context(), staged); err != nil || conn.args[0] != "staged" {
		t.Errorf("bound %v, %v", conn.args, err)
	}
}
