package conformance_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/driver"
)

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// waitingContext tells when its call starts to wait, which it cannot do without asking for Done.
type waitingContext struct {
	context.Context //nolint:containedctx // It is a context.
	onWait          func()
}

func (c waitingContext) Done() <-chan struct{} {
	c.onWait()
	return c.Context.Done()
}

// The test measures the whole heap, so it does not run in parallel.
func TestStalledBackendHoldsMemoryOnlyForCallersWhoWait(t *testing.T) {
	const callers, payloadBytes, overheadBytes = 10_000, 1000, 3000
	conn, dialect := connect(t, "memory:")
	var stalled atomic.Bool
	stuck, recovered := make(chan struct{}), make(chan struct{})
	db := core.New(altered{conn, func(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
		if stalled.CompareAndSwap(true, false) {
			close(stuck)
			<-recovered
		}
		return conn.Transact(ctx, batch)
	}}, dialect, core.Options{})
	s, err := openStores(t.Context(), db, "")
	ok(t, err)

	stalled.Store(true)
	first := make(chan error)
	go func() { first <- errorOf(s.log.Append(t.Context(), input("a", "first", 1))) }()
	<-stuck
	in, idle := input("a", "hasty", strings.Repeat("x", payloadBytes)), int64(0)
	for wave := range 4 {
		ctx, giveUp := context.WithCancel(t.Context())
		var waiting, returned sync.WaitGroup
		waiting.Add(callers)
		for range callers {
			returned.Go(func() {
				if _, err := s.log.Append(waitingContext{ctx, sync.OnceFunc(waiting.Done)}, in); !errors.Is(err, context.Canceled) {
					t.Errorf("got error %v, want the context's", err)
				}
			})
		}
		waiting.Wait()
		busy := liveHeap()
		giveUp()
		returned.Wait()
		// The runtime keeps the first wave's goroutines for the later ones.
		if wave == 0 {
			idle = liveHeap()
		}
		// A payload is held twice: as bytes for the result, and as text to bind.
		if each, left := (busy-idle)/callers, liveHeap()-idle; each > 2*payloadBytes+overheadBytes || left > callers*payloadBytes/4 {
			t.Errorf("wave %d held %d bytes for each caller, and left %d behind", wave+1, each, left)
		}
	}
	close(recovered)
	ok(t, <-first)
	if e, err := s.log.Append(t.Context(), in); err != nil || e.ID != 2 {
		t.Errorf("after the stall, got event %d and error %v, want event 2", e.ID, err)
	}
}
