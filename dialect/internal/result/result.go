// Package result builds the values of a [driver.Rows] from a database's own buffers.
//
// A long result spends more on allocating its values than on finding them. So
// rows and their text are allocated many at a time, and a value that repeats the
// one above it is shared.
package result

import (
	"slices"
	"strings"
)

const (
	rowsPerBlock = 128
	// A result of up to fewRows gets no blocks of text, since it would waste most of one.
	fewRows = 16

	// Text up to maxNameBytes gets small blocks of its own, since a reader may keep a name for long, and with it its block.
	maxNameBytes   = 64
	nameBlockBytes = 512
	textBlockBytes = 16 << 10
)

// Builder makes the rows of one result, in order. The zero value has none.
type Builder struct {
	rows         [][]any
	row, above   []any
	spare        []any // room for the rows to come
	names, texts strings.Builder
}

// Rows returns the rows so far.
func (b *Builder) Rows() [][]any { return b.rows }

// AddRow adds a row of NULLs, which the other methods then fill in. All rows have one width.
func (b *Builder) AddRow(width int) {
	if len(b.spare) < width {
		b.spare = make([]any, width*min(1+len(b.rows), rowsPerBlock))
	}
	b.above = b.row
	b.row = b.spare[:width:width]
	b.spare = b.spare[width:]
	if b.above == nil {
		b.above = b.row
	}
	if len(b.rows) == cap(b.rows) {
		b.rows = slices.Grow(b.rows, len(b.rows)) // Left to append, a long slice grows in much smaller steps.
	}
	b.rows = append(b.rows, b.row)
}

// Set sets a column of the newest row.
func (b *Builder) Set(column int, value any) { b.row[column] = value }

// SetInt sets a column to an int64.
func (b *Builder) SetInt(column int, n int64) {
	above := b.above[column]
	if number, is := above.(int64); is && number == n {
		b.row[column] = above
		return
	}
	b.row[column] = n
}

// SetText sets a column to a string, with a copy of raw.
func (b *Builder) SetText(column int, raw []byte) {
	above := b.above[column]
	if text, is := above.(string); is && text == string(raw) {
		b.row[column] = above
		return
	}
	b.row[column] = b.copyText(raw)
}

func (b *Builder) copyText(raw []byte) string {
	block, size := &b.texts, textBlockBytes
	if len(raw) <= maxNameBytes {
		block, size = &b.names, nameBlockBytes
	}
	if len(b.rows) <= fewRows || len(raw) > size/8 {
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
