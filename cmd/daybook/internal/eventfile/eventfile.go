// Package eventfile reads the input of "daybook append": events in Daybook's own
// JSON, or the records of another system in JSON or CSV. Its errors name the
// command's flags.
//
// A file goes through three steps, a record at a time and in bounded memory:
//
//  1. It is cut into records: JSON objects (json.go) or rows (csv.go).
//  2. Under --map or --set, and always for CSV, each record is rewritten as an event
//     in Daybook's own JSON (mapping.go).
//  3. That JSON is parsed, and under --keep-times so is its time (times.go).
//
// Nothing is guessed where a wrong guess would store a wrong value. Such input is
// refused, with the flag that settles it.
package eventfile

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/internal/eventjson"
)

// The values of Options.Format.
const (
	JSONLines = "jsonl"
	JSON      = "json" // an array of objects, or objects one after another
	CSV       = "csv"
)

// maxRecordBytes has room for the largest payload and the rest of its event.
const maxRecordBytes = 17 << 20

var errTooLong = fmt.Errorf("it is longer than the limit of %d MiB", maxRecordBytes>>20)

// Options are the command's flags. The zero value reads Daybook's own events.
type Options struct {
	Format    string // default: from the file's name, and then from its first line
	Delimiter string // default: from the header

	Map, Set []string // FIELD=COLUMN and FIELD=VALUE

	KeepTimes  bool
	TimeZone   string // of times that have none
	TimeFormat string // one of TimeFormats
}

// Place is where a record is in the input.
type Place struct {
	Line int64 // its first, from 1
	Item int64 // in a JSON array, from 1; otherwise 0
}

func (p Place) String() string {
	if p.Item > 0 {
		return fmt.Sprintf("item %d (line %d)", p.Item, p.Line)
	}
	return fmt.Sprint("line ", p.Line)
}

// Blame puts the place before an error.
func (p Place) Blame(err error) error { return fmt.Errorf("%v: %w", p, err) }

// Event is an event of the input. Whether a log would take it has not been checked.
type Event struct {
	events.Input
	Place Place
	Size  int64 // of its JSON
}

// Reader reads one input, as often as it is given it, but not concurrently.
type Reader struct {
	format    string // empty if the first line decides between the two kinds of JSON
	namedJSON bool   // the file's name ends in .json
	delimiter rune   // 0 if the header decides
	mapping   *mapping
	times     *timeParser // nil unless times are kept
	notes     notes
}

// NewReader checks the options. name is the file's, or empty.
func NewReader(name string, opts Options) (*Reader, error) {
	extension := filepath.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz"))
	r := &Reader{format: opts.Format, namedJSON: extension == ".json"}
	if r.format == "" && (extension == ".csv" || extension == ".tsv" || opts.Delimiter != "") {
		r.format = CSV
	}
	if opts.Delimiter != "" && r.format != CSV {
		return nil, errors.New("--delimiter is for CSV")
	}
	var err error
	r.delimiter, err = parseDelimiter(opts.Delimiter)
	if err != nil {
		return nil, err
	}

	m, err := newMapping(opts, &r.notes)
	if err != nil {
		return nil, err
	}
	if r.format == CSV || len(opts.Map)+len(opts.Set) > 0 {
		r.mapping = m
	}
	switch {
	case m.keepsTimes:
		r.times, err = newTimeParser(opts.TimeZone, opts.TimeFormat)
	case opts.TimeZone != "" || opts.TimeFormat != "":
		err = errors.New("--time-zone and --time-format need --keep-times")
	}
	return r, err
}

// Notes returns what the user should know about how the input was read, as sentences.
func (r *Reader) Notes() []string { return r.notes.texts }

// notes keeps the first note of each format.
type notes struct{ formats, texts []string }

func (n *notes) addf(format string, args ...any) {
	if slices.Contains(n.formats, format) {
		return
	}
	n.formats = append(n.formats, format)
	n.texts = append(n.texts, fmt.Sprintf(format, args...))
}

// record is one object or row. It is valid until the next is read.
type record struct {
	place  Place
	object []byte   // JSON, or else nil
	cells  []member // a row's, as JSON strings
}

// Events yields the events in raw. The first error ends it. It waits for no more of raw than the next event needs.
func (r *Reader) Events(raw io.Reader) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		parser := eventjson.Parser{Strict: true}
		err := r.eachRecord(raw, func(rec record) error {
			e, err := r.event(&parser, rec)
			if err != nil {
				return rec.place.Blame(err)
			}
			if !yield(e, nil) {
				return errStopped
			}
			return nil
		})
		if err == nil && r.mapping != nil {
			err = r.mapping.checkAllFound()
		}
		if err != nil && !errors.Is(err, errStopped) {
			yield(Event{}, err)
		}
	}
}

var errStopped = errors.New("no more events are wanted")

func (r *Reader) eachRecord(raw io.Reader, use func(record) error) error {
	text, err := asText(raw)
	if err != nil {
		return err
	}
	switch r.format {
	case CSV:
		return r.eachRow(text, use)
	case JSON:
		return eachValue(text, use)
	case JSONLines:
		return eachLine(text, use)
	}
	text, isStream := sniffJSON(text, r.namedJSON)
	if isStream {
		return eachValue(text, use)
	}
	return eachLine(text, use)
}

