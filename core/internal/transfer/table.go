package transfer

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/row"
)

// maxCount keeps IDs and versions exact in a driver that returns them as float64.
const maxCount = 1<<53 - 1

// Table describes a table, and the records that stand for its rows.
type Table struct {
	// Record is the name of its records in an export.
	Record string
	// From is its name, or for one of Layout.Joins a query in parentheses.
	From string
	// Columns starts with the KeyWidth columns of its primary key, which orders its records.
	Columns  []Column
	KeyWidth int
	// Label names a record in a message. By default its key does.
	Label func(Row) string
	// Check, if set, judges a row whose columns have each passed their own check.
	Check func(Row) error
	// Audit is as Check, for Verify alone. It may read the local columns.
	Audit func(Row) error
	// Pinned says that an export reads it through a View.
	Pinned bool
	// View, if set, gives the View of a Pinned table that Layout.Pin does not
	// cover. It is called just after that, and gets the views so far.
	View func(ctx context.Context, s Store, views map[*Table]View) (View, error)
	// Counters is set if it always has one row, of integers that start at zero.
	Counters bool
	// Warning is for whoever has imported any of its records.
	Warning string
}

type kind int

const (
	textKind    kind = iota
	jsonKind         // text that is written into a record as it is
	integerKind      // a JSON number
	moneyKind        // an integer, written as a string of digits
)

// Column is a column of a table, and the field of a record that holds it.
type Column struct {
	name, field string
	kind        kind
	optional    bool
	check       func(value any) error
	derive      func(r Row, ordinal int64) any
	weight      string
}

func newColumn[T any](name, field string, kind kind, checkValue func(field string, value T) error) Column {
	c := Column{name: name, field: field, kind: kind}
	c.check = func(value any) error {
		typed, _ := value.(T)
		return checkValue(field, typed)
	}
	if c.isText() {
		c.weight = "coalesce(length(" + name + "), 0)"
	}
	return c
}

// Text returns a column of text that must pass a check.
func Text(name, field string, checkText func(field, value string) error) Column {
	return newColumn(name, field, textKind, checkText)
}

// Name returns a column of identifiers.
func Name(name, field string) Column { return Text(name, field, check.Name) }

// OneOf returns a column that holds one of a few words.
func OneOf[T ~string](name, field string, words ...T) Column {
	return Text(name, field, func(field, value string) error {
		if !slices.Contains(words, T(value)) {
			return fmt.Errorf("%s is %.40q, not one of %q", field, value, words)
		}
		return nil
	})
}

// JSON returns a column of JSON in the form that the stores keep it in.
func JSON(name, field string) Column {
	return newColumn(name, field, jsonKind, func(field, value string) error {
		text := []byte(value)
		compact, err := check.JSON(field, json.RawMessage(text))
		if err == nil && !bytes.Equal(compact, text) {
			return fmt.Errorf("%s has insignificant space, which no stored JSON has", field)
		}
		return err
	})
}

// Count returns a column of IDs, versions or counts, from least up.
func Count(name, field string, least int64) Column {
	return newColumn(name, field, integerKind, func(field string, value int64) error {
		if value < least || value > maxCount {
			return fmt.Errorf("%s is %d, not between %d and 2^53-1", field, value, least)
		}
		return nil
	})
}

// Time returns a column of Unix milliseconds.
func Time(name, field string) Column { return newColumn(name, field, integerKind, unchecked[int64]) }

// Money returns a column of micros.
func Money(name, field string) Column { return newColumn(name, field, moneyKind, check.NotNegative) }

// Local returns a column that is no part of the store's state, and so of no
// record. An import derives it from the other columns and the record's number, from 1.
func Local[T int64 | string](name string, derive func(r Row, ordinal int64) T) Column {
	c := newColumn(name, "", integerKind, unchecked[T])
	if _, ok := any(*new(T)).(string); ok {
		c.kind = textKind
	}
	c.derive = func(r Row, ordinal int64) any { return derive(r, ordinal) }
	return c
}

func unchecked[T any](string, T) error { return nil }

// Optional lets the column be NULL, and its field absent.
func (c Column) Optional() Column {
	c.optional = true
	return c
}

// WeighedBy gives an expression for the column's length that is cheaper than reading it.
func (c Column) WeighedBy(expression string) Column {
	c.weight = expression
	return c
}

func (c *Column) isText() bool  { return c.kind == textKind || c.kind == jsonKind }
func (c *Column) isLocal() bool { return c.derive != nil }

// Row holds a string, an int64 or nil for each column of a table.
type Row struct {
	table  *Table
	values []any
}

// Read takes a row from r.
func (t *Table) Read(r *row.Reader) Row {
	values := make([]any, len(t.Columns))
	for i := range t.Columns {
		switch {
		case r.Null():
		case t.Columns[i].isText():
			values[i] = r.Text()
		default:
			values[i] = r.Int()
		}
	}
	return Row{t, values}
}

func (r Row) value(column string) any {
	for i := range r.table.Columns {
		if r.table.Columns[i].name == column {
			return r.values[i]
		}
	}
	panic("transfer: " + r.table.From + " has no column " + column)
}

// Has reports whether a column is not NULL.
func (r Row) Has(column string) bool { return r.value(column) != nil }

// Text returns a column of text, or "" for NULL.
func (r Row) Text(column string) string {
	text, _ := r.value(column).(string)
	return text
}

// Int returns a column of integers, or 0 for NULL.
func (r Row) Int(column string) int64 {
	n, _ := r.value(column).(int64)
	return n
}

func (r Row) key() []any { return r.values[:r.table.KeyWidth] }

// follows reports whether r's key is greater than that of previous.
func (r Row) follows(previous Row) bool {
	for _, c := range r.table.keyColumns() {
		order := cmp.Or(cmp.Compare(r.Int(c.name), previous.Int(c.name)), strings.Compare(r.Text(c.name), previous.Text(c.name)))
		if order != 0 {
			return order > 0
		}
	}
	return false
}

// String names the row's record.
func (r Row) String() string {
	if r.table.Label != nil {
		return r.table.Label(r)
	}
	words := []string{r.table.Record}
	for _, value := range r.key() {
		if text, ok := value.(string); ok {
			words = append(words, fmt.Sprintf("%.1024q", text))
		} else {
			words = append(words, fmt.Sprint(value))
		}
	}
	return strings.Join(words, " ")
}

// problems returns every way in which the row is not one that its store could have written.
func (r Row) problems() []error {
	var problems []error
	for i, value := range r.values {
		c := &r.table.Columns[i]
		switch {
		case c.isLocal():
		case value != nil:
			if err := c.check(value); err != nil {
				problems = append(problems, err)
			}
		case !c.optional:
			problems = append(problems, fmt.Errorf("%s is missing", c.field))
		}
	}
	if problems == nil && r.table.Check != nil {
		if err := r.table.Check(r); err != nil {
			return []error{err}
		}
	}
	return problems
}
