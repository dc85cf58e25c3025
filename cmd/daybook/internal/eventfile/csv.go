package eventfile

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A title and notes above the header may take up to maxTitleLines.
const maxTitleLines = 20

var usualDelimiters = []rune{',', ';', '\t', '|'}

func parseDelimiter(text string) (rune, error) {
	switch text {
	case "":
		return 0, nil
	case "tab", `\t`:
		return '\t', nil
	}
	delimiter, size := utf8.DecodeRuneInString(text)
	if size < len(text) || strings.ContainsRune("\"\r\n\x00\ufffd", delimiter) {
		return 0, errors.New(`--delimiter must be one character, or "tab", and not a quote`)
	}
	return delimiter, nil
}

// header is a table's columns, and how its rows are written.
type header struct {
	names     []string // empty for a column without one
	delimiter rune
	spaced    bool  // a space follows each delimiter
	lastLine  int64 // of the header itself
}

func (h *header) newReader(text io.Reader) *csv.Reader {
	rows := csv.NewReader(text)
	rows.Comma, rows.TrimLeadingSpace = h.delimiter, h.spaced
	rows.FieldsPerRecord, rows.ReuseRecord = -1, true
	return rows
}

// parseHeader returns no names unless text is exactly one row.
func parseHeader(text []byte, delimiter rune) header {
	separators := bytes.Count(text, []byte(string(delimiter)))
	spaced := bytes.Count(text, []byte(string(delimiter)+" "))
	// Trimming would swallow a delimiter that is itself space, and with it an empty cell.
	h := header{delimiter: delimiter, spaced: spaced > 0 && spaced == separators && !unicode.IsSpace(delimiter)}
	rows, err := h.newReader(bytes.NewReader(text)).ReadAll()
	if err == nil && len(rows) == 1 {
		for _, name := range rows[0] {
			h.names = append(h.names, strings.TrimSpace(name))
		}
	}
	return h
}

// find returns the position of a column, or -1. Letter case counts only where it tells two columns apart.
func (h *header) find(column string) int {
	if exact := slices.Index(h.names, column); exact >= 0 {
		return exact
	}
	return slices.IndexFunc(h.names, func(name string) bool { return strings.EqualFold(name, column) })
}

func (h *header) missing(needed []rule) []rule {
	return slices.DeleteFunc(slices.Clone(needed), func(r rule) bool { return h.find(r.source) >= 0 })
}

// isBetterThan prefers the header with more of the needed columns, and then the one with more names.
func (h *header) isBetterThan(other *header, needed []rule) bool {
	lacks, otherLacks := len(h.missing(needed)), len(other.missing(needed))
	return lacks < otherLacks || lacks == otherLacks && countFilled(h.names) > countFilled(other.names)
}

func countFilled(cells []string) (filled int) {
	for _, cell := range cells {
		if strings.TrimSpace(cell) != "" {
			filled++
		}
	}
	return filled
}

// findHeader reads up to the first row that has every column that the mapping needs, with one of
// the delimiters. So neither a title nor a delimiter is guessed at. It returns io.EOF for an empty input.
func (r *Reader) findHeader(text *bufio.Reader) (header, error) {
	needed := r.mapping.needed()
	delimiters := usualDelimiters
	if r.delimiter != 0 {
		delimiters = []rune{r.delimiter}
	}
	var best header
	var top []byte   // all that has been read
	var starts []int // of the lines in top
	for len(starts) <= maxTitleLines {
		start := len(top)
		var err error
		top, err = readLine(text, top)
		if err != nil && !errors.Is(err, io.EOF) {
			return header{}, err
		}
		if len(top) == start {
			break
		}
		starts = append(starts, start)
		place := Place{Line: int64(len(starts))}
		if len(top) > maxRecordBytes {
			return header{}, place.Blame(errTooLong)
		}
		if err := checkEncoding(top[start:]); err != nil {
			return header{}, place.Blame(err)
		}
		// A name in quotes can hold a line break, so the header may have begun on an earlier line.
		for _, begin := range slices.Backward(starts) {
			for _, delimiter := range delimiters {
				h := parseHeader(top[begin:], delimiter)
				if h.isBetterThan(&best, needed) {
					best, best.lastLine, start = h, place.Line, begin
				}
			}
			if bytes.Count(top[begin:], []byte(`"`))%2 == 0 {
				break
			}
		}
		if countFilled(best.names) > 0 && len(best.missing(needed)) == 0 {
			return best, r.checkTitle(&best, top[:start])
		}
	}
	if len(bytes.TrimSpace(top)) == 0 {
		return header{}, io.EOF
	}
	return header{}, explainNoHeader(&best, needed)
}

// withLineFeeds turns carriage returns into line feeds, if text starts with lines that end in those alone.
func withLineFeeds(text *bufio.Reader) *bufio.Reader {
	_, _ = text.Peek(1) // The next read meets an error again.
	start, _ := text.Peek(text.Buffered())
	end := bytes.IndexAny(start, "\r\n")
	if end < 0 || end == len(start)-1 || start[end] == '\n' || start[end+1] == '\n' {
		return text
	}
	return bufio.NewReader(carriageReturnReader{text})
}

