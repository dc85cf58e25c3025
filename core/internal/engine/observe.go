package engine

import (
	"context"
	"time"

	"github.com/daybook/daybook/driver"
)

// Observer is core.Observer, in the engine's terms.
type Observer interface {
	Call(ctx context.Context, operation, tablePrefix string) (context.Context, func(error))
	Group(writes int, took time.Duration, err error)
	ObserveRetry(ctx context.Context, cause error)
	DB(queued func() int, usage func() driver.Usage) (stop func())
	Consumer(tablePrefix, name string, read BacklogFunc) (stop func())
}

// BacklogFunc reads how far a consumer is behind, and how many events it has parked.
type BacklogFunc func(ctx context.Context) (lag, parked int64, err error)

// ObservedCall is a call whose end an Observer is waiting for. The zero value is for when there is none.
type ObservedCall struct{ end func(error) }

// Observe starts a method that uses the database:
//
//	ctx, call := e.Observe(ctx, "events.Get", prefix)
//	defer call.End(&err)
func (e *Engine) Observe(ctx context.Context, operation, tablePrefix string) (context.Context, ObservedCall) {
	if e.options.Observer == nil {
		return ctx, ObservedCall{}
	}
	ctx, end := e.options.Observer.Call(ctx, operation, tablePrefix)
	return ctx, ObservedCall{end}
}

// End reports the error that the call returns.
func (c ObservedCall) End(err *error) {
	if c.end != nil {
		c.end(*err)
	}
}

// WatchConsumer shows a running consumer to the Observer, until stop is called.
func (e *Engine) WatchConsumer(tablePrefix, name string, read BacklogFunc) (stop func()) {
	// The Observer reads on a goroutine of its own, which must not use a caller's transaction.
	if e.options.Observer == nil || e.inTx {
		return func() {}
	}
	return e.options.Observer.Consumer(tablePrefix, name, read)
}

func (e *Engine) watchDB() (stop func()) {
	if e.options.Observer == nil {
		return func() {}
	}
	var usage func() driver.Usage
	if meter, ok := e.conn.(driver.Meter); ok {
		usage = meter.Metered
	}
	return e.options.Observer.DB(e.queues.countPending, usage)
}

// runObservedBatch is runBatch, reported as a group.
func (e *Engine) runObservedBatch(ctx context.Context, writes []*Write) ([]error, error) {
	if e.options.Observer == nil {
		return e.runBatch(ctx, writes)
	}
	began := time.Now()
	errs, err := e.runBatch(ctx, writes)
	e.options.Observer.Group(len(writes), time.Since(began), err)
	return errs, err
}
