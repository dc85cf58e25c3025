package transfer

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
)

// A page is read whole. It is large, since D1 rations requests, and one row always fits.
const (
	firstPageRows = 1024
	maxPageRows   = 8192
	maxPageLength = 2 << 20 // in characters, less those of its last row
)

// pages yields a table's rows in the order of their keys. It holds nothing open between pages. An error ends it.
func (s Store) pages(ctx context.Context, t *Table) iter.Seq2[[]Row, error] {
	return func(yield func([]Row, error) bool) {
		var after []any
		for limit := firstPageRows; ; {
			page, candidates, err := s.readPage(ctx, t, after, limit)
			if err != nil {
				yield(nil, fmt.Errorf("reading %s records: %w", t.Record, err))
				return
			}
			last := len(page) == candidates && candidates < limit
			if len(page) == 0 || !yield(page, nil) || last {
				return
			}
			after = slices.Clone(page[len(page)-1].key())
			// Few rows are weighed in vain, and the limit stays a power of two, so that few statements are prepared.
			limit = 2
			for limit <= len(page) && limit < maxPageRows {
				limit *= 2
			}
		}
	}
}

// All returns every row of a table that is known to be small.
func (s Store) All(ctx context.Context, t *Table) ([]Row, error) {
	var all []Row
	for page, err := range s.pages(ctx, t) {
		if err != nil {
			return nil, err
		}
		all = append(all, page...)
	}
	return all, nil
}

func (s Store) readPage(ctx context.Context, t *Table, after []any, limit int) (page []Row, candidates int, err error) {
	values, err := s.Query(ctx, t.pageSQL(limit), keyArgs(sqltext.Args{}, "after", after))
	if err != nil {
		return nil, 0, err
	}
	page, err = row.All(values, func(r *row.Reader) Row {
		candidates = int(r.Int())
		return t.Read(r)
	})
	// A key that does not survive the trip to the database and back would be read for ever.
	if len(page) > 0 && slices.Equal(page[len(page)-1].key(), after) {
		return nil, 0, fmt.Errorf("%w: the key of %v is unreadable", ErrDamaged, page[len(page)-1])
	}
	return page, candidates, err
}
