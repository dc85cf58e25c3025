package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/daybook/daybook/core/aggregate"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/internal/workload"
)

func init() {
	register(services, onRequest, func(s scale) []workload.Workload {
		return []workload.Workload{{
			Name: "aggregate/load", Title: "An aggregate, from its snapshot", Metric: workload.Latency,
			Contenders: []workload.Contender{loadingAggregate(100), loadingAggregate(max(s.of(100_000), 200))},
		}}
	})
}

// loadingAggregate loads one of size events, of which the last few follow its newest snapshot.
func loadingAggregate(size int) workload.Contender {
	const snapshotEvery, perCommand = 50, 1000
	return workload.Contender{Name: sizeName(size), Trial: workload.InScratch(func(ctx context.Context, s *workload.Scratch, b workload.Budget) (workload.Sample, error) {
		store, err := s.OpenLog(ctx, s.DB)
		if err != nil {
			return workload.Sample{}, err
		}
		orders, err := aggregate.New(store, aggregate.Options[int]{
			AssetType: "order", SnapshotEvery: snapshotEvery, Apply: func(n int, _ events.Event) (int, error) { return n + 1, nil },
		})
		if err != nil {
			return workload.Sample{}, err
		}

		changed := events.Input{Type: "order.changed", Data: workload.Payload(workload.SmallPayload), Actor: events.User("user-17")}
		inputs := slices.Repeat([]events.Input{changed}, size)
		beforeSnapshot, afterSnapshot := inputs[workload.SinceCheckpoint:], inputs[:workload.SinceCheckpoint]
		for _, command := range append(slices.Collect(slices.Chunk(beforeSnapshot, perCommand)), afterSnapshot) {
			if _, _, err := orders.Update(ctx, "1", func(int) ([]events.Input, error) { return command, nil }); err != nil {
				return workload.Sample{}, err
			}
		}

		load := workload.Load{Workers: 1, Do: func(ctx context.Context, _, _ int) error {
			applied, _, err := orders.Load(ctx, "1")
			if err == nil && applied != size {
				return fmt.Errorf("the state counts %d events, want %d", applied, size)
			}
			return err
		}}
		return load.Measure(ctx, b)
	})}
}
