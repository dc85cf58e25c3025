package events

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/row"
)

// After a round that woke many followers, the feed pauses in proportion. Under a
// stream of appends each round then carries more events, and the appenders keep their processors.
const (
	pausePerFollower = 50 * time.Microsecond
	minFeedPause     = 250 * time.Microsecond // a shorter one is not worth a timer
	maxFeedPause     = 25 * time.Millisecond
)

// maxSharedLag is how many IDs a follower may be behind another, and still share its read.
const maxSharedLag = maxPageRows / 2

// feed reads the tail of one log for all its followers on one DB. A follower that
// has caught up leaves a request. When there is news, the feed takes all the
// requests, reads once from the lowest of their cursors, and answers each.
//
// It keeps no events, and answers a request only from a read that began after it.
// So it never serves what had been erased by then, by any process. A follower
// that is busy has no request, so the feed neither waits nor buffers for it.
type feed struct {
	key     feedKey
	members int // under the lock of feeds

	// store is the feed's own, since any follower's may be closed before the others'.
	store   *Store
	tail    *tail
	running sync.WaitGroup

	news atomic.Int64 // counts announcements
	wake chan struct{}

	mu       sync.Mutex
	requests map[*feedRequest]bool
}

// feedRequest asks for the page after a cursor.
type feedRequest struct {
	filter   *filter
	cursor   int64
	marks    []mark
	pageRows int
	behind   bool  // there is more to read, even without news
	seenNews int64 // the count from before the follower's last read
	reply    chan feedReply

	// confirmed says that the follower's reads wait for the standby. It is only woken,
	// and reads by itself, so that a stalled standby holds up no other follower.
	confirmed bool
}

type feedReply struct {
	page       *tailPage // nil: the follower must read by itself
	leftBehind bool      // it must do so after this page
	seenNews   int64     // the count from before the read
}

type feedKey struct {
	engine   *engine.Engine
	logTable string
}

// feeds holds the feeds that have a member. Several stores may be open on one log, so no store can own one.
var feeds = struct {
	sync.Mutex
	byKey map[feedKey]*feed
}{byKey: map[feedKey]*feed{}}

// joinFeed returns the log's feed, and starts it if need be. The caller must leave it.
func (s *Store) joinFeed() *feed {
	feeds.Lock()
	defer feeds.Unlock()
	key := feedKey{s.engine, s.logTable}
	f := feeds.byKey[key]
	if f == nil {
		f = s.startFeed(key)
		feeds.byKey[key] = f
	}
	f.members++
	return f
}

func (s *Store) startFeed(key feedKey) *feed {
	own, _ := newStore((*core.DB)(s.engine), Options{TablePrefix: string(s.prefix)}) // The prefix was accepted before.
	own.migrations = s.migrations
	f := &feed{
		key: key, store: own, tail: own.newTail(filter{}, 0, maxPageRows),
		wake: make(chan struct{}, 1), requests: map[*feedRequest]bool{},
	}
	stopListening := s.engine.Listen(s.logTable, f.announce)
	f.running.Go(func() {
		defer stopListening()
		f.run(own.closing)
	})
	return f
}

// leave ends the feed with its last member, and waits for that.
func (f *feed) leave() {
	feeds.Lock()
	f.members--
	last := f.members == 0
	if last {
		delete(feeds.byKey, f.key)
	}
	feeds.Unlock()
	if last {
		f.store.stop()
		f.running.Wait()
	}
}

// announce says that there may be news. It is all that an append pays, however many follow it.
func (f *feed) announce() {
	f.news.Add(1)
	f.signal()
}

func (f *feed) signal() {
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

// request asks for the page after t's cursor, once there may be one.
func (f *feed) request(ctx context.Context, t *tail, seenNews int64) *feedRequest {
	r := &feedRequest{
		filter: &t.pager.filter, cursor: t.cursor, marks: t.marks, pageRows: t.pager.maxRows,
		behind: !t.caughtUp, seenNews: seenNews, reply: make(chan feedReply, 1),
		confirmed: f.store.engine.ConfirmsReads(ctx),
	}
	f.mu.Lock()
	f.requests[r] = true
	f.mu.Unlock()
	if r.isDue(f.news.Load()) {
		f.signal()
	}
	return r
}

func (r *feedRequest) isDue(news int64) bool { return r.behind || r.seenNews != news }

func (f *feed) withdraw(r *feedRequest) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.requests, r)
}

