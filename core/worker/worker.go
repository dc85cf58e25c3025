package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/worklog"
)

const (
	defaultMaxAttempts = 12
	defaultRetryDelay  = 500 * time.Millisecond
	maxRetryDelay      = 5 * time.Minute
	defaultStopTimeout = 20 * time.Second

	minLease     = 10 * time.Millisecond
	defaultLease = 10 * time.Second
	// pollsInLease lengthens the default where requests are dear, and polls therefore rare.
	pollsInLease = 15
)

// Options configures a worker. The zero value handles every event, one at a time.
type Options struct {
	// Filter selects the events, and should be the same on all replicas. The tombstone
	// of an erased asset passes whatever it says of types, times, actors and metadata.
	Filter *events.Filter

	// Concurrency is how many assets are handled at once; default 1. Events of one asset stay in order.
	Concurrency int

	// MaxAttempts is how often an event may fail before it is parked; default 12.
	MaxAttempts int

	// RetryDelay is about how long the first retry waits; default 500 ms. Each later
	// one waits twice as long, up to 5 minutes or RetryDelay, whichever is more.
	RetryDelay time.Duration

	// Lease is how soon another replica takes over from one that has died; default
	// 10 s, and 30 s on D1. It is renewed while handlers run, so they may take longer.
	Lease time.Duration

	// StopTimeout is how long the handlers in hand may take, once Run's context has
	// ended, before their own contexts end; default 20 s.
	StopTimeout time.Duration

	// StartAtEnd makes a new worker skip the events that the log already has. One that has run before goes on where it was.
	StartAtEnd bool
}

func (o *Options) check() error {
	if o.Lease != 0 && o.Lease < minLease {
		return fmt.Errorf("Options.Lease is %v; the least is %v", o.Lease, minLease)
	}
	return cmp.Or(
		check.NotNegative("Options.Concurrency", int64(o.Concurrency)),
		check.NotNegative("Options.MaxAttempts", int64(o.MaxAttempts)),
		check.NotNegative("Options.RetryDelay", int64(o.RetryDelay)),
		check.NotNegative("Options.StopTimeout", int64(o.StopTimeout)))
}

func (o *Options) setDefaults(pollInterval time.Duration) {
	o.Concurrency = cmp.Or(o.Concurrency, 1)
	o.MaxAttempts = cmp.Or(o.MaxAttempts, defaultMaxAttempts)
	o.RetryDelay = cmp.Or(o.RetryDelay, defaultRetryDelay)
	o.StopTimeout = cmp.Or(o.StopTimeout, defaultStopTimeout)
	// The lease is stored in milliseconds, and the others must not think it shorter than its holder does.
	o.Lease = cmp.Or(o.Lease, max(defaultLease, pollsInLease*pollInterval)).Truncate(time.Millisecond)
}

type eventLog = worklog.Log[events.Event, events.Filter]

func logOf(store *events.Store) (eventLog, error) {
	if store == nil {
		return nil, invalid(errors.New("the store is nil"))
	}
	return worklog.Of[events.Event, events.Filter](store), nil
}

func invalid(err error) error { return fmt.Errorf("%w: %w", events.ErrInvalidInput, err) }

// replica is one call of Run.
type replica struct {
	Options
	log    eventLog
	stored worklog.Worker[events.Event]
	handle func(context.Context, events.Event) error
	logger *slog.Logger

	holder int64 // the number under which it last asked for the lease
}

// Run calls handle for each event of the log, whenever this replica holds the
// worker's lease, and otherwise waits for the lease. A new name starts at the
// beginning of the log. An error or a panic in handle is retried, and then parked.
//
// handle's context has the values of ctx. It ends if the lease runs out, since
// another replica may then be given the same event.
//
// When ctx ends, Run lets the calls in hand finish, saves its place, gives up the
// lease, and returns ctx's error. It rides out a database that is away. It also
// returns when the store closes, the worker is deleted ([events.ErrNotFound]), or
// the database refuses it. No call of handle outlasts it.
func Run(ctx context.Context, store *events.Store, name string, handle func(context.Context, events.Event) error, opts Options) error {
	log, err := logOf(store)
	if err != nil {
		return err
	}
	if handle == nil {
		return invalid(errors.New("the handler is nil"))
	}
	if err := opts.check(); err != nil {
		return invalid(err)
	}
	opts.setDefaults(log.PollInterval())
	stored, err := log.Join(ctx, name, opts.Filter, opts.StartAtEnd)
	if err != nil {
		// A stop that comes this early is a stop like any other.
		return cmp.Or(ctx.Err(), err)
	}

	defer stored.Watch()()
	r := &replica{Options: opts, log: log, stored: stored, handle: handle, logger: log.Logger().With("worker", name)}
	for {
		status, askedAt, err := r.awaitLease(ctx)
		if err != nil {
			return err
		}
		err = r.work(ctx, status, askedAt)
		switch {
		case errors.Is(err, worklog.ErrLost):
			r.logger.WarnContext(ctx, "daybook: the worker lost its lease, or was reset", "cause", err)
		case err != nil:
			return errors.Join(ctx.Err(), fmt.Errorf("worker %q: %w", name, err))
		}
	}
}
