package embedded

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/sqlitetext"
)

const (
	// Preparing a statement costs more than committing one, so they are kept.
	maxCachedStatements = 256
	// Values above this size are unbound after use, so that a kept statement does not keep them.
	maxIdleValueBytes = 16 << 10
	// Text up to this size is a name, which the next row may well repeat.
	maxRepeatedBytes = 64
)

// statement is a prepared statement, with what is known about it.
type statement struct {
	*sqlite3.Stmt
	calls
	kind     sqlitetext.Kind
	readOnly bool
	cached   bool

	bound []any // the arguments of its last run; nil for those that must be bound again

	returnsRows bool
	columns     []string
	columnsAsOf int // how often it had been prepared anew when columns was read
}

// leavesSessionAlone reports whether statements of a kind are sure to change no setting and create nothing.
func leavesSessionAlone(kind sqlitetext.Kind) bool {
	return kind == sqlitetext.Data || kind == sqlitetext.Transaction
}

// prepare returns a caller's statement, which must be released.
func (c *Connection) prepare(sql string) (*statement, error) {
	if stmt, ok := c.statements[sql]; ok {
		return stmt, nil
	}
	// Many pragmas take effect as they are prepared, so the session is saved before that.
	if c.holdsUsersSQL && !leavesSessionAlone(sqlitetext.KindOf(sql)) {
		if err := c.saveSession(); err != nil {
			return nil, err
		}
	}
	return c.compile(sql)
}

// compile keeps only statements that leave the session alone, so that a kept one needs no check.
func (c *Connection) compile(sql string) (*statement, error) {
	if stmt, ok := c.statements[sql]; ok {
		return stmt, nil
	}
	c.noted = calls{}
	raw, tail, err := c.raw.Prepare(sql)
	if err != nil {
		return nil, err
	}
	if raw == nil {
		return nil, errors.New("the SQL is empty")
	}
	if strings.TrimSpace(tail) != "" {
		next, _, err := c.raw.Prepare(tail)
		if next != nil || err != nil {
			return nil, errors.Join(errors.New("the SQL holds several statements"), next.Close(), raw.Close())
		}
	}
	stmt := &statement{
		Stmt: raw, calls: c.noted, kind: sqlitetext.KindOf(sql), readOnly: raw.ReadOnly(),
		bound: make([]any, raw.BindCount()), returnsRows: raw.ColumnCount() > 0,
	}
	if leavesSessionAlone(stmt.kind) {
		c.keep(sql, stmt)
	}
	return stmt, nil
}

func (c *Connection) keep(sql string, stmt *statement) {
	if len(c.statements) >= maxCachedStatements {
		// Any one will do: a statement in use is soon prepared again.
		for victim := range c.statements {
			c.forget(victim)
			break
		}
	}
	stmt.cached = true
	c.statements[sql] = stmt
}

func (c *Connection) forget(sql string) {
	_ = c.statements[sql].Close() // It only repeats the error of the statement's last run.
	delete(c.statements, sql)
}

// calls is what the engine's authorizer has told of a statement, its triggers and views included.
type calls struct {
	readsChanges    bool
	endsTransaction bool
}

// note is an authorizer that allows everything. See https://sqlite.org/c3ref/c_alter_table.html.
func (c *calls) note(action sqlite3.AuthorizerActionCode, _, function, _, _ string) sqlite3.AuthorizerReturnCode {
	switch {
	case action == sqlite3.AUTH_FUNCTION && function == "changes":
		c.readsChanges = true
	case action == sqlite3.AUTH_TRANSACTION:
		c.endsTransaction = true
	}
	return sqlite3.AUTH_OK
}

func (s *statement) release() {
	if !s.cached {
		_ = s.Close() // It only repeats the error of the statement's last run.
	}
}

func (s *statement) run(args []any) (driver.Rows, error) {
	large, err := s.bind(args)
	if large {
		defer s.unbind()
	}
	if err != nil {
		return driver.Rows{}, driver.Mark(err, driver.ErrRolledBack)
	}
	if !s.returnsRows {
		return driver.Rows{}, s.Exec()
	}
	return s.query()
}

// bind also reports whether it has bound a large value.
func (s *statement) bind(args []any) (large bool, err error) {
	if len(args) != len(s.bound) {
		return false, fmt.Errorf("the statement has %d parameters, but %d arguments", len(s.bound), len(args))
	}
	for i, arg := range args {
		last := s.bound[i]
		s.bound[i] = nil
		switch v := arg.(type) {
		case string:
			large = large || len(v) > maxIdleValueBytes
			// Binding copies text into the engine, and consecutive rows repeat most of theirs.
			if last != arg {
				err = s.BindText(i+1, v)
			}
			if err == nil && len(v) <= maxRepeatedBytes {
				s.bound[i] = arg
			}
		case int64:
			err = s.BindInt64(i+1, v)
		case float64:
			err = s.BindFloat(i+1, v)
		case []byte:
			large = large || len(v) > maxIdleValueBytes
			err = s.BindBlob(i+1, v)
		case nil:
			err = s.BindNull(i + 1)
		default:
			err = fmt.Errorf("argument %d is a %T; use a string, an int64, a float64, a []byte or nil", i+1, arg)
		}
		if err != nil {
			break
		}
	}
	return large, err
}

func (s *statement) unbind() {
	_ = s.ClearBindings() // It cannot fail.
	clear(s.bound)
}
