package events

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/daybook/daybook/core/internal/check"
)

// Following has four parts:
//
//   - A tail is one follower's or consumer's place in the log. While it is behind, it reads by itself.
//     Its marks (follow_marks.go) tell it if the log has been rewound.
//   - A waiter (follow_wait.go) paces that follower. It sits out failures, and waits once the tail has caught up.
//   - A feed (follow_feed.go) serves all who wait on one log of one DB. When there is news, it reads once for them all.
//   - The engine's watcher polls all the followed logs of a DB together, and tells the feeds of other processes' writes.

// ErrCursorAhead matches a follower or consumer whose cursor is beyond the end of
// the log, as after a restore from a backup. If it went on, it would skip events.
var ErrCursorAhead = errors.New("events: the cursor is ahead of the log")

// FollowOptions selects events for [Store.Follow]. The zero value follows the whole log from its start.
type FollowOptions struct {
	AfterID             int64
	AssetID, TypePrefix string
	PollInterval        time.Duration // default: the dialect's, or longer if the DB follows many logs
	Filter              *Filter       // nil: no further condition

	// AfterFingerprint, if set, is the [Event.Fingerprint] of the event at AfterID.
	// If the log now has another event there, Follow ends with [ErrRewound].
	AfterFingerprint string
}

// Follow replays the log after an ID and then stays live, for any process's
// events: each once, in order, in bounded memory. It rides out a database that
// is away for a while.
//
// It ends by yielding an error: the context's, [ErrClosed], or one that waiting
// will not cure. An ID that the log has not reached is [ErrCursorAhead], except
// on a PostgreSQL standby, which may only be late. If events that it has passed
// are taken back, it ends with [ErrRewound].
func (s *Store) Follow(ctx context.Context, opts FollowOptions) iter.Seq2[Event, error] {
	f, problem := newFilter(opts.AssetID, opts.TypePrefix, opts.Filter)
	problem = cmp.Or(problem, check.NotNegative("AfterID", opts.AfterID), check.NotNegative("poll interval", int64(opts.PollInterval)), opts.checkFingerprint())
	return s.sequence(ctx, problem, func(emit func(*Event) bool) error {
		w := s.newWaiter(opts.PollInterval, false)
		defer w.stop()
		t := s.newTail(f, opts.AfterID, maxPageRows)
		for opts.AfterFingerprint != "" {
			err := t.startFrom(ctx, opts.AfterFingerprint)
			if err == nil {
				break
			}
			if err := w.wait(ctx, nil, err); err != nil {
				return err
			}
		}
		var e Event
		for {
			page, err := t.nextPage(ctx)
			for i := range page.events {
				e = page.event(i)
				if !emit(&e) {
					return nil
				}
			}
			if err := w.wait(ctx, t, err); err != nil {
				return err
			}
		}
	})
}

// tail reads a growing log. Its cursor also passes the events that its filter
// leaves out, so that no later read looks at them again.
type tail struct {
	pager    *pager
	cursor   int64 // every selected event up to here has been returned
	caughtUp bool  // the last page reached the end of the log

	marks []mark // for the last events that it has passed, in the order of the log
	end   mark   // for the ID at which a filtered read ends

	fed     *tailPage // the next page, if the feed has read it
	sharing bool      // the last page came from the feed
}

// tailPage is what a tail has read in one step.
type tailPage struct {
	events   []Event
	shared   bool // other followers have the same events
	cursor   int64
	marks    []mark
	caughtUp bool
	err      error
}

// event returns an event that the caller may keep and change.
func (p *tailPage) event(i int) Event {
	if p.shared {
		return p.events[i].clone()
	}
	return p.events[i]
}

func (s *Store) newTail(f filter, afterID int64, pageRows int) *tail {
	t := &tail{pager: s.newPager(selection{filter: f})}
	t.pager.limitRows(pageRows)
	t.seek(afterID)
	return t
}

// seek makes the tail go on after an ID, with a read of its own.
func (t *tail) seek(afterID int64) {
	t.cursor, t.caughtUp, t.sharing = afterID, false, false
	t.pager.done = true
}

// next returns the next page, which may be empty, and is the caller's to keep and change.
func (t *tail) next(ctx context.Context) ([]Event, error) {
	page, err := t.nextPage(ctx)
	events := make([]Event, len(page.events))
	for i := range events {
		events[i] = page.event(i)
	}
	return events, err
}

func (t *tail) nextPage(ctx context.Context) (tailPage, error) {
	var page tailPage
	if t.fed != nil {
		page, t.fed = *t.fed, nil
	} else {
		var err error
		page, err = untilClosed(ctx, t.pager.store, t.read)
		page.err = err
	}
	if page.err != nil {
		t.seek(t.cursor)
		return tailPage{}, page.err
	}
	t.cursor, t.caughtUp = page.cursor, page.caughtUp
	t.remember(&page)
	return page, nil
}

// read goes on with the pager, or starts it again at the cursor if it is done.
func (t *tail) read(ctx context.Context) (tailPage, error) {
	p := t.pager
	if p.done {
		p.idRange, p.window = idRange{afterID: t.cursor}, window{}
		// A filter leaves gaps, so only the head can tell how far the read has got.
		if !p.selectsAll() {
			end, err := p.store.readEnd(ctx, t.cursor, t.marks)
			if err != nil || end.id <= t.cursor {
				return tailPage{cursor: t.cursor, marks: []mark{end}, caughtUp: true}, err
			}
			t.end, p.beforeID = end, end.id+1
		}
		p.done = false
		page, checked, err := t.readOverMarks(ctx)
		if checked || err != nil {
			return page, err
		}
	}

	p.marks = t.marks
	events, err := p.next(ctx)
	page := tailPage{events: events, cursor: p.afterID, marks: marksOf(events), caughtUp: p.done}
	switch {
	case err != nil || !p.done:
	case p.beforeID > 0:
		page.cursor = t.end.id
		page.marks = append(page.marks, t.end)
	case len(events) == 0:
		var end mark
		end, err = p.store.readEnd(ctx, t.cursor, t.marks)
		page.marks = []mark{end}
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
