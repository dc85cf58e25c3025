package events

import (
	"cmp"
	"context"
	"math"

	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/schema"
	"github.com/daybook/daybook/core/internal/sqltext"
)

// A Filter may match nothing for millions of events, and one statement that
// searched them all would outlast D1's limit on time, and hold a snapshot open
// elsewhere. So the pager searches a window at a time. One statement finds where
// the window ends, and the pages are then read within it:
//
//	Filter has                      A window holds
//	an asset                        scanRows of its events
//	types, and the index "type"     seeks events of those types, unless they prove common
//	a time, and the index "time"    a block that has such a time, and more while blocks in a row do
//	anything else                   scanRows IDs
//
// Without a Filter, the whole selection is one window.
type window struct {
	open   bool
	edge   int64 // the first ID beyond it, in the order of reading; 0: it reaches the end of the selection
	byType bool  // its events are found through the index of types
	width  int64 // in IDs, if it was found by time

	start int64 // the bound that it was opened at
	found int64 // how many events it has given
}

// wasDense reports whether so many of a window's IDs were selected that the index of types is the slower way.
func (w window) wasDense() bool {
	return w.edge != 0 && max(w.edge-w.start, w.start-w.edge) <= 16*w.found
}

// scanRows is how many rows one statement may look at, and seeks how often it may search an index.
func (p *pager) scanRows() int64 { return 40 * int64(p.store.engine.Dialect().StepRows) }
func (p *pager) seeks() int64    { return 2 * int64(p.store.engine.Dialect().StepRows) }

// Both indexes are on expressions, so that the statements below can use no other,
// and the plans of all other statements stay as they are.
var (
	typeIndex = tables.Add(schema.Migration{Number: 4, Name: "type", Optional: true,
		Index: &schema.Index{Name: "events_type_idx", Table: "events", Columns: "(event_type, (id + 0))"}})

	// Events are read by ID, and their times need not rise with it. So this orders
	// the times within each block of IDs, and one seek tells whether a block is worth reading.
	timeIndex = tables.Add(schema.Migration{Number: 5, Name: "time", Optional: true,
		Index: &schema.Index{Name: "events_time_idx", Table: "events", Columns: "((id / 1024), created_at)"}})
)

const (
	// blockIDs is the 1024 of the index of times.
	blockIDs = 1024

	// maxIndexedTypes bounds the use of the index of types, where each event found costs a seek for each type.
	maxIndexedTypes = 32
)

// windowRange returns what is left of the window.
func (p *pager) windowRange() idRange {
	switch {
	case p.window.edge == 0:
		return p.idRange
	case p.newestFirst:
		return idRange{p.window.edge, p.beforeID}
	}
	return idRange{p.afterID, p.window.edge}
}

// closeWindow moves the pager beyond a window that holds nothing more.
func (p *pager) closeWindow() {
	p.window.open = false
	if p.window.edge == 0 {
		p.done = true
	} else {
		p.moveBeyond(p.window.edge - p.direction())
	}
}

func (p *pager) direction() int64 {
	if p.newestFirst {
		return -1
	}
	return 1
}

// openWindow finds the next window, or finds that the pager is done.
func (p *pager) openWindow(ctx context.Context) error {
	last := p.window
	p.window = window{start: p.afterID}
	if p.newestFirst {
		p.window.start = p.beforeID
	}
	narrow := p.beforeID > 0 && p.beforeID-p.afterID <= min(blockIDs, p.scanRows())
	var err error
	switch {
	case p.isZero() || narrow:
	case p.assetID != "":
		p.window.edge, err = p.selectEdge(ctx, edgeOfAssetSQL, p.argsWithin(p.idRange))
	default:
		err = p.findWindowOfLog(ctx, last)
	}
	p.window.open = err == nil
	return err
}

func (p *pager) findWindowOfLog(ctx context.Context, last window) error {
	s := p.store
	byType, err := s.canUse(ctx, typeIndex, len(p.Types) > 0 && len(p.Types) <= maxIndexedTypes && !last.wasDense())
	if err != nil {
		return err
	}
	// A tombstone passes whatever its time.
	byTime, err := s.canUse(ctx, timeIndex, !p.tombstones && (!p.Since.IsZero() || !p.Until.IsZero()))
	if err != nil {
		return err
	}

	var left idSpan
	if byTime || !byType {
		left, err = p.selectSpan(ctx)
		p.done = err == nil && left.first == 0
		if err != nil || p.done {
			return err
		}
	}
	width := p.scanRows()
	if byTime {
		start := left.first
		left.first, err = p.skipToTime(ctx, left)
		p.done = err == nil && left.first == 0
		if err != nil || p.done {
			return err
		}
		width = blockIDs
		if left.first == start {
			width = max(blockIDs, min(2*last.width, p.scanRows()))
		}
		p.window.width = width
		p.moveBeyond(left.first - p.direction())
	}

	if byType {
		p.window.byType = true
		p.window.edge, err = p.selectEdge(ctx, edgeOfTypesSQL, p.withIndexedTypes(p.argsWithin(p.idRange)))
	} else if (left.last-left.first)*p.direction() >= width {
		p.window.edge = left.first + width*p.direction()
	}
	return err
}

// canUse reports whether an index that would help has been built.
func (s *Store) canUse(ctx context.Context, index *schema.Migration, wouldHelp bool) (bool, error) {
	if !wouldHelp {
		return false, nil
	}
	return s.migrations.HasRecently(ctx, s.engine, index)
}

// idSpan is the first and last IDs that exist in a range, in the order of reading. Both are 0 if none does.
type idSpan struct{ first, last int64 }

