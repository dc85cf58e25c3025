package events

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
)

// A page is read whole, so it is bounded in rows and in bytes. One event always fits.
const (
	maxPageRows  = 1024
	maxPageBytes = 8 << 20
)

// selection is what a read asks for: a filter, bounds and an order.
type selection struct {
	filter
	idRange
	afterVersion int64 // of the filter's asset
	limit        int   // 0: none
	newestFirst  bool
}

// idRange is the IDs between two bounds, both exclusive. A beforeID of 0 is no bound.
type idRange struct{ afterID, beforeID int64 }

// pager reads a selection a page at a time, and narrows it to what is left as it
// goes. It holds nothing open between pages, so a copy of it can go on by itself.
type pager struct {
	selection
	store   *Store
	window  window // the part of the selection that is being searched
	rows    int    // in the next page
	maxRows int
	done    bool
	marks   []mark // of a tail; a page is empty unless they hold
}

func (s *Store) newPager(sel selection) *pager {
	return &pager{selection: sel, store: s, rows: maxPageRows, maxRows: maxPageRows}
}

func (p *pager) limitRows(rows int) {
	p.maxRows = min(rows, maxPageRows)
	p.rows = min(p.rows, p.maxRows)
}

// next returns a page, which is empty only at the end.
func (p *pager) next(ctx context.Context) ([]Event, error) {
	rows, err := p.nextRows(ctx)
	if err != nil {
		return nil, err
	}
	return decodeAll(rows, readEvent)
}

// nextRows is next without the decoding.
func (p *pager) nextRows(ctx context.Context) ([][]any, error) {
	for !p.done {
		if !p.window.open {
			if err := p.openWindow(ctx); err != nil {
				return nil, err
			}
			continue
		}
		page, err := p.readWindow(ctx)
		if err != nil || len(page) > 0 {
			return page, err
		}
	}
	return [][]any{}, nil
}

// readWindow runs one statement for a page, and moves past what it has read.
//
// Each row gets an equal share of the page's bytes, and the database withholds
// the payload of one that needs more. The page is cut there, and the next has
// fewer, larger shares.
func (p *pager) readWindow(ctx context.Context) ([][]any, error) {
	limit := p.rows
	if p.limit > 0 {
		limit = min(limit, p.limit)
	}
	page, err := p.selectPage(ctx, limit)
	if err != nil {
		return nil, err
	}

	exhausted := len(page) < limit
	withheld := slices.IndexFunc(page, isWithheld)
	switch {
	case withheld >= 0 && limit == 1:
		return nil, fmt.Errorf("events: event %v has no data", page[0][0])
	case withheld >= 0:
		page, exhausted = page[:withheld], false
		p.rows = max(limit/8, 1)
		p.maxRows = min(p.maxRows, maxPageRows) // A replay's longer pages would only be cut again.
	case p.rows < p.maxRows && fitShare(page, 2*p.rows):
		p.rows = min(2*p.rows, p.maxRows)
	}
	if err := p.pass(page); err != nil {
		return nil, err
	}
	if exhausted {
		p.closeWindow()
	}
	return page, nil
}

// These take rows of pageColumns, which ends with the metadata and the data.

func isWithheld(values []any) bool { return len(values) > 0 && values[len(values)-1] == nil }

// fitShare reports whether each payload would fit in a page of so many rows.
func fitShare(page [][]any, rows int) bool {
	return !slices.ContainsFunc(page, func(values []any) bool {
		r := row.Read(values[max(len(values)-2, 0):])
		size := len(r.OptionalText()) + len(r.Text())
		return int64(size) > shareOfPage(rows)
	})
}

func shareOfPage(rows int) int64 {
	if rows == 1 {
		return math.MaxInt64
	}
	return int64(maxPageBytes / rows)
}

