package engine_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/driver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// recorder is a Conn that keeps its batches. Each takes a second of simulated time.
type recorder struct {
	driver.Executor
	answer func(ctx context.Context, batch []driver.Statement) error // or nil

	mu      sync.Mutex
	batches [][]driver.Statement
}

func (r *recorder) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	r.mu.Lock()
	r.batches = append(r.batches, slices.Clone(batch))
	r.mu.Unlock()
	time.Sleep(time.Second)
	if r.answer != nil {
		if err := r.answer(ctx, batch); err != nil {
			return nil, err
		}
	}
	return make([]driver.Rows, len(batch)), nil
}

// sent returns each batch's SQL as one string.
func (r *recorder) sent() (all []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, batch := range r.batches {
		var sql []string
		for _, s := range batch {
			sql = append(sql, s.SQL)
		}
		all = append(all, strings.Join(sql, "; "))
	}
	return all
}

func newWrite(e *engine.Engine, sql string, args ...any) *engine.Write {
	w := e.NewWrite()
	w.Add(nil, engine.Statement(sql, args...))
	return w
}

// start runs w until it blocks, and returns a function that waits for its error.
func start(ctx context.Context, e *engine.Engine, w *engine.Write) (wait func() error) {
	done := make(chan error, 1)
	go func() { done <- e.Run(ctx, w) }()
	synctest.Wait()
	return sync.OnceValue(func() error { return <-done })
}

// runAll starts the writes in order, and waits for them.
func runAll(t *testing.T, e *engine.Engine, writes ...*engine.Write) []error {
	var waits []func() error
	for _, w := range writes {
		waits = append(waits, start(t.Context(), e, w))
	}
	errs := make([]error, len(waits))
	for i, wait := range waits {
		errs[i] = wait()
	}
	return errs
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestWritersShareBatchesAndNoneWaitsForATimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := &recorder{}
		e, began := engine.New(conn, driver.SQLite(), engine.Options{}), time.Now()
		must(t, runAll(t, e, newWrite(e, "a"), newWrite(e, "b"), newWrite(e, "c"))...)
		equal(t, "batches", conn.sent(), []string{"a", "b; c"})
		equal(t, "time taken", time.Since(began), 2*time.Second)
	})
}

type paced struct{ recorder }

func (*paced) AwaitTurn(context.Context) error {
	time.Sleep(time.Minute)
	return nil
}

func TestWritesGatherWhileAPacerWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := &paced{}
		e := engine.New(conn, driver.SQLite(), engine.Options{})
		must(t, runAll(t, e, newWrite(e, "a"), newWrite(e, "b"))...)
		equal(t, "batches", conn.sent(), []string{"a; b"})
	})
}

func TestGroupsAreBoundedInBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := &recorder{}
		e, large := engine.New(conn, driver.SQLite(), engine.Options{}), strings.Repeat("x", 20<<20)
		must(t, runAll(t, e, newWrite(e, "a"), newWrite(e, "b", large), newWrite(e, "c", large))...)
		equal(t, "batches", conn.sent(), []string{"a", "b", "c"})
	})
}

func lockingDialect() driver.Dialect {
	dialect := driver.Postgres()
	dialect.Lock = "LOCK ?"
	return dialect
}

func TestLocksComeFirstAndInOneOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := &recorder{}
		e := engine.New(conn, lockingDialect(), engine.Options{})
		for _, order := range [][]string{{"a", "b"}, {"b", "a", "b"}} {
			w := newWrite(e, "work")
			w.LockNames(order...)
			for _, log := range order {
				w.LockLog(log)
			}
			must(t, e.Run(t.Context(), w))
		}
		equal(t, "batches", conn.sent(), slices.Repeat([]string{"UPDATE a SET last_id = last_id; UPDATE b SET last_id = last_id; LOCK $1; work"}, 2))
		// The first eight bytes of SHA-256 of "a" and "b". Other releases exclude this one by the same keys.
		for _, batch := range conn.batches {
			equal(t, "keys", batch[2].Args, []any{"{-3848465438864589366,4477677635727087946}"})
		}
	})
}

func TestWritesWithoutALogDoNotWaitForOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, began := engine.New(&recorder{}, lockingDialect(), engine.Options{}), time.Now()
		onLog := newWrite(e, "append")
		onLog.LockLog("log")
		must(t, runAll(t, e, onLog, newWrite(e, "charge"))...)
		equal(t, "time taken", time.Since(began), time.Second)
	})
}

func TestAGuardExplainsOnlyItsOwnWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The driver does not classify the error: the verdict alone shows a rollback.
		conn := &recorder{answer: func(_ context.Context, batch []driver.Statement) error {
			for _, s := range batch {
				if strings.Contains(s.SQL, "trips") {
					marker, _ := s.Args[0].(string)
					return errors.New("bad JSON path: '" + marker + ":7:no;'")
				}
			}
			return nil
		}}
		e := engine.New(conn, driver.SQLite(), engine.Options{})
		guarded := func(sql string) *engine.Write {
			w := e.NewWrite()
			w.Guard(engine.Statement(sql), func(_ context.Context, verdict string) error { return errors.New(sql + " " + verdict) })
			return w
		}
		errs := runAll(t, e, newWrite(e, "a"), guarded("passes"), guarded("trips"), newWrite(e, "b"))
		must(t, errs[0], errs[1], errs[3])
		equal(t, "refusal", errs[2].Error(), "trips 7:no")
	})
}

func TestABatchIsCancelledOnlyWhenAllItsCallersHaveLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cancelled := make(chan struct{})
		conn := &recorder{answer: func(ctx context.Context, batch []driver.Statement) error {
			if len(batch) > 1 {
				<-ctx.Done()
				close(cancelled)
			}
			return ctx.Err()
		}}
		e, began := engine.New(conn, driver.SQLite(), engine.Options{}), time.Now()
		waits := []func() error{start(t.Context(), e, newWrite(e, "first"))}
		for _, patience := range []time.Duration{time.Minute, time.Hour} {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			waits = append(waits, start(ctx, e, newWrite(e, "stalls")))
		}
		<-cancelled
		equal(t, "time until the batch was cancelled", time.Since(began), time.Hour)
		for _, wait := range waits[1:] {
			if err := wait(); !errors.Is(err, engine.ErrOutcomeUnknown) || !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("a caller who left got %v", err)
			}
		}
		must(t, waits[0](), e.Close())
	})
}

func TestAnUnreadableReplyIsUnknownToItsWriteAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := engine.New(&recorder{}, driver.SQLite(), engine.Options{})
		unreadable := e.NewWrite()
		unreadable.Add(func([]driver.Rows) error { return errors.New("no such column") }, engine.Statement("b"))
		errs := runAll(t, e, newWrite(e, "a"), unreadable, newWrite(e, "c"))
		must(t, errs[0], errs[2])
		equal(t, "unknown", errors.Is(errs[1], engine.ErrOutcomeUnknown), true)
	})
}

// relay is a Notifier between engines, for one topic.
type relay struct {
	recorder
	wake func()
}

func (r *relay) Notify(string) {
	if r.wake != nil {
		r.wake()
	}
}

func (r *relay) Listen(_ string, wake func()) func() {
	r.wake = wake
	return func() { r.wake = nil }
}

func TestListenersHearTheirTopicUntilTheyStop(t *testing.T) {
	shared := &relay{}
	local := engine.New(&recorder{}, driver.SQLite(), engine.Options{})
	for _, pair := range [][2]*engine.Engine{
		{local, local},
		{engine.New(shared, driver.SQLite(), engine.Options{}), engine.New(shared, driver.SQLite(), engine.Options{})},
	} {
		var heard bool
		stop := pair[0].Listen("a", func() { heard = true })
		local.Announce("b")
		equal(t, "heard another topic", heard, false)
		pair[1].Announce("a")
		equal(t, "heard its topic", heard, true)
		heard = false
		stop()
		pair[1].Announce("a")
		equal(t, "heard after stopping", heard, false)
	}
}