var spanOfLogSQL = catalog.Add("span of the log", `
	SELECT coalesce((SELECT id FROM {events} WHERE `+inIDRange+` ORDER BY id LIMIT 1), 0) AS lowest,
		coalesce((SELECT id FROM {events} WHERE `+inIDRange+` ORDER BY id DESC LIMIT 1), 0) AS highest`)

const inIDRange = `id > CAST(:afterID AS BIGINT) {if beforeID} AND id < CAST(:beforeID AS BIGINT) {end}`

func (p *pager) selectSpan(ctx context.Context) (idSpan, error) {
	span, err := selectOne(ctx, p.store, spanOfLogSQL, p.argsWithin(p.idRange), func(r *row.Reader) idSpan { return idSpan{r.Int(), r.Int()} })
	if p.newestFirst {
		span.first, span.last = span.last, span.first
	}
	return span, err
}

// selectEdge runs a query for the ID that is a step away, or 0.
func (p *pager) selectEdge(ctx context.Context, query *sqltext.Template, args sqltext.Args) (int64, error) {
	args["scanRows"], args["seeks"] = p.scanRows(), p.seeks()
	return selectOne(ctx, p.store, query, args, (*row.Reader).Int)
}

var edgeOfAssetSQL = catalog.Add("edge of a window on an asset", `
	SELECT coalesce((
		SELECT e.id FROM {events} AS e WHERE e.asset_id = :filterAssetID`+withinAsset+`
		ORDER BY e.version {if newestFirst} DESC {end} LIMIT 1 OFFSET CAST(:scanRows AS BIGINT)), 0) AS edge`)

// ofTypes lists the IDs of the events of some types, in the order of reading. Row 0
// holds the bound that it starts from, and the last a NULL. Each row is the nearest
// of the types' next events. The "+ 0" on the right drops a value's affinity,
// which would keep SQLite from using an index on an expression.
const ofTypes = `
	WITH RECURSIVE found (id, n) AS (
		SELECT CAST({if newestFirst} :highID {else} :afterID {end} AS BIGINT), 0
		UNION ALL
		SELECT (
			SELECT {if newestFirst} max(id) {else} min(id) {end} FROM (
				SELECT (
					SELECT c.id + 0 FROM {events} AS c WHERE c.event_type = wanted.name
					{if newestFirst}
						AND c.id + 0 < found.id + 0 AND c.id + 0 > CAST(:afterID AS BIGINT) + 0 ORDER BY c.id + 0 DESC
					{else}
						AND c.id + 0 > found.id + 0 AND c.id + 0 < CAST(:highID AS BIGINT) + 0 ORDER BY c.id + 0
					{end}
					LIMIT 1) AS id
				FROM :indexedTypes(name TEXT) AS wanted) AS next_of_type
		), n + 1
		FROM found WHERE id IS NOT NULL {if seeks} AND n <= CAST(:seeks AS BIGINT) {end})`

var edgeOfTypesSQL = catalog.Add("edge of a window on types", ofTypes+`
	SELECT coalesce(max(id), 0) AS edge FROM found WHERE n > CAST(:seeks AS BIGINT)`)

var pageOfTypesSQL = catalog.Add("page of some types", ofTypes+`
	SELECT `+pageColumns+`
	FROM {events} AS e
	WHERE {if ArrayLists} e.id = ANY (ARRAY(SELECT id FROM found WHERE n > 0)) {else} e.id IN (SELECT id FROM found WHERE n > 0) {end}
		AND `+matchesFilter+andMarksHold+`
	ORDER BY e.id {if newestFirst} DESC {end}
	LIMIT CAST(:limit AS BIGINT)`)

// withIndexedTypes adds what ofTypes needs to the result of argsWithin.
func (p *pager) withIndexedTypes(args sqltext.Args) sqltext.Args {
	types := sqltext.ListOf("name", p.Types)
	if p.tombstones {
		types.Add(TombstoneType)
	}
	args["indexedTypes"] = types
	args["highID"] = cmp.Or(p.windowRange().beforeID, math.MaxInt64)
	return args
}

// blockOfTimeSQL goes from :firstBlock to the first block that has an event of the
// filter's times. It gives :endBlock if it gets that far.
var blockOfTimeSQL = catalog.Add("block of a time", `
	WITH RECURSIVE blocks (block) AS (
		SELECT CAST(:firstBlock AS BIGINT)
		UNION ALL
		SELECT block {if newestFirst} - 1 {else} + 1 {end} FROM blocks
		WHERE block <> CAST(:endBlock AS BIGINT) AND (
			SELECT c.created_at FROM {events} AS c WHERE c.id / 1024 = blocks.block + 0
				{if filterHasSince} AND c.created_at >= CAST(:filterSince AS BIGINT) {end}
				{if filterHasUntil} AND c.created_at < CAST(:filterUntil AS BIGINT) {end}
			ORDER BY c.created_at LIMIT 1) IS NULL)
	SELECT {if newestFirst} min(block) {else} max(block) {end} AS block FROM blocks`)

// skipToTime returns where the first block of a span with an event of the filter's times begins, or 0.
func (p *pager) skipToTime(ctx context.Context, left idSpan) (int64, error) {
	direction := p.direction()
	block, beyond := left.first/blockIDs, left.last/blockIDs+direction
	for block != beyond {
		end := block + direction*min(p.seeks(), (beyond-block)*direction)
		args := p.argsWithin(p.idRange)
		args["firstBlock"], args["endBlock"] = block, end
		found, err := selectOne(ctx, p.store, blockOfTimeSQL, args, (*row.Reader).Int)
		switch {
		case err != nil:
			return 0, err
		case found == end:
			block = end
		case p.newestFirst:
			return min(left.first, (found+1)*blockIDs-1), nil
		default:
			return max(left.first, found*blockIDs), nil
		}
	}
	return 0, nil
}
