package transfer

import (
	"cmp"
	"fmt"
	"math"
	"strings"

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
	listLimit, byteLimit, statementsLimit int

	statements  []driver.Statement
	rows, bytes int

	// list holds the rows that are in no statement yet, all of one table. It may be nil.
	list      *sqltext.List
	listBytes int
	store     Store
	table     *Table
}

func newBatch(dialect *driver.Dialect) *batch {
	// Half of a batch is left for the claim's statements and the text of the SQL.
	within := func(preferred, limit int) int { return min(preferred, cmp.Or(limit, math.MaxInt)/2) }
	limits := dialect.Limits
	return &batch{
		listLimit:       within(maxListBytes, limits.ValueBytes),
		byteLimit:       within(maxBatchBytes, limits.BatchBytes),
		statementsLimit: within(maxBatchStatements, limits.BatchStatements),
	}
}

// sizes returns the bytes of the row's text, and a bound on those that it takes in a list.
func (r Row) sizes() (stored, listed int) {
	escapes := 0
	for _, value := range r.values {
		text, _ := value.(string)
		stored += len(text)
		for i := range len(text) {
			switch {
			case text[i] == '"' || text[i] == '\\':
				escapes++
			case text[i] < ' ':
				escapes += len(`\u0000`) - 1
			}
		}
	}
	// No integer, and no value's punctuation, takes more.
	const valueOverhead = 21
	return stored, stored + escapes + valueOverhead*len(r.values)
}

// admit refuses a row that the database cannot hold.
func admit(dialect *driver.Dialect, r Row) error {
	size, _ := r.sizes()
	if dialect.Limits.ValueBytes > 0 && size+rowOverhead > dialect.Limits.ValueBytes {
		return fmt.Errorf("%w: %v takes %d bytes; the limit on %s is %d", engine.ErrTooLarge, r, size+rowOverhead, dialect.Name, dialect.Limits.ValueBytes)
	}
	return nil
}

func (b *batch) hasRoomFor(r Row) bool {
	_, listed := r.sizes()
	return b.rows == 0 || b.rows < maxBatchRows && len(b.statements) < b.statementsLimit && b.bytes+listed <= b.byteLimit
}

func (b *batch) add(s Store, r Row) {
	t := r.table
	_, listed := r.sizes()
	// A row too large for a list is thus alone in one, and is then bound as it is.
	if t != b.table || b.listBytes+listed > b.listLimit {
		b.endList()
	}
	b.store, b.table = s, t
	b.rows++
	b.bytes += listed
	if t.Counters {
		args := sqltext.Args{}
		for i, c := range t.Columns {
			args[c.name] = r.values[i]
		}
		b.statements = append(b.statements, s.statement(t.insertSQL(), args))
		return
	}
	if b.list == nil {
		b.list = sqltext.NewList(strings.Split(columnList(t.Columns), ", ")...)
	}
	b.list.Add(r.values...)
	b.listBytes += listed
}

func (b *batch) endList() {
	if b.list != nil {
		b.statements = append(b.statements, b.store.statement(b.table.insertSQL(), sqltext.Args{"rows": b.list}))
		b.list, b.listBytes = nil, 0
	}
}

// take empties the batch.
func (b *batch) take() []driver.Statement {
	b.endList()
	statements := b.statements
	b.statements, b.rows, b.bytes = nil, 0, 0
	return statements
}
