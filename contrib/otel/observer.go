// Package daybookotel reports what Daybook does to OpenTelemetry: a span for each
// call, and metrics for calls, group commits, consumers and D1's usage.
//
//	observer, err := daybookotel.New(daybookotel.Options{})
//	db, err := core.Open(ctx, url, core.Options{Observer: observer})
//
// It sends no payload, asset ID, key, payer or error message. An error is
// reported only by its kind, which is one of a fixed few.
package daybookotel

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/daybook/daybook/core"
)

const scopeName = "github.com/daybook/daybook/contrib/otel"

const tablePrefixKey = attribute.Key("daybook.table_prefix")

// Options configures an Observer. The zero value uses OpenTelemetry's global providers.
type Options struct {
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
}

// Observer is a core.Observer. Any number of DBs may share one.
type Observer struct {
	tracer trace.Tracer

	callDuration, groupDuration         metric.Float64Histogram
	groupSize                           metric.Int64Histogram
	retries, conflicts, unknownOutcomes metric.Int64Counter

	callLabels sync.Map // a []metric.RecordOption for each callKind; building one costs more than recording
	watched    watched
}

// callKind is all that a call's metrics are labelled by.
type callKind struct{ dialect, operation, errorType string }

// The conventions' buckets for database calls start at 1 ms. A local commit is often quicker.
var secondsBuckets = metric.WithExplicitBucketBoundaries(0.00025, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10)

// New returns an Observer. It fails only if the MeterProvider refuses an instrument.
func New(opts Options) (*Observer, error) {
	tracers := cmp.Or(opts.TracerProvider, otel.GetTracerProvider())
	meters := cmp.Or(opts.MeterProvider, otel.GetMeterProvider())
	meter := meters.Meter(scopeName, metric.WithSchemaURL(semconv.SchemaURL))
	o := &Observer{tracer: tracers.Tracer(scopeName, trace.WithSchemaURL(semconv.SchemaURL))}

	var errs [7]error
	o.callDuration, errs[0] = meter.Float64Histogram("db.client.operation.duration", metric.WithUnit("s"), secondsBuckets,
		metric.WithDescription("Duration of database client operations."))
	o.groupDuration, errs[1] = meter.Float64Histogram("daybook.group.duration", metric.WithUnit("s"), secondsBuckets,
		metric.WithDescription("Time that one transaction of the group commit took."))
	o.groupSize, errs[2] = meter.Int64Histogram("daybook.group.size", metric.WithUnit("{write}"),
		metric.WithExplicitBucketBoundaries(1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024),
		metric.WithDescription("Writes that shared one transaction."))
	o.retries, errs[3] = meter.Int64Counter("daybook.retries", metric.WithUnit("{retry}"),
		metric.WithDescription("Failures after which Daybook tried again by itself."))
	o.conflicts, errs[4] = meter.Int64Counter("daybook.conflicts", metric.WithUnit("{call}"),
		metric.WithDescription("Calls refused because the log had moved on."))
	o.unknownOutcomes, errs[5] = meter.Int64Counter("daybook.unknown_outcomes", metric.WithUnit("{call}"),
		metric.WithDescription("Calls that may or may not have committed."))
	errs[6] = o.watched.register(meter)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return o, nil
}

// ObserveCall implements core.Observer.
func (o *Observer) ObserveCall(ctx context.Context, call core.Call) (context.Context, func(error)) {
	began := time.Now()
	ctx, span := o.tracer.Start(ctx, call.Operation, asClient...)
	if span.IsRecording() {
		span.SetAttributes(systemOf(call.Dialect), semconv.DBOperationName(call.Operation))
		if call.TablePrefix != "" {
			span.SetAttributes(tablePrefixKey.String(call.TablePrefix))
		}
	}
	return ctx, func(err error) {
		kind := callKind{call.Dialect, call.Operation, errorType(err)}
		o.callDuration.Record(ctx, time.Since(began).Seconds(), o.labelsOf(kind)...)
		switch kind.errorType {
		case conflictError:
			o.conflicts.Add(ctx, 1, metric.WithAttributes(systemOf(call.Dialect), semconv.DBOperationName(call.Operation)))
		case unknownOutcomeError:
			o.unknownOutcomes.Add(ctx, 1, metric.WithAttributes(systemOf(call.Dialect), semconv.DBOperationName(call.Operation)))
		}
		endSpan(span, kind.errorType)
	}
}

var asClient = []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindClient)}

func endSpan(span trace.Span, errorType string) {
	if errorType != "" {
		span.SetAttributes(semconv.ErrorTypeKey.String(errorType))
		span.SetStatus(codes.Error, errorType)
	}
	span.End()
}

func (o *Observer) labelsOf(kind callKind) []metric.RecordOption {
	cached, found := o.callLabels.Load(kind)
	if !found {
		labels := withError(kind.errorType, systemOf(kind.dialect), semconv.DBOperationName(kind.operation))
		cached, _ = o.callLabels.LoadOrStore(kind, []metric.RecordOption{labels})
	}
	options, _ := cached.([]metric.RecordOption)
	return options
}

// withError returns labels, and the kind of error if there is one.
func withError(errorType string, labels ...attribute.KeyValue) metric.MeasurementOption {
	if errorType != "" {
		labels = append(labels, semconv.ErrorTypeKey.String(errorType))
	}
	return metric.WithAttributeSet(attribute.NewSet(labels...))
}

// ObserveGroup implements core.Observer.
func (o *Observer) ObserveGroup(group core.Group) {
	labels := withError(errorType(group.Err), systemOf(group.Dialect))
	o.groupSize.Record(context.Background(), int64(group.Writes), labels)
	o.groupDuration.Record(context.Background(), group.Duration.Seconds(), labels)
}

// ObserveRetry implements core.Observer.
func (o *Observer) ObserveRetry(ctx context.Context, cause error) {
	o.retries.Add(ctx, 1, withError(errorType(cause)))
}

// systemOf returns the conventions' name for a dialect's database.
func systemOf(dialect string) attribute.KeyValue {
	switch dialect {
	case "postgres":
		return semconv.DBSystemNamePostgreSQL
	case "d1":
		return semconv.DBSystemNameKey.String("cloudflare.d1")
	}
	return semconv.DBSystemNameKey.String(dialect)
}
