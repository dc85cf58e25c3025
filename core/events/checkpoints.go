package events

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strconv"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
)

// CheckpointOptions selects events for [Store.ListFromCheckpoints].
type CheckpointOptions struct {
	// CheckpointTypes are the event types that hold an asset's whole state.
	CheckpointTypes []string
	// TypePrefix filters the result, and does not move the checkpoint. An empty AssetID is every asset.
	TypePrefix, AssetID string
}

var (
	typeColumns = sqltext.Columns{sqltext.TextColumn("name")}
	spanColumns = sqltext.Columns{sqltext.TextColumn("asset_id"), sqltext.IntColumn("low"), sqltext.IntColumn("high")}
)

// checkpointTypes is a list of event types, bound for the condition that isCheckpoint gives.
type checkpointTypes []any

func (s *Store) bindCheckpointTypes(types []string) (checkpointTypes, error) {
	dialect := s.engine.Dialect()
	list := typeColumns.NewList(dialect.Lists)
	for _, name := range types {
		if err := invalid(check.Name("checkpoint type", name)); err != nil {
			return nil, err
		}
		list.Add(name)
	}
	return list.Args(), invalid(check.Size("the list of checkpoint types", list.Bytes(), dialect.Limits.ValueBytes))
}

// isCheckpoint is a condition on {events} AS c. Searches walk back from an
// asset's newest event until it holds, and so cost what follows the checkpoint;
// IS TRUE keeps PostgreSQL from making a join of it and reading the whole stream.
func (s *Store) isCheckpoint() string {
	return "(c.event_type IN (" + typeColumns.Select(s.engine.Dialect().Lists) + ")) IS TRUE"
}

// ListFromCheckpoints returns each asset's newest checkpoint and everything
// after it, or its whole stream if it has none, all merged in ID order.
func (s *Store) ListFromCheckpoints(ctx context.Context, opts CheckpointOptions) ([]Event, error) {
	f, problem := newFilter(opts.AssetID, opts.TypePrefix, nil)
	if err := s.admit(problem); err != nil {
		return nil, err
	}
	types, err := s.bindCheckpointTypes(opts.CheckpointTypes)
	if err != nil {
		return nil, err
	}
	if opts.AssetID != "" {
		// Nearly always, one statement is enough.
		rows, err := s.selectRows(ctx, fromCheckpointSQL, withArgs(f.args(), sqltext.Args{"types": sqltext.ListOf("name", opts.CheckpointTypes)}))
		if err != nil {
			return nil, err
		}
		if len(rows) < maxPageRows && !slices.ContainsFunc(rows, isWithheld) {
			return decodeAll(rows, readEvent)
		}
	}
	return s.consistently(ctx, opts.AssetID, func(h head) ([]Event, error) { return s.readFromCheckpoints(ctx, h, selection{filter: f}, types) })
}

var fromCheckpointSQL = catalog.Add("one asset from its checkpoint", `
	SELECT `+pageColumns+`
	FROM {events} AS e
	WHERE `+matchesFilter+` AND e.version >= coalesce((
		SELECT c.version FROM {events} AS c WHERE c.asset_id = :filterAssetID AND (c.event_type IN :types(name TEXT)) IS TRUE
		ORDER BY c.version DESC LIMIT 1), 0)
	ORDER BY e.version LIMIT CAST(:limit AS BIGINT)`)

var eventsOfSpansSQL = catalog.Add("events of spans", `
	SELECT `+pageColumns+`
	FROM :spans(asset_id TEXT, low BIGINT, high BIGINT) AS spans CROSS JOIN {events} AS e
	WHERE `+inSpan+` AND `+matchesFilter)

// withArgs adds more, and the bounds of a full page, to args.
func withArgs(args, more sqltext.Args) sqltext.Args {
	maps.Copy(args, more)
	args["share"], args["limit"] = shareOfPage(maxPageRows), maxPageRows
	return args
}

func (s *Store) readFromCheckpoints(ctx context.Context, h head, filter selection, types checkpointTypes) ([]Event, error) {
	filter.beforeID = h.lastID + 1
	events := []Event{}
	for streams, err := range s.streams(ctx, filter.assetID, types, h.lastID, h.lastID) {
		if err != nil {
			return nil, err
		}
		var spans []span
		for _, st := range streams {
			if st.newest > 0 {
				spans = append(spans, span{st.assetID, max(st.oldest, st.checkpoint), st.newest})
			}
		}
		for lot := range s.lots(spans, maxPageRows, span.width) {
			if events, err = s.readSpans(ctx, events, lot, filter); err != nil {
				return nil, err
			}
		}
	}
	slices.SortFunc(events, func(a, b Event) int { return cmp.Compare(a.ID, b.ID) })
	return events, nil
}

