// Package ledger records what payers authorized and what was charged against it.
//
// A charge holds money on an authorization, and then moves along two axes:
// payment and fulfillment. Each write changes the charge, its history and its
// authorization's totals together, and concurrent writes from any number of
// processes act as if run one by one, so a limit is never overspent.
//
// After a failed write nothing was stored, unless the error matches
// [core.ErrOutcomeUnknown]. Package billing drives charges through a provider.
package ledger

import (
	"context"
	"strings"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/schema"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// Options configures a Ledger. The zero value is ready to use.
type Options struct {
	TablePrefix string           // default "daybook_"; each prefix is a ledger of its own
	Clock       func() time.Time // stands in for a zero At, and judges claims; default time.Now
	NoCreate    bool             // the tables come from a migration tool; see DDL
}

// Ledger is a payment ledger. It is safe for concurrent use, needs no closing,
// and any number of ledgers and processes may share its tables.
type Ledger struct {
	*shared
	engine *engine.Engine
}

// shared is what a Ledger has in common with its views of callers' transactions.
type shared struct {
	prefix sqltext.Prefix
	clock  func() time.Time
	sql    statements
	links  links

	expander   *sqltext.Expander
	migrations *schema.Tracker
}

// catalog has the package's statements.
var catalog sqltext.Catalog

// bind returns a statement of the catalog for this ledger.
func (l *Ledger) bind(t *sqltext.Template, args sqltext.Args) driver.Statement {
	return l.expander.Bind(t, args)
}

// Open opens the ledger in db, creates its tables if they are missing, and applies
// the quick migrations if it may. On an up-to-date database it only reads.
func Open(ctx context.Context, db *core.DB, opts Options) (*Ledger, error) {
	l, err := newLedger(db, opts)
	if err != nil {
		return nil, err
	}
	if err := l.migrations.Open(ctx, l.engine); err != nil {
		return nil, ownError(err)
	}
	return l, nil
}

// newLedger does not touch the database.
func newLedger(db *core.DB, opts Options) (*Ledger, error) {
	prefix, err := sqltext.ParsePrefix(opts.TablePrefix)
	if err != nil {
		return nil, invalid(err)
	}
	l := &Ledger{engine: (*engine.Engine)(db), shared: &shared{prefix: prefix, clock: opts.Clock}}
	l.migrations = tables.NewTracker(prefix, !opts.NoCreate)
	if l.clock == nil {
		l.clock = time.Now
	}
	l.expander = sqltext.NewExpander(l.engine.Dialect(), prefix)
	l.sql = newStatements(l.engine.Dialect(), prefix)
	return l, nil
}

// WithTx returns a view of the ledger inside a transaction that the caller
// opened; sqldb.Tx and postgres.Tx turn one into a Conn. Its writes run under a
// savepoint, with no grouping or retry, and are durable when the caller
// commits. The authorizations that they touch stay locked until then.
func (l *Ledger) WithTx(tx driver.Conn) *Ledger {
	return &Ledger{shared: l.shared, engine: l.engine.WithTx(tx)}
}

// Now returns the time by the ledger's clock, as it would be stored: in UTC, to the millisecond.
func (l *Ledger) Now() time.Time { return time.UnixMilli(l.clock().UnixMilli()).UTC() }

// millis returns the time to store for a write's At.
func (l *Ledger) millis(at time.Time) int64 {
	if at.IsZero() {
		at = l.clock()
	}
	return at.UnixMilli()
}

// lockName returns the name that writes to one record lock, whether or not it exists yet.
// It must never change: processes of different releases exclude each other by it.
func (l *Ledger) lockName(table string, key ...string) string {
	return string(l.prefix) + table + "\x00" + strings.Join(key, "\x00")
}

// needsLocks reports whether write transactions can overlap.
func (l *Ledger) needsLocks() bool { return l.engine.Dialect().Lock != "" }

func selectAll[T any](ctx context.Context, l *Ledger, decode func(*row.Reader) T, sql string, args ...any) ([]T, error) {
	rows, err := l.engine.Query(ctx, sql, args...)
	if err != nil {
		return nil, ownError(err)
	}
	decoded, err := row.All(rows, decode)
	return decoded, ownError(err)
}

// plan adds a write's locks and statements to w, and fills in result when they are decoded.
type plan[T any] func(w *engine.Write, result *T)

// run commits a write by itself, unless its input was refused.
func run[T any](ctx context.Context, l *Ledger, p plan[T], inputErr error) (T, error) {
	var none, result T
	if inputErr != nil {
		return none, inputErr
	}
	w := l.engine.NewWrite()
	p(w, &result)
	if err := l.engine.Run(ctx, w); err != nil {
		return none, ownError(err)
	}
	return result, nil
}

// stage makes a write a part of a Commit, which fails with inputErr if that is set.
func stage[T any](l *Ledger, p plan[T], inputErr error) *core.Staged[T] {
	return (*core.Staged[T])(engine.Stage(l.engine, func(_ *engine.Engine, result *T) (engine.Part, error) {
		return engine.Part{Plan: func(w *engine.Write) { p(w, result) }}, inputErr
	}))
}
