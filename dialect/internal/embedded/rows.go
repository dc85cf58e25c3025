package embedded

import (
	"slices"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/daybook/daybook/driver"
)

// A long result spends more on allocating its values than on finding them. So
// rows and their text are allocated many at a time, and a value that repeats the
// one above it is shared.
const (
	rowsPerBlock = 128
	// Names get small blocks of their own, since a reader may keep one for long, and with it its block.
	nameBlockBytes = 512
	textBlockBytes = 16 << 10
)

// query reads the whole result, so that no cursor stays open to block a writer.
func (s *statement) query() (driver.Rows, error) {
	more := s.Step()
	rows := driver.Rows{Columns: s.columnNames()}
	r := rowReader{stmt: s.Stmt, width: len(rows.Columns)}
	for more {
		rows.Values = append(rows.Values, r.read())
		more = s.Err() == nil && s.Step()
	}
	err := s.Err()
	resetErr := s.Reset()
	if err != nil {
		return rows, err
	}
	return rows, resetErr
}

// columnNames is for after the first step, which prepares the statement anew if the schema has changed.
func (s *statement) columnNames() []string {
	prepared := s.Status(sqlite3.STMTSTATUS_REPREPARE, false)
	if s.columns == nil || s.columnsAsOf != prepared {
		s.columns, s.columnsAsOf = make([]string, s.ColumnCount()), prepared
		for i := range s.columns {
			s.columns[i] = s.ColumnName(i)
		}
	}
	return slices.Clone(s.columns)
}

// rowReader copies the rows of one result out of the engine.
type rowReader struct {
	stmt  *sqlite3.Stmt
	width int
	count int // of the rows so far

	previous     []any
	spare        []any // room for the rows to come
	names, texts strings.Builder
}

func (r *rowReader) read() []any {
	if len(r.spare) < r.width {
		r.spare = make([]any, r.width*min(1+r.count, rowsPerBlock))
	}
	values := r.spare[:r.width:r.width]
	r.spare = r.spare[r.width:]
	if r.previous == nil {
		r.previous = values
	}
	for i := range values {
		values[i] = r.column(i, r.previous[i])
	}
	r.previous = values
	r.count++
	return values
}

func (r *rowReader) column(i int, above any) any {
	value := r.stmt.ColumnValue(i)
	switch value.Type() {
	case sqlite3.INTEGER:
		n := value.Int64()
		if number, is := above.(int64); is && number == n {
			return above
		}
		return n
	case sqlite3.TEXT:
		raw := value.RawText()
		if text, is := above.(string); is && text == string(raw) {
			return above
		}
		return r.copyText(raw)
	case sqlite3.FLOAT:
		return value.Float()
	case sqlite3.BLOB:
		return r.stmt.ColumnBlob(i, []byte{})
	}
	return nil
}

func (r *rowReader) copyText(raw []byte) string {
	block, size := &r.texts, textBlockBytes
	if len(raw) <= maxRepeatedBytes {
		block, size = &r.names, nameBlockBytes
	}
	// A short result would waste most of a block.
	const fewRows = 16
	if r.count < fewRows || len(raw) > size/8 {
		return string(raw)
	}
	if block.Cap()-block.Len() < len(raw) {
		block.Reset() // The strings that were cut from the old block keep it.
		block.Grow(size)
	}
	start := block.Len()
	block.Write(raw)
	return block.String()[start:]
}
