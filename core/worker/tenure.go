package worker

import (
	"context"
	"errors"
	"time"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/internal/worklog"
)

// Reading pauses while the queues hold this much, so they exceed it by a page at most.
const (
	maxQueuedEvents = 4096
	maxQueuedBytes  = 32 << 20
)

const (
	maxLoadedAssets = 256
	// maxUnsaved is how many changes to the backlog are saved without delay, and hold up the handlers.
	maxUnsaved = 1024
)

// tenure is a replica's work from taking the lease to giving it up or losing it.
// Only the goroutine that runs work touches it.
type tenure struct {
	*replica
	*schedule
	saver
	lease lease

	// Both outlive the context of Run. The first ends the handlers, and the second the reads and saves.
	handlerCtx, ioCtx context.Context //nolint:containedctx // They live as long as the tenure.
	endHandlers       context.CancelFunc

	// results brings a function from each goroutine, which applies what it has found.
	results    chan func()
	goroutines int
	handling   int

	reading   bool          // the stored backlog is known, and the log is being read
	readOn    chan struct{} // if not nil, the reader waits for it to be closed
	loading   bool
	loadAfter time.Time      // a load has failed, and the next waits until then
	removed   map[int64]bool // queued events that have since been erased

	stopping bool
	failure  error
}

// work handles events until ctx ends, for which it returns nil, or until the lease is lost or the database fails.
func (r *replica) work(ctx context.Context, status worklog.Status, askedAt time.Time) error {
	t := &tenure{replica: r, schedule: newSchedule(status.ThroughID), saver: newSaver(status), lease: lease{length: r.Lease}, results: make(chan func())}
	detached := context.WithoutCancel(ctx)
	var endIO context.CancelFunc
	t.ioCtx, endIO = context.WithCancel(detached)
	t.handlerCtx, t.endHandlers = context.WithCancel(detached)
	t.lease.renew(t.handlerCtx, askedAt)
	r.logger.InfoContext(ctx, "daybook: this replica holds the worker's lease")

	t.serve(ctx)
	t.endHandlers()
	endIO()
	for t.goroutines > 0 {
		(<-t.results)()
	}
	t.lease.expiry.Stop()

	farewell, cancel := context.WithTimeout(detached, farewellTimeout)
	defer cancel()
	return t.giveUp(farewell)
}

// serve returns when the tenure is ending and no handler runs. The lease is renewed until then.
func (t *tenure) serve(ctx context.Context) {
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	stopAsked := ctx.Done()
	var stopOverdue <-chan time.Time
	for {
		if !t.stopping && ctx.Err() != nil {
			t.stopping, stopAsked, stopOverdue = true, nil, time.After(t.StopTimeout)
		}
		if t.ending() && t.handling == 0 {
			return
		}
		t.startWhatIsDue()
		alarm.Reset(time.Until(t.nextAlarm()))
		select {
		case apply := <-t.results:
			apply()
		case <-alarm.C:
		case <-stopAsked:
		case <-stopOverdue:
			t.endHandlers()
		}
	}
}

func (t *tenure) ending() bool { return t.stopping || t.failure != nil }

func (t *tenure) startWhatIsDue() {
	now := time.Now()
	t.wake(now)
	if !t.ending() && t.reading {
		t.startHandlers()
		if t.mayLoad() && !now.Before(t.loadAfter) {
			t.startLoad()
		}
		if t.readOn != nil && t.hasRoom(t.fromLog) {
			close(t.readOn)
			t.readOn = nil
		}
	}
	if t.mayCheckIn() && !now.Before(t.checkInDue()) {
		t.startCheckIn()
	}
}

// nextAlarm returns when there will be something to start, if no result comes first.
func (t *tenure) nextAlarm() time.Time {
	next := time.Now().Add(time.Hour)
	if t.resting.Len() > 0 {
		next = earlier(next, t.resting.assets[0].dueAt)
	}
	if t.mayLoad() {
		next = earlier(next, t.loadAfter)
	}
	if t.mayCheckIn() {
		next = earlier(next, t.checkInDue())
	}
	return next
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func (t *tenure) hasRoom(l load) bool {
	return l.events < max(maxQueuedEvents, t.Concurrency) && l.bytes < maxQueuedBytes
}

// spawn runs task on a new goroutine, and then apply on the tenure's own, even if task calls runtime.Goexit.
func (t *tenure) spawn(task, apply func()) {
	t.goroutines++
	go func() {
		defer func() {
			t.results <- func() {
				t.goroutines--
				apply()
			}
		}()
		task()
	}()
}

// failed ends the tenure for a failure that will not pass, and logs any other.
func (t *tenure) failed(what string, err error) {
	switch {
	case t.ioCtx.Err() != nil, t.failure != nil:
	case !errors.Is(err, worklog.ErrLost) && t.log.MayPass(err):
		t.logger.WarnContext(t.ioCtx, "daybook: "+what+" failed; trying again", "error", err)
	default:
		t.failure = err
		t.endHandlers()
	}
}

// startReading follows the log from where the schedule has got to. After each page it waits for room in the queues.
func (t *tenure) startReading(pause time.Duration) {
	t.reading = true
	ctx, afterID := t.ioCtx, t.readID
	var err error
	t.spawn(func() {
		sleep(ctx, pause)
		err = t.stored.Follow(ctx, afterID, func(page []events.Event, readID int64) error {
			readOn := make(chan struct{})
			t.results <- func() {
				t.read(page, readID)
				t.readOn = readOn
			}
			select {
			case <-readOn:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	}, func() {
		t.failed("reading the log for the worker", err)
		if !t.ending() {
			t.startReading(t.interval())
		}
	})
}

func (t *tenure) mayLoad() bool {
	return t.reading && !t.ending() && !t.loading && len(t.toLoad) > 0 && t.hasRoom(t.fromBacklog)
}

// startLoad reads the next events of some assets in the backlog.
func (t *tenure) startLoad() {
	assets := t.toLoad[:min(len(t.toLoad), maxLoadedAssets)]
	entries := make([]worklog.Entry, len(assets))
	for i, a := range assets {
		entries[i] = a.Entry
	}
	readID := t.readID
	var stretches []worklog.Stretch[events.Event]
	var err error
	t.loading = true
	t.spawn(func() { stretches, err = t.stored.Load(t.ioCtx, entries, readID) }, func() {
		t.loading = false
		if err != nil {
			t.loadAfter = time.Now().Add(t.interval())
			t.failed("reading the worker's backlog", err)
			return
		}
		// The list has only grown at its end meanwhile.
		t.toLoad = t.toLoad[len(stretches):]
		for i, stretch := range stretches {
			t.loaded(assets[i], stretch)
		}
	})
}
