// Package query reads a store's tables for the packages that report on them.
package query

import (
	"context"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
)

// Source is the tables of one prefix in one database.
type Source struct {
	engine   *engine.Engine
	expander *sqltext.Expander
}

// New returns a Source. It does not touch the database.
func New(e *engine.Engine, prefix sqltext.Prefix) Source {
	return Source{e, sqltext.NewExpander(e.Dialect(), prefix)}
}

// All runs a statement that only reads, and decodes its rows.
func All[T any](ctx context.Context, s Source, t *sqltext.Template, args sqltext.Args, decode func(*row.Reader) T) ([]T, error) {
	rows, err := s.engine.Read(ctx, s.expander.Bind(t, args))
	if err != nil {
		return nil, err
	}
	return row.All(rows, decode)
}

// One runs a statement that only reads and gives one row, and hands that to decode.
func One(ctx context.Context, s Source, t *sqltext.Template, args sqltext.Args, decode func(*row.Reader)) error {
	rows, err := s.engine.Read(ctx, s.expander.Bind(t, args))
	if err != nil {
		return err
	}
	r := row.Only(rows)
	decode(&r)
	return r.Err()
}
