package main

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/internal/workload"
)

func init() {
	register(reads, byDefault, func(scale) []workload.Workload { return []workload.Workload{appendingBesideFollowers(200)} })
}

// appendingBesideFollowers times a lone append while its DB has many live followers of the log.
func appendingBesideFollowers(followers int) workload.Workload {
	return workload.Workload{
		Name: fmt.Sprint("followers/", followers), Title: fmt.Sprintf("An append beside %d followers", followers), Metric: workload.Latency,
		Contenders: []workload.Contender{
			{Name: "no follower", Trial: followedAppends(0)},
			{Name: fmt.Sprint(followers, " followers"), Trial: followedAppends(followers)},
		},
	}
}

// followedAppends ends only once each follower has had every event, in order.
func followedAppends(followers int) workload.Trial {
	const lastType = "bench.ended"
	return workload.InScratch(func(ctx context.Context, s *workload.Scratch, b workload.Budget) (workload.Sample, error) {
		log, err := s.OpenLog(ctx, s.DB)
		if err != nil {
			return workload.Sample{}, err
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var following errgroup.Group
		for range followers {
			following.Go(func() error { return followUntil(ctx, log, lastType) })
		}

		sample, err := workload.Traffic{Workers: 1}.Load(workload.AppendTo(log)).Measure(ctx, b)
		if err == nil {
			_, err = log.Append(ctx, events.Input{AssetType: "bench", AssetID: "bench", Type: lastType, Data: 0, Actor: events.System("bench")})
		}
		if err != nil {
			cancel()
		}
		return sample, errors.Join(err, following.Wait())
	})
}

func followUntil(ctx context.Context, log *events.Store, lastType string) error {
	var lastID int64
	for e, err := range log.Follow(ctx, events.FollowOptions{}) {
		if err != nil {
			return err
		}
		if e.ID != lastID+1 {
			return fmt.Errorf("a follower got event %d after event %d", e.ID, lastID)
		}
		if e.Type == lastType {
			break
		}
		lastID = e.ID
	}
	return nil
}