// readSpans appends the events of a lot: by one statement, or asset by asset if they are too large for that.
func (s *Store) readSpans(ctx context.Context, events []Event, lot []span, filter selection) ([]Event, error) {
	if len(lot) > 1 {
		spans := sqltext.NewList("asset_id", "low", "high")
		for _, sp := range lot {
			spans.Add(sp.assetID, sp.low, sp.high)
		}
		rows, err := s.selectRows(ctx, eventsOfSpansSQL, withArgs(filter.args(), sqltext.Args{"spans": spans}))
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(rows, isWithheld) {
			page, err := decodeAll(rows, readEvent)
			return append(events, page...), err
		}
	}
	for _, sp := range lot {
		var err error
		filter.assetID, filter.afterVersion = sp.assetID, sp.low-1
		if events, err = s.newPager(filter).all(ctx, events); err != nil {
			return nil, err
		}
	}
	return events, nil
}

// stream is the versions at which an asset stands. 0 means that there is none.
type stream struct {
	assetID                    string
	oldest, newest, checkpoint int64
}

// streams yields one asset or, for "", all of them, in pages. newest and
// checkpoint are each the last of their kind up to the ID given for it.
func (s *Store) streams(ctx context.Context, assetID string, types checkpointTypes, newestUpTo, checkpointUpTo int64) iter.Seq2[[]stream, error] {
	// This hops through the index from one asset to the next, whatever their length.
	assets := `
		SELECT (SELECT asset_id FROM {events} WHERE asset_id > ? ORDER BY asset_id LIMIT 1), 1
		UNION ALL
		SELECT (SELECT e.asset_id FROM {events} AS e WHERE e.asset_id > assets.asset_id ORDER BY e.asset_id LIMIT 1), n + 1
		FROM assets WHERE asset_id IS NOT NULL AND n < ` + strconv.Itoa(maxPageRows)
	if assetID != "" {
		assets = `SELECT (SELECT asset_id FROM {events} WHERE asset_id = ? LIMIT 1), 1`
	}
	query := `
		WITH RECURSIVE assets (asset_id, n) AS (` + assets + `)
		SELECT asset_id,
			(SELECT e.version FROM {events} AS e WHERE e.asset_id = assets.asset_id ORDER BY e.version LIMIT 1) AS oldest,
			coalesce((
				SELECT e.version FROM {events} AS e WHERE e.asset_id = assets.asset_id AND e.id + 0 <= CAST(? AS BIGINT)
				ORDER BY e.version DESC LIMIT 1), 0) AS newest,
			coalesce((
				SELECT c.version FROM {events} AS c WHERE c.asset_id = assets.asset_id AND c.id + 0 <= CAST(? AS BIGINT) AND ` + s.isCheckpoint() + `
				ORDER BY c.version DESC LIMIT 1), 0) AS checkpoint
		FROM assets WHERE asset_id IS NOT NULL ORDER BY n`
	readStream := func(r *row.Reader) stream { return stream{r.Text(), r.Int(), r.Int(), r.Int()} }

	return func(yield func([]stream, error) bool) {
		for from := assetID; ; {
			page, err := queryAll(ctx, s, readStream, query, append([]any{from, newestUpTo, checkpointUpTo}, types...)...)
			if !yield(page, err) || len(page) < maxPageRows {
				return
			}
			from = page[len(page)-1].assetID
		}
	}
}

// span is an asset's versions from low to high, both included.
type span struct {
	assetID   string
	low, high int64
}

// inSpan joins spans to {events} AS e. CROSS JOIN makes SQLite look the events up, rather than the spans.
const inSpan = "e.asset_id = spans.asset_id AND e.version BETWEEN spans.low AND spans.high"

func (sp span) width() int64 { return sp.high - sp.low + 1 }

func (s *Store) selectSpans() string { return spanColumns.Select(s.engine.Dialect().Lists) }

func (s *Store) bindSpans(spans []span) []any {
	list := spanColumns.NewList(s.engine.Dialect().Lists)
	for _, sp := range spans {
		list.Add(sp.assetID, sp.low, sp.high)
	}
	return list.Args()
}

// lots cuts spans into stretches that fit one list and weigh at most limit, or are a single span.
func (s *Store) lots(spans []span, limit int64, weight func(span) int64) iter.Seq[[]span] {
	return func(yield func([]span) bool) {
		for len(spans) > 0 {
			n, total, bytes := 0, int64(0), 0
			for ; n < len(spans); n++ {
				total, bytes = total+weight(spans[n]), bytes+6*len(spans[n].assetID)+rowOverhead
				if n > 0 && (total > limit || bytes > s.maxListBytes()) {
					break
				}
			}
			if !yield(spans[:n]) {
				return
			}
			spans = spans[n:]
		}
	}
}
