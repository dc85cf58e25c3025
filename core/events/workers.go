package events

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/schema"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/core/internal/worklog"
	"github.com/daybook/daybook/driver"
)

// The files workers*.go store the state of package worker, whose overview explains it.
//
// A worker is a named consumer with two more tables. Its cursor waits before every
// event that is still to be handled, so code that knows only format 1 spares those
// too. It does pass a parked event, which is why parking raises the format.
//
// Every write of a worker's rows takes its consumer's lock, except Erase, which
// changes only parked rows and holds the log's. So parking takes both.
var workersMigration = tables.Add(schema.Migration{
	Number: 9, Name: "workers", Tables: []string{"event_workers", "event_backlog"},
	DDL: []string{
		// generation is the cursor's, as the worker last found it. The other columns are those of a worklog.Status.
		`CREATE TABLE IF NOT EXISTS {event_workers} (
  name       <text> PRIMARY KEY,
  generation <integer> NOT NULL,
  through_id <integer> NOT NULL,
  revision   <integer> NOT NULL,
  holder     <integer> NOT NULL,
  beat       <integer> NOT NULL,
  lease_ms   <integer> NOT NULL
) <keyed options>`,

		// A row is a worklog.Entry. It is parked if it has an error.
		`CREATE TABLE IF NOT EXISTS {event_backlog} (
  worker   <text> NOT NULL,
  asset_id <text> NOT NULL,
  version  <integer> NOT NULL,
  event_id <integer> NOT NULL,
  attempts <integer> NOT NULL,
  error    <text>,
  PRIMARY KEY (worker, asset_id)
) <keyed options>`,
		`CREATE INDEX IF NOT EXISTS {event_backlog_asset_idx} ON {event_backlog} (asset_id)`,
	},
})

// workerHandle lets package worker reach a Store's workerLog.
type workerHandle = worklog.Handle[Event, Filter]

// workerLog is a Store as a worklog.Log.
type workerLog struct{ store *Store }

func (s *Store) withWorkerHandle() *Store {
	s.workerHandle = worklog.NewHandle[Event, Filter](workerLog{s})
	return s
}

func (l workerLog) PollInterval() time.Duration { return l.store.engine.Dialect().PollInterval }
func (l workerLog) Logger() *slog.Logger        { return l.store.engine.Logger() }

func (l workerLog) MayPass(err error) bool {
	if l.store.checkOpen() != nil {
		return false
	}
	return errors.Is(err, driver.ErrRetryable) || errors.Is(err, context.DeadlineExceeded) || !isLasting(err)
}

// admit checks a call's input, and that the log has the workers' tables.
func (l workerLog) admit(ctx context.Context, name string, problems ...error) error {
	s := l.store
	if err := s.admit(append(problems, check.Name("worker name", name))...); err != nil {
		return err
	}
	if err := s.migrations.Require(ctx, s.engine, workersMigration); err != nil {
		return fmt.Errorf("events: %w", err)
	}
	return nil
}

func (l workerLog) Join(ctx context.Context, name string, more *Filter, startAtEnd bool) (worklog.Worker[Event], error) {
	s := l.store
	f, problem := newFilter("", "", more)
	f.tombstones = true
	if s.engine.InTx() {
		problem = errors.New("a worker cannot run inside a transaction")
	}
	err := l.admit(ctx, name, problem)
	if err != nil {
		return nil, err
	}
	var afterID int64
	if startAtEnd {
		afterID, err = s.LastID(ctx)
		if err != nil {
			return nil, err
		}
	}
	return &storedWorker{store: s, name: name, filter: f}, s.ensureConsumer(ctx, name, afterID)
}

// storedWorker is a worklog.Worker.
type storedWorker struct {
	store  *Store
	name   string
	filter filter

	// marks are those of the reader, since the lease was taken. Saves are refused unless they hold.
	marks atomic.Pointer[[]mark]
}

func (k *storedWorker) currentMarks() []mark {
	if marks := k.marks.Load(); marks != nil {
		return *marks
	}
	return nil
}

func (k *storedWorker) Follow(ctx context.Context, afterID int64, emit func([]Event, int64) error) error {
	w := k.store.newWaiter(0, false)
	defer w.stop()
	t := k.store.newTail(k.filter, afterID, maxPageRows)
	t.marks = k.currentMarks()
	for {
		page, err := t.next(ctx)
		if errors.Is(err, ErrRewound) {
			return fmt.Errorf("%w: %w", worklog.ErrLost, err)
		}
		k.marks.Store(new(t.marks))
		if err == nil && t.cursor > afterID {
			afterID = t.cursor
			if err := emit(page, afterID); err != nil {
				return err
			}
		}
		if err := w.wait(ctx, t, err); err != nil {
			return err
		}
	}
}

// runBesideWorkers runs a write that must respect the workers' tables if the log has them.
// plan may be called twice, if another process adds the tables just then.
func (s *Store) runBesideWorkers(ctx context.Context, plan func(hasWorkers bool) *engine.Write) error {
	for {
		hasWorkers := s.migrations.Seen(workersMigration)
		w := plan(hasWorkers)
		if !hasWorkers {
			// If the tables are still missing at the end, they were for every statement before.
			s.migrations.GuardUnapplied(w, s.engine, workersMigration)
		}
		if err := s.run(ctx, w); !errors.Is(err, engine.ErrResolveAgain) {
			return err
		}
	}
}

// isCurrentWorker is a condition that the cursor of the worker :name has been neither reset nor deleted since it last ran.
const isCurrentWorker = `EXISTS (
		SELECT 1 FROM {event_workers} AS w JOIN {event_consumers} AS c ON c.name = w.name AND c.generation = w.generation
		WHERE w.name = :name)`

var (
	forgetBacklogSQL = catalog.Add("workers: forget the backlog of an earlier cursor", `
		DELETE FROM {event_backlog} WHERE worker = :name AND NOT `+isCurrentWorker)

	// A lease that is held stays, so that no replica starts before its holder has stopped.
	forgetWorkerSQL = catalog.Add("workers: forget the place of an earlier cursor", `
		DELETE FROM {event_workers} WHERE name = :name AND holder = 0 AND NOT `+isCurrentWorker)
)

// forgetWorker returns the statements that follow a reset or deletion of a cursor. Otherwise they change nothing.
func (s *Store) forgetWorker(name string) []driver.Statement {
	args := sqltext.Args{"name": name}
	return []driver.Statement{s.bind(forgetBacklogSQL, args), s.bind(forgetWorkerSQL, args)}
}

// isInBacklog is a condition on {events} AS c: that a worker has yet to handle it,
// and that it is parked, behind a parked event, or not protected by the worker's cursor.
const isInBacklog = `(
	SELECT 1 FROM {event_backlog} AS b WHERE b.asset_id = c.asset_id AND b.version <= c.version
		AND (b.error IS NOT NULL OR b.event_id <= (SELECT after_id FROM {event_consumers} WHERE name = b.worker))
	LIMIT 1) IS NOT NULL`
