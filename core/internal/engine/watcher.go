package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/driver"
)

const (
	// maxProbes bounds one poll. On PostgreSQL each of its tables takes a slot in
	// the server's lock table, and on D1 the statement must stay under 100 KB.
	maxProbes = 250

	// pausePerPoll stretches the default interval when many logs are followed,
	// so that an idle DB sends at most eight queries a second.
	pausePerPoll = 125 * time.Millisecond

	// pollTimeout keeps one locked table from hiding the other logs' news for long.
	pollTimeout = 15 * time.Second
)

// watcher finds out about other processes' writes, for all the followers of a DB.
//
// Each follower gives it a probe: a query for one text value that changes when
// there is news. The watcher polls many probes in one statement, and wakes those
// whose value has changed. It has a goroutine for each interval in use, and most programs use one.
type watcher struct {
	mu      sync.Mutex
	pollers map[time.Duration]*poller
}

// poller polls the probes that share an interval.
type poller struct {
	engine   *Engine
	interval time.Duration   // 0: the dialect's
	watches  map[*Watch]bool // under the watcher's lock
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

// Watch is one follower's place with the watcher.
type Watch struct {
	poller *poller
	probe  string
	wake   func(error)
	value  string // what the probe last gave; only the poller uses it

	// suspended is set when a poll has failed, perhaps because this probe's table is
	// gone. The watch then stays out of the polls, and is simply woken at each one.
	suspended atomic.Bool
}

// Watch polls probe, a query without parameters for one text value that is never
// empty, and calls wake when it may have changed. An interval of 0 is the default.
//
// wake must not block. It gets an error if this very probe has failed.
func (e *Engine) Watch(probe string, interval time.Duration, wake func(error)) *Watch {
	e.watcher.mu.Lock()
	defer e.watcher.mu.Unlock()
	p := e.watcher.pollers[interval]
	if p == nil {
		ctx, cancel := context.WithCancel(e.closing)
		p = &poller{engine: e, interval: interval, watches: map[*Watch]bool{}, cancel: cancel}
		if e.watcher.pollers == nil {
			e.watcher.pollers = map[time.Duration]*poller{}
		}
		e.watcher.pollers[interval] = p
		p.running.Go(func() { p.run(ctx) })
	}
	w := &Watch{poller: p, probe: probe, wake: wake}
	p.watches[w] = true
	return w
}

// Resume says that the probe's tables have just been read, so that it will not spoil a poll.
func (w *Watch) Resume() { w.suspended.Store(false) }

// Stop ends the watch. The last to stop waits for the poller to end.
func (w *Watch) Stop() {
	p := w.poller
	all := &p.engine.watcher
	all.mu.Lock()
	delete(p.watches, w)
	last := len(p.watches) == 0
	if last {
		delete(all.pollers, p.interval)
	}
	all.mu.Unlock()
	if last {
		p.cancel()
		p.running.Wait()
	}
}

func (p *poller) run(ctx context.Context) {
	for probes := 0; ; {
		select {
		case <-time.After(p.pause(probes)):
		case <-ctx.Done():
			return
		}
		watches := p.byProbe()
		probes = len(watches)
		// In order, the probes make the same statements each time, which stay prepared.
		for chunk := range slices.Chunk(slices.Sorted(maps.Keys(watches)), maxProbes) {
			p.poll(ctx, chunk, watches)
		}
	}
}

// pause returns the time between two rounds of polls for so many probes.
func (p *poller) pause(probes int) time.Duration {
	switch {
	case p.interval > 0:
		return p.interval
	case probes <= 1:
		return p.engine.dialect.PollInterval
	}
	polls := (probes + maxProbes - 1) / maxProbes
	return max(p.engine.dialect.PollInterval, time.Duration(polls)*pausePerPoll)
}

// byProbe returns the watches to poll, and wakes those that are suspended.
func (p *poller) byProbe() map[string][]*Watch {
	p.engine.watcher.mu.Lock()
	defer p.engine.watcher.mu.Unlock()
	watches := map[string][]*Watch{}
	for w := range p.watches {
		if w.suspended.Load() {
			w.value = ""
			w.wake(nil)
		} else {
			watches[w.probe] = append(watches[w.probe], w)
		}
	}
	return watches
}

// poll reads some probes in one statement, and wakes their watches as need be.
func (p *poller) poll(ctx context.Context, probes []string, watches map[string][]*Watch) {
	values, err := p.read(ctx, probes)
	switch {
	case ctx.Err() != nil:
		return
	case errors.Is(err, driver.ErrRetryable):
		p.engine.Logger().WarnContext(ctx, "daybook: polling for new events failed; trying again", "error", err)
		return
	}
	for i, probe := range probes {
		for _, w := range watches[probe] {
			switch {
			case err != nil && len(probes) == 1:
				w.suspended.Store(true)
				w.wake(err)
			case err != nil:
				// Whose fault it was is unknown. Each follower's own read will tell.
				w.suspended.Store(true)
				w.wake(nil)
			case w.value != values[i]:
				w.value = values[i]
				w.wake(nil)
			}
		}
	}
}

// read returns the value of each probe.
func (p *poller) read(ctx context.Context, probes []string) ([]string, error) {
	// D1 allows only five terms in a UNION ALL, but any number of rows in VALUES.
	terms := make([]string, len(probes))
	for i, probe := range probes {
		terms[i] = fmt.Sprintf("(%d, (%s))", i, probe)
	}
	sql := "SELECT column2 AS probe FROM (VALUES " + strings.Join(terms, ", ") + ") AS probes ORDER BY column1"

	if len(probes) > 1 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, pollTimeout)
		defer cancel()
	}
	rows, err := p.engine.Read(ctx, driver.Statement{SQL: sql})
	if err != nil {
		return nil, err
	}
	if len(rows) != len(probes) {
		return nil, fmt.Errorf("%w: got %d rows, want %d", row.ErrUndecodable, len(rows), len(probes))
	}
	return row.All(rows, (*row.Reader).Text)
}
