package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/core/events"
)

const (
	checkpointType = "order.snapshot"
	// sinceCheckpoint is how many events of each stream a read from its checkpoint returns.
	sinceCheckpoint = 10
)

// filledLog is a log whose streams are interleaved, and each have a checkpoint near their end.
type filledLog struct {
	*scratch
	store    *events.Store
	versions int // of each stream
}

func (l *filledLog) size() int { return l.versions * streams }

// fillLog stores at least size events.
func fillLog(ctx context.Context, s *scratch, size int) (*filledLog, error) {
	store, err := s.openLog(ctx, s.db)
	if err != nil {
		return nil, err
	}
	l := &filledLog{scratch: s, store: store, versions: max((size+streams-1)/streams, 2*sinceCheckpoint)}
	input := traffic{Workers: 1, PayloadBytes: smallPayload}.inputs()
	var batch []events.Input
	for n := range l.size() {
		in := input(0, n)
		if n/streams == l.versions-sinceCheckpoint {
			in.Type = checkpointType
		}
		if batch = append(batch, in); len(batch) == 8*streams || n == l.size()-1 {
			if _, err := store.AppendAll(ctx, batch); err != nil {
				return nil, err
			}
			batch = batch[:0]
		}
	}
	if s.family() == postgresServer {
		// Otherwise autovacuum does this in the middle of some trial.
		err = s.execute(ctx, "VACUUM (ANALYZE) {}events")
	}
	return l, err
}

// sharedLog fills a log once for all the trials on a target.
func (t *target) sharedLog(ctx context.Context, size int) (*filledLog, error) {
	if l, ok := t.logs[size]; ok {
		return l, nil
	}
	s, err := t.newScratch(ctx)
	if err != nil {
		return nil, err
	}
	l, err := fillLog(ctx, s, size)
	if err != nil {
		return nil, errors.Join(err, s.close(ctx))
	}
	if t.logs == nil {
		t.logs = map[int]*filledLog{}
	}
	t.logs[size] = l
	return l, nil
}

func onSharedLog(size int, prepare func(context.Context, *filledLog) (*load, error)) trial {
	return func(ctx context.Context, t *target, b budget) (sample, error) {
		log, err := t.sharedLog(ctx, size)
		if err != nil {
			return sample{}, err
		}
		l, err := prepare(ctx, log)
		if err != nil {
			return sample{}, err
		}
		return l.measure(ctx, b)
	}
}

// onOwnLog is for a trial that changes its log too much to share it.
func onOwnLog(size int, run func(context.Context, *filledLog, budget) (sample, error)) trial {
	return inScratch(func(ctx context.Context, s *scratch, b budget) (sample, error) {
		log, err := fillLog(ctx, s, size)
		if err != nil {
			return sample{}, err
		}
		return run(ctx, log, b)
	})
}

func sizeName(size int) string { return fmt.Sprint(size, " events") }

// readingAtScale compares one read on a long log with the same on a tenth of it.
func readingAtScale(name string, size int, read func(context.Context, *filledLog, string) error) workload {
	prepare := func(_ context.Context, l *filledLog) (*load, error) {
		return &load{workers: 1, do: func(ctx context.Context, _, _ int) error { return read(ctx, l, assetIDs[rand.N(streams)]) }}, nil
	}
	return workload{name: name, contenders: []contender{
		{name: sizeName(size / 10), trial: onSharedLog(size/10, prepare)},
		{name: sizeName(size), trial: onSharedLog(size, prepare)},
	}}
}

func getAnyVersion(ctx context.Context, l *filledLog, assetID string) error {
	_, err := l.store.Get(ctx, assetID, int64(1+rand.N(l.versions)))
	return err
}

func readFromCheckpoint(ctx context.Context, l *filledLog, assetID string) error {
	read, err := l.store.ListFromCheckpoints(ctx, events.CheckpointOptions{AssetID: assetID, CheckpointTypes: []string{checkpointType}})
	if err == nil && len(read) != sinceCheckpoint {
		err = fmt.Errorf("read %d events from a checkpoint, want %d", len(read), sinceCheckpoint)
	}
	return err
}

// appendingAtScale adds to the long log in every round, which can only count against it. Reads must come first.
func appendingAtScale(name string, size int, t traffic) workload {
	return workload{name: name, contenders: []contender{
		{name: sizeName(size / 10), trial: onOwnLog(size/10, func(ctx context.Context, l *filledLog, b budget) (sample, error) {
			return t.load(appendTo(l.store)).measure(ctx, b)
		})},
		{name: sizeName(size), trial: onSharedLog(size, func(_ context.Context, l *filledLog) (*load, error) {
			return t.load(appendTo(l.store)), nil
		})},
	}}
}

// appendingWhileCompacting measures appends from the start of a compaction to
// its end, the reclaiming of space included, however long that takes.
func appendingWhileCompacting(name string, size int, t traffic) workload {
	return workload{name: name, slow: true, contenders: []contender{
		{name: "idle", trial: onSharedLog(size, func(_ context.Context, l *filledLog) (*load, error) { return t.load(appendTo(l.store)), nil })},
		{name: "compacting", trial: onOwnLog(size, func(ctx context.Context, l *filledLog, b budget) (sample, error) {
			appends := t.load(appendTo(l.store))
			if err := appends.warmUp(ctx, b); err != nil {
				return sample{}, err
			}
			var compaction errgroup.Group
			var ended atomic.Bool
			compaction.Go(func() error {
				defer ended.Store(true)
				report, err := l.store.Compact(ctx, events.CompactOptions{AllAssets: true, CheckpointTypes: []string{checkpointType}})
				if want := int64(l.size() - streams*sinceCheckpoint); err == nil && report.Removed != want {
					err = fmt.Errorf("the compaction removed %d events, want %d", report.Removed, want)
				}
				return err
			})
			measured, err := appends.runWhile(ctx, func(done int) bool { return done == 0 || !ended.Load() })
			return measured, errors.Join(err, compaction.Wait())
		})},
	}}
}
