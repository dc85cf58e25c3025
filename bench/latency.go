package main

import (
	"context"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/internal/workload"
)

// following times one event from the start of its append until a follower has it.
func following() workload.Workload {
	one := workload.Traffic{Workers: 1}
	follower := func(connect func(context.Context, *workload.Scratch) (*core.DB, error)) workload.Trial {
		return workload.InScratch(func(ctx context.Context, s *workload.Scratch, b workload.Budget) (workload.Sample, error) {
			store, err := workload.Daybook.Open(ctx, s)
			if err != nil {
				return workload.Sample{}, err
			}
			db, err := connect(ctx, s)
			if err != nil {
				return workload.Sample{}, err
			}
			log, err := s.OpenLog(ctx, db)
			if err != nil {
				return workload.Sample{}, err
			}
			arrived, stop := followInBackground(ctx, log)
			defer stop()
			return one.Load(func(ctx context.Context, batch []events.Input) error {
				if err := store(ctx, batch); err != nil {
					return err
				}
				return <-arrived
			}).Measure(ctx, b)
		})
	}
	alone := workload.Daybook.Under(one)
	alone.Name = "the append alone"
	return workload.Workload{Name: "follow", Title: "From an append's start to a follower", Metric: workload.Latency, Contenders: []workload.Contender{
		alone,
		{Name: "on the same DB", Trial: follower(func(_ context.Context, s *workload.Scratch) (*core.DB, error) { return s.DB, nil })},
		{Name: "on another DB", On: []workload.Family{workload.SQLiteFile, workload.Postgres}, Trial: follower(func(ctx context.Context, s *workload.Scratch) (*core.DB, error) {
			db, err := core.Open(ctx, s.URL, core.Options{})
			if err == nil {
				s.AtClose(db.Close)
			}
			return db, err
		})},
	}}
}

// followInBackground sends nil for each event, or the error that ended the following.
func followInBackground(ctx context.Context, log *events.Store) (arrived <-chan error, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	news := make(chan error, 1)
	go func() {
		defer close(news)
		for _, err := range log.Follow(ctx, events.FollowOptions{}) {
			news <- err
		}
	}()
	return news, func() {
		cancel()
		for range news { //nolint:revive // Draining waits for the follower to end.
		}
	}
}
