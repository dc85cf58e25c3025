package main

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/daybook/daybook/cmd/daybook/internal/eventfile"
	"github.com/daybook/daybook/core/events"
)

// A batch is one commit. It ends at either size, or when a pipe has no more to give.
const (
	batchLines = 2000
	batchBytes = 1 << 20
)

// line is an event of the input: a line of JSON Lines, an object, or a row.
type line = eventfile.Event

// eventInput is an input with the way to read it.
type eventInput struct {
	*input
	reader *eventfile.Reader
}

// eachBatch hands the input's events, each checked for store, to use in order, while it
// reads ahead in bounded memory. It never waits on a pipe while it holds a line. All lines
// before a bad one are used; none is once ctx has ended.
func eachBatch(ctx context.Context, in eventInput, store *events.Store, bar *progress, use func([]line) error) error {
	var reader sync.WaitGroup
	defer reader.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	queue := make(chan line, batchLines)
	room := semaphore.NewWeighted(batchBytes)
	weight := func(l line) int64 { return min(l.Size, batchBytes) }
	var readErr error
	reader.Go(func() {
		defer close(queue)
		raw := in.read(ctx, bar)
		defer raw.Close()
		for l, err := range in.reader.Events(raw) {
			if err != nil {
				readErr = err
				return
			}
			if err := store.Check(l.Input); err != nil {
				readErr = l.Place.Blame(err)
				return
			}
			if room.Acquire(ctx, weight(l)) != nil {
				return
			}
			select {
			case queue <- l:
			case <-ctx.Done():
				return
			}
		}
	})

	var batch []line
	var size int64
	flush := func() error {
		if err := ctx.Err(); err != nil || len(batch) == 0 {
			return err
		}
		err := use(batch)
		clear(batch)
		batch, size = batch[:0], 0
		return err
	}
	for l := range queue {
		room.Release(weight(l))
		batch, size = append(batch, l), size+l.Size
		if len(batch) == batchLines || size >= batchBytes || in.file == nil && len(queue) == 0 {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	if err := flush(); err != nil {
		return err
	}
	return readErr
}

func inputsOf(batch []line) []events.Input {
	inputs := make([]events.Input, len(batch))
	for i := range batch {
		inputs[i] = batch[i].Input
	}
	return inputs
}

// inHalves calls f on each half of a batch in turn, to find the line that made the whole fail.
func inHalves(batch []line, f func([]line) error) error {
	if err := f(batch[:len(batch)/2]); err != nil {
		return err
	}
	return f(batch[len(batch)/2:])
}
