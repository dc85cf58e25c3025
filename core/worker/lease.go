package worker

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/daybook/daybook/core/internal/worklog"
)

// farewellTimeout bounds the last writes of a replica that is stopping.
const farewellTimeout = 10 * time.Second

// sighting is a lease as a replica first saw it, and when.
type sighting struct {
	holder, beat int64
	at           time.Time
}

// awaitLease returns once this replica holds the lease, with the time just before it asked for it.
func (r *replica) awaitLease(ctx context.Context) (worklog.Status, time.Time, error) {
	var seen sighting
	for ctx.Err() == nil {
		pause := min(2*r.log.PollInterval(), r.Lease/4)
		status, err := r.stored.Status(ctx)
		if err == nil {
			if status.Holder != seen.holder || status.Beat != seen.beat {
				seen = sighting{status.Holder, status.Beat, time.Now()}
			}
			// It is the holder's own setting that says how long it may go on.
			left := status.Lease - time.Since(seen.at)
			if status.Holder != 0 && status.Holder != r.holder && left > 0 {
				sleep(ctx, min(pause, left))
				continue
			}
			askedAt := time.Now()
			status, err = r.acquire(ctx, status)
			if err == nil {
				return status, askedAt, nil
			}
		}
		switch {
		case ctx.Err() != nil, errors.Is(err, worklog.ErrLost):
		case r.log.MayPass(err):
			r.logger.WarnContext(ctx, "daybook: asking for the worker's lease failed; trying again", "error", err)
		default:
			return worklog.Status{}, time.Time{}, err
		}
		sleep(ctx, pause)
	}
	return worklog.Status{}, time.Time{}, ctx.Err()
}

func (r *replica) acquire(ctx context.Context, seen worklog.Status) (worklog.Status, error) {
	// The number stays exact in a driver that returns integers as float64.
	r.holder = 1 + rand.Int64N(1<<53-1)
	status, err := r.stored.Acquire(ctx, seen, r.holder, r.Lease)
	if err != nil && ctx.Err() != nil {
		// It may have been granted all the same. If this fails too, it runs out.
		farewell, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTimeout)
		defer cancel()
		_ = r.stored.Release(farewell, r.holder)
	}
	return status, err
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// lease is the time for which a holder may work. If it runs out and is then
// renewed, nobody took over meanwhile, and the work goes on under a new context.
type lease struct {
	length    time.Duration
	renewedAt time.Time // just before the last renewal that succeeded was sent

	ctx    context.Context //nolint:containedctx // The handlers' context. It ends when the lease runs out.
	cancel context.CancelFunc
	expiry *time.Timer
}

// end leaves a tenth of the lease for handlers to return, and for clocks that run at different speeds.
func (l *lease) end() time.Time { return l.renewedAt.Add(l.length - l.length/10) }

func (l *lease) renewalDue() time.Time { return l.renewedAt.Add(l.length / 3) }

// held looks at the clock, since the timer may be late after the process was paused.
func (l *lease) held() bool { return time.Now().Before(l.end()) && l.ctx.Err() == nil }

func (l *lease) renew(parent context.Context, sentAt time.Time) {
	if l.expiry == nil || !l.expiry.Stop() {
		l.ctx, l.cancel = context.WithCancel(parent)
	}
	l.renewedAt = sentAt
	l.expiry = time.AfterFunc(time.Until(l.end()), l.cancel)
}
