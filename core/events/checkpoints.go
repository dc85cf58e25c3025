package events

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/sqltext"
)

// CheckpointOptions selects events for [Store.ListFromCheckpoints].
type CheckpointOptions struct {
	// CheckpointTypes are the event types that hold an asset's whole state.
	CheckpointTypes []string
	// TypePrefix filters the result, and does not move the checkpoint. An empty AssetID is every asset.
	TypePrefix, AssetID string

	// AssetType, if set, leaves out the events of other asset types. That also
	// spares the search for them among the events before the checkpoint.
	AssetType string

	// Filter, like TypePrefix, narrows the result and does not move the checkpoint. nil is no further condition.
	Filter *Filter
}

// ListFromCheckpoints returns each asset's newest checkpoint and everything
// after it, or its whole stream if it has none, all merged in ID order.
//
// A checkpoint stands only for events of its own asset type. If a customer and
// an invoice share an asset ID, each is read from its own newest checkpoint.
func (s *Store) ListFromCheckpoints(ctx context.Context, opts CheckpointOptions) (_ []Event, err error) {
	ctx, observed := s.observe(ctx, "events.ListFromCheckpoints")
	defer observed.End(&err)

	f, problem := newFilter(opts.AssetID, opts.TypePrefix, opts.Filter)
	if err := s.admit(problem, check.OptionalName("asset type", opts.AssetType)); err != nil {
		return nil, err
	}
	types, err := s.checkpointList(opts.CheckpointTypes)
	if err != nil {
		return nil, err
	}
	if opts.AssetID != "" {
		events, whole, err := s.readShortTail(ctx, opts, f, types)
		if err != nil || whole {
			return events, err
		}
	}
	retry := s.engine.NewRetry()
	for {
		found := newTails(opts, f)
		intact, err := s.readOneStateOfTails(ctx, found, types)
		if err != nil {
			return nil, err
		}
		if intact {
			return found.merged(), nil
		}
		if err := retry.Pause(ctx, errRemovedMeanwhile); err != nil {
			return nil, fmt.Errorf("events: %w", err)
		}
	}
}

// readOneStateOfTails fills found, and reports false if what it needs was removed meanwhile.
func (s *Store) readOneStateOfTails(ctx context.Context, found *tails, types *sqltext.List) (intact bool, err error) {
	before, err := s.readHead(ctx)
	if err != nil {
		return false, err
	}
	if err := s.readTails(ctx, found, types, before.lastID); err != nil {
		return false, err
	}
	after, err := s.readHead(ctx)
	if err != nil || after.epoch == before.epoch {
		return err == nil, err
	}

	// A compaction mostly removes what a new checkpoint stands for. With the
	// events appended since, the result is the present state, if the rest still exists.
	later, err := s.listOldestFirst(ctx, selection{filter: filter{assetID: found.opts.AssetID}, idRange: idRange{afterID: before.lastID}})
	if err != nil {
		return false, err
	}
	found.add(later)
	if len(found.awaited) > 0 {
		return false, nil
	}
	return s.allExist(ctx, found.idsThrough(before.lastID))
}

// A stream is read from its newest checkpoint if all earlier events have that
// one's asset type, and otherwise from its start. No index knows asset types, so
// the earlier events are searched, as far back as the one that :searched_id names.
var shortTailSQL = catalog.Add("checkpoints: one short tail", `
	SELECT `+pageColumns+`
	FROM {events} AS e
	WHERE e.asset_id = :asset AND e.version >= coalesce((
		{if asset_type}
		SELECT c.version
		{else}
		SELECT CASE WHEN (
			SELECT o.version FROM {events} AS o
			WHERE o.asset_id = c.asset_id AND o.asset_type <> c.asset_type AND o.version < c.version AND o.version > coalesce((
				SELECT k.version FROM {events} AS k
				WHERE k.id = CAST(:searched_id AS BIGINT) AND k.asset_id || '' = c.asset_id AND k.asset_type = c.asset_type), 0)
			ORDER BY o.version LIMIT 1) IS NULL THEN c.version END
		{end}
		FROM {events} AS c WHERE c.asset_id = :asset AND `+isWantedCheckpoint+`
		ORDER BY c.version DESC LIMIT 1), 0)
	ORDER BY e.version LIMIT CAST(:limit AS BIGINT)`)

// readShortTail reads one asset with one statement, which is one snapshot and
// nearly always enough. It reports false if the events do not fit a page.
func (s *Store) readShortTail(ctx context.Context, opts CheckpointOptions, f filter, types *sqltext.List) (events []Event, whole bool, err error) {
	args := sqltext.Args{
		"asset": opts.AssetID, "asset_type": opts.AssetType, "types": types,
		"through_id": int64(math.MaxInt64), "searched_id": s.searched.get(opts.AssetID),
	}
	// Fewer rows get larger shares of the page.
	for limit := maxPageRows; limit > 1; limit /= 8 {
		args["limit"], args["share"] = limit, shareOfPage(limit)
		rows, err := s.selectRows(ctx, shortTailSQL, args)
		if err != nil || len(rows) == limit {
			return nil, false, err
		}
		if slices.ContainsFunc(rows, isWithheld) {
			continue
		}
		page, err := decodeAll(rows, readEvent)
		if err != nil {
			return nil, false, err
		}
		// The first event is the stream's oldest, or a checkpoint with only its own asset type before it.
		if len(page) > 0 && opts.AssetType == "" && !s.engine.InTx() {
			s.searched.put(page[0])
		}
		found := newTails(opts, f)
		found.add(page)
		return found.merged(), true, nil
	}
	return nil, false, nil
}