func (f *feed) run(ctx context.Context) {
	for {
		select {
		case <-f.wake:
		case <-ctx.Done():
			return
		case <-f.store.engine.Closing():
			return
		}
		due, seenNews := f.takeDue()
		if len(due) == 0 {
			continue
		}
		f.serve(ctx, due, seenNews)

		pause := min(time.Duration(len(due))*pausePerFollower, maxFeedPause)
		if pause >= minFeedPause {
			time.Sleep(pause)
		}
	}
}

// takeDue removes the requests that may have something to read, and returns them from
// the lowest cursor up. A follower that is far behind is told to read by itself, so
// that the others do not wait while it catches up.
func (f *feed) takeDue() (due []*feedRequest, seenNews int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var farthest int64
	for r := range f.requests {
		farthest = max(farthest, r.cursor)
	}
	seenNews = f.news.Load()
	for r := range f.requests {
		if !r.isDue(seenNews) {
			continue
		}
		delete(f.requests, r)
		if r.confirmed || farthest-r.cursor > maxSharedLag {
			r.reply <- feedReply{}
		} else {
			due = append(due, r)
		}
	}
	slices.SortFunc(due, func(a, b *feedRequest) int { return cmp.Compare(a.cursor, b.cursor) })
	return due, seenNews
}

// serve answers requests, in the order that takeDue gives them, from one read.
func (f *feed) serve(ctx context.Context, due []*feedRequest, seenNews int64) {
	// A filter that all have runs in the database. Otherwise each is applied to the page.
	sameFilter := !slices.ContainsFunc(due, func(r *feedRequest) bool { return !r.filter.equal(due[0].filter) })
	f.tail.pager.filter = filter{}
	if sameFilter {
		f.tail.pager.filter = *due[0].filter
	}
	f.tail.seek(due[0].cursor)
	f.tail.marks = marksOfAll(due)
	page, err := f.tail.read(ctx)
	page.err, page.shared = err, len(due) > 1

	// These failures may concern only some of the followers, and each finds out for itself.
	doubtful := page.shared && (errors.Is(err, row.ErrUndecodable) || errors.Is(err, ErrCursorAhead) || errors.Is(err, ErrRewound))
	for _, r := range due {
		if doubtful || err == nil && page.caughtUp && r.cursor > page.cursor {
			r.reply <- feedReply{}
			continue
		}
		part, cut := r.partOf(page, !sameFilter)
		r.reply <- feedReply{page: &part, leftBehind: cut, seenNews: seenNews}
	}
}

// marksOfAll returns the marks of the requests, each once. Followers that keep up share theirs.
func marksOfAll(due []*feedRequest) []mark {
	var marks []mark
	seen := map[mark]bool{}
	for _, r := range due {
		for _, m := range r.marks {
			if !seen[m] {
				seen[m] = true
				marks = append(marks, m)
			}
		}
	}
	return marks
}

// partOf returns what the request asks for out of a page, and whether that was more than it could take.
func (r *feedRequest) partOf(page tailPage, needsFiltering bool) (part tailPage, cut bool) {
	part = page
	part.events = eventsAfter(page.events, r.cursor)
	part.cursor = max(page.cursor, r.cursor)
	if needsFiltering && !r.filter.selectsAll() {
		var matching []Event
		for i := range part.events {
			if r.filter.matches(&part.events[i]) {
				matching = append(matching, part.events[i])
			}
		}
		part.events = matching
	}
	if len(part.events) <= r.pageRows {
		return part, false
	}
	part.events = part.events[:r.pageRows]
	part.cursor, part.caughtUp = part.events[r.pageRows-1].ID, false
	part.marks = marksOf(part.events)
	return part, true
}

func (f *filter) equal(other *filter) bool {
	return f.selectsAll() && other.selectsAll() || reflect.DeepEqual(f, other)
}
