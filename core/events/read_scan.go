package events

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/daybook/daybook/core/internal/row"
)

// Scan is ListAll in pages, in bounded memory. It yields the events that still
// exist when it gets to their page, and the loop's body may use the store. An error ends it.
func (s *Store) Scan(ctx context.Context, opts ListOptions) iter.Seq2[Event, error] {
	sel, problem := opts.selection()
	return s.sequence(ctx, problem, func(emit func(*Event) bool) error {
		r := &replay{pager: *s.newPager(sel)}
		defer r.stop()
		var e Event
		for !r.pager.done {
			page, err := r.nextRows(ctx)
			if err != nil {
				return err
			}
			// Decoding as it goes spares a slice of events for each page.
			for _, values := range page {
				reader := row.Read(values)
				e = readEvent(&reader)
				if reader.Err() != nil {
					return fmt.Errorf("events: %w", reader.Err())
				}
				if !emit(&e) {
					return nil
				}
			}
		}
		return nil
	})
}

// sequence returns an iterator over what produce emits, which must return when
// emit reports false. The iterator ends with one error at most: a problem with
// the input, that of produce, or, in place of an event, the context's or ErrClosed.
func (s *Store) sequence(ctx context.Context, problem error, produce func(emit func(*Event) bool) error) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		err := s.admit(problem)
		if err == nil {
			var interruption error
			err = produce(func(e *Event) bool {
				interruption = cmp.Or(s.checkOpen(), ctx.Err())
				return interruption == nil && yield(*e, nil)
			})
			err = cmp.Or(interruption, err)
		}
		if err != nil {
			yield(Event{}, err)
		}
	}
}

const (
	// pagesAhead is how many pages a replay may be fetching at once. A second keeps
	// the database at work while the first is on its way.
	pagesAhead = 2
	// maxReplayRows is what the pages of a long replay grow to, if their events are small enough.
	maxReplayRows = 4 * maxPageRows
)

// replay is a pager that fetches the next pages while its caller works on this one.
//
// A page that was fetched early may hold events that have since been removed, or
// end the read before events that have since been appended. So the head is read
// when the page is due, and the page is used only if reading it then would give the same.
type replay struct {
	pager   pager
	started bool
	head    head // the latest that was read

	ahead []*fetch // in the order of reading
}

// fetch is the reading of one page in the background, on a copy of the pager.
type fetch struct {
	from   place
	head   head // from before it began
	cancel context.CancelFunc

	done  chan struct{} // closed once the fields below are set
	rows  [][]any
	err   error
	after pager
}

// place is what tells apart two copies of a pager, whose next pages would differ.
type place struct {
	idRange
	limit int
}

func (p *pager) place() place { return place{p.idRange, p.limit} }

func (r *replay) nextRows(ctx context.Context) ([][]any, error) {
	s := r.pager.store
	// The caller's transaction has one connection, which the loop's body may need.
	if s.engine.InTx() || s.engine.Paced() {
		return r.pager.nextRows(ctx)
	}
	// Many reads end within a page, so the first is an ordinary one.
	if !r.started {
		r.started = true
		rows, err := r.pager.nextRows(ctx)
		r.pager.maxRows = maxReplayRows
		return rows, err
	}

	h, err := s.readHead(ctx)
	if err != nil {
		return nil, err
	}
	// While events are being removed, what is fetched early would only be thrown away.
	removing := r.head != head{} && h.epoch != r.head.epoch
	r.head = h
	before := r.pager.place()
	rows, usable := r.takeAhead()
	if !usable {
		r.dropAhead()
		rows, err = r.pager.nextRows(ctx)
	}
	if err != nil || r.pager.done || removing {
		r.dropAhead()
		return rows, err
	}

	// After a full page without a gap in its IDs, it is a fair guess where the page after the next one starts.
	passed := r.pager.afterID - before.afterID + before.beforeID - r.pager.beforeID
	gapless := len(rows) == r.pager.rows && passed == int64(len(rows)) && r.pager.isZero()
	r.fetchAhead(ctx, gapless)
	return rows, nil
}

// fetchAhead sees to it that the next page is being fetched, and with guess, those after it.
func (r *replay) fetchAhead(ctx context.Context, guess bool) {
	p := r.pager
	if len(r.ahead) > 0 && r.ahead[0].from != p.place() {
		r.dropAhead()
	}
	for n := range pagesAhead {
		if n == len(r.ahead) {
			r.ahead = append(r.ahead, r.startFetch(ctx, p))
		}
		if !guess || !p.skipGaplessPage() {
			return
		}
	}
}

// skipGaplessPage moves the pager as a full page without gaps would, unless that page would be its last.
func (p *pager) skipGaplessPage() bool {
	ids := int64(p.rows)
	if p.limit > 0 && p.limit <= p.rows || p.beforeID > 0 && p.beforeID-p.afterID <= ids+1 {
		return false
	}
	if p.newestFirst {
		p.beforeID -= ids
	} else {
		p.afterID += ids
	}
	p.limit = max(p.limit-p.rows, 0)
	return true
}

func (r *replay) startFetch(ctx context.Context, p pager) *fetch {
	ctx, cancel := context.WithCancel(ctx)
	f := &fetch{from: p.place(), head: r.head, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(f.done)
		defer cancel()
		f.rows, f.err = p.nextRows(ctx)
		f.after = p
	}()
	return f
}

// takeAhead returns the next page, and moves past it, if it was fetched early and is as good as one read now.
func (r *replay) takeAhead() (rows [][]any, usable bool) {
	if len(r.ahead) == 0 {
		return nil, false
	}
	f := r.ahead[0]
	r.ahead = slices.Delete(r.ahead, 0, 1)
	<-f.done
	removed, appended := r.head.epoch != f.head.epoch, r.head.lastID != f.head.lastID
	if f.err != nil || removed || appended && f.after.done {
		return nil, false
	}
	r.pager = f.after
	return f.rows, true
}

// dropAhead forgets the fetches under way. It lets them finish, since a cancelled query may cost its connection.
func (r *replay) dropAhead() {
	for _, f := range r.ahead {
		<-f.done
	}
	r.ahead = nil
}

// stop ends the fetches under way, and waits for them.
func (r *replay) stop() {
	for _, f := range r.ahead {
		f.cancel()
	}
	r.dropAhead()
}
