package row_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook/core/internal/row"
)

func TestReaderTakesValuesInOrder(t *testing.T) {
	type record struct {
		n             int64
		text, missing string
		null          bool
		at            time.Time
	}
	r := row.Only([][]any{{"7", []byte("a"), nil, float64(-1)}})
	got := record{r.Int(), r.Text(), r.OptionalText(), r.Null(), r.Time()}
	if want := (record{7, "a", "", false, time.UnixMilli(-1).UTC()}); got != want || r.Err() != nil {
		t.Errorf("got %v, %v; want %v", got, r.Err(), want)
	}
}

func TestReaderKeepsTheFirstFailure(t *testing.T) {
	for want, rows := range map[string][][]any{
		"got 0 rows":             nil,
		"got 2 rows":             {{1, 2, 3}, {1, 2, 3}},
		"column 2: got NULL":     {{1, nil, "x"}},
		"column 2: the float":    {{1, float64(1 << 53), 3}},
		"column 3: the row ends": {{1, 2}},
	} {
		r := row.Only(rows)
		r.Int()
		r.Int()
		if last, err := r.Int(), r.Err(); last != 0 || !errors.Is(err, row.ErrUndecodable) || !strings.Contains(err.Error(), want) {
			t.Errorf("%v gave %d, %v; want an error with %q", rows, last, err, want)
		}
	}
}

func TestAllGivesNothingIfOneRowFails(t *testing.T) {
	if got, err := row.All([][]any{{1}, {"x"}, {3}}, (*row.Reader).Int); got != nil || !errors.Is(err, row.ErrUndecodable) {
		t.Errorf("got %v, %v", got, err)
	}
}
