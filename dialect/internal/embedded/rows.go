package embedded

import (
	"slices"

	"github.com/ncruces/go-sqlite3"

	"github.com/daybook/daybook/dialect/internal/result"
	"github.com/daybook/daybook/driver"
)

// query reads the whole result, so that no cursor stays open to block a writer.
func (s *statement) query() (driver.Rows, error) {
	more := s.Step()
	rows := driver.Rows{Columns: s.columnNames()}
	var values result.Builder
	for more {
		s.readRow(&values, len(rows.Columns))
		more = s.Err() == nil && s.Step()
	}
	rows.Values = values.Rows()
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

// readRow copies the current row out of the engine.
func (s *statement) readRow(values *result.Builder, width int) {
	values.AddRow(width)
	for i := range width {
		value := s.ColumnValue(i)
		switch value.Type() {
		case sqlite3.INTEGER:
			values.SetInt(i, value.Int64())
		case sqlite3.TEXT:
			values.SetText(i, value.RawText())
		case sqlite3.FLOAT:
			values.Set(i, value.Float())
		case sqlite3.BLOB:
			values.Set(i, s.ColumnBlob(i, []byte{}))
		case sqlite3.NULL:
		}
	}
}
