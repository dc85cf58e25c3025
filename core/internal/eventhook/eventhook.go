// Package eventhook lets the ledger append to an event log from within its own
// batches, by a way that package events need not export.
//
// An ordinary append knows its event before it is sent. The ledger does not: SQL
// decides whether a change happens, and what amounts it leaves. So the ledger
// gives a query in place of events, and the log stores whatever rows that yields.
package eventhook

import (
	"context"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/driver"
)

// LogOf returns the Log of an *events.Store. Package events sets it as it is initialised.
var LogOf func(store any) Log

// Log is an event log as another store sees it. A write calls Hold, AwaitListeners,
// Lock and Append in that order, is committed, releases its hold, and calls Deliver.
type Log interface {
	// Engine is the one that the log was opened on.
	Engine() *engine.Engine

	// Hold keeps the log open until release is called.
	Hold() (release func(), err error)

	// AwaitListeners waits while the log's listeners are far behind.
	AwaitListeners(ctx context.Context) error

	// Lock adds the log's lock to a write.
	Lock(w *engine.Write)

	// Append adds to w the statements that store an event of a system actor for each
	// row of query, and announce it after the commit. A row has the columns created_at,
	// asset_id, asset_type, event_type and data, which is compact JSON. No two are for one asset.
	//
	// owners gives, by asset ID, the write whose caller waits for that event. It differs from w if w merges several.
	Append(w *engine.Write, source string, query driver.Statement, owners map[string]*engine.Write)

	// Deliver lets the listeners hear of what w has stored, whatever its outcome.
	Deliver(ctx context.Context, w *engine.Write)
}
