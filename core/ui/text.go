package ui

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html/template"
	"maps"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/dustin/go-humanize"
)

var templateFuncs = template.FuncMap{
	"text":   func(text string) string { return visible(text, false) },
	"lines":  func(text string) string { return visible(text, true) },
	"number": humanize.Comma,
	"bytes":  func(n int64) string { return humanize.Bytes(uint64(max(n, 0))) },
	"time":   func(t time.Time) string { return t.UTC().Format(time.DateTime) },
	"exact":  func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05.000 UTC") },
}

// visible spells out, as JSON would, the characters that show nothing or reorder
// their neighbours. The template escapes the rest. The joiners stay, since emoji are spelt with them.
func visible(text string, keepLines bool) string {
	var out strings.Builder
	for _, r := range text {
		hidden := unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) && !unicode.Is(unicode.Join_Control, r)
		if !hidden || keepLines && (r == '\n' || r == '\t') {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// excerpt returns at most size bytes from the start of text, and an ellipsis if there is more.
func excerpt(text []byte, size int) string {
	if len(text) <= size {
		return string(text)
	}
	return strings.ToValidUTF8(string(text[:size]), "") + "…"
}

// maxPayloadBytes is how much of a payload an event's page shows.
const maxPayloadBytes = 64 << 10

// showPayload indents JSON, unless that would make it too long for the page.
func showPayload(data json.RawMessage) (text string, cut bool) {
	if len(data) > maxPayloadBytes {
		return excerpt(data, maxPayloadBytes), true
	}
	var indented bytes.Buffer
	if json.Indent(&indented, data, "", "  ") != nil || indented.Len() > 4*maxPayloadBytes {
		return string(data), false
	}
	return indented.String(), false
}

// link returns a view's URL with q, where each pair of changes sets a parameter. Empty parameters are left out.
func link(view string, q url.Values, changes ...string) string {
	changed := url.Values{}
	maps.Copy(changed, q)
	for i := 0; i < len(changes); i += 2 {
		changed.Set(changes[i], changes[i+1])
	}
	maps.DeleteFunc(changed, func(name string, _ []string) bool { return changed.Get(name) == "" })
	if len(changed) == 0 {
		return view
	}
	return view + "?" + changed.Encode()
}

// numberIn returns a parameter that is a whole number, or 0 if it is absent.
func numberIn(q url.Values, name string) (int64, error) {
	text := q.Get(name)
	if text == "" {
		return 0, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 {
		return 0, badRequest("%s must be a whole number, not %.40q", name, text)
	}
	return n, nil
}

// timeIn returns a parameter that is a time, in UTC unless it has a zone, or the zero time if it is absent.
func timeIn(q url.Values, name string) (time.Time, error) {
	text := strings.TrimSpace(q.Get(name))
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02 15:04", time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, nil
		}
	}
	return time.Time{}, badRequest("%s must be a date such as 2026-01-31 or a time such as 2026-01-31 09:00, not %.40q", name, text)
}

// take returns the first n values of a sequence, and reports whether it has more.
func take[T any](values func(yield func(T, error) bool), n int) (first []T, more bool, err error) {
	for value, err := range values {
		if err != nil || len(first) == n {
			return first, err == nil, err
		}
		first = append(first, value)
	}
	return first, false, nil
}
