package events

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// waiter paces a loop that reads the log for as long as its context lasts.
type waiter struct {
	store    *Store
	interval time.Duration
	retry    engine.Retry

	// These are nil inside a caller's transaction, which can share no read.
	feed       *feed
	watch      *engine.Watch
	pollFailed chan error

	seenNews int64 // the feed's count from before the latest read
}

// probeSQL gives a value that changes when a follower has news. That includes the
// promotion of a standby, a rewound log that has grown to its old length, and for a consumer, any consumer's reset or deletion.
//
// Until it has analyzed the table, PostgreSQL expects over a thousand heads. Without the limit,
// a poll of eight logs would seem dear enough to compile, at each run.
var probeSQL = catalog.Add("probe for news", `
	SELECT CAST(last_id AS TEXT)
		|| coalesce((SELECT ' ' || `+describeEvent+` FROM {events} AS m WHERE m.id = last_id), '')
		{if Standbys} || ' ' || pg_is_in_recovery() {end}
		{if consumer} || (SELECT ' ' || count(*) || ' ' || coalesce(sum(generation % 1000000007), 0) FROM {event_consumers}) {end}
	FROM {event_log} LIMIT 1`)

// newWaiter must come before the first read, so that no news falls between the two.
func (s *Store) newWaiter(interval time.Duration, consumer bool) *waiter {
	w := &waiter{store: s, interval: interval, retry: s.engine.NewRetry()}
	if s.engine.InTx() {
		return w
	}
	w.feed = s.joinFeed()
	w.seenNews = w.feed.news.Load()
	w.pollFailed = make(chan error, 1)
	probe := s.bind(probeSQL, sqltext.Args{"consumer": consumer})
	w.watch = s.engine.Watch(probe.SQL, interval, func(err error) {
		if err == nil {
			w.feed.announce()
			return
		}
		select {
		case w.pollFailed <- fmt.Errorf("events: %w", err):
		default:
		}
	})
	return w
}

func (w *waiter) stop() {
	if w.feed != nil {
		w.watch.Stop()
		w.feed.leave()
	}
}

// wakeFollowers only shortens their wait; polling is what guarantees delivery.
func (s *Store) wakeFollowers() {
	if !s.engine.InTx() {
		s.engine.Announce(s.logTable)
	}
}

// wait returns nil when it is time for the next round, given how the last one
// went. If the feed has read the next page by then, t holds it. t may be nil.
func (w *waiter) wait(ctx context.Context, t *tail, failure error) error {
	var err error
	if failure != nil {
		err = w.sitOut(ctx, failure)
	} else {
		w.retry = w.store.engine.NewRetry()
		err = w.awaitNews(ctx, t)
	}
	if w.feed != nil && (t == nil || t.fed == nil) {
		w.seenNews = w.feed.news.Load()
	}
	return err
}

// awaitNews returns at once for a tail that is behind and reads by itself.
func (w *waiter) awaitNews(ctx context.Context, t *tail) error {
	if w.watch != nil {
		w.watch.Resume()
	}
	if t == nil || !t.caughtUp && !t.sharing {
		return nil
	}

	var replies <-chan feedReply
	var ticks <-chan time.Time
	if w.feed == nil {
		ticks = time.After(cmp.Or(w.interval, w.store.engine.Dialect().PollInterval))
	} else {
		request := w.feed.request(ctx, t, w.seenNews)
		defer w.feed.withdraw(request)
		replies = request.reply
	}
	t.sharing = false
	select {
	case reply := <-replies:
		if reply.page != nil {
			t.fed, t.sharing, w.seenNews = reply.page, !reply.leftBehind, reply.seenNews
		}
		return nil
	case <-ticks:
		return nil
	case err := <-w.pollFailed:
		return w.sitOut(ctx, err)
	case <-ctx.Done():
		return ctx.Err()
	case <-w.store.closing.Done():
		return ErrClosed
	case <-w.store.engine.Closing():
		return ErrClosed
	}
}

// sitOut pauses after a failure that may pass: for ever if the driver says so,
// and up to the retry timeout if it says nothing.
func (w *waiter) sitOut(ctx context.Context, failure error) error {
	transient := errors.Is(failure, driver.ErrRetryable) && !w.store.engine.InTx()
	if ctx.Err() != nil || !transient && (isLasting(failure) || w.retry.Expired()) {
		return failure
	}
	w.store.engine.Logger().WarnContext(ctx, "daybook: following the log failed; trying again", "error", failure)
	return w.retry.Pause(ctx, failure)
}

func isLasting(failure error) bool {
	for _, kind := range []error{
		driver.ErrRolledBack, driver.ErrUnavailable, ErrClosed, ErrNotFound, ErrCursorAhead, ErrRewound, ErrFilterChanged, row.ErrUndecodable,
	} {
		if errors.Is(failure, kind) {
			return true
		}
	}
	return false
}
