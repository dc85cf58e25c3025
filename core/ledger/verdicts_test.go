package ledger

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook/driver"
)

func TestEveryVerdictInTheSQLHasAnError(t *testing.T) {
	l, dialect := offline(t), driver.Postgres()
	var judging string
	for statement := range strings.SplitSeq(catalog.Review(&dialect), "\n\n") {
		if strings.Contains(statement, "AS verdict") {
			judging += statement
		}
	}
	used := map[string]bool{}
	for _, match := range regexp.MustCompile(`(?:THEN|ELSE) '(\w+)'`).FindAllStringSubmatch(judging, -1) {
		verdict := match[1]
		used[verdict] = true
		err := l.refuse(verdict, subject{kind: "charge", id: "c"}, nil)
		isRefusal := !slices.Contains([]string{verdictWritten, verdictRepeated}, verdict)
		if isRefusal && errors.Is(err, ErrInconsistent) || strings.Contains(err.Error(), "%!") {
			t.Errorf("%s gives %v", verdict, err)
		}
	}
	for verdict := range refusals {
		if !used[verdict] {
			t.Errorf("no SQL gives the verdict %s", verdict)
		}
	}
}

func TestCacheKeepsWhatIsRecentInBoundedMemory(t *testing.T) {
	var c cache[int]
	const puts = 2*cacheGeneration + 10
	for i := 1; i <= puts; i++ {
		c.put(fmt.Sprint(i), i)
	}
	if c.get("1") != 0 || c.get(fmt.Sprint(puts-cacheGeneration)) != puts-cacheGeneration || len(c.recent)+len(c.older) > 2*cacheGeneration {
		t.Errorf("the cache holds %d and %d entries", len(c.recent), len(c.older))
	}
}
