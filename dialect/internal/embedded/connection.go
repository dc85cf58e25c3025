// Package embedded runs statements and batches on the embedded SQLite engine.
//
// A [Connection] is one of the engine's connections, and a [Pool] lends them out.
// Every write runs between BEGIN IMMEDIATE and COMMIT, a lone statement too.
// A failure before the COMMIT is followed by a ROLLBACK, which is the proof
// that nothing was written. The COMMIT itself is never interrupted.
//
// All callers share the connections, so after a user's own SQL the session is
// put back as it was: see session.go.
package embedded

import (
	"context"
	"errors"
	"slices"

	"github.com/ncruces/go-sqlite3"

	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/sqlitetext"
)

// Connection is a driver.Conn for one goroutine at a time.
type Connection struct {
	raw        *sqlite3.Conn
	statements map[string]*statement
	noted      calls     // of the statement that is being prepared
	gatherer   *Gatherer // or nil

	holdsUsersSQL bool     // the call under way has a statement marked RestoreSession
	saved         *session // what to put back, or nil if the session is as it should be
	counters      counters
}

// New takes over raw.
func New(raw *sqlite3.Conn) *Connection {
	c := &Connection{raw: raw, statements: map[string]*statement{}}
	_ = raw.SetAuthorizer(c.noted.note) // It fails only on a closed connection.
	return c
}

// Adopt takes over the Gatherer that the connection was opened on.
func (c *Connection) Adopt(g *Gatherer) { c.gatherer = g }

// Raw returns the engine's connection.
func (c *Connection) Raw() *sqlite3.Conn { return c.raw }

// Close closes the engine's connection.
func (c *Connection) Close() error {
	defer c.gatherer.Close()
	for sql := range c.statements {
		c.forget(sql)
	}
	return c.raw.Close()
}

// Execute runs one statement, in a transaction of its own unless one is open.
func (c *Connection) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	if err := c.startCall(s.RestoreSession); err != nil {
		return driver.Rows{}, classify(ctx, err, true)
	}
	defer c.endCall()

	stmt, err := c.prepare(s.SQL)
	if err != nil {
		return driver.Rows{}, classify(ctx, err, true)
	}
	defer stmt.release()
	if s.ReadOnly && !stmt.readOnly {
		return driver.Rows{}, classify(ctx, errors.New("a statement marked ReadOnly would write"), true)
	}

	// Left to commit by itself, a statement can fail and still have written: INSERT OR FAIL
	// keeps its earlier rows, and an interrupt can arrive after the commit.
	fitsInTransaction := stmt.kind == sqlitetext.Data || stmt.kind == sqlitetext.Schema
	if fitsInTransaction && !stmt.readOnly && c.raw.GetAutocommit() {
		results, err := c.transact(ctx, []driver.Statement{s})
		if err != nil {
			return driver.Rows{}, err
		}
		return results[0], nil
	}
	return c.runBare(ctx, stmt, s.Args)
}

// runBare runs a read, a statement such as VACUUM that no transaction can hold,
// or a statement of a transaction that the Connection's owner has begun.
func (c *Connection) runBare(ctx context.Context, stmt *statement, args []any) (driver.Rows, error) {
	defer c.raw.SetInterrupt(c.raw.SetInterrupt(ctx))
	if err := ctx.Err(); err != nil {
		return driver.Rows{}, classify(ctx, err, true)
	}
	// A lone read may ask what the call before it did. That reaches no write.
	if !stmt.readOnly || !c.raw.GetAutocommit() {
		if err := c.clearCounters(stmt); err != nil {
			return driver.Rows{}, classify(ctx, err, true)
		}
	}
	changesBefore := c.raw.TotalChanges()
	rows, err := stmt.run(args)
	if err != nil {
		// SQLite calls COMMIT read-only, since it is the statements before it that write.
		isRead := stmt.readOnly && stmt.kind != sqlitetext.Transaction
		keptRows := c.raw.TotalChanges() != changesBefore
		return driver.Rows{}, classify(ctx, err, isRead || isRefusal(err) && !keptRows)
	}
	if err := c.checkForeignKeysStayOn(); err != nil {
		return driver.Rows{}, classify(ctx, err, true)
	}
	return rows, nil
}

// Transact runs a batch in an immediate transaction, which takes the write lock
// first and so never fails halfway for want of it.
func (c *Connection) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	holdsUsersSQL := slices.ContainsFunc(batch, func(s driver.Statement) bool { return s.RestoreSession })
	if err := c.startCall(holdsUsersSQL); err != nil {
		return nil, classify(ctx, err, true)
	}
	defer c.endCall()
	c.counters.disown()
	return c.transact(ctx, batch)
}

func (c *Connection) transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	// Also after a panic, the next batch must not find this one open.
	defer c.rollBack()
	results, err := c.runUncommitted(ctx, batch)
	if err != nil {
		return nil, classify(ctx, err, true)
	}
	if err := c.commit(ctx); err != nil {
		return nil, err
	}
	return results, nil
}

func (c *Connection) commit(ctx context.Context) error {
	c.gatherer.setGathering(true)
	defer c.gatherer.setGathering(false)
	if _, err := c.run("COMMIT"); err != nil {
		// A COMMIT that meets a lock or a deferred constraint leaves the transaction open. One that
		// finds the disk full has not written its last frame whole. Any other may yet be recovered.
		stillOpen := !c.raw.GetAutocommit()
		return classify(ctx, err, stillOpen && isRefusal(err) || errors.Is(err, sqlite3.FULL))
	}
	return nil
}

func (c *Connection) runUncommitted(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	defer c.raw.SetInterrupt(c.raw.SetInterrupt(ctx))
	if _, err := c.run("BEGIN IMMEDIATE"); err != nil {
		return nil, err
	}
	results := make([]driver.Rows, len(batch))
	for i, s := range batch {
		rows, err := c.runInBatch(s)
		if err != nil {
			return nil, err
		}
		results[i] = rows
		if s.RestoreSession && i < len(batch)-1 {
			if err := c.separateWrites(); err != nil {
				return nil, err
			}
		}
	}
	return results, nil
}

func (c *Connection) runInBatch(s driver.Statement) (driver.Rows, error) {
	stmt, err := c.prepare(s.SQL)
	if err != nil {
		return driver.Rows{}, err
	}
	defer stmt.release()
	if stmt.endsTransaction {
		return driver.Rows{}, errors.New("a batch is one transaction, and cannot begin or end another")
	}
	if err := c.clearCounters(stmt); err != nil {
		return driver.Rows{}, err
	}
	return stmt.run(s.Args)
}

// rollBack ends a transaction that is still open. Some errors have ended it already.
func (c *Connection) rollBack() {
	if !c.raw.GetAutocommit() {
		// If this fails, so does the next BEGIN: the batch cannot be committed by accident.
		_ = c.raw.Exec("ROLLBACK")
	}
}

// run runs a statement of the Connection's own.
func (c *Connection) run(sql string) (driver.Rows, error) {
	stmt, err := c.compile(sql)
	if err != nil {
		return driver.Rows{}, err
	}
	defer stmt.release()
	return stmt.run(nil)
}
