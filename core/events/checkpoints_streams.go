package events

import (
	"context"
	"iter"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
)

// checkpointList checks the event types that are checkpoints, and returns them as isCheckpoint takes them.
func (s *Store) checkpointList(types []string) (*sqltext.List, error) {
	for _, name := range types {
		if err := check.Name("checkpoint type", name); err != nil {
			return nil, invalid(err)
		}
	}
	dialect := s.engine.Dialect()
	list := sqltext.ListOf("name", types)
	size := len(list.Encoded(dialect.Lists))
	return list, invalid(check.Size("the list of checkpoint types", size, dialect.Limits.ValueBytes))
}

// isCheckpoint is a condition on {events} AS c.
const isCheckpoint = `c.event_type IN (SELECT name FROM :types(name TEXT) AS types)`

// isWantedCheckpoint is for a search that walks back from an asset's newest event,
// and so costs only what follows the checkpoint. PostgreSQL expects nearly every
// row to pass "<> 0". Expecting few, it would read and sort the whole stream.
const isWantedCheckpoint = `CASE WHEN ` + isCheckpoint + `
			{if asset_type} AND c.asset_type = :asset_type {end}
			AND c.id <= CAST(:through_id AS BIGINT)
			THEN 1 ELSE 0 END <> 0`

// withAssets starts a query with a table of one asset, or of the next page of
// them. It hops through the index from one to the next, whatever their length.
// After the last asset comes a NULL.
const withAssets = `
	WITH RECURSIVE assets (asset_id, n) AS (
		{if asset}
		SELECT (SELECT asset_id FROM {events} WHERE asset_id = :asset LIMIT 1), 1
		{else}
		SELECT (SELECT asset_id FROM {events} WHERE asset_id > :after_asset ORDER BY asset_id LIMIT 1), 1
		UNION ALL
		SELECT (SELECT e.asset_id FROM {events} AS e WHERE e.asset_id > assets.asset_id ORDER BY e.asset_id LIMIT 1), n + 1
		FROM assets WHERE asset_id IS NOT NULL AND n < CAST(:page_size AS BIGINT)
		{end}
	)`

// assetPages runs a query that starts with withAssets and gives one row for each
// asset, in order. It yields the decoded rows, a page at a time. An error ends it.
func assetPages[T any](ctx context.Context, s *Store, query *sqltext.Template, args sqltext.Args, decode func(assetID string, r *row.Reader) T) iter.Seq2[[]T, error] {
	return func(yield func([]T, error) bool) {
		args["after_asset"], args["page_size"] = "", maxPageRows
		for {
			page, err := selectAll(ctx, s, query, args, func(r *row.Reader) T {
				assetID := r.Text()
				args["after_asset"] = assetID
				return decode(assetID, r)
			})
			if !yield(page, err) || len(page) < maxPageRows {
				return
			}
		}
	}
}

// stream is the versions at which an asset stands. 0 means that there is none.
type stream struct {
	assetID                    string
	oldest, newest, checkpoint int64
	checkpointAssetType        string

	// mixed says that an event before the checkpoint has another asset type. It is set only on request.
	mixed bool
}

// Events beyond :through_id do not count. "+ 0" keeps a planner from walking the whole log by ID.
var streamsSQL = catalog.Add("streams", withAssets+`
	SELECT assets.asset_id,
		(SELECT e.version FROM {events} AS e WHERE e.asset_id = assets.asset_id ORDER BY e.version LIMIT 1) AS oldest,
		coalesce((
			SELECT e.version FROM {events} AS e WHERE e.asset_id = assets.asset_id AND e.id + 0 <= CAST(:through_id AS BIGINT)
			ORDER BY e.version DESC LIMIT 1), 0) AS newest,
		coalesce(k.version, 0) AS checkpoint,
		coalesce(k.asset_type, '') AS checkpoint_asset_type,
		{if find_mixed}
		(
			SELECT e.version FROM {events} AS e
			WHERE e.asset_id = k.asset_id AND e.version < k.version AND e.asset_type <> k.asset_type
			ORDER BY e.version LIMIT 1)
		{else}
		NULL
		{end}
		AS first_of_another_type
	FROM assets LEFT JOIN {events} AS k ON k.id = (
		SELECT c.id FROM {events} AS c
		WHERE c.asset_id = assets.asset_id AND `+isWantedCheckpoint+`
		ORDER BY c.version DESC LIMIT 1)
	WHERE assets.asset_id IS NOT NULL ORDER BY n`)

func readStream(assetID string, r *row.Reader) stream {
	return stream{assetID: assetID, oldest: r.Int(), newest: r.Int(), checkpoint: r.Int(), checkpointAssetType: r.Text(), mixed: !r.Null()}
}

// span is an asset's versions from low to high, both included.
type span struct {
	assetID   string
	low, high int64
}

func (sp span) width() int64 { return sp.high - sp.low + 1 }

func spanList(spans []span) *sqltext.List {
	list := sqltext.NewList("asset_id", "n", "low", "high")
	for n, sp := range spans {
		list.Add(sp.assetID, n, sp.low, sp.high)
	}
	return list
}

// chunkSpans cuts spans into chunks that fit one list and hold at most so many versions, or are a single span.
func (s *Store) chunkSpans(spans []span, maxVersions int64) iter.Seq[[]span] {
	return func(yield func([]span) bool) {
		var start, bytes int
		var versions int64
		for i, sp := range spans {
			// Encoding can make text six times as long.
			size := 6*len(sp.assetID) + rowOverhead
			if i > start && (versions+sp.width() > maxVersions || bytes+size > s.maxListBytes()) {
				if !yield(spans[start:i]) {
					return
				}
				start, versions, bytes = i, 0, 0
			}
			versions += sp.width()
			bytes += size
		}
		if start < len(spans) {
			yield(spans[start:])
		}
	}
}
