package matrix

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"text/tabwriter"
)

// outcome is ordered so that a topic has the greatest of its cases'.
type outcome int

const (
	notRun outcome = iota
	passed
	skipped
	failed
)

func (o outcome) String() string { return [...]string{"-", "ok", "skip", "FAIL"}[o] }

// row is a backend, and what became of it.
type row struct {
	name string
	run  func(t *testing.T, r *row)

	mu     sync.Mutex
	whole  outcome
	topics map[string]outcome
	cases  [failed + 1]int
	notes  []string
}

// record adds one case's outcome. why is shown if it was skipped.
func (r *row) record(topic string, o outcome, why string) {
	if o == skipped {
		r.note(fmt.Sprintf("skipped in %s: %s", topic, why))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.topics == nil {
		r.topics = map[string]outcome{}
	}
	r.topics[topic] = max(r.topics[topic], o)
	r.cases[o]++
}

// note adds a remark to the row's line in the report.
func (r *row) note(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.notes, text) {
		r.notes = append(r.notes, text)
	}
}

func (r *row) finish(o outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.whole = max(r.whole, o)
}

// in returns the row's outcome in a topic. A row that ended before any case has its own in all.
func (r *row) in(topic string) outcome {
	if len(r.topics) == 0 && r.whole != passed {
		return r.whole
	}
	return r.topics[topic]
}

// report returns the closing table, for the rows that were selected.
func report(all []*row) string {
	ran := slices.DeleteFunc(slices.Clone(all), func(r *row) bool { return r.whole == notRun })
	if len(ran) == 0 {
		return ""
	}
	topics := map[string]outcome{}
	for _, r := range ran {
		maps.Copy(topics, r.topics)
	}

	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	line := func(title string, cell func(i int, r *row) any) {
		fmt.Fprint(table, title)
		for i, r := range ran {
			fmt.Fprint(table, "\t", cell(i, r))
		}
		fmt.Fprintln(table)
	}
	line("\ntopic \\ backend", func(i int, _ *row) any { return i + 1 })
	for _, topic := range slices.Sorted(maps.Keys(topics)) {
		line(topic, func(_ int, r *row) any { return r.in(topic) })
	}
	fmt.Fprintln(table)

	var cases [failed + 1]int
	var untested []string
	for i, r := range ran {
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\n", i+1, r.name, r.whole, strings.Join(r.notes, "; "))
		for o, n := range r.cases {
			cases[o] += n
		}
		if r.whole == skipped {
			untested = append(untested, r.name)
		}
		if r.whole != passed && r.cases[r.whole] == 0 {
			cases[r.whole]++
		}
	}
	_ = table.Flush() // A Builder cannot fail.
	if len(untested) > 0 {
		fmt.Fprintf(&out, "\nWARNING: %d of %d BACKENDS WERE NOT TESTED: %s\n", len(untested), len(ran), strings.Join(untested, ", "))
	}
	fmt.Fprintf(&out, "\nmatrix: %d passed, %d failed, %d skipped\n", cases[passed], cases[failed], cases[skipped])
	return out.String()
}

func TestReport(t *testing.T) {
	sound, broken, absent := &row{name: "sound"}, &row{name: "broken"}, &row{name: "absent"}
	sound.record("append", passed, "")
	sound.record("with-tx", skipped, "no transactions")
	sound.finish(passed)
	broken.record("append", failed, "")
	broken.record("append", passed, "")
	broken.finish(failed)
	absent.note("no server")
	absent.finish(skipped)

	got := report([]*row{sound, broken, {name: "not selected"}, absent})
	const want = `
		topic \ backend  1     2     3
		append           ok    FAIL  skip
		with-tx          skip  -     skip

		1  sound   ok    skipped in with-tx: no transactions
		2  broken  FAIL
		3  absent  skip  no server

		WARNING: 1 of 3 BACKENDS WERE NOT TESTED: absent

		matrix: 2 passed, 1 failed, 2 skipped`
	if !slices.Equal(strings.Fields(got), strings.Fields(want)) {
		t.Errorf("got %s\nwant %s", got, want)
	}
}
