package daybookotel_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	daybookotel "github.com/daybook/daybook/contrib/otel"
	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/worker"
	"github.com/daybook/daybook/dialect/d1http"
	"github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/testrig/d1test"
)

// secret is in every name, payload and error that must not leave.
const secret = "s3cret"

// rig is a log whose telemetry goes to OpenTelemetry's SDK, in memory.
type rig struct {
	*testing.T
	observer *daybookotel.Observer
	tracer   trace.Tracer
	spans    *tracetest.SpanRecorder
	reader   *sdkmetric.ManualReader
	db       *core.DB
	store    *events.Store

	// beforeBatch, if set, runs before each batch, and can fail it.
	beforeBatch atomic.Pointer[func() error]
}

func newRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{T: t, spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans))
	r.tracer = tracers.Tracer("test")
	var err error
	r.observer, err = daybookotel.New(daybookotel.Options{
		TracerProvider: tracers,
		MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader)),
	})
	r.ok(err)

	memory, err := sqlite.Open(t.Context(), "", sqlite.Options{})
	r.ok(err)
	t.Cleanup(func() { r.ok(memory.Close()) })
	r.open(driver.NewConn(memory.Execute, func(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
		if hook := r.beforeBatch.Swap(nil); hook != nil {
			if err := (*hook)(); err != nil {
				return nil, err
			}
		}
		return memory.Transact(ctx, batch)
	}), sqlite.Dialect())
	t.Cleanup(r.checkNothingLeaks)
	return r
}

func (r *rig) open(conn driver.Conn, dialect driver.Dialect) {
	db := core.New(conn, dialect, core.Options{Observer: r.observer})
	r.Cleanup(func() { r.ok(db.Close()) })
	store, err := events.Open(r.Context(), db, events.Options{})
	r.ok(err)
	r.db, r.store = db, store
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) onNextBatch(hook func() error) { r.beforeBatch.Store(&hook) }

func anEvent() events.Input {
	return events.Input{AssetType: secret, AssetID: secret, Type: secret, Data: secret, Actor: events.User(secret)}
}

func (r *rig) add(in events.Input) error {
	_, err := r.store.Append(r.Context(), in)
	return err
}

func (r *rig) collect() (data metricdata.ResourceMetrics) {
	r.ok(r.reader.Collect(context.Background(), &data))
	return data
}

// points returns a metric's values by their labels. For a histogram of times that is the count, and of sizes the largest.
func (r *rig) points(name string) map[string]int64 {
	points := map[string]int64{}
	add := func(labels attribute.Set, value int64) { points[labels.Encoded(attribute.DefaultEncoder())] = value }
	addAll := func(values []metricdata.DataPoint[int64]) {
		for _, p := range values {
			add(p.Attributes, p.Value)
		}
	}
	for _, scope := range r.collect().ScopeMetrics {
		for _, m := range scope.Metrics {
			if m.Name != name {
				continue
			}
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				addAll(data.DataPoints)
			case metricdata.Gauge[int64]:
				addAll(data.DataPoints)
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, int64(p.Count))
				}
			case metricdata.Histogram[int64]:
				for _, p := range data.DataPoints {
					largest, _ := p.Max.Value()
					add(p.Attributes, largest)
				}
			}
		}
	}
	return points
}

// await waits until a metric has a value.
func (r *rig) await(name, labels string, want int64) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		got, found := r.points(name)[labels]
		if found && got == want {
			return
		}
		if time.Now().After(deadline) {
			r.Fatalf("%s is %v; want %d for %s", name, r.points(name), want, labels)
		}
	}
}

func (r *rig) checkNothingLeaks() {
	sent := fmt.Sprintf("%+v %+v", r.collect(), tracetest.SpanStubsFromReadOnlySpans(r.spans.Ended()))
	if strings.Contains(sent, secret) {
		r.Errorf("users' text was sent: %s", sent)
	}
}

func (r *rig) lastSpan(name string) (last sdktrace.ReadOnlySpan) {
	r.Helper()
	for _, span := range r.spans.Ended() {
		if span.Name() == name {
			last = span
		}
	}
	if last == nil {
		r.Fatalf("no span is called %s", name)
	}
	return last
}

const (
	onSQLite = "db.system.name=sqlite"
	appends  = "db.operation.name=events.Append," + onSQLite
)

func TestACallIsASpanInItsCallersTrace(t *testing.T) {
	r := newRig(t)
	ctx, request := r.tracer.Start(t.Context(), "request")
	_, err := r.store.Append(ctx, anEvent())
	r.ok(err)

	span := r.lastSpan("events.Append")
	labels := attribute.NewSet(span.Attributes()...)
	if got, want := labels.Encoded(attribute.DefaultEncoder()), "daybook.table_prefix=daybook_,"+appends; got != want {
		t.Errorf("the span has %s, want %s", got, want)
	}
	if !span.Parent().Equal(request.SpanContext()) || span.SpanKind() != trace.SpanKindClient || span.Status().Code != codes.Unset {
		t.Errorf("the span has the parent %v, the kind %v and the status %v", span.Parent(), span.SpanKind(), span.Status())
	}
	r.await("db.client.operation.duration", appends, 1)
}

