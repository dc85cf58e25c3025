package matrix

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/daybook/daybook/conformance"
	"github.com/daybook/daybook/internal/testrig/testenv"
)

var rows []*row

// addRow adds a backend. Each file calls it for its own, as it is initialised.
// Rows run in parallel, and -run TestMatrix/NAME selects one.
func addRow(name string, run func(t *testing.T, r *row)) {
	rows = append(rows, &row{name: name, run: run})
}

func TestMatrix(t *testing.T) {
	for _, r := range rows {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			t.Cleanup(func() { r.finish(outcomeOf(t)) })
			r.run(t, r)
		})
	}
}

func TestMain(m *testing.M) {
	status := m.Run()
	if err := errors.Join(stopServers(), goleak.Find()); err != nil {
		fmt.Println(err)
		status = 1
	}
	fmt.Print(report(rows))
	os.Exit(status)
}

// suite runs the conformance suite as the row's test.
func (r *row) suite(t *testing.T, factory conformance.Factory) {
	t.Helper()
	conformance.Run(t, func(c *testing.T) (db conformance.Database) {
		topic, _, _ := strings.Cut(strings.TrimPrefix(c.Name(), t.Name()+"/"), "/")
		c.Cleanup(func() { r.record(topic, outcomeOf(c), lacks(db)) })
		return factory(c)
	})
}

// lacks says why the suite would skip a case on db.
func lacks(db conformance.Database) string {
	switch {
	case db.Begin == nil && db.Connect == nil:
		return "it has neither a caller's transaction nor a second connection"
	case db.Begin == nil:
		return "it has no caller's transaction"
	case db.Connect == nil:
		return "it has no second connection"
	}
	if db.Dialect.Lock == "" {
		return "its write transactions cannot overlap"
	}
	return "go test -v gives the reason"
}

// missing skips a row whose service is not installed, or fails it under CI=true.
func (r *row) missing(t *testing.T, why string) {
	t.Helper()
	r.note(why)
	testenv.Missing(t, why)
}

func outcomeOf(t *testing.T) outcome {
	switch {
	case t.Failed():
		return failed
	case t.Skipped():
		return skipped
	}
	return passed
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
