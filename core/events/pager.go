package events

import (
	"context"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/Masterminds/squirrel"

	"github.com/daybook/daybook/core/internal/row"
)

// A page is read whole, so it is bounded in rows and in bytes. One event always fits.
const (
	maxPageRows  = 1024
	maxPageBytes = 8 << 20
)

// pager reads the events that opts selects, a page at a time, moving the bound
// in opts as it goes. It holds nothing open between pages.
type pager struct {
	store   *Store
	opts    ListOptions
	also    squirrel.Sqlizer // a further condition, or nil
	rows    int              // in the next page
	maxRows int
	done    bool
}

func (s *Store) newPager(opts ListOptions, also squirrel.Sqlizer) *pager {
	return &pager{store: s, opts: opts, also: also, rows: maxPageRows, maxRows: maxPageRows}
}

func (p *pager) limitRows(rows int) {
	p.maxRows = min(rows, maxPageRows)
	p.rows = p.maxRows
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
//
// Each row gets an equal share of the page's bytes, and the database withholds
// the payload of one that needs more. The page is cut there, and the next has
// fewer, larger shares.
func (p *pager) nextRows(ctx context.Context) ([][]any, error) {
	for {
		limit := p.rows
		if p.opts.Limit > 0 {
			limit = min(limit, p.opts.Limit)
		}
		page, err := p.read(ctx, limit)
		if err != nil {
			return nil, err
		}
		withheld := slices.IndexFunc(page, isWithheld)
		switch {
		case withheld >= 0 && limit == 1:
			return nil, fmt.Errorf("events: event %v has no data", page[0][0])
		case withheld >= 0:
			page, p.rows = page[:withheld], max(limit/8, 1)
		case len(page) < limit || len(page) == p.opts.Limit:
			p.done = true
		case p.rows < p.maxRows && !slices.ContainsFunc(page, func(values []any) bool { return dataBytes(values) > shareOfPage(2*p.rows) }):
			p.rows = min(2*p.rows, p.maxRows)
		}
		if len(page) > 0 {
			return page, p.pass(page)
		}
		if p.done {
			return page, nil
		}
	}
}

// These take a row of eventColumns, which ends with the data.

func isWithheld(values []any) bool { return len(values) > 0 && values[len(values)-1] == nil }

func dataBytes(values []any) int64 {
	r := row.Read(values[max(len(values)-1, 0):])
	return int64(len(r.Text()))
}

func shareOfPage(rows int) int64 {
	if rows == 1 {
		return math.MaxInt64
	}
	return int64(maxPageBytes / rows)
}

// pass moves the pager beyond page.
func (p *pager) pass(page [][]any) error {
	last := row.Read(page[len(page)-1])
	if id := last.Int(); last.Err() != nil {
		return fmt.Errorf("events: %w", last.Err())
	} else if p.opts.NewestFirst {
		p.opts.BeforeID = id
	} else {
		p.opts.AfterID = id
	}
	if p.opts.Limit > 0 {
		p.opts.Limit -= len(page)
	}
	return nil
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

func (p *pager) read(ctx context.Context, limit int) ([][]any, error) {
	query := squirrel.Select().Column(eventColumns, shareOfPage(limit), shareOfPage(limit)).From("{events} AS e")
	order := "e.id"
	if p.opts.AssetID == "" {
		query = withinLog(query, p.opts)
	} else {
		query, order = withinAsset(query, p.opts), "e.version"
	}
	if p.opts.NewestFirst {
		order += " DESC"
	}
	if p.also != nil {
		query = query.Where(p.also)
	}
	return p.store.selectEvents(ctx, withTypePrefix(query, p.opts.TypePrefix).OrderBy(order).Suffix("LIMIT CAST(? AS BIGINT)", int64(limit)))
}

func withinLog(query squirrel.SelectBuilder, opts ListOptions) squirrel.SelectBuilder {
	query = query.Where("e.id > CAST(? AS BIGINT)", opts.AfterID)
	if opts.BeforeID > 0 {
		query = query.Where("e.id < CAST(? AS BIGINT)", opts.BeforeID)
	}
	return query
}

// withinAsset turns bounds on IDs into bounds on versions, which the asset's
// index can seek to: at once if the bound is one of its events, as it is from
// page to page. "+ 0" keeps a planner from walking the whole log by ID instead.
func withinAsset(query squirrel.SelectBuilder, opts ListOptions) squirrel.SelectBuilder {
	asset := opts.AssetID
	query = query.Where("e.asset_id = ?", asset)
	if opts.AfterID > 0 {
		query = query.Where(`e.version > coalesce(
			(SELECT version FROM {events} WHERE id = CAST(? AS BIGINT) AND asset_id || '' = ?),
			(SELECT version FROM {events} WHERE asset_id = ? AND id + 0 <= CAST(? AS BIGINT) ORDER BY version DESC LIMIT 1),
			0)`, opts.AfterID, asset, asset, opts.AfterID)
	}
	if opts.BeforeID > 0 {
		query = query.Where(`e.id + 0 < CAST(? AS BIGINT) AND e.version < coalesce(
			(SELECT version FROM {events} WHERE id = CAST(? AS BIGINT) AND asset_id || '' = ?),
			9223372036854775807)`, opts.BeforeID, opts.BeforeID, asset)
	}
	return query
}

// withTypePrefix compares characters, so that nothing in the prefix is a pattern and no collation applies.
func withTypePrefix(query squirrel.SelectBuilder, prefix string) squirrel.SelectBuilder {
	if prefix == "" {
		return query
	}
	return query.Where("substr(e.event_type, 1, CAST(? AS INTEGER)) = ?", int64(utf8.RuneCountInString(prefix)), prefix)
}

// selectEvents runs a query for eventColumns. Its shapes are few, so they are cached like fixed templates.
func (s *Store) selectEvents(ctx context.Context, query squirrel.SelectBuilder) ([][]any, error) {
	template, args, err := query.ToSql()
	if err != nil {
		return nil, fmt.Errorf("events: %w", err)
	}
	return s.query(ctx, template, args...)
}

func queryAll[T any](ctx context.Context, s *Store, decode func(*row.Reader) T, template string, args ...any) ([]T, error) {
	rows, err := s.query(ctx, template, args...)
	if err != nil {
		return nil, err
	}
	return decodeAll(rows, decode)
}

func decodeAll[T any](rows [][]any, decode func(*row.Reader) T) ([]T, error) {
	decoded, err := row.All(rows, decode)
	if err != nil {
		return nil, fmt.Errorf("events: %w", err)
	}
	return decoded, nil
}

// queryOne is for a query that always gives one row.
func queryOne[T any](ctx context.Context, s *Store, decode func(*row.Reader) T, template string, args ...any) (T, error) {
	var none T
	all, err := queryAll(ctx, s, decode, template, args...)
	if err != nil {
		return none, err
	}
	if len(all) != 1 {
		return none, fmt.Errorf("events: %w: got %d rows, want 1", row.ErrUndecodable, len(all))
	}
	return all[0], nil
}
