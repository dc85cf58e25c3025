package main

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// escape makes text safe for a terminal: whatever could move the cursor or
// reorder a line is spelt out as JSON would, so escaped JSON means the same.
func escape(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, needsEscape) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '\n':
			out.WriteString(`\n`)
		case r == '\t':
			out.WriteString(`\t`)
		case needsEscape(r):
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&out, `\u%04x`, unit)
			}
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

// needsEscape spares the joiners, which emoji and several scripts are spelt with.
func needsEscape(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) && !unicode.Is(unicode.Join_Control, r)
}

// count gives "1 event" or "8,577 events".
func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return message.NewPrinter(language.English).Sprintf("%d %s", n, noun)
}

// formatTime is how a table or a sentence shows a time.
func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }
