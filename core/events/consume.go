package events

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/driver"
)

const defaultConsumerPage = 256

// Handler processes a page of events for a named consumer. The statements that
// it returns commit together with the consumer's cursor, so they take effect
// exactly once for each event, even with several copies running.
//
// The handler itself may see a page again, after a crash or when another copy
// got there first: whatever else it does must be safe to repeat.
type Handler func(ctx context.Context, page []Event) ([]driver.Statement, error)

// ConsumeOptions configures a named consumer. The zero value handles every event.
type ConsumeOptions struct {
	// AssetID, TypePrefix and Filter choose what the handler sees; the cursor passes
	// the rest. The handler also sees the tombstone of each asset that they could select,
	// whatever they say of other fields. To run with others than before is [ErrFilterChanged].
	AssetID, TypePrefix string

	PageSize     int           // the most events in one call of the handler; default 256
	PollInterval time.Duration // default: the dialect's
	Filter       *Filter       // nil: no further condition
}

// Consume is a Follow whose cursor is stored under a name. A new name starts at
// the beginning of the log. Compaction spares what a consumer has not passed.
//
// It runs until its context ends, the store closes, the consumer is deleted
// ([ErrNotFound]), or the handler or its statements fail. The cursor then stays
// before the page that failed, and [Store.Consumers] lists the failure. If the next
// run fails there too, it commits what it can, and stops just before the event at fault.
func (s *Store) Consume(ctx context.Context, name string, handler Handler, opts ConsumeOptions) error {
	return s.consume(ctx, name, pageHandler{returningSQL: handler}, opts)
}

func (s *Store) consume(ctx context.Context, name string, handler pageHandler, opts ConsumeOptions) error {
	c, err := s.newConsumption(ctx, name, handler, opts)
	if err != nil {
		return err
	}
	defer s.watchConsumer(name, false)()
	w := s.newWaiter(opts.PollInterval, true)
	defer w.stop()
	for {
		_, err := c.step(ctx)
		if c.handlerFailed {
			return err
		}
		if err := w.wait(ctx, c.tail, err); err != nil {
			return err
		}
	}
}

// CatchUp is Consume for a scheduled job: it returns once the consumer has
// passed every event that existed when it was called, with the number of events that this call handled.
func (s *Store) CatchUp(ctx context.Context, name string, handler Handler, opts ConsumeOptions) (_ int64, err error) {
	ctx, observed := s.observe(ctx, "events.CatchUp")
	defer observed.End(&err)

	return s.catchUp(ctx, name, pageHandler{returningSQL: handler}, opts)
}

func (s *Store) catchUp(ctx context.Context, name string, handler pageHandler, opts ConsumeOptions) (int64, error) {
	c, err := s.newConsumption(ctx, name, handler, opts)
	if err != nil {
		return 0, err
	}
	target, err := s.LastID(ctx)
	if err != nil {
		return 0, err
	}
	if err := c.rereadCursor(ctx); err != nil {
		return 0, err
	}
	for c.cursor.afterID < target {
		caughtUp, err := c.step(ctx)
		if err != nil || caughtUp {
			return c.handled, err
		}
	}
	return c.handled, nil
}

// consumption is one running copy of a consumer.
type consumption struct {
	store   *Store
	name    string
	handler pageHandler
	opts    ConsumeOptions
	filter  filter

	cursor cursor // as this copy last knew it; at first, of a generation that none has
	tail   *tail  // reads on from cursor; nil if the cursor must be read again

	failedToID int64 // the last event of the page that an earlier run failed on, or 0

	handled       int64
	handlerFailed bool // the run must end
}

func (s *Store) newConsumption(ctx context.Context, name string, handler pageHandler, opts ConsumeOptions) (*consumption, error) {
	f, problem := newFilter(opts.AssetID, opts.TypePrefix, opts.Filter)
	f.tombstones = true
	problems := []error{problem,
		check.Name("consumer name", name),
		check.NotNegative("page size", int64(opts.PageSize)),
		check.NotNegative("poll interval", int64(opts.PollInterval))}
	if handler.returningSQL == nil && handler.inTx == nil {
		problems = append(problems, errors.New("the handler is nil"))
	}
	if err := s.admit(problems...); err != nil {
		return nil, err
	}
	if handler.inTx != nil && !s.engine.CanBegin() {
		return nil, errCannotBegin
	}
	return &consumption{store: s, name: name, handler: handler, opts: opts, filter: f, cursor: cursor{generation: -1}}, s.ensureConsumer(ctx, name, 0)
}

// step handles at most one page.
func (c *consumption) step(ctx context.Context) (caughtUp bool, err error) {
	// The cursor is also read when idle, so that a reset or deletion is noticed.
	if c.tail == nil || c.tail.caughtUp {
		if err := c.rereadCursor(ctx); err != nil {
			return false, err
		}
	}
	page, err := c.tail.next(ctx)
	if err == nil && c.tail.cursor != c.cursor.afterID {
		err = c.apply(ctx, page, c.tail.cursor)
	}
	if err == nil {
		return c.tail.caughtUp, nil
	}
	c.tail = nil
	// A stored cursor goes back with its log, so after a rewind it is enough to start from it again.
	rewound := errors.Is(err, ErrRewound) && !c.handlerFailed
	if rewound || errors.Is(err, errCursorMoved) {
		return false, nil
	}
	return false, err
}

// rereadCursor makes the copy go on from where the stored cursor is.
func (c *consumption) rereadCursor(ctx context.Context) error {
	s := c.store
	stored, err := s.readCursor(ctx, c.name)
	if err != nil || c.tail != nil && stored == c.cursor {
		return err
	}
	if stored.generation != c.cursor.generation {
		state, err := untilClosed(ctx, s, func(ctx context.Context) (consumerState, error) { return s.claimFilter(ctx, c.name, &c.filter) })
		if err != nil {
			return err
		}
		c.failedToID = state.failedToID
	}
	c.cursor = stored
	c.tail = s.newTail(c.filter, stored.afterID, cmp.Or(c.opts.PageSize, defaultConsumerPage))
	return nil
}
