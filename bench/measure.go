package main

import (
	"context"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// budget says how long one trial goes on: for a time, or for a number of operations.
type budget struct {
	Duration   time.Duration
	Operations int64

	// begin and end, if set, bracket the measured part.
	begin, end func()
}

// operation does one unit of work. A worker's calls do not overlap, and n counts them from 0.
type operation func(ctx context.Context, worker, n int) error

// sample is what one trial measured.
type sample struct {
	Latencies   []time.Duration // one for each operation
	Items       int             // events or charges
	Elapsed     time.Duration
	Allocations uint64
}

func (s sample) throughput() float64 { return float64(s.Items) / s.Elapsed.Seconds() }

func (s sample) percentile(p float64) time.Duration {
	slices.Sort(s.Latencies)
	return s.Latencies[int(p*float64(len(s.Latencies)-1))]
}

// load is a closed loop: each worker starts an operation when its last has returned.
type load struct {
	workers int
	items   int // in one operation
	do      operation

	calls []int // made by each worker so far
}

// measure warms up connections and statements, and then spends the budget.
func (l *load) measure(ctx context.Context, b budget) (sample, error) {
	if err := l.warmUp(ctx, b); err != nil {
		return sample{}, err
	}
	return l.spend(ctx, b)
}

func (l *load) warmUp(ctx context.Context, b budget) error {
	_, err := l.spend(ctx, budget{Duration: b.Duration / 5})
	return err
}

func (l *load) spend(ctx context.Context, b budget) (sample, error) {
	runtime.GC()
	if b.begin != nil {
		b.begin()
		defer b.end()
	}
	if b.Operations > 0 {
		var started atomic.Int64
		return l.runWhile(ctx, func(int) bool { return started.Add(1) <= b.Operations })
	}
	deadline := time.Now().Add(b.Duration)
	return l.runWhile(ctx, func(done int) bool { return done == 0 || time.Now().Before(deadline) })
}

// runWhile asks more, with the number of operations that a worker has done, before each.
func (l *load) runWhile(ctx context.Context, more func(done int) bool) (sample, error) {
	if l.calls == nil {
		l.calls = make([]int, l.workers)
	}
	latencies := make([][]time.Duration, l.workers)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := time.Now()

	var group errgroup.Group
	for worker := range l.workers {
		group.Go(func() error {
			for more(len(latencies[worker])) {
				began := time.Now()
				if err := l.do(ctx, worker, l.calls[worker]); err != nil {
					return err
				}
				latencies[worker] = append(latencies[worker], time.Since(began))
				l.calls[worker]++
			}
			return nil
		})
	}
	err := group.Wait()

	s := sample{Elapsed: time.Since(start)}
	runtime.ReadMemStats(&after)
	s.Latencies = slices.Concat(latencies...)
	s.Items, s.Allocations = len(s.Latencies)*max(l.items, 1), after.Mallocs-before.Mallocs
	return s, err
}
