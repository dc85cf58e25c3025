package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/jmoiron/sqlx"

	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/pgsession"
	"github.com/daybook/daybook/internal/pgwatch"
	"github.com/daybook/daybook/internal/sqlitetext"
	"github.com/daybook/daybook/internal/sqlstate"
)

// call is the work of one Execute or Transact.
type call struct {
	*Conn
	db    *database
	steps [][]driver.Statement
	batch []driver.Statement        // the statements of all the steps, as they are sent
	check func([]driver.Rows) error // called after each step but the last

	// work, if set, stands in for the steps. It runs a user's SQL that is not known beforehand.
	work func(driver.Executor) error

	checked  bool
	progress atomic.Int64 // see pgwatch.Call
}

// sendFunc runs a call once, and marks its error.
type sendFunc func(*call, context.Context) ([]driver.Rows, error)

func (c *call) run(ctx context.Context, send sendFunc) ([]driver.Rows, error) {
	results, err := c.sendToPrimary(ctx, send)
	if !errors.Is(err, driver.ErrRolledBack) || !sqlstate.Of(err).MayBeStale() {
		return results, err
	}
	hadPrepared := c.statements.forget(c.batch)
	if !c.checked {
		return send(c, ctx)
	}
	// Only the caller can start again.
	if hadPrepared {
		return nil, driver.Mark(err, driver.ErrRetryable)
	}
	return nil, err
}

// execute runs the call's one statement.
func (c *call) execute(ctx context.Context) ([]driver.Rows, error) {
	s := c.batch[0]
	switch {
	case !c.db.sqlite && s.RestoreSession:
		return c.executeUsersOnPostgres(ctx)
	case s.ReadOnly && !c.mayChangeSQLiteSession():
		return c.read(ctx)
	case !s.ReadOnly && c.db.sqlite && sqlitetext.MayWriteRows(s.SQL):
		// Left to commit by itself, a statement of SQLite's can fail and keep rows, as INSERT OR FAIL does.
		return c.transact(ctx)
	}
	// On the pool itself, a statement whose connection broke would be sent again, and could take effect twice.
	return c.onConnection(ctx, func(conn *sqlx.Conn) ([]driver.Rows, error) {
		rows, err := c.query(ctx, conn, s)
		return []driver.Rows{rows}, c.db.commitError(ctx, conn, err)
	})
}

func (c *call) read(ctx context.Context) ([]driver.Rows, error) {
	prepared, release := c.statements.borrow(ctx, c.pool, c.batch)
	defer release()
	var rows driver.Rows
	var err error
	if prepared[0] != nil {
		rows, err = c.readAll(prepared[0].QueryxContext(c.db.interruptible(ctx), c.batch[0].Args...))
	} else {
		rows, err = c.query(ctx, c.pool, c.batch[0])
	}
	return []driver.Rows{rows}, notWritten(ctx, err)
}

// onConnection gives work a connection of its own.
func (c *call) onConnection(ctx context.Context, work func(*sqlx.Conn) ([]driver.Rows, error)) ([]driver.Rows, error) {
	conn, err := c.pool.Connx(ctx)
	if err != nil {
		return nil, notWritten(ctx, err)
	}
	defer conn.Close()
	if !c.db.sqlite {
		return c.workOnPostgres(ctx, conn, work)
	}
	if c.mayChangeSQLiteSession() {
		return c.restoringSQLite(ctx, conn, work)
	}
	return work(conn)
}

func (c *call) transact(ctx context.Context) ([]driver.Rows, error) {
	return c.transactAt(ctx, sql.LevelReadCommitted)
}

// transaction is a call inside its open transaction.
type transaction struct {
	*call
	conn     *sqlx.Conn
	tx       *sqlx.Tx
	abort    func()               // interrupts tx; see database.begin
	prepared []*preparedStatement // or nil, for each statement
}

func (c *call) transactAt(ctx context.Context, isolation sql.IsolationLevel) ([]driver.Rows, error) {
	// Many of SQLite's pragmas take effect as they are prepared, on whichever connection that is.
	prepared := make([]*preparedStatement, len(c.batch))
	if !c.mayChangeSQLiteSession() && !c.db.losesChanges {
		// Preparing takes a connection too, so it comes first: the pool may have only one.
		var release func()
		prepared, release = c.statements.borrow(ctx, c.pool, c.batch)
		defer release()
	}
	return c.onConnection(ctx, func(conn *sqlx.Conn) ([]driver.Rows, error) {
		tx, abort, err := c.db.begin(ctx, conn, isolation)
		defer abort()
		if err != nil {
			return nil, notWritten(ctx, err)
		}
		restores := !c.db.sqlite && (c.work != nil || pgsession.Needed(c.batch))
		if !restores {
			stop := context.AfterFunc(ctx, abort)
			defer stop()
		}
		defer tx.Rollback() //nolint:errcheck // The batch's own error is the one to report.

		t := &transaction{call: c, conn: conn, tx: tx, abort: abort, prepared: prepared}
		if restores {
			return t.runRestoringPostgres(ctx)
		}
		return t.runAndCommit(ctx)
	})
}

