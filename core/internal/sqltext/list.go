package sqltext

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/daybook/daybook/driver"
)

// List is rows that are bound to a statement and read there as a table, in no
// promised order. A statement binds only the columns that it names, and the
// first of those must never be NULL. Text must not hold a NUL.
//
// Several rows are encoded as text, which may take six times their size, so a
// caller bounds their total. One row is bound as it is, so any value fits.
type List struct {
	names  []string
	values []any // row after row
}

// column is a column of a list as a template declares it.
type column struct{ name, sqlType string }

// NewList returns an empty list with these columns.
func NewList(columns ...string) *List { return &List{names: columns} }

// ListOf returns a list of one column.
func ListOf[T string | int64](column string, values []T) *List {
	l := NewList(column)
	l.Grow(len(values))
	for _, value := range values {
		l.Add(value)
	}
	return l
}

// Grow makes room for so many more rows.
func (l *List) Grow(rows int) { l.values = slices.Grow(l.values, rows*len(l.names)) }

// Add adds a row, with one value for each column, of the types that [Args] takes.
func (l *List) Add(row ...any) {
	if len(row) != len(l.names) {
		panic(fmt.Sprintf("sqltext: %d values for the columns %v", len(row), l.names))
	}
	for _, value := range row {
		l.values = append(l.values, driverValue(value))
	}
}

// Len returns the number of rows.
func (l *List) Len() int { return len(l.values) / len(l.names) }

// position returns where a column is in each row.
func (l *List) position(name string) int {
	position := slices.Index(l.names, name)
	if position < 0 {
		panic(fmt.Sprintf("sqltext: no column %s among %v", name, l.names))
	}
	return position
}

// Encoded returns a list of one column as the dialect binds it, for the SQL that a Dialect itself supplies.
func (l *List) Encoded(style driver.Lists) string {
	if style == driver.ArrayLists {
		return l.encodeArray(0)
	}
	return l.encodeJSON([]int{0})
}

// driverValue returns an argument as one of the types that every Conn takes.
func driverValue(arg any) any {
	switch v := arg.(type) {
	case string, int64, nil:
		return arg
	case int:
		return int64(v)
	case bool:
		if v {
			return int64(1)
		}
		return int64(0)
	}
	panic(fmt.Sprintf("sqltext: cannot bind a %T", arg))
}

// writeList writes the subquery that reads a list. appendValues binds its placeholders.
func (w *writer) writeList(n node) {
	oneRow := w.chosen(choice{name: n.text, oneRow: true})
	arrays := w.dialect.Lists == driver.ArrayLists

	fields := make([]string, len(n.columns))
	for i, c := range n.columns {
		parameter := w.placeholder(n.text + "." + c.name)
		switch {
		case oneRow:
			fields[i] = fmt.Sprintf("CAST(%s AS %s) AS %s", parameter, c.sqlType, c.name)
		case arrays:
			// In the select list the arrays advance in step, without the tuple store that each would get in FROM.
			fields[i] = fmt.Sprintf("unnest(CAST(%s AS %s[])) AS %s", parameter, c.sqlType, c.name)
		default:
			fields[i] = fmt.Sprintf("value ->> %d AS %s", i, c.name)
		}
	}
	query := "SELECT " + strings.Join(fields, ", ")

	switch {
	case oneRow && arrays:
		// The limit hides the values from PostgreSQL's planner, which then settles on one plan for all calls.
		query += " LIMIT 1"
	case arrays:
		query = "SELECT * FROM (" + query + ") AS bound WHERE " + rareButTrue(n.columns[0])
	case !oneRow:
		query += " FROM json_each(" + w.placeholder(n.text) + ")"
	}
	w.sql.WriteString("(" + query + ")")
}

// rareButTrue returns a condition that every row meets, but that PostgreSQL
// expects only one to. It therefore looks each row up by an index. Expecting
// more, it would scan a table that is still small, and keep that plan as the table grows.
func rareButTrue(c column) string {
	if c.sqlType == "TEXT" {
		return c.name + " || '' = " + c.name
	}
	return c.name + " + 0 = " + c.name
}

// appendValues appends what fills the placeholders of writeList.
func (l *List) appendValues(values []any, columns []column, style driver.Lists) []any {
	positions := make([]int, len(columns))
	for i, c := range columns {
		positions[i] = l.position(c.name)
	}
	switch {
	case l.Len() == 1:
		for _, position := range positions {
			values = append(values, l.values[position])
		}
	case style == driver.ArrayLists:
		for _, position := range positions {
			values = append(values, l.encodeArray(position))
		}
	default:
		values = append(values, l.encodeJSON(positions))
	}
	return values
}

// encodeArray returns one column as a PostgreSQL array literal.
func (l *List) encodeArray(position int) string {
	var out strings.Builder
	out.Grow(l.likelySize(position))
	out.WriteByte('{')
	for i := position; i < len(l.values); i += len(l.names) {
		if i > position {
			out.WriteByte(',')
		}
		writeValue(&out, l.values[i], driver.ArrayLists)
	}
	out.WriteByte('}')
	return out.String()
}

// encodeJSON returns some columns as a JSON array, with an array for each row.
func (l *List) encodeJSON(positions []int) string {
	var out strings.Builder
	out.Grow(l.likelySize(positions...))
	out.WriteByte('[')
	for start := 0; start < len(l.values); start += len(l.names) {
		if start > 0 {
			out.WriteByte(',')
		}
		out.WriteByte('[')
		for i, position := range positions {
			if i > 0 {
				out.WriteByte(',')
			}
			writeValue(&out, l.values[start+position], driver.JSONLists)
		}
		out.WriteByte(']')
	}
	out.WriteByte(']')
	return out.String()
}

// likelySize leaves room for punctuation, and for as many quotes as JSON tends to hold.
func (l *List) likelySize(positions ...int) (size int) {
	for start := 0; start < len(l.values); start += len(l.names) {
		for _, position := range positions {
			text, _ := l.values[start+position].(string)
			size += len(text) + len(text)/4 + 16
		}
	}
	return size
}

func writeValue(out *strings.Builder, value any, style driver.Lists) {
	switch v := value.(type) {
	case string:
		writeQuoted(out, v, style)
	case int64:
		var digits [20]byte
		out.Write(strconv.AppendInt(digits[:0], v, 10))
	default:
		out.WriteString("null")
	}
}

// writeQuoted escapes quotes and backslashes, as both styles need, and control characters for JSON.
func writeQuoted(out *strings.Builder, text string, style driver.Lists) {
	out.WriteByte('"')
	start := 0
	for i := range len(text) {
		c := text[i]
		switch {
		case c == '"' || c == '\\':
			out.WriteString(text[start:i])
			out.WriteByte('\\')
			start = i
		case c < ' ' && style == driver.JSONLists:
			out.WriteString(text[start:i])
			fmt.Fprintf(out, `\u%04x`, c)
			start = i + 1
		}
	}
	out.WriteString(text[start:])
	out.WriteByte('"')
}
