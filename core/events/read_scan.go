package events

import (
	"cmp"
	"context"
	"fmt"
	"iter"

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

// replay is a pager that fetches the next page while its caller works on this one.
//
// A page that was fetched early may hold events that have since been removed, or
// end the read before events that have since been appended. So the head is read
// when the page is due, and the page is used only if reading it then would give the same.
type replay struct {
	pager pager
	pages int

	ahead  chan fetchedPage // nil if no fetch is under way
	cancel context.CancelFunc
	head   head // from before that fetch began
}

type fetchedPage struct {
	rows  [][]any
	err   error
	after pager
}

func (r *replay) nextRows(ctx context.Context) ([][]any, error) {
	s := r.pager.store
	r.pages++
	// Many reads end within a page. The caller's transaction has one connection, which the loop's body may need.
	if r.pages == 1 || s.engine.InTx() || s.engine.Paced() {
		return r.pager.nextRows(ctx)
	}

	h, err := s.readHead(ctx)
	if err != nil {
		return nil, err
	}
	rows, usable := r.takeAhead(h)
	if !usable {
		rows, err = r.pager.nextRows(ctx)
	}
	if err == nil && !r.pager.done {
		r.fetchAhead(ctx, h)
	}
	return rows, err
}

// fetchAhead starts to read the next page on a copy of the pager.
func (r *replay) fetchAhead(ctx context.Context, h head) {
	ctx, r.cancel = context.WithCancel(ctx)
	r.head = h
	r.ahead = make(chan fetchedPage, 1)
	go func(p pager, ahead chan<- fetchedPage) {
		rows, err := p.nextRows(ctx)
		ahead <- fetchedPage{rows, err, p}
	}(r.pager, r.ahead)
}

// takeAhead returns the page that was fetched early, and moves past it, if it is as good as one read at now.
func (r *replay) takeAhead(now head) (rows [][]any, usable bool) {
	if r.ahead == nil {
		return nil, false
	}
	page := <-r.ahead
	r.ahead = nil
	r.cancel()
	if page.err != nil || now.epoch != r.head.epoch || page.after.done && now.lastID != r.head.lastID {
		return nil, false
	}
	r.pager = page.after
	return page.rows, true
}

// stop ends a fetch that is under way, and waits for it.
func (r *replay) stop() {
	if r.ahead != nil {
		r.cancel()
		<-r.ahead
	}
}
