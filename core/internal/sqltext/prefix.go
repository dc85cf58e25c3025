package sqltext

import (
	"fmt"
	"regexp"
)

const (
	defaultPrefix = "daybook_"

	// MaxSuffixBytes bounds the names of Daybook's tables and indexes, which
	// with the prefix must fit PostgreSQL's 63 bytes.
	MaxSuffixBytes = 25
	maxPrefixBytes = 63 - MaxSuffixBytes
)

var prefixPattern = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// Prefix starts the name of every table and index. It is safe to splice into SQL.
type Prefix string

// ParsePrefix checks a user's table prefix. The empty one is the default.
func ParsePrefix(prefix string) (Prefix, error) {
	switch {
	case prefix == "":
		return defaultPrefix, nil
	case len(prefix) > maxPrefixBytes:
		return "", fmt.Errorf("the table prefix has %d bytes; the limit is %d", len(prefix), maxPrefixBytes)
	case !prefixPattern.MatchString(prefix):
		return "", fmt.Errorf("the table prefix %q must be lowercase letters, digits and underscores, with no leading digit", prefix)
	}
	return Prefix(prefix), nil
}

// Name returns the full name of a table or index.
func (p Prefix) Name(suffix string) string { return string(p) + suffix }
