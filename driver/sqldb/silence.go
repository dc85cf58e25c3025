package sqldb

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/pgwatch"
	"github.com/daybook/daybook/internal/sqlstate"
)

// grace is how long a driver gets to return by itself once its context has ended.
const grace = time.Second

var errLeftBehind = errors.New("the driver did not return when its context ended")

// runWatched runs a call to PostgreSQL, and ends it if its connection goes silent.
func (c *call) runWatched(ctx context.Context, send sendFunc) ([]driver.Rows, error) {
	running, cancel := context.WithCancel(ctx)
	defer cancel()
	c.tag()
	stopChecks := c.guardCheck()
	defer stopChecks()

	watched := &pgwatch.Call{Steps: c.steps, Progress: &c.progress, Abort: cancel}
	c.watchdog.Begin(watched)
	results, err := leaveable(running, func() ([]driver.Rows, error) { return c.run(running, send) })
	lost := err != nil && (running.Err() != nil || errors.Is(err, driver.ErrUnavailable)) && !c.onlyReads()
	aborted := c.watchdog.End(watched, lost)
	switch {
	case err == nil:
		return results, nil
	case !aborted || ctx.Err() != nil:
		return nil, err
	}

	// The driver's error speaks of a context that is not the caller's.
	silent := driver.Mark(pgwatch.ErrSilent, driver.ErrRetryable, driver.ErrUnavailable)
	if errors.Is(err, driver.ErrRolledBack) {
		return nil, driver.Mark(silent, driver.ErrRolledBack)
	}
	return nil, silent
}

func (c *call) onlyReads() bool { return len(c.batch) == 1 && c.batch[0].ReadOnly }

// guardCheck keeps a call that was left behind from calling its caller's check after stop.
func (c *call) guardCheck() (stop func()) {
	var mu sync.Mutex
	check, stopped := c.check, false
	c.check = func(results []driver.Rows) error {
		mu.Lock()
		defer mu.Unlock()
		if stopped {
			return errLeftBehind
		}
		return check(results)
	}
	return func() {
		mu.Lock()
		defer mu.Unlock()
		stopped = true
	}
}

// leaveable runs work on another goroutine, and leaves that behind if it outlasts ctx.
// When a context ends, lib/pq asks the server to cancel, and goes on waiting for its answer.
func leaveable[T any](ctx context.Context, work func() (T, error)) (T, error) {
	type outcome struct {
		result T
		err    error
	}
	done := make(chan outcome, 1)
	go func() {
		result, err := work()
		done <- outcome{result, err}
	}()
	select {
	case o := <-done:
		return o.result, o.err
	case <-ctx.Done():
	}
	select {
	case o := <-done:
		return o.result, o.err
	case <-time.After(grace):
		var none T
		return none, fmt.Errorf("%w: %w", errLeftBehind, ctx.Err())
	}
}

// askBeside is a pgwatch.Ask on one of the pool's connections, since database/sql offers no other.
func (c *Conn) askBeside(ctx context.Context, sql string) (driver.Rows, uint32, error) {
	before := c.pool.Stats()
	if before.MaxOpenConnections > 0 && before.InUse >= before.MaxOpenConnections {
		return driver.Rows{}, 0, errors.New("the pool has no connection to spare")
	}
	rows, err := leaveable(ctx, func() (driver.Rows, error) { return readAll(c.pool.QueryxContext(ctx, sql)) })
	// A wait in the pool's queue, or in a pooler's, says nothing about the server.
	mayHaveQueued := c.pooled || c.pool.Stats().WaitCount != before.WaitCount
	if err != nil && sqlstate.Of(err) == "" && !mayHaveQueued {
		err = driver.Mark(err, pgwatch.ErrUnreachable)
	}
	return rows, 0, err
}
