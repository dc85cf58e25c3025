package main

import (
	"cmp"
	"encoding/json"
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

func TestMain(m *testing.M) {
	exitIfChild()
	os.Exit(m.Run())
}

// Benchmark is the runner's workloads in the form that benchstat reads; try
// benchstat -col /by. DAYBOOK_BENCH_DB takes what -db does.
func Benchmark(b *testing.B) {
	t, remove, err := openTarget(b.Context(), cmp.Or(os.Getenv("DAYBOOK_BENCH_DB"), "sqlite"))
	must(b, err)
	defer func() { must(b, cmp.Or(t.close(b.Context()), remove())) }()
	for _, w := range workloads(1_000_000) {
		for _, c := range w.on(t) {
			b.Run(w.name+"/by="+c.name, func(b *testing.B) {
				b.StopTimer()
				s, err := c.trial(b.Context(), t, budget{Operations: int64(b.N), begin: b.StartTimer, end: b.StopTimer})
				must(b, err)
				b.ReportMetric(float64(s.Elapsed)/float64(len(s.Latencies)), "ns/op")
				b.ReportMetric(s.throughput(), "items/s")
				b.ReportMetric(float64(s.percentile(0.99)), "p99-ns")
				b.ReportMetric(float64(s.Allocations)/float64(len(s.Latencies)), "allocs/op")
			})
		}
	}
}

func TestEveryContenderRunsAndLeavesNoTable(t *testing.T) {
	for name, url := range map[string]func(*testing.T) string{
		"sqlite":   func(t *testing.T) string { return "sqlite:" + filepath.Join(t.TempDir(), "bench.db") },
		"postgres": func(t *testing.T) string { return pgtest.URL(t) },
	} {
		t.Run(name, func(t *testing.T) {
			folder := t.TempDir()
			opts := options{
				urls: []string{url(t)}, run: regexp.MustCompile(""), rounds: 1, history: 1, duration: time.Millisecond,
				json: filepath.Join(folder, "results.json"), svg: filepath.Join(folder, "chart.svg"),
			}
			db, err := core.Open(t.Context(), opts.urls[0], core.Options{})
			must(t, err)
			defer db.Close()
			_, err = db.Execute(t.Context(), driver.Statement{SQL: "CREATE TABLE bench_of_the_user (n INTEGER)"})
			must(t, err)

			must(t, run(t.Context(), opts, io.Discard))

			var results []result
			must(t, json.Unmarshal(read(t, opts.json), &results))
			for _, w := range workloads(1) {
				measured := slices.DeleteFunc(slices.Clone(results), func(r result) bool { return r.Workload != w.name || r.PerSecond <= 0 })
				if len(w.on(&target{url: opts.urls[0]})) > 0 && (len(measured) < 2 || measured[0].Ratio != 1) {
					t.Errorf("%s: want a baseline and a contender, got %+v", w.name, measured)
				}
			}
			var svg struct {
				Text []string `xml:"text"`
			}
			must(t, xml.Unmarshal(read(t, opts.svg), &svg))
			if !slices.Contains(svg.Text, daybook.name) {
				t.Errorf("the chart has no bar for Daybook: %q", svg.Text)
			}
			tables, err := db.Execute(t.Context(), driver.Statement{SQL: db.Dialect().Tables, ReadOnly: true})
			must(t, err)
			var left []string
			for _, row := range tables.Values {
				if name, _ := driver.Text(row[0]); strings.HasPrefix(name, "bench_") {
					left = append(left, name)
				}
			}
			if !slices.Equal(left, []string{"bench_of_the_user"}) {
				t.Errorf("tables afterwards: %q; want only the user's own", left)
			}
		})
	}
}

func TestRatiosAreMediansWithinRounds(t *testing.T) {
	rounds := func(items ...int) (samples []sample) {
		for _, n := range items {
			samples = append(samples, sample{Items: n, Elapsed: time.Second, Latencies: []time.Duration{time.Second / time.Duration(n)}})
		}
		return samples
	}
	// The ratio of the medians would be 3.
	got := summarise(rounds(200, 300, 4000), rounds(100, 50, 1000))
	if got.Ratio != 4 || got.LowestRatio != 2 || got.HighestRatio != 6 || got.PerSecond != 300 || got.P99Ratio != 0.25 {
		t.Errorf("got %+v", got)
	}
}

func TestPayloadsAreJSONOfTheStatedSize(t *testing.T) {
	for _, size := range []int{smallPayload, 4 << 10, 64 << 10} {
		if p := payload(size); len(p) != size || !json.Valid(p) {
			t.Errorf("payload(%d) has %d bytes; valid: %v", size, len(p), json.Valid(p))
		}
	}
}

func read(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(name)
	must(t, err)
	return content
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
