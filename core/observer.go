package core

import (
	"context"
	"time"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/driver"
)

// Observer hears what a DB and its stores do, for metrics and traces. The module
// contrib/otel has one for OpenTelemetry.
//
// Its methods are called concurrently, on the path of the work that they report,
// so they must be quick, and must not use the DB. It is never given a payload,
// but the text of an error may name an asset, a key or a payer.
type Observer interface {
	// ObserveCall is told that a call begins. The call runs under the context
	// that it returns, and then gives its error, or nil, to end.
	ObserveCall(ctx context.Context, call Call) (_ context.Context, end func(error))

	// ObserveGroup is told of each attempt to commit a group of writes, once it is over.
	ObserveGroup(group Group)

	// ObserveRetry is told that work has failed, and will be tried again after a pause.
	ObserveRetry(ctx context.Context, cause error)

	// WatchDB is told of a new DB. stop is called when that closes.
	WatchDB(db WatchedDB) (stop func())

	// WatchConsumer is told that a consumer or a worker has started. stop is called when it ends.
	WatchConsumer(consumer WatchedConsumer) (stop func())
}

// Call is one call to a method of a DB or a store.
type Call struct {
	Dialect     string // as in driver.Dialect.Name
	Operation   string // the package and the method, such as "events.Append"
	TablePrefix string // of the store; empty for the DB's own methods
}

// Group is writes that were sent as one transaction.
type Group struct {
	Dialect  string
	Writes   int
	Duration time.Duration
	Err      error // why the transaction failed, or nil
}

// WatchedDB lets an Observer ask about a DB at any time. Its functions do not block.
type WatchedDB struct {
	Dialect string

	// Queued returns how many writes are waiting for a commit to end.
	Queued func() int

	// Usage is nil unless the database is metered, as D1 is.
	Usage func() driver.Usage
}

// WatchedConsumer lets an Observer ask about a running consumer or worker at any time.
type WatchedConsumer struct {
	TablePrefix, Name string

	// Backlog reads the database, so it is right even if the handler is stuck.
	// Do not call it from within an Observer's method.
	Backlog func(ctx context.Context) (Backlog, error)
}

// Backlog is what a consumer or a worker has yet to handle.
type Backlog struct {
	Lag    int64 // how many IDs the log is ahead of its cursor
	Parked int64 // events that a worker has given up on
}

// observerAdapter lets the engine, which cannot import this package, report to an Observer.
type observerAdapter struct {
	Observer
	dialect string
}

func (o observerAdapter) Call(ctx context.Context, operation, tablePrefix string) (context.Context, func(error)) {
	return o.ObserveCall(ctx, Call{Dialect: o.dialect, Operation: operation, TablePrefix: tablePrefix})
}

func (o observerAdapter) Group(writes int, took time.Duration, err error) {
	o.ObserveGroup(Group{Dialect: o.dialect, Writes: writes, Duration: took, Err: err})
}

func (o observerAdapter) DB(queued func() int, usage func() driver.Usage) (stop func()) {
	return o.WatchDB(WatchedDB{Dialect: o.dialect, Queued: queued, Usage: usage})
}

func (o observerAdapter) Consumer(tablePrefix, name string, read engine.BacklogFunc) (stop func()) {
	return o.WatchConsumer(WatchedConsumer{TablePrefix: tablePrefix, Name: name, Backlog: func(ctx context.Context) (Backlog, error) {
		lag, parked, err := read(ctx)
		return Backlog{Lag: lag, Parked: parked}, err
	}})
}
