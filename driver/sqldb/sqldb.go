// Package sqldb keeps Daybook's stores in a database/sql pool that the program
// already has, on SQLite or PostgreSQL, with any driver:
//
//	db := core.New(sqldb.New(pool), driver.Postgres(), core.Options{})
//
// It changes none of the pool's settings. Whatever those say, a write
// transaction is immediate on SQLite and READ COMMITTED on PostgreSQL.
//
// Each connection to SQLite's ":memory:" is a database of its own, so such a
// pool is refused unless it is limited to one, by SetMaxOpenConns(1).
package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"sync/atomic"

	"github.com/jmoiron/sqlx"

	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/sqlitetext"
	"github.com/daybook/daybook/internal/sqlstate"
)

// Conn is a driver.Conn on the caller's pool. It is safe for concurrent use.
type Conn struct {
	pool       *sqlx.DB
	statements statementCache
	database   atomic.Pointer[database] // nil until the first call has asked
}

// New returns a Conn on a pool, which stays the caller's to close. It keeps the
// statements that recur prepared.
func New[DB *sql.DB | *sqlx.DB](pool DB) *Conn {
	c := NewUnprepared(pool)
	c.statements.capacity = maxCachedStatements
	return c
}

// NewUnprepared is [New] for a pool whose sessions are not its own, as behind
// PgBouncer in transaction mode. It prepares no statement for later use.
func NewUnprepared[DB *sql.DB | *sqlx.DB](pool DB) *Conn {
	c := &Conn{}
	switch pool := any(pool).(type) {
	case *sql.DB:
		c.pool = sqlx.NewDb(pool, "") // The name is only for rebinding, which the core has done.
	case *sqlx.DB:
		c.pool = pool
	}
	return c
}

// Close releases the prepared statements, as closing the pool also does. The pool stays open.
func (c *Conn) Close() error {
	c.statements.close()
	return nil
}

// Execute implements driver.Executor.
func (c *Conn) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	if s.ReadOnly {
		return only(c.run(ctx, []driver.Statement{s}, c.read))
	}
	return only(c.run(ctx, []driver.Statement{s}, c.write))
}

// Transact implements driver.Transactor.
func (c *Conn) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	return c.run(ctx, batch, c.transact)
}

// attempt runs a batch once, and marks its error.
type attempt func(context.Context, *database, []driver.Statement) ([]driver.Rows, error)

func (c *Conn) run(ctx context.Context, batch []driver.Statement, try attempt) ([]driver.Rows, error) {
	db, err := c.identify(ctx)
	if err != nil {
		return nil, notWritten(ctx, err)
	}
	results, err := try(ctx, db, batch)
	if errors.Is(err, driver.ErrRolledBack) && sqlstate.Of(err).MayBeStale() {
		c.statements.forget(batch)
		return try(ctx, db, batch)
	}
	return results, err
}

func (c *Conn) read(ctx context.Context, db *database, batch []driver.Statement) ([]driver.Rows, error) {
	prepared, release := c.statements.borrow(ctx, c.pool, batch)
	defer release()
	var rows driver.Rows
	var err error
	if s := batch[0]; prepared[0] != nil {
		rows, err = readAll(prepared[0].QueryxContext(db.interruptible(ctx), s.Args...))
	} else {
		rows, err = query(db.interruptible(ctx), c.pool, s)
	}
	return []driver.Rows{rows}, notWritten(ctx, err)
}

// write runs one statement outside any transaction, as VACUUM needs.
func (c *Conn) write(ctx context.Context, db *database, batch []driver.Statement) ([]driver.Rows, error) {
	// Left to commit by itself, a statement of SQLite's can fail and keep rows, as INSERT OR FAIL does.
	if db.sqlite && sqlitetext.MayWriteRows(batch[0].SQL) {
		return c.transact(ctx, db, batch)
	}
	// On the pool itself, a statement whose connection broke would be sent again, and could take effect twice.
	conn, err := c.pool.Connx(ctx)
	if err != nil {
		return nil, notWritten(ctx, err)
	}
	defer conn.Close()
	rows, err := query(db.interruptible(ctx), conn, batch[0])
	return []driver.Rows{rows}, db.commitError(ctx, err)
}

func (c *Conn) transact(ctx context.Context, db *database, batch []driver.Statement) ([]driver.Rows, error) {
	// Preparing takes a connection too, so it comes first: the pool may have only one.
	prepared, release := c.statements.borrow(ctx, c.pool, batch)
	defer release()
	conn, err := c.pool.Connx(ctx)
	if err != nil {
		return nil, notWritten(ctx, err)
	}
	defer conn.Close()
	tx, err := db.begin(ctx, conn)
	if err != nil {
		return nil, notWritten(ctx, err)
	}
	defer tx.Rollback() //nolint:errcheck // The batch's own error is the one to report.

	results := make([]driver.Rows, len(batch))
	running := db.interruptible(ctx)
	for i, s := range batch {
		if prepared[i] != nil {
			results[i], err = readAll(tx.StmtxContext(running, prepared[i]).QueryxContext(running, s.Args...))
		} else {
			results[i], err = query(running, tx, s)
		}
		if err != nil || ctx.Err() != nil {
			return nil, notWritten(ctx, cmp.Or(err, ctx.Err()))
		}
	}
	if err := db.commit(ctx, conn, tx); err != nil {
		return nil, db.commitError(ctx, err)
	}
	return results, nil
}

func query(ctx context.Context, on sqlx.QueryerContext, s driver.Statement) (driver.Rows, error) {
	return readAll(on.QueryxContext(ctx, s.SQL, s.Args...))
}

// readAll reads a whole result, so that no cursor stays open to block a writer.
func readAll(cursor *sqlx.Rows, err error) (driver.Rows, error) {
	if err != nil {
		return driver.Rows{}, err
	}
	defer cursor.Close()
	var rows driver.Rows
	if rows.Columns, err = cursor.Columns(); err != nil {
		return driver.Rows{}, err
	}
	for cursor.Next() {
		values, err := cursor.SliceScan()
		if err != nil {
			return driver.Rows{}, err
		}
		rows.Values = append(rows.Values, values)
	}
	return rows, cursor.Err()
}

func only(results []driver.Rows, err error) (driver.Rows, error) {
	if err != nil {
		return driver.Rows{}, err
	}
	return results[0], nil
}
