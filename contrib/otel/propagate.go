package daybookotel

import (
	"context"
	"maps"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/daybook/daybook/core/events"
)

// Inject returns in with the trace context of ctx in its metadata, as W3C's
// traceparent and tracestate. Baggage is left out, since an event is kept for good.
//
// Metadata is no part of what an idempotency key compares, so a retry under another trace is still a replay.
func Inject(ctx context.Context, in events.Input) events.Input {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	if len(carrier) == 0 {
		return in
	}
	metadata := make(map[string]string, len(in.Metadata)+len(carrier))
	maps.Copy(metadata, in.Metadata)
	delete(metadata, "tracestate") // It would be another trace's.
	maps.Copy(metadata, carrier)
	in.Metadata = metadata
	return in
}

// Extract returns ctx with the trace context that [Inject] put in an event, if it has one.
func Extract(ctx context.Context, e events.Event) context.Context {
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier(e.Metadata))
}

// Handler wraps the handler of the worker with this name. Each attempt at an
// event gets a span, in the trace that appended the event.
func (o *Observer) Handler(name string, handle func(context.Context, events.Event) error) func(context.Context, events.Event) error {
	return func(ctx context.Context, e events.Event) error {
		ctx, span := o.tracer.Start(Extract(ctx, e), "process "+name, trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(
			attribute.String("messaging.system", "daybook"),
			semconv.MessagingOperationName("process"),
			semconv.MessagingOperationTypeProcess,
			semconv.MessagingConsumerGroupName(name),
			semconv.MessagingMessageID(strconv.FormatInt(e.ID, 10)),
		))
		// The SDK would record a panic's message if span.End itself were deferred.
		failure := "panic"
		defer func() { endSpan(span, failure) }()

		err := handle(ctx, e)
		failure = errorType(err)
		return err
	}
}
