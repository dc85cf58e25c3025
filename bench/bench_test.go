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
	"github.com/daybook/daybook/internal/workload"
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
	defer func() { must(b, cmp.Or(t.Close(b.Context()), remove())) }()
	for _, w := range catalog(fullScale) {
		for _, c := range w.On(t) {
			b.Run(w.Name+"/by="+c.Name, func(b *testing.B) {
				b.StopTimer()
				s, err := c.Trial(b.Context(), t, workload.Budget{Operations: int64(b.N), Begin: b.StartTimer, End: b.StopTimer})
				must(b, err)
				b.ReportMetric(float64(s.Elapsed)/float64(len(s.Latencies)), "ns/op")
				b.ReportMetric(s.Throughput(), "items/s")
				b.ReportMetric(float64(s.Percentile(0.99)), "p99-ns")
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
				urls: []string{url(t)}, run: regexp.MustCompile(""), by: regexp.MustCompile(""), all: true, rounds: 1, history: 1, duration: time.Millisecond,
				json: filepath.Join(folder, "results.json"), svg: filepath.Join(folder, "chart.svg"), markdown: filepath.Join(folder, "tables.md"),
			}
			db, err := core.Open(t.Context(), opts.urls[0], core.Options{})
			must(t, err)
			defer db.Close()
			_, err = db.Execute(t.Context(), driver.Statement{SQL: "CREATE TABLE bench_of_the_user (n INTEGER)"})
			must(t, err)

			must(t, run(t.Context(), opts, io.Discard))

			var results []workload.Result
			must(t, json.Unmarshal(read(t, opts.json), &results))
			for _, w := range catalog(1) {
				measured := slices.DeleteFunc(slices.Clone(results), func(r workload.Result) bool { return r.Workload != w.Name || r.PerSecond <= 0 })
				if len(w.On(&workload.Target{URL: opts.urls[0]})) > 0 && (len(measured) < 2 || measured[0].Ratio != 1) {
					t.Errorf("%s: want a baseline and a contender, got %+v", w.Name, measured)
				}
				if len(measured) > 0 && !strings.Contains(string(read(t, opts.markdown)), "| "+w.Title) {
					t.Errorf("%s has no row in the tables", w.Name)
				}
			}
			var svg struct {
				Text []string `xml:"text"`
			}
			must(t, xml.Unmarshal(read(t, opts.svg), &svg))
			if !slices.Contains(svg.Text, workload.Daybook.Name) {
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

func TestWorkloadsHaveNamesOfTheirOwnAndTitles(t *testing.T) {
	seen := map[string]bool{}
	for _, w := range catalog(fullScale) {
		if seen[w.Name] || w.Title == "" {
			t.Errorf("%q is registered twice, or has no title", w.Name)
		}
		seen[w.Name] = true
	}
}

func TestTablesKeepEarlierResultsThatWereNotMeasuredAgain(t *testing.T) {
	measured := func(database string, ratio float64) []workload.Result {
		baseline := workload.Result{Database: database, Workload: "append/64", Contender: "plain INSERT", Rounds: 5, PerSecond: 2000, Ratio: 1}
		own := baseline
		own.Contender, own.PerSecond = "Daybook", 2000*ratio
		own.Ratio, own.LowestRatio, own.HighestRatio = ratio, ratio-1, ratio+1
		return []workload.Result{baseline, own}
	}
	results := merge(slices.Concat(measured("SQLite", 7), measured("PostgreSQL", 9)), measured("PostgreSQL", 2.5))
	want := `## Appends

| Work | Against | SQLite | PostgreSQL |
|---|---|---|---|
| Plain, 64 goroutines | plain INSERT | 14,000/s: **7.0×** (6.0–8.0) | 5,000/s: **2.5×** (1.50–3.5) |

`
	if got := markdown(catalog(fullScale), results); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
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
