package events

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/driver"
)

// FollowOptions selects events for [Store.Follow]. The zero value follows the whole log from its start.
type FollowOptions struct {
	AfterID             int64
	AssetID, TypePrefix string
	PollInterval        time.Duration // default: the dialect's
}

// Follow replays the log after an ID and then stays live, for any process's
// events: each once, in order, in bounded memory. It rides out a database that
// is away for a while.
//
// It ends by yielding an error: the context's, [ErrClosed], or one that waiting will not cure.
func (s *Store) Follow(ctx context.Context, opts FollowOptions) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		filter := ListOptions{AfterID: opts.AfterID, AssetID: opts.AssetID, TypePrefix: opts.TypePrefix}
		if err := s.admit(append(filter.problems(), check.NotNegative("poll interval", int64(opts.PollInterval)))...); err != nil {
			yield(Event{}, err)
			return
		}
		w := s.newWaiter(opts.PollInterval)
		defer w.stop()
		for t := s.newTail(filter); ; {
			page, err := t.next(ctx)
			if !s.yieldPage(ctx, page, yield) {
				return
			}
			if err = w.wait(ctx, t.caughtUp(), err); err != nil {
				yield(Event{}, err)
				return
			}
		}
	}
}

// tail reads a growing log. Its cursor also passes the events that its filter
// leaves out, so that no poll looks at them again.
type tail struct {
	pager   *pager
	cursor  int64 // every selected event up to here has been returned
	through int64 // the head when the pager last started, if there is a filter
}

func (s *Store) newTail(filter ListOptions) *tail {
	t := &tail{pager: s.newPager(filter, nil), cursor: filter.AfterID}
	t.pager.done = true
	return t
}

func (t *tail) caughtUp() bool { return t.pager.done }

// next returns the next page, which may be empty.
func (t *tail) next(ctx context.Context) ([]Event, error) {
	return untilClosed(ctx, t.pager.store, t.read)
}

func (t *tail) read(ctx context.Context) ([]Event, error) {
	p := t.pager
	if p.done && (p.opts.AssetID != "" || p.opts.TypePrefix != "") {
		h, err := p.store.readHead(ctx)
		if err != nil || h.lastID <= t.cursor {
			return nil, err
		}
		t.through = h.lastID
	}
	p.opts.AfterID, p.done = t.cursor, false
	page, err := p.next(ctx)
	if t.cursor = p.opts.AfterID; p.done {
		t.cursor = max(t.cursor, t.through)
	}
	return page, err
}

// untilClosed cuts a read short when the store closes, so that a database that
// is away cannot keep a follower from ending.
func untilClosed[T any](ctx context.Context, s *Store, read func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.closing, cancel)()
	result, err := read(ctx)
	if err != nil {
		err = cmp.Or(s.checkOpen(), err)
	}
	return result, err
}

// waiter paces a loop that reads the log for as long as its context lasts.
type waiter struct {
	store    *Store
	interval time.Duration
	news     <-chan struct{}
	stop     func()
	retry    engine.Retry
}

// newWaiter must come before the first read, so that no news falls between the two.
func (s *Store) newWaiter(interval time.Duration) *waiter {
	w := &waiter{store: s, interval: cmp.Or(interval, s.engine.Dialect().PollInterval), retry: s.engine.NewRetry()}
	w.news, w.stop = s.engine.Watch(s.logTable)
	return w
}

// wakeFollowers only shortens their wait; polling is what guarantees delivery.
func (s *Store) wakeFollowers() {
	if !s.engine.InTx() {
		s.engine.Announce(s.logTable)
	}
}

// wait returns nil when it is time for the next round, given how the last one went.
func (w *waiter) wait(ctx context.Context, caughtUp bool, failure error) error {
	if failure != nil {
		return w.sitOut(ctx, failure)
	}
	w.retry = w.store.engine.NewRetry()
	if !caughtUp {
		return nil
	}
	select {
	case <-w.news:
	case <-time.After(w.interval):
	case <-ctx.Done():
		return ctx.Err()
	case <-w.store.closing.Done():
		return ErrClosed
	case <-w.store.engine.Closing():
		return ErrClosed
	}
	return nil
}

// sitOut pauses after a failure that may pass: for ever if the driver says so,
// and up to the retry timeout if it says nothing.
func (w *waiter) sitOut(ctx context.Context, failure error) error {
	transient := errors.Is(failure, driver.ErrRetryable) && !w.store.engine.InTx()
	lasting := errors.Is(failure, driver.ErrRolledBack) || errors.Is(failure, driver.ErrUnavailable) ||
		errors.Is(failure, ErrClosed) || errors.Is(failure, ErrNotFound) || errors.Is(failure, row.ErrUndecodable)
	if ctx.Err() != nil || !transient && (lasting || w.retry.Expired()) {
		return failure
	}
	w.store.engine.Logger().WarnContext(ctx, "daybook: following the log failed; trying again", "error", failure)
	return w.retry.Pause(ctx, failure)
}

// yieldPage reports whether to go on. Once ctx has ended or the store is closed, it yields that error instead.
func (s *Store) yieldPage(ctx context.Context, page []Event, yield func(Event, error) bool) bool {
	for _, e := range page {
		if err := cmp.Or(s.checkOpen(), ctx.Err()); err != nil {
			yield(Event{}, err)
			return false
		}
		if !yield(e, nil) {
			return false
		}
	}
	return true
}
