package d1http_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/worker"
)

// A worker's cost grows with time and with failures, not with the events that it handles.
func TestAWorkerKeepsWithinTheQuota(t *testing.T) {
	const count, assets = 2000, 100
	conn := workerd(t).REST.Connect(t)
	store := openEvents(t, conn, newPrefix())
	inputs := make([]events.Input, count)
	for i := range inputs {
		inputs[i] = input(fmt.Sprint(i%assets), i)
	}
	_, err := store.AppendAll(t.Context(), inputs)
	must(t, err)

	ctx, stop := context.WithTimeout(t.Context(), 5*time.Minute)
	defer stop()
	before, began := conn.Usage(), time.Now()
	var failed [assets + 1]atomic.Bool
	var handled atomic.Int64
	err = worker.Run(ctx, store, "hooks", func(_ context.Context, e events.Event) error {
		// Every asset fails at its first event, once.
		if e.ID <= assets && !failed[e.ID].Swap(true) {
			return io.EOF
		}
		if handled.Add(1) == count {
			stop()
		}
		return nil
	}, worker.Options{Concurrency: 16})
	if !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}

	after := conn.Usage()
	requests, written := after.Requests-before.Requests, after.RowsWritten-before.RowsWritten
	t.Logf("%d requests, %d rows written and %d read, in %v", requests, written, after.RowsRead-before.RowsRead, time.Since(began))
	// The API allows four requests a second.
	if allowed := 40 + 2*int64(time.Since(began).Seconds()); requests > allowed || written >= count {
		t.Errorf("the worker made %d requests (%d allowed) and wrote %d rows", requests, allowed, written)
	}
}
