// Package embedded runs statements and batches on one connection of the embedded SQLite engine.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/daybook/daybook/driver"
)

const (
	// Preparing a statement costs more than committing one, so they are kept.
	maxCachedStatements = 256
	// Values above this size are unbound after use, so that a kept statement does not keep them.
	maxIdleValueBytes = 16 << 10
	// Text up to this size is a name, which the next row may well repeat.
	maxRepeatedBytes = 64
)

// Connection is a driver.Conn for one goroutine at a time.
type Connection struct {
	raw        *sqlite3.Conn
	statements map[string]*statement
	gatherer   *Gatherer // or nil
}

type statement struct {
	*sqlite3.Stmt
	parameters int
	columns    int
	readOnly   bool
	bound      []any // the arguments of its last run; nil for those that must be bound again
}

// New takes over raw.
func New(raw *sqlite3.Conn) *Connection {
	return &Connection{raw: raw, statements: map[string]*statement{}}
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

// Execute runs one statement in a transaction of its own.
func (c *Connection) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	defer c.raw.SetInterrupt(c.raw.SetInterrupt(ctx))
	rows, err := c.run(s, s.ReadOnly)
	if err != nil {
		return driver.Rows{}, classify(ctx, err, s.ReadOnly || !isIOFailure(err))
	}
	return rows, nil
}

// Transact runs a batch in an immediate transaction, which takes the write lock
// first and so never fails halfway for want of it.
func (c *Connection) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	// Also after a panic, the next batch must not find this one open.
	defer c.rollBack()
	results, err := c.runUncommitted(ctx, batch)
	if err != nil {
		return nil, classify(ctx, err, true)
	}
	c.gatherer.setGathering(true)
	defer c.gatherer.setGathering(false)
	// COMMIT is not interrupted, so its outcome is known unless the disk fails.
	if _, err := c.run(driver.Statement{SQL: "COMMIT"}, false); err != nil {
		return nil, classify(ctx, err, !isIOFailure(err))
	}
	return results, nil
}

func (c *Connection) runUncommitted(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	defer c.raw.SetInterrupt(c.raw.SetInterrupt(ctx))
	if _, err := c.run(driver.Statement{SQL: "BEGIN IMMEDIATE"}, false); err != nil {
		return nil, err
	}
	results := make([]driver.Rows, len(batch))
	for i, s := range batch {
		var err error
		if results[i], err = c.run(s, false); err != nil {
			return nil, err
		}
	}
	return results, nil
}

// rollBack ends a transaction that is still open. Some errors have ended it already.
func (c *Connection) rollBack() {
	if !c.raw.GetAutocommit() {
		// If this fails, so does the next BEGIN: the batch cannot be committed by accident.
		_ = c.raw.Exec("ROLLBACK")
	}
}

func (c *Connection) run(s driver.Statement, mustOnlyRead bool) (driver.Rows, error) {
	stmt, err := c.prepare(s.SQL)
	if err != nil {
		return driver.Rows{}, err
	}
	if mustOnlyRead && !stmt.readOnly {
		return driver.Rows{}, errors.New("a statement marked ReadOnly would write")
	}
	large, err := stmt.bind(s.Args)
	if large {
		defer stmt.unbind()
	}
	if err != nil {
		return driver.Rows{}, err
	}
	if stmt.columns == 0 {
		return driver.Rows{}, stmt.Exec()
	}
	return stmt.query()
}

func (c *Connection) prepare(sql string) (*statement, error) {
	if stmt, ok := c.statements[sql]; ok {
		return stmt, nil
	}
	raw, tail, err := c.raw.Prepare(sql)
	if err != nil {
		return nil, err
	}
	if raw == nil {
		return nil, errors.New("the SQL is empty")
	}
	if strings.TrimSpace(tail) != "" {
		if next, _, err := c.raw.Prepare(tail); next != nil || err != nil {
			return nil, errors.Join(errors.New("the SQL holds several statements"), next.Close(), raw.Close())
		}
	}
	if len(c.statements) >= maxCachedStatements {
		// Any one will do: a statement in use is soon prepared again.
		for victim := range c.statements {
			c.forget(victim)
			break
		}
	}
	stmt := &statement{raw, raw.BindCount(), raw.ColumnCount(), raw.ReadOnly(), make([]any, raw.BindCount())}
	c.statements[sql] = stmt
	return stmt, nil
}

func (c *Connection) forget(sql string) {
	_ = c.statements[sql].Close() // It only repeats the error of the statement's last run.
	delete(c.statements, sql)
}

func (s *statement) bind(args []any) (large bool, err error) {
	if len(args) != s.parameters {
		return false, fmt.Errorf("the statement has %d parameters, but %d arguments", s.parameters, len(args))
	}
	for i, arg := range args {
		last := s.bound[i]
		s.bound[i] = nil
		switch v := arg.(type) {
		case string:
			// Binding copies text into the engine, and consecutive rows repeat most of theirs.
			if large = large || len(v) > maxIdleValueBytes; last != arg {
				err = s.BindText(i+1, v)
			}
			if err == nil && len(v) <= maxRepeatedBytes {
				s.bound[i] = arg
			}
		case int64:
			err = s.BindInt64(i+1, v)
		case nil:
			err = s.BindNull(i + 1)
		default:
			err = fmt.Errorf("argument %d is a %T; use a string, an int64 or nil", i+1, arg)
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

// query reads the whole result, so that no cursor stays open to block a writer.
func (s *statement) query() (driver.Rows, error) {
	var rows driver.Rows
	var spare []any
	var err error
	more := s.Step()
	// The first step prepares the statement anew if the schema has changed, and its columns with it.
	rows.Columns = make([]string, s.ColumnCount())
	for i := range rows.Columns {
		rows.Columns[i] = s.ColumnName(i)
	}
	for width := len(rows.Columns); more && err == nil; more = s.Step() {
		if len(spare) < width {
			spare = make([]any, width*min(1+len(rows.Values), 128))
		}
		values := spare[:width:width]
		spare = spare[width:]
		previous := values
		if n := len(rows.Values); n > 0 {
			previous = rows.Values[n-1]
		}
		for i := range values {
			values[i] = s.column(i, previous[i])
		}
		err = s.Err()
		rows.Values = append(rows.Values, values)
	}
	if err == nil {
		err = s.Err()
	}
	if resetErr := s.Reset(); err == nil {
		err = resetErr
	}
	return rows, err
}

// column returns previous for the same text: rows repeat most of their names, and sharing one saves two allocations.
func (s *statement) column(i int, previous any) any {
	switch s.ColumnType(i) {
	case sqlite3.INTEGER:
		return s.ColumnInt64(i)
	case sqlite3.FLOAT:
		return s.ColumnFloat(i)
	case sqlite3.BLOB:
		return s.ColumnBlob(i, []byte{})
	case sqlite3.TEXT:
		raw := s.ColumnRawText(i)
		if text, is := previous.(string); is && text == string(raw) {
			return previous
		}
		return string(raw)
	}
	return nil
}
