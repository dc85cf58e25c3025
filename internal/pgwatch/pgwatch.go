// Package pgwatch finds connections to PostgreSQL that have gone silent, and
// frees what they hold at both ends.
//
// A deadline cannot do that: a call may rightly wait for hours, for a lock or for
// its own query. Nor can TCP's keepalives, which a proxy answers even when it has
// stopped forwarding. So when a call has heard nothing for a while, a [Watchdog]
// looks at pg_stat_activity through another connection.
//
//   - If the server is at work on the call, or waits for a lock, the call waits on.
//   - If the server is waiting for the client too, has no such session, or cannot
//     be reached, that counts against the call. Three times in a row end it.
//   - A session that holds locks, and is found waiting for its client at the same
//     point three times in a row, is terminated. That is done for any process's
//     sessions, since the process may be gone, but only if they carry [Tag].
//
// The watchdog looks four times in each timeout, so a silent call ends after
// between three quarters of it and all of it. While calls are quick it sends nothing.
package pgwatch

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/driver"
)

const (
	// DefaultTimeout leaves time to connect again within half a minute.
	DefaultTimeout = 20 * time.Second

	// strikes is how many looks in a row must agree. One more interval passes before the first.
	strikes = 3

	// minLookTimeout keeps a short timeout from taking a busy server for an absent one.
	minLookTimeout = 5 * time.Second
)

// Tag starts each statement of the transactions that Daybook opens. Releases know each other's sessions by it.
const Tag = "/* daybook */ "

// Tagged returns sql with the Tag. A planner hint has to be the first comment, so such a statement goes without.
func Tagged(sql string) string {
	if strings.Contains(sql, "/*+") {
		return sql
	}
	return Tag + sql
}

var (
	// ErrSilent is the error of a call that the watchdog has ended.
	ErrSilent = errors.New("the connection to the database has gone silent")

	// ErrUnreachable marks the error of an [Ask] that got no sign of life from the server.
	ErrUnreachable = errors.New("the server cannot be reached")
)

// Ask runs a query on a connection other than the calls'. It also returns the
// process ID that this connection was told of as it began, or 0 if that is not known.
type Ask func(ctx context.Context, sql string) (rows driver.Rows, pid uint32, err error)

// Call is one use of a connection.
type Call struct {
	// PID is the process ID that the connection was told of, or 0.
	PID uint32
	// Steps holds the statements. Without a true PID, the session is found by them.
	Steps [][]driver.Statement
	// Progress changes whenever something has been sent or received.
	Progress *atomic.Int64
	// Abort makes the call fail. It does not block.
	Abort func()

	// Guarded by Watchdog.mu.
	seen         bool
	lastProgress int64
	quiet, moved bool // in the last interval; neither, if it began during that
	strikes      int
	aborted      bool
}

// Watchdog watches the calls on one pool. It has a goroutine only while it looks at the server.
type Watchdog struct {
	ask     Ask
	timeout atomic.Int64

	closing context.Context //nolint:containedctx // It ends when Close begins.
	stop    context.CancelFunc
	looking sync.WaitGroup

	mu         sync.Mutex
	calls      map[*Call]bool
	timer      *time.Timer // nil while there is nothing to watch
	suspicious bool        // a session may have been left holding locks

	sightings map[stall]int // only the tick under way uses it
}

// New returns a Watchdog with the default timeout.
func New(ask Ask) *Watchdog {
	w := &Watchdog{ask: ask, calls: map[*Call]bool{}}
	w.closing, w.stop = context.WithCancel(context.Background())
	w.SetTimeout(0)
	return w
}

// SetTimeout takes zero for the default. A negative timeout turns the watchdog off.
func (w *Watchdog) SetTimeout(timeout time.Duration) {
	if timeout == 0 {
		timeout = DefaultTimeout
	}
	w.timeout.Store(int64(timeout))
}

// Timeout is negative if the watchdog is off.
func (w *Watchdog) Timeout() time.Duration { return time.Duration(w.timeout.Load()) }

// On reports whether calls are watched.
func (w *Watchdog) On() bool { return w.Timeout() > 0 }