type carriageReturnReader struct{ io.Reader }

func (r carriageReturnReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	copy(p, bytes.ReplaceAll(p[:n], []byte("\r"), []byte("\n")))
	return n, err
}

// checkTitle refuses to pass over lines above the header that could be rows.
func (r *Reader) checkTitle(h *header, above []byte) error {
	var number int64
	for line := range bytes.Lines(above) {
		number++
		filled := countFilled(parseHeader(line, h.delimiter).names)
		if filled > 2 && filled > countFilled(h.names)/2 || filled == len(h.names) {
			return Place{Line: number}.Blame(fmt.Errorf("it looks like a row, but the header is below it, on line %d; remove what is above the header", h.lastLine))
		}
	}
	if len(bytes.TrimSpace(above)) > 0 {
		r.notes.addf("The header is on line %d. What is above it was taken for a title, and not stored.", h.lastLine)
	}
	return nil
}

func explainNoHeader(best *header, needed []rule) error {
	missing := best.missing(needed)
	if len(missing) == 0 || len(best.names) == 0 {
		return errors.New("it has no header that can be read as CSV; check its quotes, --input and --delimiter")
	}
	err := missing[0].notFound("column", best.names)
	if len(best.names) == 1 {
		err = fmt.Errorf("%w; if another character separates the columns, give it with --delimiter", err)
	}
	return Place{Line: best.lastLine}.Blame(err)
}

// columns returns a member for each, without a value.
func (h *header) columns(needed []rule) ([]member, error) {
	columns := make([]member, len(h.names))
	positions := map[string]int{}
	for i, name := range h.names {
		if name == "" {
			name = fmt.Sprint("column ", i+1)
		}
		if earlier, taken := positions[name]; taken {
			return nil, fmt.Errorf("columns %d and %d are both called %.60q; rename one", earlier+1, i+1, name)
		}
		positions[name] = i
		columns[i] = newMember(name, nil)
	}
	// The mapping looks a column up as the flag spells it.
	for _, r := range needed {
		columns[h.find(r.source)].name = r.source
	}
	return columns, nil
}

// eachRow reads CSV. It passes over empty rows, and the header where joined files repeat it.
func (r *Reader) eachRow(text *bufio.Reader, use func(record) error) error {
	text = withLineFeeds(text)
	h, err := r.findHeader(text)
	if errors.Is(err, io.EOF) {
		return nil
	}
	if err != nil {
		return err
	}
	columns, err := h.columns(r.mapping.needed())
	if err != nil {
		return Place{Line: h.lastLine}.Blame(err)
	}
	source := &meter{text: text}
	rows := h.newReader(source)
	rec := record{place: Place{Line: h.lastLine}}
	for {
		source.startRecord()
		cells, err := rows.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return h.explain(err, rec.place)
		}
		line, _ := rows.FieldPos(0)
		rec.place.Line = h.lastLine + int64(line)
		if countFilled(cells) == 0 || h.isRepeatedBy(cells) {
			continue
		}
		rec.cells, err = h.appendCells(rec.cells[:0], columns, cells)
		if err != nil {
			return rec.place.Blame(err)
		}
		if err := use(rec); err != nil {
			return err
		}
	}
}

func (h *header) isRepeatedBy(cells []string) bool {
	return slices.EqualFunc(h.names, cells, func(name, cell string) bool { return name == strings.Trim(cell, " \ufeff") })
}

// appendCells leaves out an empty cell that has no name, as spreadsheets put at the end of a row.
func (h *header) appendCells(row, columns []member, cells []string) ([]member, error) {
	tooFew := len(cells) < len(columns) && countFilled(h.names[len(cells):]) > 0
	tooMany := len(cells) > len(columns) && countFilled(cells[len(columns):]) > 0
	if tooFew || tooMany {
		return nil, fmt.Errorf("the header has %d columns, but this row has %d; a cell that holds %q needs quotes around it", len(columns), len(cells), h.delimiter)
	}
	for i, cell := range cells[:min(len(cells), len(columns))] {
		if cell == "" && h.names[i] == "" {
			continue
		}
		if !utf8.ValidString(cell) {
			return nil, fmt.Errorf("column %.60q is not valid UTF-8; save the input as UTF-8", columns[i].name)
		}
		column := columns[i]
		column.value = quote(cell)
		row = append(row, column)
	}
	return row, nil
}

// explain words an error in the row that follows the one at previous.
func (h *header) explain(err error, previous Place) error {
	if errors.Is(err, errTooLong) {
		return fmt.Errorf("the row after %v: %w, or has a quote that is never closed", previous, errTooLong)
	}
	parse, ok := errors.AsType[*csv.ParseError](err)
	if !ok {
		return err
	}
	return Place{Line: h.lastLine + int64(parse.StartLine)}.Blame(
		fmt.Errorf(`a quote is out of place or never closed; put quotes around the whole cell, and write "" for one inside it (%w)`, parse.Err))
}
