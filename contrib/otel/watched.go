package daybookotel

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/driver"
)

// backlogTimeout keeps a database that is away from holding up all other metrics.
const backlogTimeout = 5 * time.Second

// watched is the DBs and consumers that are asked for their state whenever metrics are collected.
type watched struct {
	queueDepth                      metric.Int64ObservableUpDownCounter
	lag, parked                     metric.Int64ObservableGauge
	requests, rowsRead, rowsWritten metric.Int64ObservableCounter

	mu        sync.Mutex
	dbs       map[*core.WatchedDB]bool
	consumers map[*core.WatchedConsumer]bool
	// usageOfClosed is by dialect. A counter must not fall when a DB closes.
	usageOfClosed map[string]driver.Usage
}

func (w *watched) register(meter metric.Meter) error {
	w.dbs = map[*core.WatchedDB]bool{}
	w.consumers = map[*core.WatchedConsumer]bool{}
	w.usageOfClosed = map[string]driver.Usage{}

	var errs [8]error
	w.queueDepth, errs[0] = meter.Int64ObservableUpDownCounter("daybook.queue.depth", metric.WithUnit("{write}"),
		metric.WithDescription("Writes that are waiting for a commit to end."))
	w.lag, errs[1] = meter.Int64ObservableGauge("daybook.consumer.lag", metric.WithUnit("{event}"),
		metric.WithDescription("How far the log is ahead of a consumer or worker."))
	w.parked, errs[2] = meter.Int64ObservableGauge("daybook.consumer.parked", metric.WithUnit("{event}"),
		metric.WithDescription("Events that a worker has given up on."))
	w.requests, errs[3] = meter.Int64ObservableCounter("daybook.usage.requests", metric.WithUnit("{request}"),
		metric.WithDescription("Requests to a metered database, such as D1."))
	w.rowsRead, errs[4] = meter.Int64ObservableCounter("daybook.usage.rows_read", metric.WithUnit("{row}"),
		metric.WithDescription("Rows that a metered database bills as read."))
	w.rowsWritten, errs[5] = meter.Int64ObservableCounter("daybook.usage.rows_written", metric.WithUnit("{row}"),
		metric.WithDescription("Rows that a metered database bills as written."))
	_, errs[6] = meter.RegisterCallback(w.collectDBs, w.queueDepth, w.requests, w.rowsRead, w.rowsWritten)
	_, errs[7] = meter.RegisterCallback(w.collectConsumers, w.lag, w.parked)
	return errors.Join(errs[:]...)
}

// WatchDB implements core.Observer.
func (o *Observer) WatchDB(db core.WatchedDB) (stop func()) {
	w := &o.watched
	w.mu.Lock()
	defer w.mu.Unlock()
	w.dbs[&db] = true
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.dbs, &db)
		addUsage(w.usageOfClosed, &db)
	}
}

// WatchConsumer implements core.Observer.
func (o *Observer) WatchConsumer(consumer core.WatchedConsumer) (stop func()) {
	w := &o.watched
	w.mu.Lock()
	defer w.mu.Unlock()
	w.consumers[&consumer] = true
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.consumers, &consumer)
	}
}

func addUsage(byDialect map[string]driver.Usage, db *core.WatchedDB) {
	if db.Usage == nil {
		return
	}
	total, more := byDialect[db.Dialect], db.Usage()
	total.Requests += more.Requests
	total.RowsRead += more.RowsRead
	total.RowsWritten += more.RowsWritten
	byDialect[db.Dialect] = total
}

func (w *watched) collectDBs(_ context.Context, out metric.Observer) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	queued, usage := map[string]int{}, maps.Clone(w.usageOfClosed)
	for db := range w.dbs {
		queued[db.Dialect] += db.Queued()
		addUsage(usage, db)
	}
	for dialect, depth := range queued {
		out.ObserveInt64(w.queueDepth, int64(depth), metric.WithAttributes(systemOf(dialect)))
	}
	for dialect, total := range usage {
		labels := metric.WithAttributes(systemOf(dialect))
		out.ObserveInt64(w.requests, total.Requests, labels)
		out.ObserveInt64(w.rowsRead, total.RowsRead, labels)
		out.ObserveInt64(w.rowsWritten, total.RowsWritten, labels)
	}
	return nil
}

// collectConsumers leaves out a consumer whose backlog cannot be read. It returns
// no error for that, since a reader would then drop all the other metrics too.
func (w *watched) collectConsumers(ctx context.Context, out metric.Observer) error {
	w.mu.Lock()
	consumers := slices.Collect(maps.Keys(w.consumers))
	w.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, backlogTimeout)
	defer cancel()
	for _, c := range consumers {
		backlog, err := c.Backlog(ctx)
		if err != nil {
			otel.Handle(fmt.Errorf("daybook: reading the backlog of the consumer %q failed: %s", c.Name, errorType(err)))
			continue
		}
		labels := metric.WithAttributes(tablePrefixKey.String(c.TablePrefix), semconv.MessagingConsumerGroupName(c.Name))
		out.ObserveInt64(w.lag, backlog.Lag, labels)
		out.ObserveInt64(w.parked, backlog.Parked, labels)
	}
	return nil
}
