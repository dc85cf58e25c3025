package workload

import (
	"context"
	"errors"

	"github.com/daybook/daybook/core/events"
)

// Each stream of a filled log has one event of CheckpointType, which starts its last SinceCheckpoint events.
const (
	CheckpointType  = "order.snapshot"
	SinceCheckpoint = 10
)

// History is the shape of a filled log, whose streams are interleaved and equally long.
type History struct {
	Streams  int // the first so many of AssetIDs
	Versions int // of each
}

// HistoryOf spreads at least size events over a number of streams, and leaves something to compact.
func HistoryOf(size, streams int) History {
	return History{Streams: streams, Versions: max((size+streams-1)/streams, SinceCheckpoint+1)}
}

// Size is the number of events.
func (h History) Size() int { return h.Streams * h.Versions }

// FilledLog is a log with a history.
type FilledLog struct {
	*Scratch
	History
	Store *events.Store
}

// FillLog stores a history in the scratch's log.
func (s *Scratch) FillLog(ctx context.Context, h History) (*FilledLog, error) {
	const perCommit = 8192
	store, err := s.OpenLog(ctx, s.DB)
	if err != nil {
		return nil, err
	}
	input := Traffic{Workers: 1}.Inputs()
	var batch []events.Input
	for n := range h.Size() {
		in := input(0, n%h.Streams)
		if n/h.Streams == h.Versions-SinceCheckpoint {
			in.Type = CheckpointType
		}
		batch = append(batch, in)
		if len(batch) < perCommit && n < h.Size()-1 {
			continue
		}
		if _, err := store.AppendAll(ctx, batch); err != nil {
			return nil, err
		}
		batch = batch[:0]
	}
	if s.Family() == Postgres {
		// Otherwise autovacuum does this in the middle of some trial.
		err = s.Execute(ctx, "VACUUM (ANALYZE) {}events")
	}
	return &FilledLog{Scratch: s, History: h, Store: store}, err
}

// Use says what trials do to a log that they share. Readers can rely on its size, since writers get another.
type Use bool

// The uses.
const (
	ForReading   Use = false
	ForAppending Use = true
)

type sharedLogKey struct {
	History
	Use
}

// SharedLog fills a log once for all the trials on a target.
func (t *Target) SharedLog(ctx context.Context, h History, use Use) (*FilledLog, error) {
	key := sharedLogKey{h, use}
	if log, ok := t.logs[key]; ok {
		return log, nil
	}
	s, err := t.NewScratch(ctx)
	if err != nil {
		return nil, err
	}
	log, err := s.FillLog(ctx, h)
	if err != nil {
		return nil, errors.Join(err, s.Close(ctx))
	}
	if t.logs == nil {
		t.logs = map[sharedLogKey]*FilledLog{}
	}
	t.logs[key] = log
	return log, nil
}

// LogTrial is a trial on a filled log.
type LogTrial func(context.Context, *FilledLog, Budget) (Sample, error)

// OnSharedLog runs a trial on [Target.SharedLog].
func OnSharedLog(h History, use Use, run LogTrial) Trial {
	return func(ctx context.Context, t *Target, b Budget) (Sample, error) {
		log, err := t.SharedLog(ctx, h, use)
		if err != nil {
			return Sample{}, err
		}
		return run(ctx, log, b)
	}
}

// OnOwnLog fills a log for each run of a trial that changes it too much to share it.
func OnOwnLog(h History, run LogTrial) Trial {
	return InScratch(func(ctx context.Context, s *Scratch, b Budget) (Sample, error) {
		log, err := s.FillLog(ctx, h)
		if err != nil {
			return Sample{}, err
		}
		return run(ctx, log, b)
	})
}
