// Package core connects Daybook's stores to a database. Open a [DB], then open
// an event log (package events) or a payment ledger (package ledger) on it.
//
// # What an error means
//
// A failed write that matches [ErrOutcomeUnknown] may or may not have committed.
// After any other error nothing was written, and what was transient has already
// been retried. The cause stays reachable with errors.Is and errors.As.
package core

import (
	"context"
	"io"
	"log/slog"
	"time"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/driver"
)

// Options configures a DB. The zero value is ready to use.
type Options struct {
	// Logger hears of retries, failed polls and listeners that panic. Default: nothing is logged.
	Logger *slog.Logger

	// RetryTimeout bounds how long one call goes on retrying transient failures,
	// if its context does not end first. Default: one minute. Negative: no retries.
	// A keyed Commit that is sent again after a lost reply gets as long once more.
	RetryTimeout time.Duration

	// Observer hears of calls, groups, retries and consumers. Default: none, which costs nothing.
	Observer Observer
}

// DB is a Conn with its Dialect. Stores opened on one DB share its group
// commit: writes that arrive while one batch is committing go out together as
// the next. It is safe for concurrent use.
type DB engine.Engine

// Open connects to the database that url names, such as "sqlite:app.db",
// "memory:" or "postgres://…". The scheme's dialect package must be imported.
func Open(ctx context.Context, url string, opts Options) (*DB, error) {
	conn, dialect, err := driver.Open(ctx, url)
	if err != nil {
		return nil, err
	}
	closer, _ := conn.(io.Closer)
	return newDB(conn, dialect, opts, closer), nil
}

// New returns a DB on a Conn that the caller brought, and that stays the caller's to close.
func New(conn driver.Conn, dialect driver.Dialect, opts Options) *DB {
	return newDB(conn, dialect, opts, nil)
}

func newDB(conn driver.Conn, dialect driver.Dialect, opts Options, closer io.Closer) *DB {
	options := engine.Options{Logger: opts.Logger, RetryTimeout: opts.RetryTimeout, Closer: closer}
	if opts.Observer != nil {
		options.Observer = observerAdapter{opts.Observer, dialect.Name}
	}
	return (*DB)(engine.New(conn, dialect, options))
}

func (db *DB) engine() *engine.Engine { return (*engine.Engine)(db) }

// Execute runs one statement of the caller's own, written with ? placeholders.
func (db *DB) Execute(ctx context.Context, s driver.Statement) (_ driver.Rows, err error) {
	ctx, observed := db.engine().Observe(ctx, "core.Execute", "")
	defer observed.End(&err)

	checked, err := db.engine().CheckCallers([]driver.Statement{s})
	if err != nil {
		return driver.Rows{}, err
	}
	checked[0].RestoreSession = true
	return db.engine().Execute(ctx, checked[0])
}

// Transact runs the caller's own statements in order, in one transaction: all take effect or none.
func (db *DB) Transact(ctx context.Context, batch []driver.Statement) (_ []driver.Rows, err error) {
	ctx, observed := db.engine().Observe(ctx, "core.Transact", "")
	defer observed.End(&err)

	checked, err := db.engine().CheckCallers(batch)
	if err != nil {
		return nil, err
	}
	if len(checked) > 0 {
		checked[len(checked)-1].RestoreSession = true
	}
	return db.engine().Transact(ctx, checked)
}

// WithConfirmedReads returns a context under which a read answers only with what
// a failover cannot lose. Use it for a read that you will act on outside the database.
//
// Under PostgreSQL's synchronous replication, a commit whose wait was cancelled is
// visible before the standby has it. Such a read waits for the standby as a write
// does, and takes about as long. Anywhere else it is an ordinary read. A follower,
// consumer or worker that runs under the context confirms each page that it reads.
func WithConfirmedReads(ctx context.Context) context.Context { return engine.WithConfirmedReads(ctx) }

// Dialect returns the database's dialect.
func (db *DB) Dialect() driver.Dialect { return *db.engine().Dialect() }

// Close lets writes in flight finish, ends followers, and closes what Open
// opened, never a Conn or pool that the caller brought. It is idempotent.
func (db *DB) Close() error { return db.engine().Close() }
