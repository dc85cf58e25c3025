// Package check holds the input rules that both stores share. Its errors name
// the field; each store adds its own ErrInvalidInput.
package check

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// The limits on input.
const (
	MaxNameBytes = 1024
	MaxTextBytes = 64 << 10
	MaxJSONBytes = 16 << 20
	MaxJSONDepth = 500
)

// Name checks an identifier: 1 to MaxNameBytes of UTF-8 without NUL.
func Name(field, value string) error {
	if value == "" {
		return fmt.Errorf("%s is empty", field)
	}
	return OptionalName(field, value)
}

// OptionalName checks an identifier that may be empty.
func OptionalName(field, value string) error { return Text(field, value, MaxNameBytes) }

// Text checks for at most limit bytes of UTF-8 without NUL.
func Text(field, value string, limit int) error {
	switch {
	case len(value) > limit:
		return Size(field, len(value), limit)
	case !utf8.ValidString(value):
		return fmt.Errorf("%s is not valid UTF-8", field)
	case strings.IndexByte(value, 0) >= 0:
		return fmt.Errorf("%s holds a NUL", field)
	}
	return nil
}

// Size checks a length in bytes. A limit of 0 is none.
func Size(field string, size, limit int) error {
	if limit > 0 && size > limit {
		return fmt.Errorf("%s has %d bytes; the limit is %d", field, size, limit)
	}
	return nil
}

// NotNegative checks a version, ID or count.
func NotNegative(field string, value int64) error {
	if value < 0 {
		return fmt.Errorf("%s is negative (%d)", field, value)
	}
	return nil
}

// JSON returns value as compact JSON in memory of its own. Raw JSON loses only
// its insignificant space. A nil is null.
func JSON(field string, value any) (json.RawMessage, error) {
	var text []byte
	switch v := value.(type) {
	case []byte:
		return nil, fmt.Errorf("%s is a []byte, which would be stored as base64; use json.RawMessage for JSON text", field)
	case json.RawMessage:
		if v == nil {
			return json.RawMessage("null"), nil
		}
		if err := Size(field, len(v), MaxJSONBytes); err != nil {
			return nil, err
		}
		// This is json.Compact, at several times the speed. It recurses, and a browser's stack is small.
		if err := checkDepth(field, v); err != nil {
			return nil, err
		}
		compact := jsontext.Value(bytes.Clone(v))
		if err := compact.Compact(); err != nil {
			return nil, fmt.Errorf("%s is not valid JSON: %w", field, err)
		}
		text = compact
	default:
		var out bytes.Buffer
		encoder := json.NewEncoder(&out)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(value); err != nil {
			return nil, fmt.Errorf("%s cannot be encoded as JSON: %w", field, err)
		}
		text = bytes.TrimSuffix(out.Bytes(), []byte("\n"))
		if err := cmp.Or(Size(field, len(text), MaxJSONBytes), checkDepth(field, text)); err != nil {
			return nil, err
		}
	}
	if !utf8.Valid(text) {
		return nil, fmt.Errorf("%s is not valid UTF-8", field)
	}
	return text, nil
}

// checkDepth may pass or refuse text that is not JSON.
func checkDepth(field string, text []byte) error {
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) <= MaxJSONDepth {
		return nil
	}
	depth, inString := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '[' || c == '{':
			if depth++; depth > MaxJSONDepth {
				return fmt.Errorf("%s is nested more than %d levels deep", field, MaxJSONDepth)
			}
		case c == ']' || c == '}':
			depth--
		}
	}
	return nil
}
