package eventfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/daybook/daybook/internal/eventjson"
)

const jsonSpace = " \t\r\n"

// newDecoder leaves repeated names and bad text to the parser, which spares the payload.
func newDecoder(r io.Reader) *jsontext.Decoder {
	return jsontext.NewDecoder(r, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// sniffJSON reports whether text starts with an array, or with an object that its first
// line does not hold alone. It returns a reader that starts where text did.
func sniffJSON(text *bufio.Reader, namedJSON bool) (again *bufio.Reader, isStream bool) {
	var seen []byte
	for len(seen) <= maxRecordBytes {
		b, err := text.ReadByte()
		if err != nil {
			break // The next read meets it again.
		}
		seen = append(seen, b)
		if b == '{' {
			seen, _ = readLine(text, seen)
			_, err := newDecoder(bytes.NewBuffer(seen)).ReadValue()
			isStream = errors.Is(err, io.ErrUnexpectedEOF) || namedJSON && !json.Valid(seen)
			break
		}
		if !strings.ContainsRune(jsonSpace, rune(b)) {
			isStream = b == '['
			break
		}
	}
	return bufio.NewReader(io.MultiReader(bytes.NewReader(seen), text)), isStream
}

// eachLine reads JSON Lines.
func eachLine(text *bufio.Reader, use func(record) error) error {
	var line []byte
	for place := (Place{Line: 1}); ; place.Line++ {
		var err error
		line, err = readLine(text, line[:0])
		atEnd := errors.Is(err, io.EOF)
		if err != nil && !atEnd {
			return err
		}
		if len(line) > maxRecordBytes {
			return place.Blame(errTooLong)
		}
		// Files joined with cat have a byte order mark at each seam.
		content := bytes.TrimRight(bytes.TrimPrefix(line, []byte("\ufeff")), jsonSpace)
		if len(content) > 0 {
			if err := use(record{place: place, object: content}); err != nil {
				return err
			}
		}
		if atEnd {
			return nil
		}
	}
}

// eachValue reads objects that follow each other, or are the items of arrays.
func eachValue(text io.Reader, use func(record) error) error {
	source := &meter{text: text}
	decoder := newDecoder(source)
	var items int64
	for {
		source.startRecord()
		kind := decoder.PeekKind()
		inArray := decoder.StackDepth() > 0
		if kind == '[' && !inArray || kind == ']' && inArray {
			if _, err := decoder.ReadToken(); err != nil {
				return explainStreamError(err, decoder, source)
			}
			continue
		}
		value, err := decoder.ReadValue()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return explainStreamError(err, decoder, source)
		}
		place := Place{Line: currentLine(decoder, source) - countLines(value)}
		if inArray {
			items++
			place.Item = items
		}
		if err := use(record{place: place, object: value}); err != nil {
			return err
		}
	}
}

// currentLine is the line on which the last value ended.
func currentLine(decoder *jsontext.Decoder, source *meter) int64 {
	return 1 + source.newlines - countLines(decoder.UnreadBuffer())
}

func explainStreamError(err error, decoder *jsontext.Decoder, source *meter) error {
	unread := decoder.UnreadBuffer()
	lineAt := func(offset int) Place {
		return Place{Line: currentLine(decoder, source) + countLines(unread[:min(max(offset, 0), len(unread))])}
	}
	start := lineAt(len(unread) - len(bytes.TrimLeft(unread, jsonSpace+",")))
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, errTooLong):
		return start.Blame(errTooLong)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return start.Blame(errors.New("the JSON is cut short"))
	case !isSyntax:
		return err
	}
	fault := lineAt(int(syntax.ByteOffset - decoder.InputOffset()))
	if err := checkEncoding(bytes.ToValidUTF8(unread, nil)); err != nil {
		return fault.Blame(err)
	}
	if fault.Line <= start.Line {
		return fault.Blame(fmt.Errorf("invalid JSON: %w", syntax.Err))
	}
	return start.Blame(fmt.Errorf("the JSON that starts here is cut short, or invalid on %v: %w", fault, syntax.Err))
}

func checkIsObject(text []byte) error {
	if err := checkEncoding(text); err != nil {
		return err
	}
	start := bytes.TrimLeft(text, jsonSpace)
	switch {
	case bytes.HasPrefix(start, []byte(`{"format":"daybook-export"`)):
		return errors.New("it begins an export, which daybook import reads")
	case bytes.HasPrefix(start, []byte("[")):
		return fmt.Errorf("it begins %.20q, and is not a JSON object; for one array of objects, give --input json", start)
	case !bytes.HasPrefix(start, []byte("{")):
		return fmt.Errorf("it begins %.20q, and is not a JSON object; for CSV, give --input csv", start)
	}
	return nil
}

func checkNothingFollows(rest []byte) error {
	if len(rest) > 0 {
		return fmt.Errorf("%.20q follows the event; write one event on each line, ended by LF or CRLF, or give --input json", bytes.TrimLeft(rest, jsonSpace))
	}
	return nil
}

func explainCutShort(err error) error {
	return fmt.Errorf("%w; each event must be whole, on one line, unless --input json is given", err)
}

// member is a name and value of a JSON object, or a column and cell of a row.
type member struct {
	name   string
	quoted []byte // the name as JSON
	value  jsontext.Value
}

// membersOf returns an object's members, in order. They are slices of object.
func membersOf(object []byte) ([]member, error) {
	decoder := newDecoder(bytes.NewBuffer(object))
	next := func() ([]byte, error) {
		value, err := decoder.ReadValue()
		end := int(decoder.InputOffset())
		return object[end-len(value) : end], eventjson.ExplainSyntax(object, err)
	}
	if _, err := decoder.ReadToken(); err != nil {
		return nil, eventjson.ExplainSyntax(object, err)
	}
	var members []member
	for decoder.PeekKind() != '}' {
		quoted, err := next()
		if err != nil {
			return nil, err
		}
		value, err := next()
		if err != nil {
			return nil, err
		}
		members = append(members, member{name: textOf(quoted), quoted: quoted, value: value})
	}
	if _, err := decoder.ReadToken(); err != nil {
		return nil, eventjson.ExplainSyntax(object, err)
	}
	return members, checkNothingFollows(object[decoder.InputOffset():])
}

// appendObject is the reverse of membersOf.
func appendObject(text []byte, members []member) []byte {
	text = append(text, '{')
	for i, m := range members {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(text, m.quoted...)
		text = append(text, ':')
		text = append(text, m.value...)
	}
	return append(text, '}')
}

func newMember(name string, value jsontext.Value) member {
	return member{name: name, quoted: quote(name), value: value}
}

// quote takes valid UTF-8.
func quote(text string) jsontext.Value {
	quoted, _ := jsontext.AppendQuote(make([]byte, 0, len(text)+2), text)
	return quoted
}

// textOf returns a JSON string's text. It is for looking at, not for storing: half a surrogate pair becomes U+FFFD.
func textOf(quoted jsontext.Value) string {
	text, _ := jsontext.AppendUnquote(nil, quoted)
	return string(text)
}
