package events

import (
	"context"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
)

// observe starts each exported method that uses the database; see engine.Engine.Observe.
func (s *Store) observe(ctx context.Context, operation string) (context.Context, engine.ObservedCall) {
	return s.engine.Observe(ctx, operation, string(s.prefix))
}

var observedBacklogSQL = catalog.Add("consumers: lag and parked events", `
	SELECT `+headID+` - after_id AS behind,
		{if worker} (SELECT count(*) FROM {event_backlog} WHERE worker = :name AND error IS NOT NULL) {else} 0 {end} AS parked
	FROM {event_consumers} WHERE name = :name`)

// watchConsumer lets the DB's Observer ask for the backlog of a consumer or a worker, until stop is called.
func (s *Store) watchConsumer(name string, worker bool) (stop func()) {
	return s.engine.WatchConsumer(string(s.prefix), name, func(ctx context.Context) (lag, parked int64, err error) {
		rows, err := s.selectRows(ctx, observedBacklogSQL, sqltext.Args{"name": name, "worker": worker})
		if err != nil || len(rows) == 0 {
			return 0, 0, err
		}
		r := row.Only(rows)
		return r.Int(), r.Int(), r.Err()
	})
}

func (k *storedWorker) Watch() (stop func()) { return k.store.watchConsumer(k.name, true) }