func (t *transaction) runAndCommit(ctx context.Context) ([]driver.Rows, error) {
	if t.db.sqlite && t.isShared() {
		if err := t.checkSQLiteCanShare(ctx); err != nil {
			return nil, notWritten(ctx, err)
		}
	}
	results, err := t.runSteps(ctx, func(driver.Statement) error { return nil })
	if err != nil {
		return nil, notWritten(ctx, err)
	}
	err = t.tx.Commit()
	if err != nil && t.db.sqlite {
		// SQLite keeps a transaction open after refusing its COMMIT, and not every driver ends it.
		_, _ = t.conn.ExecContext(context.WithoutCancel(ctx), "ROLLBACK")
	}
	if err != nil {
		return nil, t.db.commitError(ctx, t.conn, err)
	}
	return results, nil
}

// isShared reports whether the batch holds a user's SQL beside other callers' writes.
func (c *call) isShared() bool {
	return slices.ContainsFunc(c.batch, func(s driver.Statement) bool { return s.SharesTransaction })
}

// runSteps runs the batch, and calls after with each statement that has succeeded.
func (t *transaction) runSteps(ctx context.Context, after func(driver.Statement) error) ([]driver.Rows, error) {
	if t.work != nil {
		return nil, errors.Join(t.work(t), ctx.Err())
	}
	check := func(results []driver.Rows) error {
		t.checked = true
		return t.check(results)
	}
	return runSteps(t.steps, check, func(position int, _ driver.Statement) (driver.Rows, error) {
		s := t.batch[position]
		rows, err := t.runStatement(ctx, s, t.prepared[position])
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return driver.Rows{}, err
		}
		return rows, after(s)
	})
}

// runStatement sends the statement's text if prepared is nil.
func (t *transaction) runStatement(ctx context.Context, s driver.Statement, prepared *preparedStatement) (driver.Rows, error) {
	if prepared == nil {
		return t.query(ctx, t.tx, s)
	}
	running := t.db.interruptible(ctx)
	stmt := t.tx.StmtxContext(running, prepared.Stmt)
	// SQLite's drivers do more for an Exec: that of ncruces sets last_insert_rowid() to 0 first.
	if t.db.sqlite || !prepared.givesNoRows {
		return t.readAll(stmt.QueryxContext(running, s.Args...))
	}
	_, err := stmt.ExecContext(running, s.Args...)
	t.progress.Add(1)
	return driver.Rows{}, err
}

// runSteps calls run for each statement, with its position among all, and check after each step but the last.
func runSteps(steps [][]driver.Statement, check func([]driver.Rows) error, run func(int, driver.Statement) (driver.Rows, error)) ([]driver.Rows, error) {
	results := []driver.Rows{}
	for i, step := range steps {
		start := len(results)
		for _, s := range step {
			rows, err := run(len(results), s)
			if err != nil {
				return nil, err
			}
			results = append(results, rows)
		}
		if i == len(steps)-1 {
			break
		}
		if err := check(results[start:]); err != nil {
			return nil, err
		}
	}
	return results, nil
}

// tag marks the call's statements as Daybook's; see pgwatch.Tag.
func (c *call) tag() {
	for i := range c.batch {
		c.batch[i].SQL = pgwatch.Tagged(c.batch[i].SQL)
	}
}

func (c *call) query(ctx context.Context, on sqlx.QueryerContext, s driver.Statement) (driver.Rows, error) {
	return c.readAll(on.QueryxContext(c.db.interruptible(ctx), s.SQL, s.Args...))
}

func (c *call) readAll(cursor *sqlx.Rows, err error) (driver.Rows, error) {
	if err != nil {
		return driver.Rows{}, err
	}
	return readCounting(cursor, &c.progress)
}

// readAll reads a whole result, so that no cursor stays open to block a writer.
func readAll(cursor *sqlx.Rows, err error) (driver.Rows, error) {
	if err != nil {
		return driver.Rows{}, err
	}
	return readCounting(cursor, new(atomic.Int64))
}

func readCounting(cursor *sqlx.Rows, progress *atomic.Int64) (driver.Rows, error) {
	defer cursor.Close()
	progress.Add(1)
	columns, err := cursor.Columns()
	if err != nil {
		return driver.Rows{}, err
	}
	rows := driver.Rows{Columns: columns}
	for cursor.Next() {
		progress.Add(1)
		values, err := cursor.SliceScan()
		if err != nil {
			return driver.Rows{}, err
		}
		rows.Values = append(rows.Values, values)
	}
	return rows, cursor.Err()
}
