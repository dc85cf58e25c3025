package postgres

import (
	"fmt"
	"math"
	"strconv"
	"sync/atomic"
	"unsafe"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/daybook/daybook/dialect/internal/result"
	"github.com/daybook/daybook/driver"
)

// checkArguments comes first, since a pipeline cannot be given up halfway.
func checkArguments(batch []driver.Statement) error {
	for _, s := range batch {
		if len(s.Args) > math.MaxUint16 {
			return fmt.Errorf("a statement has %d arguments; the limit is %d", len(s.Args), math.MaxUint16)
		}
		for i, arg := range s.Args {
			switch arg.(type) {
			case string, int64, []byte, nil:
			default:
				return fmt.Errorf("argument %d is a %T; use a string, an int64, a []byte or nil", i+1, arg)
			}
		}
	}
	return nil
}

// arguments is room for one statement's arguments as text, which the server reads as whatever type it expects.
type arguments struct {
	values [][]byte
	digits []byte
}

// encode returns values that must not be changed, and are valid until release.
func (a *arguments) encode(args []any) [][]byte {
	for _, arg := range args {
		var value []byte // NULL
		switch v := arg.(type) {
		case string:
			value = []byte{}
			if v != "" {
				// pgconn only copies it, and a payload can be 16 MiB.
				value = unsafe.Slice(unsafe.StringData(v), len(v))
			}
		case int64:
			start := len(a.digits)
			a.digits = strconv.AppendInt(a.digits, v, 10)
			value = a.digits[start:]
		case []byte:
			value = v
		}
		a.values = append(a.values, value)
	}
	return a.values
}

// formats sends each []byte as it is, and all else as text. It returns nil where all is text.
func formats(args []any) []int16 {
	var codes []int16
	for i, arg := range args {
		if _, isBytes := arg.([]byte); isBytes {
			if codes == nil {
				codes = make([]int16, len(args))
			}
			codes[i] = pgtype.BinaryFormatCode
		}
	}
	return codes
}

// release lets go of the caller's strings.
func (a *arguments) release() {
	clear(a.values)
	a.values, a.digits = a.values[:0], a.digits[:0]
}

func readRows(reader *pgconn.ResultReader, progress *atomic.Int64) (driver.Rows, error) {
	var rows driver.Rows
	fields := reader.FieldDescriptions()
	width := len(fields)
	if width > 0 {
		rows.Columns = make([]string, width)
		for i := range fields {
			rows.Columns[i] = fields[i].Name
		}
	}
	var values result.Builder
	for reader.NextRow() {
		progress.Add(1)
		values.AddRow(width)
		texts := reader.Values()
		for i := range min(width, len(texts)) {
			if texts[i] != nil {
				setValue(&values, i, fields[i].DataTypeOID, texts[i])
			}
		}
	}
	rows.Values = values.Rows()
	_, err := reader.Close()
	return rows, err
}

// setValue sets a column from the text that the server sent for a type.
func setValue(values *result.Builder, column int, oid uint32, text []byte) {
	switch oid {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID:
		if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			values.SetInt(column, n)
			return
		}
	case pgtype.Float4OID, pgtype.Float8OID:
		if f, err := strconv.ParseFloat(string(text), 64); err == nil {
			values.Set(column, f)
			return
		}
	case pgtype.BoolOID:
		values.Set(column, string(text) == "t")
		return
	}
	values.SetText(column, text)
}
