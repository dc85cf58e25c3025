package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/internal/workload"
)

func init() {
	register(upkeep, onRequest, func(s scale) []workload.Workload {
		return []workload.Workload{
			appendingWhileCompacting("compaction/append/8", s.of(100_000)),
			compactingTenTimesAsMuch(s.of(30_000)),
			appendingWhileCompacting("scale/compaction/append/8", s.of(1_000_000)),
		}
	})
}

// compact removes all that lies before the checkpoints, and hands the space back.
func compact(ctx context.Context, l *workload.FilledLog) error {
	report, err := l.Store.Compact(ctx, events.CompactOptions{AllAssets: true, CheckpointTypes: []string{workload.CheckpointType}})
	want := int64(l.Size() - l.Streams*workload.SinceCheckpoint)
	if err == nil && report.Removed != want {
		return fmt.Errorf("the compaction removed %d events, want %d", report.Removed, want)
	}
	return err
}

// appendingWhileCompacting measures appends from the start of a compaction to its end, however long that takes.
func appendingWhileCompacting(name string, size int) workload.Workload {
	h := workload.HistoryOf(size, workload.Streams)
	traffic := workload.Traffic{Workers: 8}
	compacting := func(ctx context.Context, l *workload.FilledLog, b workload.Budget) (workload.Sample, error) {
		appends := traffic.Load(workload.AppendTo(l.Store))
		if err := appends.WarmUp(ctx, b); err != nil {
			return workload.Sample{}, err
		}
		var compaction errgroup.Group
		var ended atomic.Bool
		compaction.Go(func() error {
			defer ended.Store(true)
			return compact(ctx, l)
		})
		measured, err := appends.RunUntil(ctx, b, func(time.Duration) bool { return ended.Load() })
		return measured, errors.Join(err, compaction.Wait())
	}
	return workload.Workload{
		Name: name, Title: "Appends from 8 goroutines while " + sizeName(size) + " are compacted", MaxRounds: 3,
		Contenders: []workload.Contender{
			{Name: "idle", Trial: workload.OnSharedLog(h, workload.ForAppending, appending(traffic))},
			{Name: workload.Daybook.Name, Trial: workload.OnOwnLog(h, compacting)},
		},
	}
}

// compactingTenTimesAsMuch has a ratio of 10 if compaction takes linear time.
func compactingTenTimesAsMuch(size int) workload.Workload {
	const streams = 10
	once := func(ctx context.Context, l *workload.FilledLog, b workload.Budget) (workload.Sample, error) {
		compaction := workload.Load{Workers: 1, Items: l.Size(), Do: func(ctx context.Context, _, _ int) error { return compact(ctx, l) }}
		return compaction.RunUntil(ctx, b, func(time.Duration) bool { return true })
	}
	of := func(size int) workload.Contender {
		return workload.Contender{Name: sizeName(size), Trial: workload.OnOwnLog(workload.HistoryOf(size, streams), once)}
	}
	return workload.Workload{
		Name: "compaction/time", Title: "Time to compact 10 streams", Metric: workload.Latency, MaxRounds: 3,
		Contenders: []workload.Contender{of(size), of(10 * size)},
	}
}
