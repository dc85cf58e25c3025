// Package row decodes result rows, whichever of the allowed forms a driver gives their values in.
package row

import (
	"errors"
	"fmt"
	"time"

	"github.com/daybook/daybook/driver"
)

// ErrUndecodable matches every error of this package.
var ErrUndecodable = errors.New("undecodable row")

// Reader takes a row's values from left to right. After a failure it gives
// zero values, so that one call to Err checks the whole row.
type Reader struct {
	values []any
	next   int
	err    error
}

// Read starts on a row.
func Read(values []any) Reader { return Reader{values: values} }

// Only starts on the one row that a statement must have returned.
func Only(rows [][]any) Reader {
	if len(rows) != 1 {
		return Reader{err: fmt.Errorf("%w: got %d rows, want 1", ErrUndecodable, len(rows))}
	}
	return Read(rows[0])
}

// All decodes every row.
func All[T any](rows [][]any, decode func(*Reader) T) ([]T, error) {
	decoded := make([]T, len(rows))
	var r Reader
	for i, values := range rows {
		r = Read(values)
		if decoded[i] = decode(&r); r.err != nil {
			return nil, r.err
		}
	}
	return decoded, nil
}

// Err returns the first failure.
func (r *Reader) Err() error { return r.err }

// Fail records that the value just taken makes no sense. It ignores nil.
func (r *Reader) Fail(err error) {
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("%w: column %d: %w", ErrUndecodable, r.next, err)
	}
}

// Null takes the next value only if it is NULL, and reports whether it did.
func (r *Reader) Null() bool {
	if r.next < len(r.values) && r.values[r.next] == nil {
		r.next++
		return true
	}
	return false
}

// Int takes an integer.
func (r *Reader) Int() int64 {
	n, err := driver.Int64(r.take())
	r.Fail(err)
	return n
}

// Index takes a position in a list of this length, which must not be empty.
func (r *Reader) Index(length int) int {
	n := r.Int()
	if n < 0 || n >= int64(length) {
		r.Fail(fmt.Errorf("%d is no position in a list of %d", n, length))
		return 0
	}
	return int(n)
}

// Text takes text.
func (r *Reader) Text() string {
	text, err := driver.Text(r.take())
	r.Fail(err)
	return text
}

// OptionalText takes text, or "" for NULL.
func (r *Reader) OptionalText() string {
	if r.Null() {
		return ""
	}
	return r.Text()
}

// Time takes Unix milliseconds, as a time in UTC.
func (r *Reader) Time() time.Time { return time.UnixMilli(r.Int()).UTC() }

func (r *Reader) take() any {
	r.next++
	if r.next > len(r.values) {
		r.Fail(errors.New("the row ends before it"))
	}
	if r.err != nil {
		return nil
	}
	return r.values[r.next-1]
}

// NullIfEmpty returns the value that binds optional text.
func NullIfEmpty(text string) any {
	if text == "" {
		return nil
	}
	return text
}
