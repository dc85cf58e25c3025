package transfer

import (
	"cmp"
	"fmt"
	"math"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// A batch is large, since D1 rations requests, and one row always fits.
const (
	maxBatchRows       = 8192
	maxBatchBytes      = 2 << 20
	maxBatchStatements = 64
	maxListBytes       = 512 << 10

	// rowOverhead is more than a row needs beside its text. It is less than the
	// stores allow, so a row that a backend once took can be imported there again.
	rowOverhead = 192
)

// batch gathers rows into as few INSERTs as the dialect's limits allow.
type batch struct {
	dialect                               *driver.Dialect
	listLimit, byteLimit, statementsLimit int

	statements  []driver.Statement
	rows, bytes int

	store Store // of table
	table *Table
	list  *sqltext.OldList // rows of table that are in no statement yet, or nil
}

func newBatch(dialect *driver.Dialect) *batch {
	// Half of a batch is left for the claim's statements and the text of the SQL.
	within := func(preferred, limit int) int { return min(preferred, cmp.Or(limit, math.MaxInt)/2) }
	limits := dialect.Limits
	return &batch{
		dialect:         dialect,
		listLimit:       within(maxListBytes, limits.ValueBytes),
		byteLimit:       within(maxBatchBytes, limits.BatchBytes),
		statementsLimit: within(maxBatchStatements, limits.BatchStatements),
	}
}

// sizes returns the bytes of the row's text, and a bound on those that it takes in a list.
func (r Row) sizes() (stored, listed int) {
	for i, value := range r.values {
		text, _ := value.(string)
		stored += len(text)
		// Escapes may double JSON, and multiply other text by six.
		if r.table.Columns[i].kind == jsonKind {
			listed += 2 * len(text)
		} else {
			listed += 6 * len(text)
		}
	}
	return stored, listed + rowOverhead
}

// admit refuses a row that the database cannot hold.
func admit(dialect *driver.Dialect, r Row) error {
	if size, _ := r.sizes(); dialect.Limits.ValueBytes > 0 && size+rowOverhead > dialect.Limits.ValueBytes {
		return fmt.Errorf("%w: %v takes %d bytes; the limit on %s is %d", engine.ErrTooLarge, r, size+rowOverhead, dialect.Name, dialect.Limits.ValueBytes)
	}
	return nil
}

func (b *batch) hasRoomFor(r Row) bool {
	_, listed := r.sizes()
	return b.rows == 0 || b.rows < maxBatchRows && len(b.statements) < b.statementsLimit && b.bytes+b.listBytes()+listed <= b.byteLimit
}

func (b *batch) listBytes() int {
	if b.list == nil {
		return 0
	}
	return b.list.Bytes()
}

func (b *batch) add(s Store, r Row) {
	t := r.table
	stored, listed := r.sizes()
	if t != b.table || b.listBytes()+listed > b.listLimit {
		b.endList()
	}
	b.store, b.table = s, t
	b.rows++
	switch {
	case t.Counters:
		// Adding, rather than setting, keeps the trace of any other writer.
		add := func(c *Column) string { return c.name + " = " + c.name + " + " + c.placeholder() }
		b.statements = append(b.statements, s.statement("UPDATE "+t.From+" SET "+joinColumns(t.counters(), ", ", add), r.values[t.KeyWidth:]...))
	case listed > b.listLimit:
		// Bound as it is, a row of any allowed size fits.
		b.insert(t.listColumns().SelectOne(), r.values, stored)
	default:
		if b.list == nil {
			b.list = t.listColumns().NewList(b.dialect.Lists)
		}
		b.list.Add(r.values...)
	}
}

func (b *batch) insert(query string, args []any, bytes int) {
	b.statements = append(b.statements, b.store.statement("INSERT INTO "+b.table.From+" ("+columnList(b.table.Columns)+") "+query, args...))
	b.bytes += bytes
}

func (b *batch) endList() {
	if b.list != nil {
		b.insert(b.table.listColumns().Select(b.dialect.Lists), b.list.Args(), b.list.Bytes())
		b.list = nil
	}
}

// take empties the batch.
func (b *batch) take() []driver.Statement {
	b.endList()
	statements := b.statements
	b.statements, b.rows, b.bytes = nil, 0, 0
	return statements
}

func (t *Table) listColumns() sqltext.Columns {
	columns := make(sqltext.Columns, len(t.Columns))
	for i, c := range t.Columns {
		if columns[i] = sqltext.IntColumn(c.name); c.isText() {
			columns[i] = sqltext.TextColumn(c.name)
		}
	}
	return columns
}
