package transfer

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"maps"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/daybook/daybook/core/internal/schema"
	"github.com/daybook/daybook/driver"
)

// reader reads an export, and checks all that can be checked without a database.
type reader struct {
	lines *bufio.Scanner
	sum   hash.Hash

	closing closing // once it has been read and checked

	line int // the number of the last one read

	dialect  *driver.Dialect // of the target
	header   header
	tables   []*Table // the one being read, and those that may follow
	previous Row
	ordinal  int64 // of previous, within its table
	records  int64
}

// newReader reads the header.
func newReader(in io.Reader, layouts []*Layout, dialect *driver.Dialect) (*reader, error) {
	lines := bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, 64<<10), maxLineBytes)
	// The search for a line's end goes on from where it stopped, so a long line costs no more than its length.
	searched := 0
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	})
	r := &reader{lines: lines, sum: sha256.New(), dialect: dialect}
	return r, r.readHeader(layouts)
}

func (r *reader) invalid(format string, args ...any) error {
	return fmt.Errorf("%w: line %d: %w", ErrInvalidExport, r.line, fmt.Errorf(format, args...))
}

// nextLine returns the next line that is not blank, without the space around it, or io.EOF.
func (r *reader) nextLine() ([]byte, error) {
	// After a failed read, a Scanner still hands out the part of a line that it has.
	for r.lines.Scan() && r.lines.Err() == nil {
		r.line++
		line := bytes.TrimSpace(r.lines.Bytes())
		if len(line) > 0 {
			return line, nil
		}
	}
	err := r.lines.Err()
	switch {
	case errors.Is(err, bufio.ErrTooLong):
		r.line++
		return nil, r.invalid("it is longer than %d MiB, which no record is", maxLineBytes>>20)
	case err != nil:
		return nil, fmt.Errorf("reading the export: %w", err)
	}
	return nil, io.EOF
}

func (r *reader) addToSum(line []byte) {
	r.sum.Write(line)
	r.sum.Write([]byte{'\n'})
}

// readHeader reads the first line, and expects the records of the stores that it names.
func (r *reader) readHeader(layouts []*Layout) error {
	line, err := r.nextLine()
	if err == io.EOF { //nolint:errorlint // A wrapped EOF is the failure of a read.
		return fmt.Errorf("%w: the input is empty", ErrInvalidExport)
	}
	if err != nil {
		return err
	}
	r.addToSum(line)
	// A later format may have changed the other fields.
	h := &r.header
	err = json.Unmarshal(line, h)
	switch {
	case h.Format != formatName:
		return r.invalid(`this is not a Daybook export, whose first line starts with {"format":%q`, formatName)
	case h.Version > formatVersion:
		return fmt.Errorf("%w: the export has format %d, and this version knows format %d", schema.ErrNewerFormat, h.Version, formatVersion)
	case err == nil && h.Version > h.version():
		return fmt.Errorf("%w: the export has format %d, for a reason that this version does not know", schema.ErrNewerFormat, h.Version)
	case err != nil || h.Version != h.version() || h.Records < 0:
		return r.invalid("the header is damaged")
	}
	for _, name := range h.Stores {
		if !slices.ContainsFunc(layouts, func(l *Layout) bool { return l.Name == name }) {
			return r.invalid("it holds the store %.40q, which is not among those to import", name)
		}
	}
	for _, l := range layouts {
		if slices.Contains(h.Stores, l.Name) {
			r.tables = append(r.tables, l.with(h.needs).Tables...)
		}
	}
	return r.checkNeeds(layouts)
}

// checkNeeds refuses an export with migrations or formats that this code does not know.
func (r *reader) checkNeeds(layouts []*Layout) error {
	unknown := slices.Clone(r.header.Migrations)
	formats := maps.Clone(r.header.Formats)
	for _, l := range layouts {
		if !slices.Contains(r.header.Stores, l.Name) {
			continue
		}
		for _, a := range l.additions {
			unknown = slices.DeleteFunc(unknown, func(number int64) bool { return number == a.Migration.Number })
		}
		if formats[l.Name] > l.Schema.Format {
			return fmt.Errorf("%w: the export's %s has format %d, and this version knows format %d", schema.ErrNewerFormat, l.Title, formats[l.Name], l.Schema.Format)
		}
		if formats[l.Name] > 1 {
			delete(formats, l.Name)
		}
	}
	switch {
	case len(unknown) > 0:
		return fmt.Errorf("%w: the export has records of migration %d, which this version does not know", schema.ErrNewerFormat, unknown[0])
	case len(formats) > 0:
		return r.invalid("the header is damaged")
	}
	return nil
}

