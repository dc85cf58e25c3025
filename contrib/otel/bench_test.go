package daybookotel_test

import (
	"context"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace/noop"

	daybookotel "github.com/daybook/daybook/contrib/otel"
	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/internal/workload"
)

// BenchmarkObserver appends to one SQLite file from 64 goroutines, through DBs
// that take turns. It reports each one's median rate, as a share of that without an
// observer. A second DB without one shows the noise. Run it with -benchtime 200x.
func BenchmarkObserver(b *testing.B) {
	conn, err := sqlite.Open(b.Context(), filepath.Join(b.TempDir(), "bench.db"), sqlite.Options{})
	if err != nil {
		b.Fatal(err)
	}
	defer conn.Close()
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))
	tracers := sdktrace.NewTracerProvider(sdktrace.WithBatcher(tracetest.NewNoopExporter()))
	defer tracers.Shutdown(context.Background()) //nolint:errcheck // It exports nothing.

	names := []string{"none", "none-again", "metrics", "metrics-and-spans"}
	observers := []core.Observer{
		nil,
		nil,
		must(daybookotel.New(daybookotel.Options{MeterProvider: meters, TracerProvider: noop.NewTracerProvider()})),
		must(daybookotel.New(daybookotel.Options{MeterProvider: meters, TracerProvider: tracers})),
	}
	var stores []*events.Store
	for _, observer := range observers {
		db := core.New(conn, sqlite.Dialect(), core.Options{Observer: observer})
		defer db.Close()
		stores = append(stores, must(events.Open(b.Context(), db, events.Options{})))
	}

	times := make([][]time.Duration, len(stores))
	for round := 0; b.Loop(); round++ {
		for turn := range stores {
			i := (round + turn) % len(stores)
			times[i] = append(times[i], timeAppends(b, stores[i]))
		}
	}
	for i := 1; i < len(stores); i++ {
		var ratios []float64
		for round, took := range times[i] {
			ratios = append(ratios, times[0][round].Seconds()/took.Seconds())
		}
		slices.Sort(ratios)
		b.ReportMetric(ratios[len(ratios)/2], names[i]+"/none")
	}
}

func timeAppends(b *testing.B, store *events.Store) time.Duration {
	const workers, each = 64, 20
	input := workload.Traffic{Workers: workers}.Inputs()
	began := time.Now()
	var running sync.WaitGroup
	for worker := range workers {
		running.Go(func() {
			for n := range each {
				if _, err := store.Append(b.Context(), input(worker, n)); err != nil {
					b.Error(err)
				}
			}
		})
	}
	running.Wait()
	return time.Since(began)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
