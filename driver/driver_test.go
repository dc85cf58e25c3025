package driver_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/daybook/daybook/driver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestInt64ReadsEachForm(t *testing.T) {
	for _, c := range []struct {
		value any
		want  int64
	}{
		{int64(math.MinInt64), math.MinInt64}, {7, 7}, {int8(-7), -7}, {uint32(7), 7}, {uint64(math.MaxInt64), math.MaxInt64},
		{float64(1<<53 - 1), 1<<53 - 1}, {float64(1 - 1<<53), 1 - 1<<53},
		{"9007199254740993", 1<<53 + 1}, {[]byte("-1"), -1}, {json.Number("9223372036854775807"), math.MaxInt64},
	} {
		if got, err := driver.Int64(c.value); got != c.want || err != nil {
			t.Errorf("Int64(%#v) = %d, %v; want %d", c.value, got, err, c.want)
		}
	}
}

func TestInt64RefusesWhatMayBeWrong(t *testing.T) {
	for _, value := range []any{
		nil, true, 1.5, float64(1 << 53), -float64(1 << 53), math.NaN(), math.Inf(1), float32(1), uint64(1 << 63),
		"", " 1", "1.0", "0x10", "9223372036854775808", json.Number("1e3"),
	} {
		if got, err := driver.Int64(value); err == nil {
			t.Errorf("Int64(%#v) = %d, want an error", value, got)
		}
	}
}

func TestText(t *testing.T) {
	for _, value := range []any{"a\x00", []byte("a\x00")} {
		if got, err := driver.Text(value); got != "a\x00" || err != nil {
			t.Errorf("Text(%#v) = %q, %v", value, got, err)
		}
	}
	for _, value := range []any{nil, int64(1), 1.0} {
		if got, err := driver.Text(value); err == nil {
			t.Errorf("Text(%#v) = %q, want an error", value, got)
		}
	}
}

func TestMarkAddsClassesAndNoWords(t *testing.T) {
	err := driver.Mark(io.EOF, driver.ErrRolledBack, driver.ErrRetryable)
	for target, want := range map[error]bool{io.EOF: true, driver.ErrRolledBack: true, driver.ErrRetryable: true, driver.ErrUnavailable: false} {
		if errors.Is(err, target) != want {
			t.Errorf("matching %q is not %v", target, want)
		}
	}
	if err.Error() != io.EOF.Error() {
		t.Errorf("the message became %q", err)
	}
	if err := driver.Mark(nil, driver.ErrRolledBack); err != nil {
		t.Errorf("marking nil gave %v", err)
	}
}

var registerEcho = sync.OnceFunc(func() {
	driver.Register("Echo+1", func(_ context.Context, url string) (driver.Conn, driver.Dialect, error) {
		return nil, driver.Dialect{Name: url}, nil
	})
})

func TestOpenHandsTheWholeURLToItsScheme(t *testing.T) {
	registerEcho()
	const url = "ECHO+1:a b?c:%zz"
	if _, dialect, err := driver.Open(t.Context(), url); dialect.Name != url || err != nil {
		t.Errorf("the opener got %q, %v", dialect.Name, err)
	}
}

func TestOpenNamesTheSchemesAndNoSecret(t *testing.T) {
	registerEcho()
	for url, want := range map[string]string{
		"other://user:hunter2@db/app": `unknown database URL scheme "other"`,
		"host=db password=hunter2":    "no scheme",
		"":                            "no scheme",
	} {
		_, _, err := driver.Open(t.Context(), url)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "echo+1") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Open(%q) gave %v, want %s, the known schemes and no password", url, err, want)
		}
	}
}

func TestRegisteringTwicePanics(t *testing.T) {
	registerEcho()
	defer func() {
		if recover() == nil {
			t.Error("a scheme was replaced")
		}
	}()
	driver.Register("echo+1", nil)
}

// pragmas answers each statement with the next of its values, and with the last for ever after.
type pragmas struct {
	values map[string][][]any
	ran    []string
}

func (p *pragmas) Execute(_ context.Context, s driver.Statement) (driver.Rows, error) {
	p.ran = append(p.ran, s.SQL)
	values := p.values[s.SQL]
	if len(values) == 0 {
		return driver.Rows{}, nil
	}
	p.values[s.SQL] = values[min(1, len(values)-1):]
	return driver.Rows{Values: [][]any{values[0]}}, nil
}

const (
	freePages = "PRAGMA freelist_count"
	copyLog   = "PRAGMA wal_checkpoint(PASSIVE)"
	emptyLog  = "PRAGMA wal_checkpoint(TRUNCATE)"
)

// What a checkpoint gives: whether it was blocked, the frames in the log, and how many of them it has copied.
var (
	copiedAll  = []any{0, 5, 5}
	copiedSome = []any{0, 5, 2}
	blocked    = []any{1, 5, 5}
)

func TestSQLiteReclaimStopsWhenItFreesNothingAndWaitsForNoReader(t *testing.T) {
	db := &pragmas{values: map[string][][]any{freePages: {{100}, {36}}, copyLog: {copiedSome}}}
	if err := driver.SQLite().Reclaim(t.Context(), db, nil); err != nil {
		t.Fatal(err)
	}
	const step = "PRAGMA incremental_vacuum(64)"
	if want := []string{freePages, step, freePages, step, freePages, copyLog}; !slices.Equal(db.ran, want) {
		t.Errorf("ran %q, want %q", db.ran, want)
	}
}

func TestSQLiteScrubRepeatsABlockedCheckpoint(t *testing.T) {
	db := &pragmas{values: map[string][][]any{copyLog: {copiedSome, copiedAll}, emptyLog: {blocked, copiedAll}}}
	if err := driver.SQLite().Scrub(t.Context(), db, nil); err != nil {
		t.Fatal(err)
	}
	if want := []string{"VACUUM", copyLog, copyLog, emptyLog, copyLog, emptyLog}; !slices.Equal(db.ran, want) {
		t.Errorf("ran %q, want %q", db.ran, want)
	}
}
