package events

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/eventhook"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// otherStoresQuery stands for SQL that has another store's prefix, and so is not expanded here.
const otherStoresQuery = "the_query_of_another_store"

// The number of events is not known beforehand, so the head moves after them. The log is locked already.
var (
	storeSelectedSQL = catalog.Add("hook: store what a query yields", `
		INSERT INTO {events} (id, version, `+contentNames+`)
		SELECT `+headID+` + row_number() OVER (ORDER BY created_at, asset_id), `+newestVersion("input.asset_id")+` + 1,
			created_at, {if TypedJSON} octet_length(data) {else} length(CAST(data AS BLOB)) {end},
			asset_id, asset_type, event_type, :actor_type, :source, NULL, data
		FROM (`+otherStoresQuery+`) AS input
		RETURNING id, version, created_at, asset_id, asset_type, event_type, actor_type, actor_name, metadata, data`)
)

func init() {
	eventhook.LogOf = func(store any) eventhook.Log {
		return hook{store.(*Store)} //nolint:forcetypeassert // Only this module can call it.
	}
}

// hook implements [eventhook.Log].
type hook struct{ store *Store }

func (h hook) Engine() *engine.Engine { return h.store.engine }

func (h hook) Hold() (release func(), err error) { return h.store.writing.Done, h.store.beginWrite() }

func (h hook) AwaitListeners(ctx context.Context) error { return h.store.awaitListeners(ctx) }

func (h hook) Lock(w *engine.Write) { w.LockLog(h.store.logTable) }

func (h hook) Deliver(ctx context.Context, w *engine.Write) { h.store.deliver(ctx, w) }

func (h hook) Append(w *engine.Write, source string, query driver.Statement, owners map[string]*engine.Write) {
	s := h.store
	insert := s.bind(storeSelectedSQL, sqltext.Args{"actor_type": systemActor, "source": source})
	insert.SQL = strings.Replace(insert.SQL, otherStoresQuery, query.SQL, 1)
	// The query comes after the statement's own parameters.
	insert.Args = append(insert.Args, query.Args...)

	w.Add(func(results []driver.Rows) error {
		stored, err := row.All(results[0].Values, readEvent)
		slices.SortFunc(stored, func(a, b Event) int { return cmp.Compare(a.ID, b.ID) })
		for i, e := range stored {
			s.enqueue(cmp.Or(owners[e.AssetID], w), stored[i:i+1])
		}
		if len(stored) > 0 {
			s.wakeFollowers()
		}
		return err
	}, insert, s.bind(catchUpHeadSQL, nil))
}
