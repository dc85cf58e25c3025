package ledger

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/eventhook"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/schema"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// catalog holds all of the package's SQL.
var catalog sqltext.Catalog

// fenceSQL ends a subquery whose columns PostgreSQL must work out by themselves.
// Merged into a join's condition, they make it prefer to scan a table that is
// still small, and a prepared statement keeps that plan as the table grows.
const fenceSQL = `{if ArrayLists} OFFSET 0 {end}`

// Options configures a Ledger. The zero value is ready to use.
type Options struct {
	TablePrefix string           // default "daybook_"; each prefix is a ledger of its own
	Clock       func() time.Time // stands in for a zero At, and judges claims; default time.Now
	NoCreate    bool             // the tables come from a migration tool; see DDL

	// Events, if set, gets exactly one event for each change to an authorization,
	// grant, charge or refund, in the same commit; see [Change]. It must be on the same DB.
	Events *events.Store
}

// Ledger is a payment ledger. It is safe for concurrent use, needs no closing,
// and any number of ledgers and processes may share its tables.
type Ledger struct {
	*shared
	engine *engine.Engine

	events *events.Store // or nil
	log    eventhook.Log // of events, or nil
}

// shared is what a Ledger has in common with its views of callers' transactions.
type shared struct {
	prefix sqltext.Prefix
	clock  func() time.Time
	sql    *sqltext.Expander
	hints  hints

	migrations *schema.Tracker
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
	l.sql = sqltext.NewExpander(l.engine.Dialect(), prefix)
	if opts.Events != nil {
		l.setEvents(opts.Events)
		if l.log.Engine() != l.engine {
			return nil, invalid(errors.New("the store in Events was opened on another DB, or is bound to a transaction"))
		}
	}
	return l, nil
}

func (l *Ledger) setEvents(store *events.Store) {
	l.events = store
	l.log = eventhook.LogOf(store)
}

// WithTx returns a view of the ledger inside a transaction that the caller
// opened; sqldb.Tx and postgres.Tx turn one into a Conn. Its writes run under a
// savepoint, with no grouping or retry, and are durable when the caller
// commits. The authorizations that they touch stay locked until then, as does the log in [Options.Events].
func (l *Ledger) WithTx(tx driver.Conn) *Ledger {
	view := &Ledger{shared: l.shared, engine: l.engine.WithTx(tx)}
	if l.events != nil {
		view.setEvents(l.events.WithTx(tx))
	}
	return view
}

// Now returns the time by the ledger's clock, as it would be stored: in UTC, to the millisecond.
func (l *Ledger) Now() time.Time { return storedTime(l.clock()) }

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

func (l *Ledger) bind(t *sqltext.Template, args sqltext.Args) driver.Statement {
	return l.sql.Bind(t, args)
}

func selectAll[T any](ctx context.Context, l *Ledger, decode func(*row.Reader) T, query *sqltext.Template, args sqltext.Args) ([]T, error) {
	rows, err := l.engine.Read(ctx, l.bind(query, args))
	if err != nil {
		return nil, ownError(err)
	}
	decoded, err := row.All(rows, decode)
	return decoded, ownError(err)
}

// observe starts each exported method that uses the database; see engine.Engine.Observe.
func (l *Ledger) observe(ctx context.Context, operation string) (context.Context, engine.ObservedCall) {
	return l.engine.Observe(ctx, operation, string(l.prefix))
}
