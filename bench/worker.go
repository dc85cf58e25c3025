package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/worker"
	"github.com/daybook/daybook/internal/workload"
)

const (
	workerConcurrency = 64
	handlerTime       = 10 * time.Millisecond
)

func init() {
	register(services, byDefault, func(s scale) []workload.Workload {
		return []workload.Workload{slowHandlers(workload.HistoryOf(s.of(20_000), s.of(1000)))}
	})
}

// slowHandlers compares a worker with the most that its handlers allow: as many goroutines that only wait.
func slowHandlers(h workload.History) workload.Workload {
	timed := func(handleAll func(context.Context, *workload.FilledLog) error) workload.Trial {
		return workload.OnOwnLog(h, func(ctx context.Context, l *workload.FilledLog, b workload.Budget) (workload.Sample, error) {
			once := workload.Load{Workers: 1, Items: l.Size(), Do: func(ctx context.Context, _, _ int) error { return handleAll(ctx, l) }}
			return once.RunUntil(ctx, b, func(time.Duration) bool { return true })
		})
	}
	return workload.Workload{
		Name: "worker", Title: "A worker with a 10 ms handler, 64 at once", MaxRounds: 3,
		Contenders: []workload.Contender{
			{Name: "handlers alone", Trial: timed(onlyWait)},
			{Name: workload.Daybook.Name, Trial: timed(workOff)},
		},
	}
}

func onlyWait(_ context.Context, l *workload.FilledLog) error {
	var handlers errgroup.Group
	handlers.SetLimit(workerConcurrency)
	for range l.Size() {
		handlers.Go(func() error {
			time.Sleep(handlerTime)
			return nil
		})
	}
	return handlers.Wait()
}

// workOff runs a worker from taking its lease to giving it up, with all its progress saved.
func workOff(ctx context.Context, l *workload.FilledLog) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	var handled atomic.Int64
	ended := worker.Run(running, l.Store, "bench", func(context.Context, events.Event) error {
		time.Sleep(handlerTime)
		if handled.Add(1) == int64(l.Size()) {
			stop()
		}
		return nil
	}, worker.Options{Concurrency: workerConcurrency})
	if !errors.Is(ended, context.Canceled) {
		return ended
	}
	consumers, err := l.Store.Consumers(ctx)
	if err == nil && (consumers[0].Lag != 0 || handled.Load() != int64(l.Size())) {
		return fmt.Errorf("the worker handled %d of %d events, and has a lag of %d", handled.Load(), l.Size(), consumers[0].Lag)
	}
	return err
}
