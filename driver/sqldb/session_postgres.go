package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/jmoiron/sqlx"

	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/pgsession"
	"github.com/daybook/daybook/internal/pgwatch"
	"github.com/daybook/daybook/internal/sqlstate"
)

// runRestoringPostgres runs and commits a batch that holds a user's SQL, in the way that package pgsession describes.
func (t *transaction) runRestoringPostgres(ctx context.Context) ([]driver.Rows, error) {
	saved, err := t.savePostgres(ctx, t.tx)
	// A user's SET TRANSACTION must come before any query of its transaction.
	if err == nil && slices.ContainsFunc(t.batch, mentionsTransaction) {
		err = t.exec(ctx, pgsession.CommitAndChain)
	}
	if err != nil {
		return nil, notWritten(ctx, err)
	}

	// This is deferred for the sake of work that panics.
	script := pgsession.RollbackAndChain + "; " + saved.RestoreScript()
	defer func() { t.restorePostgres(ctx, script) }()

	results, err := t.runSteps(ctx, func(s driver.Statement) error { return t.separateWrites(ctx, s, saved) })
	if err == nil && t.isShared() {
		err = t.checkPostgresCanShare(ctx, saved)
	}
	if err != nil {
		return nil, notWritten(ctx, err)
	}
	if err := t.exec(ctx, pgsession.RunDeferred+"; "+pgsession.CommitAndChain); err != nil {
		return nil, t.db.commitError(ctx, t.tx, err)
	}
	script = saved.RestoreScript()
	return results, nil
}

func mentionsTransaction(s driver.Statement) bool {
	return strings.Contains(strings.ToLower(s.SQL), "transaction")
}

func (c *call) savePostgres(ctx context.Context, session sqlx.QueryerContext) (*pgsession.Saved, error) {
	rows, err := c.query(ctx, session, c.saver.Statement())
	if err != nil {
		return nil, err
	}
	return pgsession.Parse(rows)
}

// exec runs statements of Daybook's own in one round trip. Without arguments, the drivers use the simple protocol, which allows several.
func (t *transaction) exec(ctx context.Context, script string) error {
	if t.watchdog.On() {
		script = pgwatch.Tagged(script)
	}
	_, err := t.tx.ExecContext(ctx, script)
	t.progress.Add(1)
	return err
}

// separateWrites resets the session after a statement that ends a user's write, if others share the transaction.
func (t *transaction) separateWrites(ctx context.Context, s driver.Statement, saved *pgsession.Saved) error {
	if !s.SharesTransaction {
		return nil
	}
	var durability string
	if err := t.tx.GetContext(ctx, &durability, pgwatch.Tagged(pgsession.DurabilitySQL)); err != nil {
		return err
	}
	// A write that asks for another durability gets it, in a commit of its own.
	if durability != saved.Durability {
		return pgsession.ErrCannotShare
	}
	return t.exec(ctx, strings.Join(saved.Reset, "; "))
}

func (t *transaction) checkPostgresCanShare(ctx context.Context, saved *pgsession.Saved) error {
	rows, err := t.query(ctx, t.tx, driver.Statement{SQL: pgwatch.Tagged(saved.Shareable)})
	if err == nil && !isTrue(rows, nil) {
		return pgsession.ErrCannotShare
	}
	return err
}

// restorePostgres ends the transaction with script, or else closes the connection.
func (t *transaction) restorePostgres(ctx context.Context, script string) {
	ctx, cancel := forCleanup(ctx)
	defer cancel()
	stop := context.AfterFunc(ctx, t.abort)
	defer stop()
	if t.exec(ctx, script) == nil && t.tx.Commit() == nil {
		return
	}
	// database/sql would roll back first, and a pooler would then lend the session to its next client.
	_ = t.conn.Raw(func(conn any) error {
		if closer, ok := conn.(io.Closer); ok {
			_ = closer.Close()
		}
		return nil
	})
	_ = t.tx.Rollback() // It only frees the connection.
	discard(t.conn)
}

// executeUsersOnPostgres runs a user's lone statement in a transaction, unless the statement refuses one.
func (c *call) executeUsersOnPostgres(ctx context.Context) ([]driver.Rows, error) {
	results, err := c.transactAt(ctx, sql.LevelDefault)
	refusal := sqlstate.Of(err)
	if !refusal.RefusesTransaction() || !errors.Is(err, driver.ErrRolledBack) {
		return results, err
	}
	return c.onConnection(ctx, func(conn *sqlx.Conn) ([]driver.Rows, error) {
		saved, err := c.savePostgres(ctx, conn)
		if err != nil {
			return nil, notWritten(ctx, err)
		}
		rows, err := c.query(ctx, conn, c.batch[0])
		if refusal.MayCommitPart(sqlstate.Of(err)) {
			err = classify(ctx, err)
		} else {
			err = c.db.commitError(ctx, conn, err)
		}

		cleanup, cancel := forCleanup(ctx)
		defer cancel()
		if _, err := conn.ExecContext(cleanup, saved.RestoreScript()); err != nil {
			discard(conn)
		}
		return []driver.Rows{rows}, err
	})
}
