package engine

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/driver"
)

const (
	defaultRetryTimeout = time.Minute
	defaultStepRows     = 500
	defaultPollInterval = time.Second
)

// Options configures an Engine. Zero values select defaults.
type Options struct {
	Logger       *slog.Logger
	RetryTimeout time.Duration
	Observer     Observer  // or nil
	Closer       io.Closer // closed with the Engine
}

// Engine is what a core.DB is made of; the stores convert one to the other.
// It has a goroutine only while writes are queued.
type Engine struct {
	*shared
	conn driver.Conn
	inTx bool // conn is the caller's open transaction
}

// shared is what an Engine has in common with its views of callers' transactions.
type shared struct {
	dialect driver.Dialect
	options Options
	rebound reboundCache
	topics  topics
	watcher watcher
	queues  *queues

	lastInconclusive atomic.Pointer[time.Time] // see batch.stepEnds

	closing   context.Context //nolint:containedctx // It ends when Close begins.
	stop      context.CancelFunc
	unwatch   func()
	closeOnce sync.Once
	closeErr  error
}

// New returns an Engine on conn.
func New(conn driver.Conn, dialect driver.Dialect, options Options) *Engine {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.RetryTimeout = cmp.Or(options.RetryTimeout, defaultRetryTimeout)
	dialect.StepRows = cmp.Or(dialect.StepRows, defaultStepRows)
	dialect.PollInterval = cmp.Or(dialect.PollInterval, defaultPollInterval)
	standard := driver.Postgres()
	if dialect.Lock != standard.Lock && dialect.Confirm == standard.Confirm {
		// A database without PostgreSQL's locks will not have its replication either.
		dialect.Confirm = ""
	}
	if dialect.Lock != standard.Lock && dialect.TryLock == standard.TryLock {
		// The dialect has locks of its own, which the TryLock that it inherited would not take.
		dialect.TryLock = ""
	}

	e := &Engine{shared: &shared{dialect: dialect, options: options}, conn: conn}
	e.closing, e.stop = context.WithCancel(context.Background())
	e.queues = newQueues(e)
	e.unwatch = e.watchDB()
	return e
}

// WithTx returns a view of e that works inside a transaction that the caller
// opened, with no grouping and no retry. tx runs each batch under a savepoint.
func (e *Engine) WithTx(tx driver.Conn) *Engine {
	return &Engine{shared: e.shared, conn: tx, inTx: true}
}

// InTx reports whether e came from WithTx.
func (e *Engine) InTx() bool { return e.inTx }

// Dialect returns the dialect, with defaults filled in. It must not be changed.
func (e *Engine) Dialect() *driver.Dialect { return &e.dialect }

// Logger is never nil.
func (e *Engine) Logger() *slog.Logger { return e.options.Logger }

// Closing is closed when Close begins.
func (e *Engine) Closing() <-chan struct{} { return e.closing.Done() }

// Closed reports whether Close has begun.
func (e *Engine) Closed() bool { return e.closing.Err() != nil }

// Close refuses new work, lets queued writes finish without further retries,
// and then closes what it was given to close.
func (e *Engine) Close() error {
	e.closeOnce.Do(func() {
		e.stop()
		e.queues.awaitIdle()
		e.unwatch()
		if e.options.Closer != nil {
			e.closeErr = e.options.Closer.Close()
		}
	})
	return e.closeErr
}

// Run commits w, in a group with whatever else is waiting. The error matches
// ErrOutcomeUnknown, or nothing was written. After an error, w's decoders may
// still be running, so what they fill in must not be read.
func (e *Engine) Run(ctx context.Context, w *Write) error {
	if err := e.admit(ctx); err != nil {
		return w.InDoubt(err)
	}
	if err := w.settleLocks(); err != nil {
		return err
	}
	var err error
	if e.inTx {
		err = e.runInTx(ctx, w)
	} else {
		w.runsAlone = w.runsAlone || len(w.callersSQL) > 0 && !e.canIsolate(w.callersSQL)
		err = e.queues.run(ctx, w)
	}
	if err == nil {
		return nil
	}
	return w.InDoubt(w.explainRefusal(ctx, err))
}

// canIsolate reports whether the Conn can keep a user's statements from affecting the other writes of a transaction.
func (e *Engine) canIsolate(callersSQL []driver.Statement) bool {
	isolator, ok := e.conn.(driver.Isolator)
	return ok && isolator.Isolates(callersSQL)
}

func (e *Engine) runInTx(ctx context.Context, w *Write) error {
	errs, err := e.runBatch(ctx, []*Write{w})
	if err != nil {
		return writeError(ctx, err)
	}
	return errs[0]
}

// Read returns the rows of a statement that only reads, retrying what is transient.
func (e *Engine) Read(ctx context.Context, s driver.Statement) ([][]any, error) {
	s.ReadOnly = true
	rows, err := e.Execute(ctx, s)
	return rows.Values, err
}

// Execute runs one statement outside the group commit, retrying what is transient.
func (e *Engine) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	if err := e.checkLimits([]driver.Statement{s}); err != nil {
		return driver.Rows{}, err
	}
	s.SQL = e.rebind(s.SQL)
	if s.ReadOnly && e.ConfirmsReads(ctx) {
		return retrying(ctx, e, true, func() (driver.Rows, error) { return e.readConfirmed(ctx, s) })
	}
	return retrying(ctx, e, s.ReadOnly, func() (driver.Rows, error) { return e.conn.Execute(ctx, s) })
}

// Transact runs a batch of its own outside the group commit, retrying what is transient.
func (e *Engine) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	return retrying(ctx, e, false, func() ([]driver.Rows, error) { return e.send(ctx, batch) })
}

// send makes one attempt at a batch.
func (e *Engine) send(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	if len(batch) == 0 {
		return nil, nil
	}
	batch, err := e.prepareToSend(batch)
	if err != nil {
		return nil, err
	}
	results, err := e.conn.Transact(ctx, batch)
	if err == nil && len(results) != len(batch) {
		return nil, wrongResultCount(results, batch)
	}
	return results, err
}

// admit refuses work that comes too late.
func (e *Engine) admit(ctx context.Context) error {
	if e.Closed() {
		return notWritten(ErrClosed)
	}
	return notWritten(ctx.Err())
}