// next returns the next record. It reports false only at the end of an export that is whole.
func (r *reader) next() (Row, bool, error) {
	line, err := r.nextLine()
	if err == io.EOF { //nolint:errorlint // As above.
		return Row{}, false, r.invalid("it ends here without its closing line: it was cut short, or the export failed")
	}
	if err != nil {
		return Row{}, false, err
	}
	// encoding/json would replace such bytes without a word.
	if !utf8.Valid(line) {
		return Row{}, false, r.invalid("it is not valid UTF-8, so the file was cut short or altered")
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(line, &fields); err != nil {
		return Row{}, false, r.invalid("it is not a JSON object, so the file was cut short or altered: %w", err)
	}
	record, _ := decodeText(fields["record"])
	if record == closingRecord {
		return Row{}, false, r.readClosing(line)
	}
	delete(fields, "record")
	r.addToSum(line)
	decoded, err := r.decodeRecord(record, fields)
	if err != nil {
		return Row{}, false, r.invalid("%w", err)
	}
	if err := admit(r.dialect, decoded); err != nil {
		return Row{}, false, fmt.Errorf("line %d: %w", r.line, err)
	}
	r.previous = decoded
	r.records++
	return decoded, true, nil
}

func (r *reader) decodeRecord(record string, fields map[string]json.RawMessage) (Row, error) {
	place := slices.IndexFunc(r.tables, func(t *Table) bool { return t.Record == record })
	if place < 0 {
		return Row{}, fmt.Errorf("a record of the kind %.40q is unknown, or out of order", record)
	}
	r.tables = r.tables[place:]
	t := r.tables[0]
	if t != r.previous.table {
		r.ordinal = 0
	}
	r.ordinal++

	decoded := Row{t, make([]any, len(t.Columns))}
	for i := range t.Columns {
		c := &t.Columns[i]
		raw, found := fields[c.field]
		if !found || c.isLocal() {
			continue
		}
		delete(fields, c.field)
		value, err := c.decode(raw)
		if err != nil {
			return Row{}, err
		}
		decoded.values[i] = value
	}
	if len(fields) > 0 {
		return Row{}, fmt.Errorf("%s records have no field %.40q", record, slices.Min(slices.Collect(maps.Keys(fields))))
	}
	problems := decoded.problems()
	if problems != nil {
		return Row{}, problems[0]
	}
	for i := range t.Columns {
		c := &t.Columns[i]
		if c.isLocal() {
			decoded.values[i] = c.derive(decoded, r.ordinal)
		}
	}
	if r.ordinal > 1 && (t.Counters || !decoded.follows(r.previous)) {
		return Row{}, fmt.Errorf("%v is repeated, or out of order", decoded)
	}
	return decoded, nil
}

func (c *Column) decode(raw json.RawMessage) (any, error) {
	var want string
	switch c.kind {
	case jsonKind:
		return string(raw), nil
	case textKind:
		if text, ok := decodeText(raw); ok {
			return text, nil
		}
		want = "a string of valid Unicode"
	case integerKind:
		if n, err := strconv.ParseInt(string(raw), 10, 64); err == nil {
			return n, nil
		}
		want = "a 64-bit integer"
	case moneyKind:
		text, _ := decodeText(raw)
		if n, err := strconv.ParseUint(text, 10, 63); err == nil {
			return int64(n), nil
		}
		want = "a string of digits, up to 2^63-1"
	}
	return nil, fmt.Errorf("%s is not %s", c.field, want)
}

// decodeText takes valid JSON, or nothing.
func decodeText(raw json.RawMessage) (text string, ok bool) {
	if len(raw) == 0 || raw[0] != '"' {
		return "", false
	}
	if bytes.IndexByte(raw, '\\') < 0 {
		return string(raw[1 : len(raw)-1]), true
	}
	// encoding/json would turn half a surrogate pair into U+FFFD.
	unquoted, err := jsontext.AppendUnquote(nil, raw)
	return string(unquoted), err == nil
}

func (r *reader) readClosing(line []byte) error {
	var c closing
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&c)
	switch {
	case err != nil:
		return r.invalid("the closing line is damaged: %w", err)
	case c.Records != r.records || r.header.Records != r.records:
		return r.invalid("the file was altered: it has %d records, but starts with a count of %d and ends with one of %d", r.records, r.header.Records, c.Records)
	case c.SHA256 != hex.EncodeToString(r.sum.Sum(nil)):
		return r.invalid("the file was altered: its checksum does not match its content")
	}
	r.closing = c
	_, err = r.nextLine()
	if err == io.EOF { //nolint:errorlint // As above.
		return nil
	}
	return cmp.Or(err, r.invalid("something follows the closing line"))
}
