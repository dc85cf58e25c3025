package sqltext

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/daybook/daybook/driver"
)

// Columns describes a list: rows that are bound to a statement and read there
// as a table. Its SQL is the same for any number of rows, so it is prepared
// once and never nears a limit on parameters.
type Columns []Column

// Column is one column of a list.
type Column struct{ name, sqlType string }

// TextColumn returns a column of text without NUL.
func TextColumn(name string) Column { return Column{name, "TEXT"} }

// IntColumn returns a column of 64-bit integers.
func IntColumn(name string) Column { return Column{name, "BIGINT"} }

// Select returns a query for the rows that a [OldList] binds, in no promised order.
func (columns Columns) Select(style driver.Lists) string {
	if style == driver.ArrayLists {
		// In the select list they advance in step, without the tuple store that each would get in FROM.
		return "SELECT " + columns.join(func(_ int, c Column) string { return "unnest(CAST(? AS " + c.sqlType + "[])) AS " + c.name })
	}
	fields := columns.join(func(i int, c Column) string { return fmt.Sprintf("value ->> %d AS %s", i, c.name) })
	return "SELECT " + fields + " FROM json_each(?)"
}

// SelectForLookup is Select for rows that are then looked up in a table by its
// key. notNull names one of the text columns.
//
// Its condition is always true, but PostgreSQL expects one row to pass, and so
// looks each up in the index. Expecting more, it would scan a table that is
// still small, and keep that plan as the table grows.
func (columns Columns) SelectForLookup(style driver.Lists, notNull string) string {
	return "SELECT * FROM (" + columns.Select(style) + ") AS bound WHERE " + notNull + " || '' = " + notNull
}

// SelectOne returns a query for one row whose values are bound as they are, one parameter each.
func (columns Columns) SelectOne() string {
	return "SELECT " + columns.join(func(_ int, c Column) string { return "CAST(? AS " + c.sqlType + ") AS " + c.name })
}

func (columns Columns) join(format func(int, Column) string) string {
	parts := make([]string, len(columns))
	for i, c := range columns {
		parts[i] = format(i, c)
	}
	return strings.Join(parts, ", ")
}

// OldList encodes rows for [Columns.Select]. Values are added row by row, in column order.
type OldList struct {
	arrays  bool
	width   int
	count   int
	buffers [][]byte // one for each parameter
}

// NewList returns an empty list with these columns.
func (columns Columns) NewList(style driver.Lists) *OldList {
	if style == driver.ArrayLists {
		return &OldList{arrays: true, width: len(columns), buffers: make([][]byte, len(columns))}
	}
	return &OldList{width: len(columns), buffers: make([][]byte, 1)}
}

// Expect makes room for about so many more rows, each of which is like values.
func (l *OldList) Expect(rows int, values []any) {
	sizes := make([]int, len(l.buffers))
	for i, value := range values {
		text, _ := value.(string)
		sizes[i%len(sizes)] += len(text) + len(text)/8 + 16
	}
	for i, size := range sizes {
		l.buffers[i] = slices.Grow(l.buffers[i], min(rows*size, maxExpectedBytes))
	}
}

const maxExpectedBytes = 1 << 20

// Add adds values, each a string, an int64 or nil.
func (l *OldList) Add(values ...any) {
	for _, value := range values {
		buffer := l.next()
		switch v := value.(type) {
		case string:
			*buffer = l.appendQuoted(*buffer, v)
		case int64:
			*buffer = strconv.AppendInt(*buffer, v, 10)
		case nil:
			*buffer = append(*buffer, "null"...)
		default:
			panic("sqltext: a list takes only string, int64 and nil")
		}
	}
}

// Bytes returns about how much the list will bind.
func (l *OldList) Bytes() int {
	total := 0
	for _, buffer := range l.buffers {
		total += len(buffer) + len("[[]]")
	}
	return total
}

// Args returns the list's parameters.
func (l *OldList) Args() []any {
	switch {
	case l.arrays:
		args := make([]any, len(l.buffers))
		for i, buffer := range l.buffers {
			args[i] = "{" + string(buffer) + "}"
		}
		return args
	case l.count == 0:
		return []any{"[]"}
	}
	return []any{"[[" + string(l.buffers[0]) + "]]"}
}

// next returns the buffer that takes the next value, with its separator written.
func (l *OldList) next() *[]byte {
	column := l.count % l.width
	buffer, separator := &l.buffers[0], ","
	if l.arrays {
		buffer = &l.buffers[column]
	} else if column == 0 {
		separator = "],["
	}
	if len(*buffer) > 0 {
		*buffer = append(*buffer, separator...)
	}
	l.count++
	return buffer
}

// appendQuoted escapes quotes and backslashes, as both forms need, and control characters for JSON.
func (l *OldList) appendQuoted(out []byte, text string) []byte {
	out = append(out, '"')
	start := 0
	for i := range len(text) {
		switch c := text[i]; {
		case c == '"' || c == '\\':
			out = append(append(out, text[start:i]...), '\\')
			start = i
		case c < ' ' && !l.arrays:
			out = fmt.Appendf(append(out, text[start:i]...), `\u%04x`, c)
			start = i + 1
		}
	}
	return append(append(out, text[start:]...), '"')
}