// Interval is the time between two looks.
func (w *Watchdog) Interval() time.Duration {
	return max(w.Timeout()/(strikes+1), time.Millisecond)
}

// Begin watches a call until End.
func (w *Watchdog) Begin(c *Call) {
	if !w.On() {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls[c] = true
	if w.timer == nil {
		w.timer = time.AfterFunc(w.Interval(), w.tick)
	}
}

// End reports whether the call was aborted. lost says that the call's connection
// ended in the middle of a write, which the server may not have noticed.
func (w *Watchdog) End(c *Call, lost bool) (aborted bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.calls[c] {
		w.suspicious = w.suspicious || lost
		delete(w.calls, c)
	}
	return c.aborted
}

// Close ends the watching, and waits for a look that is under way.
func (w *Watchdog) Close() {
	w.mu.Lock()
	w.stop()
	if w.timer != nil {
		w.timer.Stop()
	}
	w.mu.Unlock()
	w.looking.Wait()
}

func (w *Watchdog) tick() {
	began := time.Now()
	if w.startLook() {
		w.look()
		w.looking.Done()
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closing.Err() != nil || len(w.calls) == 0 && !w.suspicious {
		w.timer = nil
		return
	}
	w.timer.Reset(w.Interval() - time.Since(began))
}

// startLook notes which calls have been quiet since the last tick, and reports whether there is a reason to look at the server.
func (w *Watchdog) startLook() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	due := w.suspicious
	w.suspicious = false
	for c := range w.calls {
		progress := c.Progress.Load()
		c.quiet = c.seen && progress == c.lastProgress
		c.moved = c.seen && progress != c.lastProgress
		c.seen, c.lastProgress = true, progress
		if c.quiet {
			due = true
		} else {
			c.strikes = 0
		}
	}
	if !due || w.closing.Err() != nil {
		return false
	}
	w.looking.Add(1)
	return true
}

func (w *Watchdog) look() {
	ctx, cancel := context.WithTimeout(w.closing, max(w.Interval(), minLookTimeout))
	defer cancel()
	server, err := readActivity(ctx, w.ask, w.Interval())
	switch {
	case w.closing.Err() != nil:
	case errors.Is(err, ErrUnreachable):
		w.judge(func(*Call) verdict { return abandoned })
	case err == nil:
		for _, s := range w.countStalls(server) {
			// If this fails, the session is found again at the next look.
			_, _, _ = w.ask(ctx, s.terminateSQL())
		}
		w.judge(server.verdictOn)
	}
	// Any other failure, such as too many connections, shows nothing about the calls.
}

// judge ends the quiet calls that the server has abandoned too often.
func (w *Watchdog) judge(verdictOn func(*Call) verdict) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for c := range w.calls {
		if !c.quiet || c.aborted || c.Progress.Load() != c.lastProgress {
			continue
		}
		switch verdictOn(c) {
		case served:
			c.strikes = 0
		case abandoned:
			c.strikes++
		case unclear:
		}
		if c.strikes >= strikes {
			c.aborted = true
			c.Abort()
		}
	}
}

// countStalls returns the sessions that are to be terminated.
func (w *Watchdog) countStalls(server *activity) (due []stall) {
	w.mu.Lock()
	defer w.mu.Unlock()
	sightings := map[stall]int{}
	for _, s := range server.sessions {
		if s.state != stalled || w.isMoving(server, s) {
			continue
		}
		sightings[s.stall] = w.sightings[s.stall] + 1
		if sightings[s.stall] >= strikes {
			due = append(due, s.stall)
		}
	}
	w.sightings = sightings
	// A session that cannot be terminated is not worth looking at for ever.
	w.suspicious = w.suspicious || len(sightings) > len(due)
	return due
}

// isMoving reports whether a session that seems stalled is only on a slow link, as one of this pool's calls shows.
func (w *Watchdog) isMoving(server *activity, s session) bool {
	for c := range w.calls {
		if c.moved && server.mayServe(s, c) {
			return true
		}
	}
	return false
}
