package events

import (
	"context"
	"fmt"
	"time"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/core/internal/worklog"
	"github.com/daybook/daybook/driver"
)

var workerStatusSQL = catalog.Add("workers: status", `
	SELECT coalesce(w.holder, 0) AS holder, coalesce(w.beat, 0) AS beat, coalesce(w.lease_ms, 0) AS lease_ms,
		CASE WHEN w.generation = c.generation AND w.through_id > c.after_id THEN w.through_id ELSE c.after_id END AS through_id,
		c.generation, coalesce(w.revision, 0) AS revision, (SELECT removed FROM {event_log}) AS removals
	FROM {event_consumers} AS c LEFT JOIN {event_workers} AS w ON w.name = c.name
	WHERE c.name = :name`)

func readWorkerStatus(r *row.Reader) worklog.Status {
	return worklog.Status{
		Holder: r.Int(), Beat: r.Int(), Lease: time.Duration(r.Int()) * time.Millisecond,
		ThroughID: r.Int(), Generation: r.Int(), Revision: r.Int(), Removals: r.Int(),
	}
}

func (k *storedWorker) Status(ctx context.Context) (worklog.Status, error) {
	return k.onlyStatus(selectAll(ctx, k.store, workerStatusSQL, sqltext.Args{"name": k.name}, readWorkerStatus))
}

func (k *storedWorker) onlyStatus(found []worklog.Status, err error) (worklog.Status, error) {
	if err != nil {
		return worklog.Status{}, err
	}
	if len(found) == 0 {
		return worklog.Status{}, fmt.Errorf("%w: worker %q was deleted", ErrNotFound, k.name)
	}
	return found[0], nil
}

// runForStatus runs w, and returns the status that it leaves.
func (k *storedWorker) runForStatus(ctx context.Context, w *engine.Write) (worklog.Status, error) {
	var found []worklog.Status
	w.Add(func(results []driver.Rows) (err error) {
		found, err = row.All(results[0].Values, readWorkerStatus)
		return err
	}, k.store.bind(workerStatusSQL, sqltext.Args{"name": k.name}))
	if err := k.store.run(ctx, w); err != nil {
		return worklog.Status{}, err
	}
	return k.onlyStatus(found, nil)
}

// newWrite returns a write that is refused as worklog.ErrLost if a query gives a verdict.
func (k *storedWorker) newWrite(lost *sqltext.Template, args sqltext.Args) *engine.Write {
	w := k.store.newConsumerWrite(k.name)
	w.Repeatable = true
	w.Guard(k.store.bind(lost, args), func(context.Context, string) error { return worklog.ErrLost })
	return w
}

var (
	leaseTakenSQL = catalog.Add("workers: is the lease in use", `
		SELECT 'taken' FROM {event_workers}
		WHERE name = :name AND holder NOT IN (0, CAST(:holder AS BIGINT))
			AND (holder <> CAST(:seen_holder AS BIGINT) OR beat <> CAST(:seen_beat AS BIGINT))`)

	takeLeaseSQL = catalog.Add("workers: take the lease", `
		INSERT INTO {event_workers} AS w (name, generation, through_id, revision, holder, beat, lease_ms)
		SELECT name, generation, after_id, 0, CAST(:holder AS BIGINT), 0, CAST(:lease_ms AS BIGINT)
		FROM {event_consumers} WHERE name = :name
		ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, beat = 0, lease_ms = excluded.lease_ms, generation = excluded.generation,
			through_id = CASE WHEN w.generation = excluded.generation THEN w.through_id ELSE excluded.through_id END`)

	freeLeaseSQL = catalog.Add("workers: free the lease", `
		UPDATE {event_workers} SET holder = 0 WHERE name = :name AND holder = CAST(:holder AS BIGINT)`)
)

func (k *storedWorker) Acquire(ctx context.Context, seen worklog.Status, holder int64, lease time.Duration) (worklog.Status, error) {
	s := k.store
	args := sqltext.Args{"name": k.name, "holder": holder, "lease_ms": lease.Milliseconds(), "seen_holder": seen.Holder, "seen_beat": seen.Beat}
	k.marks.Store(nil)
	w := k.newWrite(leaseTakenSQL, args)
	w.Add(nil, s.bind(forgetBacklogSQL, args), s.bind(takeLeaseSQL, args))
	return k.runForStatus(ctx, w)
}

func (k *storedWorker) Release(ctx context.Context, holder int64) error {
	s := k.store
	w := s.newConsumerWrite(k.name)
	w.Repeatable = true
	w.Add(nil, s.bind(freeLeaseSQL, sqltext.Args{"name": k.name, "holder": holder}))
	w.Add(nil, s.forgetWorker(k.name)...)
	return s.run(ctx, w)
}

