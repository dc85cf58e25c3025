package events

import (
	"cmp"
	"context"
	"slices"

	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/core/internal/worklog"
	"github.com/daybook/daybook/driver"
)

// As in a pager, the database withholds a payload that takes more than its share of the page.
var parkedSQL = catalog.Add("workers: a page of parked events", `
	SELECT b.attempts, b.error, `+pageColumns+`
	FROM {event_backlog} AS b CROSS JOIN {events} AS e
	WHERE b.worker = :name AND b.asset_id > :after AND b.error IS NOT NULL AND e.id = b.event_id
	ORDER BY b.asset_id LIMIT CAST(:limit AS BIGINT)`)

func (l workerLog) Parked(ctx context.Context, name string) ([]worklog.Parked[Event], error) {
	if err := l.admit(ctx, name); err != nil {
		return nil, err
	}
	var all []worklog.Parked[Event]
	args := sqltext.Args{"name": name, "after": "", "limit": maxPageRows, "share": shareOfPage(maxPageRows)}
	for {
		page, err := selectAll(ctx, l.store, parkedSQL, args, func(r *row.Reader) worklog.Parked[Event] {
			return worklog.Parked[Event]{Attempts: int(r.Int()), Error: r.Text(), Event: readEvent(r)}
		})
		if err != nil {
			return nil, err
		}
		all = append(all, page...)
		if len(page) < maxPageRows {
			break
		}
		args["after"] = page[len(page)-1].Event.AssetID
	}
	slices.SortFunc(all, func(a, b worklog.Parked[Event]) int { return cmp.Compare(a.Event.ID, b.Event.ID) })
	return l.withLargePayloads(ctx, all)
}

// withLargePayloads reads each payload that was withheld, and leaves out an event that has been erased meanwhile.
func (l workerLog) withLargePayloads(ctx context.Context, all []worklog.Parked[Event]) ([]worklog.Parked[Event], error) {
	whole := all[:0]
	for _, parked := range all {
		if parked.Event.Data == nil {
			found, err := l.store.getByIDs(ctx, []int64{parked.Event.ID})
			if err != nil {
				return nil, err
			}
			if len(found) == 0 {
				continue
			}
			parked.Event = found[0]
		}
		whole = append(whole, parked)
	}
	return whole, nil
}

var (
	reviseWorkerSQL = catalog.Add("workers: tell the holder of a change", `UPDATE {event_workers} SET revision = revision + 1 WHERE name = :name`)

	unparkSQL = catalog.Add("workers: unpark", `
		UPDATE {event_backlog} SET attempts = 0, error = NULL {if drop}, version = version + 1, event_id = event_id + 1 {end}
		WHERE worker = :name AND error IS NOT NULL
			{if event_id}
			AND asset_id = (SELECT asset_id FROM {events} WHERE id = CAST(:event_id AS BIGINT)) AND event_id = CAST(:event_id AS BIGINT)
			{end}
		RETURNING attempts`)
)

func (l workerLog) Unpark(ctx context.Context, name string, eventID int64, drop bool) (int64, error) {
	if err := l.admit(ctx, name); err != nil {
		return 0, err
	}
	s := l.store
	args := sqltext.Args{"name": name, "event_id": eventID, "drop": drop}
	w := s.newConsumerWrite(name)
	w.Add(nil, s.bind(reviseWorkerSQL, args))
	return s.changeRows(ctx, w, unparkSQL, args)
}

// isParkedButGone is a condition on {event_backlog} AS b.
const isParkedButGone = `b.asset_id IN :assets(asset_id TEXT) AND b.error IS NOT NULL
	AND (SELECT e.id FROM {events} AS e WHERE e.id = b.event_id) IS NULL`

var (
	reviseForRemovedSQL = catalog.Add("workers: tell the holders of erased events", `
		UPDATE {event_workers} SET revision = revision + 1 WHERE name IN (SELECT b.worker FROM {event_backlog} AS b WHERE `+isParkedButGone+`)`)

	unparkRemovedSQL = catalog.Add("workers: unpark erased events", `
		UPDATE {event_backlog} AS b SET attempts = 0, error = NULL WHERE `+isParkedButGone)
)

// unparkRemoved returns the statements that forget the assets' parked events that are
// gone, and their errors. Each such asset goes on with what is left: its tombstone, at least.
func (s *Store) unparkRemoved(assetIDs []string) []driver.Statement {
	args := sqltext.Args{"assets": sqltext.ListOf("asset_id", assetIDs)}
	return []driver.Statement{s.bind(reviseForRemovedSQL, args), s.bind(unparkRemovedSQL, args)}
}
