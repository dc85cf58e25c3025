package events

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/schema"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// catalog holds all of the package's SQL. Each statement is declared beside the rule that it carries out.
var catalog sqltext.Catalog

// Options configures a Store. The zero value is ready to use.
type Options struct {
	TablePrefix string           // default "daybook_"; each prefix is a log of its own
	Clock       func() time.Time // default time.Now
	NoCreate    bool             // the tables come from a migration tool; see DDL
	Schema      *Schema          // if set, only its event types and payloads are accepted
}

// Store is an event log. It is safe for concurrent use, and any number of
// stores and processes may share its tables.
type Store struct {
	*shared
	engine *engine.Engine
	workerHandle
}

// shared is what a Store has in common with its views of callers' transactions.
type shared struct {
	prefix     sqltext.Prefix
	expander   *sqltext.Expander
	migrations *schema.Tracker
	logTable   string
	clock      func() time.Time
	types      payloadTypes
	seenEpoch  atomic.Int64 // an epoch that the log has reached; see listOldestFirst
	searched   searchedStreams
	listeners  listeners
	rejections subscribers[func(error, Input)]

	bytesInFlight *semaphore.Weighted // see awaitMemory

	closeMu sync.RWMutex    // orders Close and the start of a write
	closing context.Context //nolint:containedctx // It ends when Close begins.
	stop    context.CancelFunc
	writing sync.WaitGroup
}

// Open opens the log in db, creates its tables if they are missing, and applies
// the quick migrations if it may. On an up-to-date database it only reads.
func Open(ctx context.Context, db *core.DB, opts Options) (*Store, error) {
	s, err := newStore(db, opts)
	if err != nil {
		return nil, err
	}
	if err := s.migrations.Open(ctx, s.engine); err != nil {
		return nil, fmt.Errorf("events: %w", err)
	}
	return s, nil
}

// newStore does not touch the database.
func newStore(db *core.DB, opts Options) (*Store, error) {
	prefix, err := sqltext.ParsePrefix(opts.TablePrefix)
	if err != nil {
		return nil, invalid(err)
	}
	s := &Store{engine: (*engine.Engine)(db), shared: &shared{
		prefix:     prefix,
		migrations: tables.NewTracker(prefix, !opts.NoCreate),
		logTable:   prefix.Name("event_log"),
		clock:      opts.Clock,
		types:      opts.Schema.snapshot(),
	}}
	s.closing, s.stop = context.WithCancel(context.Background())
	if s.clock == nil {
		s.clock = time.Now
	}
	s.expander = sqltext.NewExpander(s.engine.Dialect(), prefix)
	s.bytesInFlight = semaphore.NewWeighted(maxBytesInFlight)
	return s.withWorkerHandle(), nil
}

// WithTx returns a view of the store inside a transaction that the caller
// opened; sqldb.Tx and postgres.Tx turn one into a Conn. Its writes run under a
// savepoint, with no grouping, retry or [Store.Subscribe] notification, and are
// durable when the caller commits. The log stays locked until then, so a write
// through the store itself waits for the transaction to end.
//
// The view needs no closing. Closing it closes the store.
func (s *Store) WithTx(tx driver.Conn) *Store {
	view := &Store{shared: s.shared, engine: s.engine.WithTx(tx)}
	return view.withWorkerHandle()
}

// Close lets writes in flight finish, and ends followers and subscriptions.
// Later calls return ErrClosed. It is idempotent, and leaves the DB open.
func (s *Store) Close() error {
	s.closeMu.Lock()
	s.stop()
	s.closeMu.Unlock()
	s.writing.Wait()
	return nil
}

func (s *Store) checkOpen() error {
	if s.closing.Err() != nil || s.engine.Closed() {
		return ErrClosed
	}
	return nil
}

// beginWrite makes Close wait until s.writing.Done is called.
func (s *Store) beginWrite() error {
	s.closeMu.RLock()
	defer s.closeMu.RUnlock()
	if err := s.checkOpen(); err != nil {
		return err
	}
	s.writing.Add(1)
	return nil
}

// now returns the time as it will be read back.
func (s *shared) now() time.Time { return time.UnixMilli(s.clock().UnixMilli()).UTC() }

// bind returns a statement of the catalog for this log.
func (s *shared) bind(t *sqltext.Template, args sqltext.Args) driver.Statement {
	return s.expander.Bind(t, args)
}

// selectRows runs a statement of the catalog that only reads.
func (s *Store) selectRows(ctx context.Context, t *sqltext.Template, args sqltext.Args) ([][]any, error) {
	if err := s.checkOpen(); err != nil {
		return nil, err
	}
	rows, err := s.engine.Read(ctx, s.bind(t, args))
	if err != nil {
		return nil, fmt.Errorf("events: %w", err)
	}
	return rows, nil
}

// newLogWrite returns a write that no append, tag or compaction step runs beside.
func (s *Store) newLogWrite() *engine.Write {
	w := s.engine.NewWrite()
	w.LockLog(s.logTable)
	return w
}

func (s *Store) run(ctx context.Context, w *engine.Write) error {
	if err := s.runUnwrapped(ctx, w); err != nil {
		return fmt.Errorf("events: %w", err)
	}
	return nil
}

// runUnwrapped is run for a caller that says more about the error itself.
func (s *Store) runUnwrapped(ctx context.Context, w *engine.Write) error {
	if err := s.beginWrite(); err != nil {
		return err
	}
	defer s.writing.Done()
	return s.engine.Run(ctx, w)
}

// changeRows runs w with one more statement, and returns how many rows that returned.
func (s *Store) changeRows(ctx context.Context, w *engine.Write, t *sqltext.Template, args sqltext.Args) (int64, error) {
	var changed int
	w.Add(func(results []driver.Rows) error {
		changed = len(results[0].Values)
		return nil
	}, s.bind(t, args))
	if err := s.run(ctx, w); err != nil {
		return 0, err
	}
	return int64(changed), nil
}