// pass moves the pager beyond page.
func (p *pager) pass(page [][]any) error {
	if len(page) == 0 {
		return nil
	}
	last := row.Read(page[len(page)-1])
	p.moveBeyond(last.Int())
	p.window.found += int64(len(page))
	if last.Err() != nil {
		return fmt.Errorf("events: %w", last.Err())
	}
	if p.limit > 0 {
		p.limit -= len(page)
		p.done = p.limit == 0
	}
	return nil
}

// moveBeyond leaves id, and all that comes before it in the order of reading, out of the selection.
func (p *pager) moveBeyond(id int64) {
	if p.newestFirst {
		p.beforeID = max(id, 1)
	} else {
		p.afterID = id
	}
}

// all appends the remaining pages to events.
func (p *pager) all(ctx context.Context, events []Event) ([]Event, error) {
	for !p.done {
		page, err := p.next(ctx)
		if err != nil {
			return nil, err
		}
		events = append(events, page...)
	}
	return events, nil
}

// pageColumns selects what readEvent reads, from {events} AS e. An event of more
// than :share bytes comes without its metadata and data.
const pageColumns = `e.id, e.version, e.created_at, e.asset_id, e.asset_type, e.event_type, e.actor_type, e.actor_name,
		CASE WHEN e.size <= CAST(:share AS BIGINT) THEN e.metadata END AS metadata,
		CASE WHEN e.size <= CAST(:share AS BIGINT) THEN e.data END AS data`

var pageOfLogSQL = catalog.Add("page of the log", `
	SELECT `+pageColumns+`
	FROM {events} AS e
	WHERE e.id > CAST(:afterID AS BIGINT)
		{if beforeID} AND e.id < CAST(:beforeID AS BIGINT) {end}
		AND `+matchesFilter+andMarksHold+`
	ORDER BY e.id {if newestFirst} DESC {end}
	LIMIT CAST(:limit AS BIGINT)`)

var pageOfAssetSQL = catalog.Add("page of an asset", `
	SELECT `+pageColumns+`
	FROM {events} AS e
	WHERE `+matchesFilter+withinAsset+andMarksHold+`
	ORDER BY e.version {if newestFirst} DESC {end}
	LIMIT CAST(:limit AS BIGINT)`)

// withinAsset turns bounds on IDs into bounds on versions, which the asset's
// index can seek to: at once if the bound is one of its events, as it is from
// page to page. "+ 0" keeps a planner from walking the whole log by ID instead.
const withinAsset = `
		{if afterVersion} AND e.version > CAST(:afterVersion AS BIGINT) {end}
		{if afterID} AND e.version > coalesce(
			(SELECT version FROM {events} WHERE id = CAST(:afterID AS BIGINT) AND asset_id || '' = :filterAssetID),
			(SELECT version FROM {events} WHERE asset_id = :filterAssetID AND id + 0 <= CAST(:afterID AS BIGINT) ORDER BY version DESC LIMIT 1),
			0) {end}
		{if beforeID} AND e.id + 0 < CAST(:beforeID AS BIGINT) AND e.version < coalesce(
			(SELECT version FROM {events} WHERE id = CAST(:beforeID AS BIGINT) AND asset_id || '' = :filterAssetID),
			9223372036854775807) {end}`

// selectPage returns the first rows of the window.
func (p *pager) selectPage(ctx context.Context, limit int) ([][]any, error) {
	args := p.argsWithin(p.windowRange())
	args["share"], args["limit"] = shareOfPage(limit), limit
	args["marks"] = markList(p.marks)
	switch {
	case p.assetID != "":
		return p.store.selectRows(ctx, pageOfAssetSQL, args)
	case p.window.byType:
		return p.store.selectRows(ctx, pageOfTypesSQL, p.withIndexedTypes(args))
	}
	return p.store.selectRows(ctx, pageOfLogSQL, args)
}

// argsWithin returns the arguments of the selection, with other bounds on its IDs.
func (sel *selection) argsWithin(ids idRange) sqltext.Args {
	args := sel.args()
	args["afterID"], args["beforeID"] = ids.afterID, ids.beforeID
	args["afterVersion"], args["newestFirst"] = sel.afterVersion, sel.newestFirst
	return args
}
