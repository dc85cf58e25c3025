package events

import (
	"context"

	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
)

var lagSQL = catalog.Add("consumers: lag", `
	SELECT `+headID+` - after_id AS behind FROM {event_consumers} WHERE name = :name`)

// watchConsumer lets the DB's Observer ask for a consumer's backlog, until stop is called.
func (s *Store) watchConsumer(name string) (stop func()) {
	return s.engine.WatchConsumer(string(s.prefix), name, func(ctx context.Context) (lag, parked int64, err error) {
		rows, err := s.selectRows(ctx, lagSQL, sqltext.Args{"name": name})
		if err != nil || len(rows) == 0 {
			return 0, 0, err
		}
		r := row.Only(rows)
		return r.Int(), 0, r.Err()
	})
}
