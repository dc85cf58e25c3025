package sqltext

import (
	"strings"
	"testing"
)

func TestTheEmptyPrefixIsTheDefault(t *testing.T) {
	for given, want := range map[string]string{"": "daybook_events", "t1": "t1events"} {
		prefix, err := ParsePrefix(given)
		if got := prefix.Name("events"); got != want || err != nil {
			t.Errorf("the prefix %q gave %q, %v; want %q", given, got, err, want)
		}
	}
}

func TestPrefixMustBeSafeInSQL(t *testing.T) {
	for _, bad := range []string{"A", "1a", "a;", "a\n", "a$1", "\u00e9", strings.Repeat("a", maxPrefixBytes+1)} {
		if _, err := ParsePrefix(bad); err == nil {
			t.Errorf("the prefix %q was accepted", bad)
		}
	}
}
