package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/internal/workload"
)

func init() { register(groupDatabase, newBenchCommand) }

func newBenchCommand(a *app) *cobra.Command {
	var duration time.Duration
	var yes bool
	cmd := &cobra.Command{
		Use:   "bench [URL...]",
		Short: "Measure appends, replay and charges on one or more databases",
		Long: `Measure appends, replay and charges on each database named, or else on --db, beside
the SQL that one would write without Daybook, at the same durability.

It works in scratch tables, which it drops, after an interrupt too. For a SQLite file
they are in a temporary file beside it, and the file itself is not opened. It loads a
server fully, with up to 32 connections for the baseline, or the URL's pool_max_conns.

D1 bills by the row, so there it does a small, fixed amount of work, and asks first.`,
		Example: `  daybook bench
  daybook bench app.db postgres://localhost/shop
  daybook --format json bench --duration 10s memory:`,
		Args: func(_ *cobra.Command, urls []string) error {
			if slices.Contains(urls, "") {
				return errors.New("a URL is empty")
			}
			return nil
		},
		ValidArgsFunction: completeFiles,
		RunE: func(cmd *cobra.Command, urls []string) error {
			if duration <= 0 {
				return usageErrorf("--duration must be positive")
			}
			if a.tablePrefix != "" {
				return usageErrorf("bench makes scratch tables of its own, so it takes no --table-prefix")
			}
			if a.dbFlag != "" || len(urls) == 0 {
				urls = slices.Insert(urls, 0, a.dbURL())
			}
			return a.bench(cmd.Context(), urls, duration, yes)
		},
	}
	cmd.Flags().DurationVar(&duration, "duration", time.Minute, "about how long to take, for all the databases together")
	addYesFlag(cmd, &yes)
	return cmd
}

// benchResult is one workload on one database.
type benchResult struct {
	Database  string  `json:"database"`
	Workload  string  `json:"workload"`
	Title     string  `json:"title"`
	Rounds    int     `json:"rounds"`
	PerSecond float64 `json:"perSecond"` // events or charges
	P50Micros float64 `json:"p50Micros"` // of one call
	P99Micros float64 `json:"p99Micros"`

	// These are left out where the database has no baseline.
	Baseline          string  `json:"baseline,omitempty"`
	BaselinePerSecond float64 `json:"baselinePerSecond,omitempty"`
	Ratio             float64 `json:"ratio,omitempty"` // the median of the ratios within a round
}

var benchLayout = layout[benchResult]{
	header: []string{"DATABASE", "WORKLOAD", "PER SECOND", "P50 MS", "P99 MS", "RATIO", "TO"},
	cells: func(r benchResult) []string {
		ratio := ""
		if r.Baseline != "" {
			ratio = fmt.Sprintf("%.2fx", r.Ratio)
		}
		return []string{
			r.Database, r.Title, fmt.Sprintf("%.0f", r.PerSecond),
			fmt.Sprintf("%.2f", r.P50Micros/1000), fmt.Sprintf("%.2f", r.P99Micros/1000), ratio, r.Baseline,
		}
	},
}

func (a *app) bench(ctx context.Context, urls []string, duration time.Duration, yes bool) error {
	// Every question and every mistake comes before the first measurement.
	targets := make([]*workload.Target, len(urls))
	for i, url := range urls {
		t, err := a.benchTarget(ctx, url, yes)
		if err != nil {
			return err
		}
		targets[i] = t
	}
	var results []benchResult
	for _, t := range targets {
		more, err := a.benchOn(ctx, t, duration/time.Duration(len(targets)))
		results = append(results, more...)
		if err != nil {
			// What was measured before a failure is worth having.
			return errors.Join(err, printAll(a, benchLayout, results...))
		}
	}
	return printAll(a, benchLayout, results...)
}

// benchTarget checks that a database can be reached, and may be written to.
func (a *app) benchTarget(ctx context.Context, url string, yes bool) (*workload.Target, error) {
	named := &app{dbFlag: url, getenv: a.getenv}
	t := &workload.Target{Name: named.dbName(), URL: named.dbURL()}
	if path, isFile := named.dbFile(); isFile {
		folder, err := a.scratchFolderBeside(path)
		if err != nil {
			return nil, err
		}
		t.URL = "sqlite:" + filepath.Join(folder, "bench.db")
	}
	db, err := core.Open(ctx, t.URL, core.Options{})
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", t.Name, err)
	}
	if err := db.Close(); err != nil {
		return nil, err
	}
	if t.Family() != workload.D1 {
		return t, nil
	}
	a.notef("This stores %s in scratch tables of %s, and then drops them. D1 bills that as up to %s written.",
		count(workload.D1Events, "event"), t.Name, count(workload.D1RowsWritten, "row"))
	return t, a.confirm(ctx, yes, "Go ahead?")
}

// scratchFolderBeside makes a folder on the same disk as a SQLite file, until the command
// returns. Tables in the file itself would leave it larger, and hold up its writers meanwhile.
func (a *app) scratchFolderBeside(path string) (string, error) {
	if err := checkFile(path, mayCreate); err != nil {
		return "", err
	}
	if linked, err := filepath.EvalSymlinks(path); err == nil {
		path = linked
	}
	folder, err := os.MkdirTemp(filepath.Dir(path), "daybook-bench-")
	if err != nil {
		return "", fmt.Errorf("making a scratch folder beside %s: %w", path, err)
	}
	a.closeLater(temporaryFolder(folder))
	return folder, nil
}

type temporaryFolder string

func (f temporaryFolder) Close() error { return os.RemoveAll(string(f)) }

func (a *app) benchOn(ctx context.Context, t *workload.Target, duration time.Duration) (results []benchResult, err error) {
	defer func() { err = errors.Join(err, t.Close(ctx)) }()
	runs := workload.Quick(t, duration)
	var trials, done int64
	for _, run := range runs {
		trials += int64(run.Trials(t))
	}
	bar := a.startProgress("Measuring "+escape(t.Name), trials, inItems)
	defer bar.stop()
	for i, run := range runs {
		if !a.terminal.stderr {
			a.notef("Measuring %s, %d of %d: %s", t.Name, i+1, len(runs), run.Title)
		}
		compared, err := workload.Compare(ctx, t, run.Workload, run.Rounds, run.Budget, func() {
			done++
			bar.set(done)
		})
		if err != nil {
			return results, err
		}
		results = append(results, newBenchResult(run.Title, compared))
	}
	return results, nil
}

// newBenchResult takes Daybook's result, with the baseline's before it if there is one.
func newBenchResult(title string, compared []workload.Result) benchResult {
	own := compared[len(compared)-1]
	r := benchResult{
		Database: own.Database, Workload: own.Workload, Title: title, Rounds: own.Rounds,
		PerSecond: hundredths(own.PerSecond), P50Micros: hundredths(own.P50Micros), P99Micros: hundredths(own.P99Micros),
	}
	if len(compared) > 1 {
		r.Baseline = compared[0].Contender
		r.BaselinePerSecond = hundredths(compared[0].PerSecond)
		r.Ratio = hundredths(own.Ratio)
	}
	return r
}

func hundredths(x float64) float64 { return math.Round(x*100) / 100 }
