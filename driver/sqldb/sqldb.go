// Package sqldb keeps Daybook's stores in a database/sql pool that the program
// already has, on SQLite or PostgreSQL, with any driver:
//
//	db := core.New(sqldb.New(pool), driver.Postgres(), core.Options{})
//
// It changes none of the pool's settings. Whatever those say, a write
// transaction is immediate on SQLite and READ COMMITTED on PostgreSQL. What a
// user's SQL does to a connection is undone before the pool gets it back.
//
// Each connection to SQLite's ":memory:" is a database of its own, so such a
// pool is refused unless it is limited to one, by SetMaxOpenConns(1).
package sqldb

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/pgsession"
	"github.com/daybook/daybook/internal/pgwatch"
	"github.com/daybook/daybook/internal/sqlitetext"
)

// Conn is a driver.Conn on the caller's pool, and also a driver.Stepper and
// driver.Isolator. It is safe for concurrent use.
type Conn struct {
	pool       *sqlx.DB
	statements statementCache
	database   atomic.Pointer[database] // nil until the first call has asked
	pooled     bool                     // the pool may be behind a pooler

	saver    pgsession.Saver
	watchdog *pgwatch.Watchdog
	sharing  pgsession.Sharing
}

// New returns a Conn on a pool, which stays the caller's to close. It keeps the
// statements that recur prepared.
func New[DB *sql.DB | *sqlx.DB](pool DB) *Conn {
	c := NewUnprepared(pool)
	c.statements.capacity = maxCachedStatements
	c.pooled = false
	return c
}

// NewUnprepared is [New] for a pool whose sessions are not its own, as behind
// PgBouncer in transaction mode. It prepares no statement for later use.
func NewUnprepared[DB *sql.DB | *sqlx.DB](pool DB) *Conn {
	c := &Conn{pooled: true}
	c.watchdog = pgwatch.New(c.askBeside)
	switch pool := any(pool).(type) {
	case *sql.DB:
		c.pool = sqlx.NewDb(pool, "") // The name is only for rebinding, which the core has done.
	case *sqlx.DB:
		c.pool = pool
	}
	return c
}

// SetSilenceTimeout sets how soon a call to PostgreSQL gives up on a connection that
// has gone silent. A call that the server is working on, or that waits for a lock, is
// never given up. To tell which it is, the pool must have a connection to spare.
// Zero selects the default of 20 seconds, and a negative value waits for ever.
func (c *Conn) SetSilenceTimeout(timeout time.Duration) { c.watchdog.SetTimeout(timeout) }

// KeepSettings names PostgreSQL's custom settings, such as app.tenant, that must
// survive the reset of a session after a user's SQL. Call it before the first such SQL
// runs. It is not needed for those in the DSN, or those that the database's own
// functions, policies, defaults and views read.
func (c *Conn) KeepSettings(names ...string) { c.saver.Keep(strings.Join(names, " ")) }

// Close releases the prepared statements, as closing the pool also does. The pool stays open.
func (c *Conn) Close() error {
	c.watchdog.Close()
	c.statements.close()
	return nil
}

// Execute implements driver.Executor.
func (c *Conn) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	return only(c.run(ctx, [][]driver.Statement{{s}}, nil, (*call).execute))
}

// Transact implements driver.Transactor.
func (c *Conn) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	return c.TransactInSteps(ctx, [][]driver.Statement{batch}, nil)
}

// TransactInSteps implements driver.Stepper.
func (c *Conn) TransactInSteps(ctx context.Context, steps [][]driver.Statement, check func([]driver.Rows) error) ([]driver.Rows, error) {
	results, err := c.run(ctx, steps, check, (*call).transact)
	c.sharing.Note(err)
	return results, err
}

// Isolates implements driver.Isolator. Whether some SQL can share a transaction
// shows in part only once it runs, so the answer also goes by how the last groups went.
func (c *Conn) Isolates(usersSQL []driver.Statement) bool {
	db := c.database.Load()
	if db == nil || db.sqlite && !sqlitetext.CanShare(usersSQL) {
		return false
	}
	return c.sharing.Allowed()
}

// run makes a call, which send carries out.
func (c *Conn) run(ctx context.Context, steps [][]driver.Statement, check func([]driver.Rows) error, send sendFunc) ([]driver.Rows, error) {
	db, err := c.identify(ctx)
	if err != nil {
		return nil, notWritten(ctx, err)
	}
	if !db.sqlite && slices.ContainsFunc(steps, pgsession.Needed) {
		if err := c.learnSettings(ctx); err != nil {
			return nil, err
		}
	}
	call := &call{Conn: c, db: db, steps: steps, batch: slices.Concat(steps...), check: check}
	if db.sqlite || !c.watchdog.On() {
		return call.run(ctx, send)
	}
	return call.runWatched(ctx, send)
}

// learnSettings finds the names of the custom settings that a session may start with; see pgsession.Saver.
func (c *Conn) learnSettings(ctx context.Context) error {
	if c.saver.Learned() {
		return nil
	}
	definitions, err := c.Execute(ctx, driver.Statement{SQL: pgsession.DefinitionsSQL, ReadOnly: true})
	if err != nil {
		return driver.Mark(err, driver.ErrRolledBack)
	}
	c.saver.Learn(definitions)
	return nil
}

func only(results []driver.Rows, err error) (driver.Rows, error) {
	if err != nil {
		return driver.Rows{}, err
	}
	return results[0], nil
}
