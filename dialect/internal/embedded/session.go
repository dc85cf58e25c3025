package embedded

import (
	"errors"
	"fmt"

	"github.com/ncruces/go-sqlite3"

	"github.com/daybook/daybook/internal/sqlitesession"
)

// A user's SQL can leave three things behind on a connection.
//
//   - Settings, temporary objects and attached databases. Only a statement that
//     does more than read and write rows can change them. The first such statement
//     of a call saves the session, and the end of the call puts back what differs.
//     A write with such a statement has a transaction to itself.
//   - A violation of a deferred foreign key, which the next write in the transaction
//     might mend. It is looked for at the end of each write.
//   - The values of changes() and last_insert_rowid(). They read 0 in the next
//     write: see counters.go.

// session is the state of a connection that outlasts a transaction.
type session struct {
	*sqlitesession.Saved
	hardHeapLimit int64
}

// startCall refuses to run anything in a session that an earlier call failed to restore.
func (c *Connection) startCall(holdsUsersSQL bool) error {
	if err := c.restoreSession(); err != nil {
		return fmt.Errorf("undoing what an earlier statement did to the connection: %w", err)
	}
	c.holdsUsersSQL = holdsUsersSQL
	return nil
}

func (c *Connection) endCall() {
	if c.holdsUsersSQL {
		c.counters.disown()
	}
	// A failure must not hide this call's outcome. The next call tries again.
	_ = c.restoreSession()
}

// separateWrites runs between two writes of one batch, if the first holds a user's SQL.
func (c *Connection) separateWrites() error {
	if c.saved != nil {
		return errors.New("a write that may change its session cannot share a transaction")
	}
	violations, _, err := c.raw.Status(sqlite3.DBSTATUS_DEFERRED_FKS, false)
	if err != nil {
		return err
	}
	if violations != 0 {
		return fmt.Errorf("%w: FOREIGN KEY constraint failed", sqlite3.CONSTRAINT_FOREIGNKEY)
	}
	c.counters.disown()
	return nil
}

func (c *Connection) checkForeignKeysStayOn() error {
	if c.saved == nil || !c.saved.ForeignKeys() {
		return nil
	}
	on, err := c.raw.Config(sqlite3.DBCONFIG_ENABLE_FKEY)
	if on || err != nil {
		return err
	}
	return sqlitesession.ErrForeignKeysOff
}

func (c *Connection) saveSession() error {
	if c.saved != nil {
		return nil
	}
	saved, err := sqlitesession.Save(c.run)
	if err != nil {
		return err
	}
	c.saved = &session{Saved: saved, hardHeapLimit: c.raw.HardHeapLimit(-1)}
	return nil
}

func (c *Connection) restoreSession() error {
	if c.saved == nil {
		return nil
	}
	c.raw.HardHeapLimit(c.saved.hardHeapLimit) // The pragma can only lower it.
	if err := c.saved.Restore(c.run); err != nil {
		return err
	}
	c.saved = nil
	return nil
}