// readTails reads the events up to an ID, in as many statements as it takes.
func (s *Store) readTails(ctx context.Context, found *tails, types *sqltext.List, throughID int64) error {
	opts := found.opts
	args := sqltext.Args{
		"asset": opts.AssetID, "asset_type": opts.AssetType, "types": types, "through_id": throughID, "find_mixed": opts.AssetType == "",
	}
	for streams, err := range assetPages(ctx, s, streamsSQL, args, readStream) {
		if err != nil {
			return err
		}
		var spans []span
		for _, st := range streams {
			sp := span{st.assetID, max(st.oldest, st.checkpoint), st.newest}
			if st.mixed {
				sp.low = st.oldest
			}
			if sp.low > st.oldest {
				found.awaited[typedAsset{st.assetID, st.checkpointAssetType}] = true
			}
			if sp.width() > 0 {
				spans = append(spans, sp)
			}
		}
		for chunk := range s.chunkSpans(spans, maxPageRows) {
			if err := s.readSpans(ctx, found, chunk, throughID); err != nil {
				return err
			}
		}
	}
	return nil
}

// CROSS JOIN makes SQLite look the events up, rather than the spans.
var spanEventsSQL = catalog.Add("checkpoints: events of spans", `
	SELECT `+pageColumns+`
	FROM :spans(asset_id TEXT, low BIGINT, high BIGINT) AS spans CROSS JOIN {events} AS e
	WHERE e.asset_id = spans.asset_id AND e.version BETWEEN spans.low AND spans.high`)

// readSpans reads a chunk by one statement, or asset by asset if its events are too large for that.
func (s *Store) readSpans(ctx context.Context, found *tails, chunk []span, throughID int64) error {
	if len(chunk) > 1 {
		rows, err := s.selectRows(ctx, spanEventsSQL, sqltext.Args{"spans": spanList(chunk), "share": shareOfPage(maxPageRows)})
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(rows, isWithheld) {
			page, err := decodeAll(rows, readEvent)
			slices.SortFunc(page, compareIDs)
			found.add(page)
			return err
		}
	}
	for _, sp := range chunk {
		p := s.newPager(selection{filter: filter{assetID: sp.assetID}, idRange: idRange{beforeID: throughID + 1}, afterVersion: sp.low - 1})
		for !p.done {
			page, err := p.next(ctx)
			if err != nil {
				return err
			}
			found.add(page)
		}
	}
	return nil
}

func compareIDs(a, b Event) int { return cmp.Compare(a.ID, b.ID) }

// tails keeps, of the events that it is given, those that no later checkpoint stands for.
type tails struct {
	opts   CheckpointOptions
	filter filter
	events map[typedAsset][]Event
	ids    map[typedAsset][]int64 // also of the events that the filter leaves out

	// awaited holds the assets whose history was skipped for a checkpoint that has yet to be added.
	awaited map[typedAsset]bool
}

type typedAsset struct{ assetID, assetType string }

func newTails(opts CheckpointOptions, f filter) *tails {
	return &tails{opts: opts, filter: f, events: map[typedAsset][]Event{}, ids: map[typedAsset][]int64{}, awaited: map[typedAsset]bool{}}
}

// add must get each asset's events in order.
func (t *tails) add(page []Event) {
	for _, e := range page {
		if t.opts.AssetType != "" && e.AssetType != t.opts.AssetType {
			continue
		}
		asset := typedAsset{e.AssetID, e.AssetType}
		if slices.Contains(t.opts.CheckpointTypes, e.Type) {
			delete(t.events, asset)
			delete(t.ids, asset)
			delete(t.awaited, asset)
		}
		t.ids[asset] = append(t.ids[asset], e.ID)
		if t.filter.matches(&e) {
			t.events[asset] = append(t.events[asset], e)
		}
	}
}

// idsThrough returns the IDs up to lastID that the result rests on.
func (t *tails) idsThrough(lastID int64) []int64 {
	all := slices.Concat(slices.Collect(maps.Values(t.ids))...)
	return slices.DeleteFunc(all, func(id int64) bool { return id > lastID })
}

// merged returns what is kept, in ID order.
func (t *tails) merged() []Event {
	all := []Event{}
	for _, events := range t.events {
		all = append(all, events...)
	}
	slices.SortFunc(all, compareIDs)
	return all
}

// searchedStreams remembers, for some long streams, an event that has no other
// asset type before it. That stays true, since events are only added at the end.
// So only the first read of a stream pays for the search of its history.
type searchedStreams struct {
	mu       sync.Mutex
	eventIDs map[string]int64 // by asset ID
}

const (
	maxSearchedStreams = 10_000
	minSearchedVersion = 16 // a shorter history is not worth remembering
)

// get returns an event's ID, or 0.
func (m *searchedStreams) get(assetID string) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.eventIDs[assetID]
}

func (m *searchedStreams) put(e Event) {
	if e.Version < minSearchedVersion {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.eventIDs == nil || len(m.eventIDs) >= maxSearchedStreams {
		m.eventIDs = map[string]int64{}
	}
	m.eventIDs[e.AssetID] = e.ID
}
