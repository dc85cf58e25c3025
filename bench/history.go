package main

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/internal/workload"
)

func init() {
	register(reads, byDefault, func(s scale) []workload.Workload {
		return []workload.Workload{workload.Replay(workload.HistoryOf(s.of(100_000), workload.Streams))}
	})
	register(reads, onRequest, func(scale) []workload.Workload { return []workload.Workload{following()} })
	register(upkeep, onRequest, func(s scale) []workload.Workload {
		size := s.of(1_000_000)
		return []workload.Workload{
			readingAtScale("scale/Get", "`Get`", size, getAnyVersion),
			readingAtScale("scale/checkpoint read", "One asset from its checkpoint", size, readFromCheckpoint("")),
			rereadingAtScale(size),
			readingAtScale("scale/checkpoint read/typed", "One asset from its checkpoint, with its asset type", size, readFromCheckpoint("order")),
			appendingAtScale(size),
		}
	})
}

func sizeName(size int) string { return workload.FormatCount(float64(size)) + " events" }

// atScale compares a trial on a long log with the same on a tenth of it.
func atScale(name, title string, size int, trial workload.LogTrial) workload.Workload {
	among := func(size int) workload.Contender {
		h := workload.HistoryOf(size, workload.Streams)
		return workload.Contender{Name: sizeName(size), Trial: workload.OnSharedLog(h, workload.ForReading, trial)}
	}
	return workload.Workload{Name: name, Title: title, Contenders: []workload.Contender{among(size / 10), among(size)}}
}

// readingAtScale reads any of the streams each time.
func readingAtScale(name, title string, size int, read func(context.Context, *workload.FilledLog, string) error) workload.Workload {
	return atScale(name, title, size, func(ctx context.Context, l *workload.FilledLog, b workload.Budget) (workload.Sample, error) {
		load := workload.Load{Workers: 1, Do: func(ctx context.Context, _, _ int) error {
			return read(ctx, l, workload.AssetIDs[rand.N(l.Streams)])
		}}
		return load.Measure(ctx, b)
	})
}

// rereadingAtScale keeps to a few streams, and reads each once before it measures.
func rereadingAtScale(size int) workload.Workload {
	const streams = 32
	read := readFromCheckpoint("")
	rereading := func(ctx context.Context, l *workload.FilledLog, b workload.Budget) (workload.Sample, error) {
		load := workload.Load{Workers: 1, Do: func(ctx context.Context, _, n int) error {
			return read(ctx, l, workload.AssetIDs[n%streams])
		}}
		if _, err := load.Spend(ctx, workload.Budget{Operations: streams}); err != nil {
			return workload.Sample{}, err
		}
		return load.Measure(ctx, b)
	}
	return atScale("scale/checkpoint read/again", "One asset from its checkpoint, read before", size, rereading)
}

func getAnyVersion(ctx context.Context, l *workload.FilledLog, assetID string) error {
	_, err := l.Store.Get(ctx, assetID, int64(1+rand.N(l.Versions)))
	return err
}

func readFromCheckpoint(assetType string) func(context.Context, *workload.FilledLog, string) error {
	return func(ctx context.Context, l *workload.FilledLog, assetID string) error {
		read, err := l.Store.ListFromCheckpoints(ctx, events.CheckpointOptions{AssetType: assetType, AssetID: assetID, CheckpointTypes: []string{workload.CheckpointType}})
		if err == nil && len(read) != workload.SinceCheckpoint {
			return fmt.Errorf("read %d events from a checkpoint, want %d", len(read), workload.SinceCheckpoint)
		}
		return err
	}
}

// appendingAtScale adds to the long log in every round, which can only count against it.
func appendingAtScale(size int) workload.Workload {
	trial := appending(workload.Traffic{Workers: 64})
	return workload.Workload{Name: "scale/append/64", Title: "Appends from 64 goroutines", Contenders: []workload.Contender{
		{Name: sizeName(size / 10), Trial: workload.OnOwnLog(workload.HistoryOf(size/10, workload.Streams), trial)},
		{Name: sizeName(size), Trial: workload.OnSharedLog(workload.HistoryOf(size, workload.Streams), workload.ForAppending, trial)},
	}}
}

func appending(t workload.Traffic) workload.LogTrial {
	return func(ctx context.Context, l *workload.FilledLog, b workload.Budget) (workload.Sample, error) {
		return l.MeasureWrites(ctx, t.Load(workload.AppendTo(l.Store)), b)
	}
}
