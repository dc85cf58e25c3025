package sqltext

import (
	"iter"
	"regexp"
	"strings"

	"github.com/daybook/daybook/driver"
)

var dollarTag = regexp.MustCompile(`^\$([A-Za-z_\x{80}-\x{10FFFF}][\w\x{80}-\x{10FFFF}]*)?\$`)

// tokens cuts sql into pieces that join back into it: words, literals, quoted
// names, comments, ?? and single bytes. An unclosed piece runs to the end.
func tokens(sql string, style driver.Placeholders) iter.Seq[string] {
	return func(yield func(string) bool) {
		for sql != "" {
			n := tokenLength(sql, style == driver.DollarPlaceholders)
			if !yield(sql[:n]) {
				return
			}
			sql = sql[n:]
		}
	}
}

func tokenLength(s string, postgres bool) int {
	switch c := s[0]; {
	case c == '\'' || c == '"' || c == '`' && !postgres:
		// A doubled quote reads as two adjacent literals, which comes to the same.
		return through(s, 1, s[:1])
	case c == '[' && !postgres:
		return through(s, 1, "]")
	case strings.HasPrefix(s, "--"):
		if end := strings.IndexAny(s, "\r\n"); postgres && end >= 0 {
			return end
		}
		return through(s, 2, "\n")
	case strings.HasPrefix(s, "/*"):
		if postgres {
			return nestedCommentLength(s)
		}
		return through(s, 2, "*/")
	case strings.HasPrefix(s, "??"):
		return 2
	case c == '$' && postgres:
		if tag := dollarTag.FindString(s); tag != "" {
			return through(s, len(tag), tag)
		}
	case (c == 'E' || c == 'e') && postgres && strings.HasPrefix(s[1:], "'"):
		return escapeStringLength(s)
	case isWordByte(c):
		n := 1
		for n < len(s) && (isWordByte(s[n]) || s[n] == '$') {
			n++
		}
		return n
	}
	return 1
}

// through returns the length of s up to and including the first closer at or after from.
func through(s string, from int, closer string) int {
	if i := strings.Index(s[from:], closer); i >= 0 {
		return from + i + len(closer)
	}
	return len(s)
}

func nestedCommentLength(s string) int {
	depth := 0
	for i := 0; i+1 < len(s); i++ {
		switch s[i : i+2] {
		case "/*":
			depth++
			i++
		case "*/":
			depth--
			i++
			if depth == 0 {
				return i + 1
			}
		}
	}
	return len(s)
}

// escapeStringLength measures E'…', in which a backslash escapes the next byte.
func escapeStringLength(s string) int {
	for i := 2; i < len(s); i++ {
		switch {
		case s[i] == '\\' || strings.HasPrefix(s[i:], "''"):
			i++
		case s[i] == '\'':
			return i + 1
		}
	}
	return len(s)
}

func isWordByte(c byte) bool {
	return c == '_' || c >= 0x80 || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

// isBlank reports whether the database skips the token. SQLite skips a byte order mark too.
func isBlank(token string) bool {
	return strings.Trim(token, " \t\n\v\f\r\ufeff") == "" || strings.HasPrefix(token, "--") || strings.HasPrefix(token, "/*")
}
