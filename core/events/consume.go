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
	// the rest. All copies of a consumer must use the same. The handler also sees the
	// tombstone of each asset that they could select, whatever they say of other fields.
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
// before the page that failed.
func (s *Store) Consume(ctx context.Context, name string, handler Handler, opts ConsumeOptions) error {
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

	c, err := s.newConsumption(ctx, name, handler, opts)
	if err != nil {
		return 0, err
	}
	target, err := s.LastID(ctx)
	if err != nil {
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
	handler Handler
	opts    ConsumeOptions
	filter  filter

	cursor cursor // as this copy last knew it
	tail   *tail  // reads on from cursor; nil if the cursor must be read again

	handled       int64
	handlerFailed bool
}

func (s *Store) newConsumption(ctx context.Context, name string, handler Handler, opts ConsumeOptions) (*consumption, error) {
	f, problem := newFilter(opts.AssetID, opts.TypePrefix, opts.Filter)
	f.tombstones = true
	problems := []error{problem,
		check.Name("consumer name", name),
		check.NotNegative("page size", int64(opts.PageSize)),
		check.NotNegative("poll interval", int64(opts.PollInterval))}
	if handler == nil {
		problems = append(problems, errors.New("the handler is nil"))
	}
	if err := s.admit(problems...); err != nil {
		return nil, err
	}
	return &consumption{store: s, name: name, handler: handler, opts: opts, filter: f}, s.ensureConsumer(ctx, name, 0)
}

// step handles at most one page.
func (c *consumption) step(ctx context.Context) (caughtUp bool, err error) {
	// The cursor is also read when idle, so that a reset or deletion is noticed.
	if c.tail == nil || c.tail.caughtUp {
		stored, err := untilClosed(ctx, c.store, func(ctx context.Context) (cursor, error) { return c.store.readCursor(ctx, c.name) })
		if err != nil {
			return false, err
		}
		if c.tail == nil || stored != c.cursor {
			c.cursor = stored
			c.tail = c.store.newTail(c.filter, stored.afterID, cmp.Or(c.opts.PageSize, defaultConsumerPage))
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
	if errors.Is(err, errCursorMoved) || errors.Is(err, ErrRewound) {
		return false, nil
	}
	return false, err
}
