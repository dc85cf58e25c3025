package transfer

import (
	"fmt"
	"strings"

	"github.com/daybook/daybook/core/internal/sqltext"
)

// The functions here return templates for package sqltext. A key is bound column
// by column: keyArgs(args, "after", key) gives :after_0, :after_1 and {if after}.

// Selection is the SQL for the columns that [Table.Read] takes, from the table as t.
// Integers travel as text, which no driver rounds.
func (t *Table) Selection() string { return selection(t.Columns) }

func selection(columns []Column) string {
	return joinColumns(columns, ", ", func(c *Column) string {
		if c.isText() {
			return "t." + c.name
		}
		return "CAST(t." + c.name + " AS TEXT) AS " + c.name + "_text"
	})
}

// pageSQL reads the rows after a key. The database cuts the page, by a running
// total over the lengths of the rows that might be in it.
func (t *Table) pageSQL(rows int) string {
	weight := "0"
	for _, c := range t.Columns {
		if c.weight != "" {
			weight += " + " + c.weight
		}
	}
	key, after := t.keyList(), t.afterKey()
	descending := joinColumns(t.keyColumns(), ", ", func(c *Column) string { return c.name + " DESC" })
	edge := joinColumns(t.keyColumns(), ", ", func(c *Column) string { return "(SELECT " + c.name + " FROM edge)" })
	return `
		WITH candidates AS (
			SELECT ` + key + `, ` + weight + ` AS weight FROM ` + t.From + ` AS t
			WHERE ` + after + `
			ORDER BY ` + key + ` LIMIT ` + fmt.Sprint(rows) + `
		), edge AS (
			SELECT ` + key + ` FROM (
				SELECT ` + key + `, sum(weight) OVER (ORDER BY ` + key + ` ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS earlier
				FROM candidates
			) AS weighed
			WHERE coalesce(earlier, 0) < ` + fmt.Sprint(maxPageLength) + ` ORDER BY ` + descending + ` LIMIT 1
		)
		SELECT (SELECT count(*) FROM candidates) AS candidates, ` + t.Selection() + `
		FROM ` + t.From + ` AS t
		WHERE ` + after + ` AND (` + key + `) <= (` + edge + `)
		ORDER BY ` + key + ` LIMIT ` + fmt.Sprint(rows)
}

// stretchEndSQL reads the last key of the stretch after a key, or nothing if the table ends first.
func (t *Table) stretchEndSQL() string {
	return `
		SELECT ` + selection(t.keyColumns()) + ` FROM ` + t.From + ` AS t
		WHERE ` + t.afterKey() + `
		ORDER BY ` + t.keyList() + ` LIMIT 1 OFFSET ` + fmt.Sprint(stretchRows-1)
}

// stretchSQL is what {stretch} stands for in a Rule.
func (t *Table) stretchSQL() string {
	return `(SELECT * FROM ` + t.From + ` AS t WHERE ` + t.afterKey() + `{if until} AND ` + t.compareKey("<=", "until") + `{end})`
}

// insertSQL stores the list :rows. Counters have their one row already, and are
// added to rather than set, which keeps the trace of any other writer.
func (t *Table) insertSQL() string {
	if t.Counters {
		add := func(c *Column) string { return c.name + " = " + c.name + " + CAST(:" + c.name + " AS BIGINT)" }
		return `UPDATE ` + t.From + ` SET ` + joinColumns(t.counters(), ", ", add)
	}
	declared := joinColumns(t.Columns, ", ", func(c *Column) string { return c.name + " " + c.sqlType() })
	return `
		INSERT INTO ` + t.From + ` (` + columnList(t.Columns) + `)
		SELECT * FROM :rows(` + declared + `) AS imported`
}

// clearSQL is one step toward the table as it was created.
func (t *Table) clearSQL() string {
	if t.Counters {
		return `UPDATE ` + t.From + ` SET ` + joinColumns(t.counters(), ", ", func(c *Column) string { return c.name + " = 0" })
	}
	key := t.keyList()
	return `DELETE FROM ` + t.From + ` WHERE (` + key + `) IN (SELECT ` + key + ` FROM ` + t.From + ` LIMIT ` + fmt.Sprint(maxBatchRows) + `)`
}

// holdsAnythingSQL is a condition that the table is not as it was created.
func (t *Table) holdsAnythingSQL() string {
	if t.Counters {
		counted := joinColumns(t.counters(), " OR ", func(c *Column) string { return c.name + " <> 0" })
		return `EXISTS (SELECT 1 FROM ` + t.From + ` WHERE ` + counted + `)`
	}
	return `EXISTS (SELECT 1 FROM ` + t.From + `)`
}

func (t *Table) keyColumns() []Column { return t.Columns[:t.KeyWidth] }
func (t *Table) counters() []Column   { return t.Columns[t.KeyWidth:] }
func (t *Table) keyList() string      { return columnList(t.keyColumns()) }

// afterKey is a condition for the rows after the key :after, or for all if there is none.
func (t *Table) afterKey() string {
	return `{if after}` + t.compareKey(">", "after") + `{else}1 = 1{end}`
}

func (t *Table) compareKey(operator, name string) string {
	parameters := make([]string, t.KeyWidth)
	for i, c := range t.keyColumns() {
		parameters[i] = fmt.Sprintf("CAST(:%s_%d AS %s)", name, i, c.sqlType())
	}
	return "(" + t.keyList() + ") " + operator + " (" + strings.Join(parameters, ", ") + ")"
}

// keyArgs adds a key, which may be nil, to args.
func keyArgs(args sqltext.Args, name string, key []any) sqltext.Args {
	args[name] = key != nil
	for i, value := range key {
		args[fmt.Sprintf("%s_%d", name, i)] = value
	}
	return args
}

func (c *Column) sqlType() string {
	if c.isText() {
		return "TEXT"
	}
	return "BIGINT"
}

func columnList(columns []Column) string {
	return joinColumns(columns, ", ", func(c *Column) string { return c.name })
}

func joinColumns(columns []Column, separator string, format func(*Column) string) string {
	parts := make([]string, len(columns))
	for i := range columns {
		parts[i] = format(&columns[i])
	}
	return strings.Join(parts, separator)
}