var (
	// The fence. It also stops a save of the holder's own that arrives after a later one.
	leaseLostSQL = catalog.Add("workers: is the lease lost", `
		SELECT 'lost' WHERE NOT EXISTS (
			SELECT 1 FROM {event_workers} AS w JOIN {event_consumers} AS c ON c.name = w.name AND c.generation = w.generation
			WHERE w.name = :name AND w.holder = CAST(:holder AS BIGINT) AND w.beat <= CAST(:beat AS BIGINT))
		OR `+logIsRewound)

	renewLeaseSQL = catalog.Add("workers: renew the lease", `
		UPDATE {event_workers} SET beat = CAST(:beat AS BIGINT) {if through_id}, through_id = CAST(:through_id AS BIGINT) {end}
		WHERE name = :name`)

	moveWorkerCursorSQL = catalog.Add("workers: move the cursor", `
		UPDATE {event_consumers} SET after_id = CAST(:cursor_id AS BIGINT), updated_at = CAST(:now AS BIGINT)
		WHERE name = :name AND after_id < CAST(:cursor_id AS BIGINT)`)

	// An entry never goes back, so a save that is sent again cannot undo a Drop.
	storeEntriesSQL = catalog.Add("workers: store entries of the backlog", `
		INSERT INTO {event_backlog} (worker, asset_id, version, event_id, attempts, error)
		SELECT CAST(:name AS TEXT), asset_id, version, event_id, attempts, error
		FROM :entries(asset_id TEXT, version BIGINT, event_id BIGINT, attempts BIGINT, error TEXT) AS entries WHERE 1 = 1
		ON CONFLICT (worker, asset_id) DO UPDATE
		SET version = excluded.version, event_id = excluded.event_id, attempts = excluded.attempts, error = excluded.error
		WHERE excluded.version >= {event_backlog}.version`)

	deleteEntriesSQL = catalog.Add("workers: delete entries of the backlog", `
		DELETE FROM {event_backlog} WHERE worker = :name AND asset_id IN :assets(asset_id TEXT)`)

	raiseFormatForParkingSQL = catalog.Add("workers: raise the format", `UPDATE {event_format} SET version = 2 WHERE version < 2`)
)

// Save takes several commits if the changes do not fit one. The last moves the
// worker on, so it never passes an event whose entry is not stored.
func (k *storedWorker) Save(ctx context.Context, p worklog.Progress) (worklog.Status, error) {
	s := k.store
	for {
		changed := p.Changed[:fitList(s, p.Changed, func(e worklog.Entry) int { return len(e.AssetID) + len(e.Error) })]
		p.Changed = p.Changed[len(changed):]
		caughtUp := p.CaughtUp[:fitList(s, p.CaughtUp, func(assetID string) int { return len(assetID) })]
		p.CaughtUp = p.CaughtUp[len(caughtUp):]
		last := len(p.Changed)+len(p.CaughtUp) == 0

		args := sqltext.Args{"name": k.name, "holder": p.Holder, "beat": p.Beat, "marks": markList(k.currentMarks())}
		if last {
			args["through_id"], args["cursor_id"], args["now"] = p.ThroughID, p.CursorID, s.now().UnixMilli()
		}
		w := k.newWrite(leaseLostSQL, args)
		k.planEntries(w, changed)
		if len(caughtUp) > 0 {
			w.Add(nil, s.bind(deleteEntriesSQL, sqltext.Args{"name": k.name, "assets": sqltext.ListOf("asset_id", caughtUp)}))
		}
		w.Add(nil, s.bind(renewLeaseSQL, args))
		if last {
			w.Add(nil, s.bind(moveWorkerCursorSQL, args))
			return k.runForStatus(ctx, w)
		}
		if err := s.run(ctx, w); err != nil {
			return worklog.Status{}, err
		}
	}
}

func (k *storedWorker) planEntries(w *engine.Write, changed []worklog.Entry) {
	if len(changed) == 0 {
		return
	}
	s := k.store
	entries := sqltext.NewList("asset_id", "version", "event_id", "attempts", "error")
	var parked []string
	for _, e := range changed {
		entries.Add(e.AssetID, e.Next.Version, e.Next.EventID, e.Attempts, row.NullIfEmpty(e.Error))
		if e.Parked {
			parked = append(parked, e.AssetID)
		}
	}
	store := s.bind(storeEntriesSQL, sqltext.Args{"name": k.name, "entries": entries})
	if len(parked) == 0 {
		w.Add(nil, store)
		return
	}
	// Under the log's lock, an Erase either comes later and sees these rows, or is over and has its effect here.
	w.Add(nil, s.bind(lockLogLastSQL, nil), store, s.bind(raiseFormatForParkingSQL, nil))
	w.Add(nil, s.unparkRemoved(parked)...)
}

// fitList returns how many of the first items go in one list: at least one, if there
// are any. Four such lists, however their text is escaped, fit where one value does.
func fitList[T any](s *Store, items []T, textBytes func(T) int) int {
	room := s.maxListBytes() / 4
	for i, item := range items {
		room -= 6*textBytes(item) + rowOverhead
		if room < 0 {
			return max(i, 1)
		}
	}
	return len(items)
}
