package workload

import (
	"context"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// Budget says how long one trial goes on: for a number of operations if that is set, or else for a time.
type Budget struct {
	Duration   time.Duration
	Operations int64

	// Overtime is how long a trial may go on after Duration to reach a checkpoint. See [Scratch.MeasureWrites].
	Overtime time.Duration

	// Begin and End, if set, bracket the measured part.
	Begin, End func() `json:"-"`
}

// Sample is what one trial measured.
type Sample struct {
	Latencies   []time.Duration // one for each operation
	Items       int             // events or charges
	Elapsed     time.Duration
	Allocations uint64
	PeakBytes   int64 // only where the metric is Memory
}

// Throughput is in items a second.
func (s Sample) Throughput() float64 { return float64(s.Items) / s.Elapsed.Seconds() }

// Percentile returns the latency that a share p of the operations stayed within.
func (s Sample) Percentile(p float64) time.Duration {
	slices.Sort(s.Latencies)
	return s.Latencies[int(p*float64(len(s.Latencies)-1))]
}

// Load is a closed loop: each worker starts an operation when its last has returned.
type Load struct {
	Workers int
	Items   int // in one operation; 0 means 1

	// Do is one operation. A worker's calls do not overlap, and n counts them from 0.
	Do func(ctx context.Context, worker, n int) error

	calls []int // made by each worker so far
}

// Measure warms up connections and statements, and then spends the budget.
func (l *Load) Measure(ctx context.Context, b Budget) (Sample, error) {
	if err := l.WarmUp(ctx, b); err != nil {
		return Sample{}, err
	}
	return l.Spend(ctx, b)
}

// WarmUp runs for a fifth of the budget's time, and at least one operation for each worker.
func (l *Load) WarmUp(ctx context.Context, b Budget) error {
	_, err := l.Spend(ctx, Budget{Duration: b.Duration / 5})
	return err
}

// Spend measures without a warm-up. The zero Budget is one operation for each worker.
func (l *Load) Spend(ctx context.Context, b Budget) (Sample, error) {
	if b.Operations > 0 {
		var started atomic.Int64
		return l.run(ctx, b, func(int, time.Duration) bool { return started.Add(1) <= b.Operations })
	}
	return l.RunUntil(ctx, b, func(elapsed time.Duration) bool { return elapsed >= b.Duration })
}

// RunUntil measures until finished, which each worker asks after every operation, returns true.
func (l *Load) RunUntil(ctx context.Context, b Budget, finished func(elapsed time.Duration) bool) (Sample, error) {
	return l.run(ctx, b, func(done int, elapsed time.Duration) bool { return done == 0 || !finished(elapsed) })
}

// run asks more before each operation, with the number that the worker has done.
func (l *Load) run(ctx context.Context, b Budget, more func(done int, elapsed time.Duration) bool) (Sample, error) {
	if l.calls == nil {
		l.calls = make([]int, l.Workers)
	}
	latencies := make([][]time.Duration, l.Workers)
	runtime.GC()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	if b.Begin != nil {
		b.Begin()
		defer b.End()
	}
	start := time.Now()

	var group errgroup.Group
	for worker := range l.Workers {
		group.Go(func() error {
			for more(len(latencies[worker]), time.Since(start)) {
				began := time.Now()
				if err := l.Do(ctx, worker, l.calls[worker]); err != nil {
					return err
				}
				latencies[worker] = append(latencies[worker], time.Since(began))
				l.calls[worker]++
			}
			return nil
		})
	}
	err := group.Wait()

	s := Sample{Elapsed: time.Since(start)}
	runtime.ReadMemStats(&after)
	s.Latencies = slices.Concat(latencies...)
	s.Items = len(s.Latencies) * max(l.Items, 1)
	s.Allocations = after.Mallocs - before.Mallocs
	return s, err
}
