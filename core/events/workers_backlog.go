package events

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/core/internal/worklog"
)

var backlogSQL = catalog.Add("workers: a page of the backlog", `
	SELECT asset_id, version, event_id, attempts, CASE WHEN error IS NULL THEN 0 ELSE 1 END AS parked
	FROM {event_backlog}
	WHERE worker = :name AND asset_id > :after {if not with_parked} AND error IS NULL {end}
	ORDER BY asset_id LIMIT CAST(:limit AS BIGINT)`)

func (k *storedWorker) Backlog(ctx context.Context, afterAssetID string, withParked bool) ([]worklog.Entry, bool, error) {
	args := sqltext.Args{"name": k.name, "after": afterAssetID, "with_parked": withParked, "limit": maxPageRows}
	entries, err := selectAll(ctx, k.store, backlogSQL, args, func(r *row.Reader) worklog.Entry {
		return worklog.Entry{AssetID: r.Text(), Next: worklog.Position{Version: r.Int(), EventID: r.Int()}, Attempts: int(r.Int()), Parked: r.Int() == 1}
	})
	return entries, len(entries) == maxPageRows, err
}

// Each stretch is a range of versions that starts at a stored event, and so jumps over what is gone.
var outlineStretchesSQL = catalog.Add("workers: outline the next events of assets", `
	WITH stretches AS MATERIALIZED (
		SELECT asset_id, n, width, (
			SELECT e.version FROM {events} AS e WHERE e.asset_id = listed.asset_id AND e.version >= listed.version
			ORDER BY e.version LIMIT 1) AS low
		FROM :assets(asset_id TEXT, n BIGINT, version BIGINT, width BIGINT) AS listed
	)
	SELECT stretches.n, e.id, e.version, e.size, CASE WHEN `+matchesFilter+` THEN 1 ELSE 0 END AS selected
	FROM stretches CROSS JOIN {events} AS e
	WHERE e.asset_id = stretches.asset_id AND e.version >= stretches.low AND e.version < stretches.low + stretches.width`)

// sizedEvent is an event without its content.
type sizedEvent struct {
	id, version, size int64
	selected          bool
}

// Load takes two reads for any number of assets: one to choose a page's worth of events, and one for their content.
func (k *storedWorker) Load(ctx context.Context, entries []worklog.Entry, throughID int64) ([]worklog.Stretch[Event], error) {
	entries = entries[:fitList(k.store, entries, func(e worklog.Entry) int { return len(e.AssetID) })]
	outlines, err := k.outlineStretches(ctx, entries)
	if err != nil {
		return nil, err
	}

	var stretches []worklog.Stretch[Event]
	var ids []int64
	room := int64(maxPageBytes)
	for i := 0; i < len(entries) && room > 0; i++ {
		stretch := worklog.Stretch[Event]{End: entries[i].Next, ThroughID: throughID}
		for _, e := range outlines[i] {
			if e.id > throughID || room <= 0 {
				stretch.ThroughID = min(throughID, e.id-1)
				break
			}
			stretch.End, stretch.ThroughID = worklog.Position{Version: e.version + 1, EventID: e.id + 1}, e.id
			if e.selected {
				ids = append(ids, e.id)
				room -= e.size
			}
		}
		stretches = append(stretches, stretch)
	}

	found, err := k.store.getByIDs(ctx, ids)
	byAsset := map[string][]Event{}
	for _, e := range found {
		byAsset[e.AssetID] = append(byAsset[e.AssetID], e)
	}
	for i := range stretches {
		stretches[i].Events = byAsset[entries[i].AssetID]
	}
	return stretches, err
}

// outlineStretches returns the next stored events of each entry, in order.
func (k *storedWorker) outlineStretches(ctx context.Context, entries []worklog.Entry) ([][]sizedEvent, error) {
	assets := sqltext.NewList("asset_id", "n", "version", "width")
	for n, entry := range entries {
		width := max(maxPageRows/len(entries), 1)
		if entry.Attempts > 0 {
			width = 1 // It may well fail again, and the rest would be read in vain.
		}
		assets.Add(entry.AssetID, n, entry.Next.Version, width)
	}
	args := k.filter.args()
	args["assets"] = assets

	outlines := make([][]sizedEvent, len(entries))
	_, err := selectAll(ctx, k.store, outlineStretchesSQL, args, func(r *row.Reader) struct{} {
		n := r.Index(len(entries))
		outlines[n] = append(outlines[n], sizedEvent{id: r.Int(), version: r.Int(), size: r.Int(), selected: r.Int() == 1})
		return struct{}{}
	})
	for _, outline := range outlines {
		slices.SortFunc(outline, func(a, b sizedEvent) int { return cmp.Compare(a.id, b.id) })
	}
	return outlines, err
}

var (
	getByIDsSQL = catalog.Add("workers: get listed events", `
		SELECT `+pageColumns+` FROM :ids(id BIGINT) AS listed CROSS JOIN {events} AS e WHERE e.id = listed.id`)

	removedIDsSQL = catalog.Add("workers: which listed events are gone", `
		SELECT id FROM :ids(id BIGINT) AS listed WHERE (SELECT e.id FROM {events} AS e WHERE e.id = listed.id) IS NULL`)
)

// getByIDs returns those of the events that are stored, in order. The caller bounds their size.
func (s *Store) getByIDs(ctx context.Context, ids []int64) ([]Event, error) {
	found, err := selectForIDs(ctx, s, getByIDsSQL, ids, readEvent)
	slices.SortFunc(found, compareIDs)
	return found, err
}

func (k *storedWorker) Removed(ctx context.Context, ids []int64) ([]int64, error) {
	return selectForIDs(ctx, k.store, removedIDsSQL, ids, (*row.Reader).Int)
}

// selectForIDs runs a query on the list :ids, in as many parts as that takes.
func selectForIDs[T any](ctx context.Context, s *Store, query *sqltext.Template, ids []int64, decode func(*row.Reader) T) ([]T, error) {
	var all []T
	for chunk := range slices.Chunk(ids, max(s.maxListBytes()/maxIDBytes, 1)) {
		found, err := selectAll(ctx, s, query, sqltext.Args{"ids": sqltext.ListOf("id", chunk), "share": int64(math.MaxInt64)}, decode)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}