func TestFailuresAreCountedByTheirKind(t *testing.T) {
	r := newRig(t)
	stale := anEvent()
	stale.ExpectedVersion = new(int64(7))
	if err := r.add(stale); !errors.Is(err, events.ErrConflict) {
		t.Fatal(err)
	}
	if status := r.lastSpan("events.Append").Status(); status.Code != codes.Error || status.Description != "conflict" {
		t.Errorf("the span's status is %v", status)
	}

	r.onNextBatch(func() error { return errors.New(secret) })
	if err := r.add(anEvent()); !errors.Is(err, core.ErrOutcomeUnknown) {
		t.Fatal(err)
	}
	r.onNextBatch(func() error { return driver.Mark(errors.New(secret), driver.ErrRolledBack, driver.ErrRetryable) })
	r.ok(r.add(anEvent()))

	r.await("daybook.conflicts", appends, 1)
	r.await("daybook.unknown_outcomes", appends, 1)
	r.await("daybook.retries", "error.type=transient", 1)
	r.await("db.client.operation.duration", appends+",error.type=conflict", 1)
	r.await("daybook.group.duration", onSQLite+",error.type=transient", 1)
}

func TestWritesThatWaitShowAsAQueueAndThenAsAGroup(t *testing.T) {
	r := newRig(t)
	held, release := make(chan struct{}), make(chan struct{})
	r.onNextBatch(func() error {
		close(held)
		<-release
		return nil
	})
	var writers sync.WaitGroup
	for i := range 6 {
		writers.Go(func() {
			if err := r.add(anEvent()); err != nil {
				t.Error(err)
			}
		})
		if i == 0 {
			<-held
		}
	}
	r.await("daybook.queue.depth", onSQLite, 5)
	close(release)
	writers.Wait()
	r.await("daybook.queue.depth", onSQLite, 0)
	r.await("daybook.group.size", onSQLite, 5)
}

func TestTheLagOfAStuckConsumerGrows(t *testing.T) {
	r := newRig(t)
	r.ok(r.add(anEvent()))
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		_ = r.store.Consume(ctx, "totals", func(ctx context.Context, _ []events.Event) ([]driver.Statement, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}, events.ConsumeOptions{})
	})
	const totals = "daybook.table_prefix=daybook_,messaging.consumer.group.name=totals"
	r.await("daybook.consumer.lag", totals, 1)
	r.ok(r.add(anEvent()))
	r.await("daybook.consumer.lag", totals, 2)

	stop()
	running.Wait()
	if left := r.points("daybook.consumer.lag"); len(left) > 0 {
		t.Errorf("a consumer that has ended still reports %v", left)
	}
}

func TestD1sUsageOutlastsItsDB(t *testing.T) {
	r := newRig(t)
	conn := d1test.Start(t).REST.Connect(t)
	r.open(conn, d1http.Dialect())
	r.ok(r.add(anEvent()))
	usage := conn.Usage()
	if usage.RowsWritten == 0 {
		t.Fatalf("D1 counted %+v", usage)
	}
	for range 2 {
		r.await("daybook.usage.requests", "db.system.name=cloudflare.d1", usage.Requests)
		r.await("daybook.usage.rows_read", "db.system.name=cloudflare.d1", usage.RowsRead)
		r.await("daybook.usage.rows_written", "db.system.name=cloudflare.d1", usage.RowsWritten)
		r.ok(r.db.Close())
	}
}

func TestATraceGoesOnInTheWorkerAndAParkedEventIsCounted(t *testing.T) {
	r := newRig(t)
	ctx, request := r.tracer.Start(t.Context(), "request")
	in := anEvent()
	in.Metadata = map[string]string{"mine": secret}
	stored, err := r.store.Append(ctx, daybookotel.Inject(ctx, in))
	r.ok(err)
	if len(in.Metadata) != 1 || len(stored.Metadata) != 2 {
		t.Errorf("the input has the metadata %v, and the event %v", in.Metadata, stored.Metadata)
	}

	running, stop := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	workers.Go(func() {
		handle := r.observer.Handler("mailer", func(context.Context, events.Event) error { panic(secret) })
		_ = worker.Run(running, r.store, "mailer", handle, worker.Options{MaxAttempts: 1})
	})
	r.await("daybook.consumer.parked", "daybook.table_prefix=daybook_,messaging.consumer.group.name=mailer", 1)
	stop()
	workers.Wait()

	span := r.lastSpan("process mailer")
	if span.Parent().SpanID() != request.SpanContext().SpanID() || span.SpanKind() != trace.SpanKindConsumer || span.Status().Description != "panic" {
		t.Errorf("the span has the parent %v, the kind %v and the status %v", span.Parent(), span.SpanKind(), span.Status())
	}
}
