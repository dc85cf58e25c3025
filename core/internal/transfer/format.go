package transfer

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash"
	"io"
	"slices"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/schema"
)

const (
	formatName = "daybook-export"

	// An export has version 1 unless it needs a migration or a higher format of a store.
	firstVersion  = 1
	formatVersion = 2

	closingRecord = "end"

	// maxLineBytes has room for the largest JSON value and all else in its record, however that is escaped.
	maxLineBytes = check.MaxJSONBytes + 2<<20
)

// header is the first line.
type header struct {
	Format  string   `json:"format"`
	Version int64    `json:"version"`
	Stores  []string `json:"stores"`
	Records int64    `json:"records"`

	// Migrations numbers those whose tables have records here.
	Migrations []int64 `json:"migrations,omitempty"`
	// Formats gives the format number of each store whose number is above 1.
	Formats map[string]int64 `json:"formats,omitempty"`
}

// version returns the lowest version that can say what the header does.
func (h *header) version() int64 {
	if len(h.Migrations) == 0 && len(h.Formats) == 0 {
		return firstVersion
	}
	return formatVersion
}

func (h *header) needs(m *schema.Migration) bool { return slices.Contains(h.Migrations, m.Number) }

// closing is the last line. Its checksum covers all the lines before it, each with one "\n".
type closing struct {
	Record  string `json:"record"`
	Records int64  `json:"records"`
	SHA256  string `json:"sha256"`
}

// writer writes an export.
type writer struct {
	out     *bufio.Writer
	sum     hash.Hash
	closing closing // once it has been written
	line    bytes.Buffer
	encoder *json.Encoder // onto line
}

func newWriter(out io.Writer) *writer {
	w := &writer{out: bufio.NewWriterSize(out, 64<<10), sum: sha256.New()}
	w.encoder = json.NewEncoder(&w.line)
	w.encoder.SetEscapeHTML(false)
	return w
}

func (w *writer) encode(value any) {
	_ = w.encoder.Encode(value) // It is given nothing that could fail.
	w.line.Truncate(w.line.Len() - len("\n"))
}

func (w *writer) endLine() error {
	defer w.line.Reset()
	w.line.WriteByte('\n')
	w.sum.Write(w.line.Bytes())
	_, err := w.out.Write(w.line.Bytes())
	return err
}

func (w *writer) writeHeader(h header) error {
	h.Format, h.Version = formatName, h.version()
	w.encode(h)
	return w.endLine()
}

// writeRecord takes a row without problems.
func (w *writer) writeRecord(r Row) error {
	w.line.WriteString(`{"record":"` + r.table.Record + `"`)
	for i, value := range r.values {
		c := &r.table.Columns[i]
		if value == nil || c.isLocal() {
			continue
		}
		w.line.WriteString(`,"` + c.field + `":`)
		switch c.kind {
		case jsonKind:
			fmt.Fprint(&w.line, value)
		case moneyKind:
			fmt.Fprintf(&w.line, `"%d"`, value)
		default:
			w.encode(value)
		}
	}
	w.line.WriteByte('}')
	return w.endLine()
}

func (w *writer) writeClosing(records int64) error {
	w.closing = closing{closingRecord, records, hex.EncodeToString(w.sum.Sum(nil))}
	w.encode(w.closing)
	if err := w.endLine(); err != nil {
		return err
	}
	return w.out.Flush()
}