func (r *Reader) event(parser *eventjson.Parser, rec record) (Event, error) {
	text := rec.object
	if text != nil {
		if err := checkIsObject(text); err != nil {
			return Event{}, err
		}
	}
	if r.mapping != nil {
		var err error
		text, err = r.mapping.rewrite(rec)
		if err != nil {
			return Event{}, err
		}
	}
	parsed, rest, err := parser.Parse(text)
	if err != nil {
		return Event{}, r.explain(err, text)
	}
	if err := checkNothingFollows(rest); err != nil {
		return Event{}, err
	}
	e := Event{Place: rec.place, Size: int64(len(text)), Input: events.Input{
		AssetType: parsed.AssetType, AssetID: parsed.AssetID, Type: parsed.Type, Data: parsed.Data, Actor: events.Actor(parsed.Actor),
		ExpectedVersion: parsed.ExpectedVersion, IdempotencyKey: parsed.IdempotencyKey, Metadata: parsed.Metadata,
	}}
	if r.times == nil {
		if parsed.HasPosition || parsed.CreatedAt != nil {
			r.notes.addf("The input's eventId, eventVersion and createdAt were assigned afresh. To keep them, use export and import; --keep-times keeps createdAt.")
		}
		return e, nil
	}
	if parsed.HasPosition {
		r.notes.addf("The input's eventId and eventVersion were assigned afresh. To keep them, use export and import.")
	}
	at, occursTwice, err := r.times.parseJSON(parsed.CreatedAt)
	if occursTwice {
		r.notes.addf("Some times occur twice in %v, as the clocks go back, and were taken as the earlier. The first is at %v.", r.times.zone, rec.place)
	}
	e.At = at
	return e, err
}

// explain adds to the parser's error what to do about it.
func (r *Reader) explain(err error, text []byte) error {
	switch {
	case errors.Is(err, eventjson.ErrCutShort):
		return explainCutShort(err)
	case r.mapping == nil && !bytes.Contains(text, []byte(`"eventData"`)):
		return fmt.Errorf("%w; for another system's records, give --map and --set", err)
	}
	return err
}

// asText unpacks gzip, drops a byte order mark, and reads UTF-16 as UTF-8. Other bytes pass unchanged, valid or not.
func asText(raw io.Reader) (*bufio.Reader, error) {
	// No event is shorter than this, so waiting for it holds none back.
	const magicBytes = 16
	buffered := bufio.NewReader(raw)
	start, _ := buffered.Peek(magicBytes) // The next read meets the error again.
	var unpacked io.Reader = buffered
	if bytes.HasPrefix(start, []byte(gzipMagic)) {
		archive, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, fmt.Errorf("unpacking it: %w", err)
		}
		unpacked = gzipReader{archive}
	} else if err := CheckNotPacked(start, "append"); err != nil {
		return nil, err
	}
	return bufio.NewReader(transform.NewReader(unpacked, unicode.BOMOverride(transform.Nop))), nil
}

// gzipReader keeps the end of a damaged archive from passing for the end of a record.
type gzipReader struct{ *gzip.Reader }

func (r gzipReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the gzip data is cut short")
	}
	return n, err
}

const gzipMagic = "\x1f\x8b"

// CheckNotPacked names a file that is not text, by its first bytes, and says how command can read it.
func CheckNotPacked(start []byte, command string) error {
	for _, format := range []struct{ magic, name, unpack string }{
		{gzipMagic, "gzip", "gzip -dc"},
		{"\x28\xb5\x2f\xfd", "zstd", "zstd -dc"},
		{"\xfd7zXZ", "xz", "xz -dc"},
		{"BZh9", "bzip2", "bzip2 -dc"},
	} {
		if bytes.HasPrefix(start, []byte(format.magic)) {
			return fmt.Errorf("it is compressed with %s; unpack it: %s FILE | daybook %s", format.name, format.unpack, command)
		}
	}
	switch {
	case bytes.HasPrefix(start, []byte("PK\x03\x04")):
		return errors.New("it is a zip archive or a spreadsheet; unpack it, or save it as CSV")
	case bytes.HasPrefix(start, []byte("SQLite format 3")):
		return errors.New("it is a SQLite database; to copy one: daybook export --db FILE | daybook import --db URL")
	}
	return nil
}

func checkEncoding(text []byte) error {
	switch {
	case bytes.IndexByte(text, 0) >= 0:
		return errors.New("it holds a NUL byte; the input must be UTF-8, or UTF-16 with a byte order mark")
	case !utf8.Valid(text):
		return errors.New("it is not valid UTF-8; save the input as UTF-8")
	}
	return nil
}

// readLine appends the next line to text, but stops once that passes maxRecordBytes.
func readLine(r *bufio.Reader, text []byte) ([]byte, error) {
	for len(text) <= maxRecordBytes {
		part, err := r.ReadSlice('\n')
		text = append(text, part...)
		if !errors.Is(err, bufio.ErrBufferFull) {
			return text, err
		}
	}
	return text, nil
}

// meter feeds a decoder that would hold a record of any length. It fails once
// more than a record's worth has been read since startRecord, and counts lines.
type meter struct {
	text     io.Reader
	inRecord int
	newlines int64
}

func (m *meter) startRecord() { m.inRecord = 0 }

func (m *meter) Read(p []byte) (int, error) {
	// Small reads keep the decoder from getting far ahead of the record that it is on.
	const most = 4 << 10
	if m.inRecord > maxRecordBytes {
		return 0, errTooLong
	}
	n, err := m.text.Read(p[:min(len(p), most)])
	m.inRecord += n
	m.newlines += countLines(p[:n])
	return n, err
}

func countLines(text []byte) int64 { return int64(bytes.Count(text, []byte("\n"))) }
