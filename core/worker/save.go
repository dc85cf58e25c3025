package worker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/daybook/daybook/core/internal/worklog"
)

// checkInTimeout is the least time that a check-in is given before it is tried afresh.
const checkInTimeout = time.Minute

// saver is the state of a tenure's check-ins. They run one at a time, so what
// one of them reads of the backlog includes all that was saved before.
type saver struct {
	status worklog.Status // as of the last check-in
	beat   int64

	checkingIn    bool
	checkedInAt   time.Time
	checkInFailed bool

	// The stored backlog is read at the start, and again when someone has unparked an event.
	scanning     bool
	scannedAsset string
	seenRevision int64

	seenRemovals int64
}

func newSaver(status worklog.Status) saver {
	return saver{status: status, scanning: true, seenRevision: status.Revision, seenRemovals: status.Removals}
}

// checkIn is one round of saving, and of finding out what others have done.
type checkIn struct {
	progress   *worklog.Progress // nil: only read the status
	scan       bool              // read the page of the backlog after afterAsset
	afterAsset string
	withParked bool
	queuedIDs  []int64 // look which of these are gone

	status     worklog.Status
	saved      bool
	entries    []worklog.Entry
	more       bool
	removedIDs []int64
}

func (c *checkIn) run(ctx context.Context, r *replica) (err error) {
	if c.progress == nil {
		c.status, err = r.stored.Status(ctx)
	} else {
		c.status, err = r.stored.Save(ctx, *c.progress)
		c.saved = err == nil
	}
	if err == nil && c.scan {
		c.entries, c.more, err = r.stored.Backlog(ctx, c.afterAsset, c.withParked)
	}
	if err == nil {
		c.removedIDs, err = r.stored.Removed(ctx, c.queuedIDs)
	}
	return err
}

// interval is the usual time between the check-ins of a busy worker.
func (t *tenure) interval() time.Duration { return min(t.log.PollInterval(), t.Lease/6) }

func (t *tenure) mayCheckIn() bool { return !t.checkingIn && t.failure == nil }

func (t *tenure) checkInDue() time.Time {
	soon := t.checkedInAt.Add(t.interval())
	switch {
	case t.checkInFailed:
		return soon
	case t.scanning, len(t.unsaved) >= maxUnsaved:
		return t.checkedInAt
	case t.moved, len(t.parked) > 0, len(t.assets) > 0:
		return earlier(soon, t.lease.renewalDue())
	}
	return t.lease.renewalDue()
}

// nextProgress returns what to save, under a higher beat than any that was sent before.
func (t *tenure) nextProgress() *worklog.Progress {
	p := t.progress()
	t.beat++
	p.Holder, p.Beat = t.holder, t.beat
	if !t.reading {
		p.CursorID = 0 // The part of the backlog that has not been read may hold it back.
	}
	return &p
}

func (t *tenure) startCheckIn() {
	sentAt := time.Now()
	c := &checkIn{scan: t.scanning, afterAsset: t.scannedAsset, withParked: !t.reading}
	if t.moved || !sentAt.Before(t.lease.renewalDue()) {
		c.progress = t.nextProgress()
	}
	removals := t.status.Removals
	if removals != t.seenRemovals {
		c.queuedIDs = t.queuedIDs()
	}

	var err error
	t.checkingIn = true
	t.spawn(func() {
		ctx, cancel := context.WithTimeout(t.ioCtx, max(t.Lease, checkInTimeout))
		defer cancel()
		err = c.run(ctx, t.replica)
	}, func() {
		if c.saved {
			t.renewed(sentAt)
		} else if c.progress != nil {
			t.notSaved(*c.progress)
		}
		if err == nil && (c.status.Holder != t.holder || c.status.Generation != t.status.Generation) {
			err = worklog.ErrLost
		}
		t.checkingIn, t.checkedInAt, t.checkInFailed = false, time.Now(), err != nil
		if err != nil {
			t.failed("saving the worker's progress", err)
			return
		}
		t.seenRemovals = removals
		t.checkedIn(c)
	})
}

func (t *tenure) renewed(sentAt time.Time) {
	if !t.ending() && !t.lease.held() {
		t.logger.WarnContext(t.ioCtx, "daybook: the worker's lease was renewed late, and its handlers were interrupted; Options.Lease may be too short", "lease", t.Lease)
	}
	t.lease.renew(t.handlerCtx, sentAt)
}

// checkedIn takes what a check-in has found.
func (t *tenure) checkedIn(c *checkIn) {
	t.status = c.status
	if c.queuedIDs != nil {
		t.removed = map[int64]bool{}
		for _, id := range c.removedIDs {
			t.removed[id] = true
		}
	}

	for _, entry := range c.entries {
		if t.reading {
			t.unpark(entry)
		} else {
			t.restore(entry)
		}
		t.scannedAsset = entry.AssetID
	}
	if c.scan && !c.more {
		t.scanning, t.scannedAsset = false, ""
		if !t.reading && !t.ending() {
			t.startReading(0)
		}
	}
	if t.reading && !t.scanning && c.status.Revision != t.seenRevision {
		t.scanning, t.seenRevision = true, c.status.Revision
	}
}

// giveUp saves what is done and frees the lease, and returns why the tenure ended.
func (t *tenure) giveUp(ctx context.Context) error {
	var saveErr error
	if !errors.Is(t.failure, worklog.ErrLost) {
		t.leave()
		_, saveErr = t.stored.Save(ctx, *t.nextProgress())
	}
	// After a reset the lease is still this replica's. After a takeover, this changes nothing.
	releaseErr := t.stored.Release(ctx, t.holder)
	return cmp.Or(t.failure, saveErr, releaseErr)
}
