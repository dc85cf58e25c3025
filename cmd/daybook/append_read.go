package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/internal/eventjson"
)

const (
	// maxLineBytes has room for the largest payload and the rest of its event.
	maxLineBytes = 17 << 20

	// A batch is one commit. It ends at either size, or when a pipe has no more to give.
	batchLines = 2000
	batchBytes = 1 << 20

	jsonSpace = " \t\r\n"
)

// line is an event of the input.
type line struct {
	events.Input
	number   int64 // from 1, blank lines included
	size     int64
	assigned bool // it had a field that the log assigns
}

func (l *line) blame(err error) error { return fmt.Errorf("line %d: %w", l.number, err) }

// lines yields the events in r, each checked for store. The first error ends it.
func lines(r io.Reader, store *events.Store) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		parser := eventjson.Parser{Strict: true}
		var text []byte
		buffered := bufio.NewReader(r)
		for number, last := int64(1), false; !last; number++ {
			var err error
			l := line{number: number}
			text, err = readLine(buffered, text[:0])
			last = errors.Is(err, io.EOF)
			if err != nil && !last {
				yield(l, err)
				return
			}
			// Files joined with cat have a byte order mark at each seam.
			content := bytes.TrimRight(bytes.TrimPrefix(text, []byte("\ufeff")), jsonSpace)
			switch {
			case len(text) > maxLineBytes:
				err = fmt.Errorf("it is longer than the limit of %d MiB", maxLineBytes>>20)
			case len(content) == 0:
				continue
			default:
				err = parseLine(&parser, content, &l)
				if err == nil {
					err = store.Check(l.Input)
				}
			}
			if err != nil {
				yield(l, l.blame(err))
				return
			}
			l.size = int64(len(content))
			if !yield(l, nil) {
				return
			}
		}
	}
}

// readLine appends the next line to text, but stops once that passes maxLineBytes.
func readLine(r *bufio.Reader, text []byte) ([]byte, error) {
	for len(text) <= maxLineBytes {
		part, err := r.ReadSlice('\n')
		text = append(text, part...)
		if !errors.Is(err, bufio.ErrBufferFull) {
			return text, err
		}
	}
	return text, nil
}

// eachBatch hands the input's events to use, in order, while it reads ahead in
// bounded memory. It never waits on a pipe while it holds a line. All lines
// before a bad one are used; none is once ctx has ended.
func eachBatch(ctx context.Context, in *input, store *events.Store, bar *progress, use func([]line) error) error {
	var reader sync.WaitGroup
	defer reader.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	queue := make(chan line, batchLines)
	room := semaphore.NewWeighted(batchBytes)
	weight := func(l line) int64 { return min(l.size, batchBytes) }
	var readErr error
	reader.Go(func() {
		defer close(queue)
		text := in.text(ctx, bar)
		defer text.Close()
		for l, err := range lines(text, store) {
			readErr = err
			if err != nil || room.Acquire(ctx, weight(l)) != nil {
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
		batch, size = append(batch, l), size+l.size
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
