// Bench compares Daybook with what one would write without it, on any database,
// in scratch tables that it drops. See docs/benchmarks.md.
//
// The harness is package internal/workload. To add a workload, call register from a file's init.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"runtime/pprof"
	"slices"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/daybook/daybook/internal/workload"
)

type options struct {
	urls            []string
	run, by         *regexp.Regexp
	all, list       bool
	rounds, history int
	duration        time.Duration

	with, json, markdown, svg, profile string
}

func main() {
	exitIfChild()
	opts := options{run: regexp.MustCompile(""), by: regexp.MustCompile("")}
	flag.Func("db", "a database `URL`, or \"sqlite\", \"postgres\" or \"d1\" for a temporary local one; may be repeated (default: sqlite and postgres)",
		func(url string) error {
			opts.urls = append(opts.urls, url)
			return nil
		})
	flag.TextVar(opts.run, "run", opts.run, "the workloads that match this `regexp`, in place of the default ones")
	flag.BoolVar(&opts.all, "all", false, "every workload, in place of the default ones")
	flag.TextVar(opts.by, "by", opts.by, "only the contenders that match this `regexp`, as for a profile")
	flag.BoolVar(&opts.list, "list", false, "list the workloads, and run none")
	flag.IntVar(&opts.rounds, "rounds", 5, "how often each contender is measured")
	flag.DurationVar(&opts.duration, "duration", 500*time.Millisecond, "the length of one measurement; writes to SQLite go on until the next checkpoint")
	flag.IntVar(&opts.history, "history", int(fullScale), "the `events` in a long log; other large sizes are in proportion")
	flag.StringVar(&opts.json, "json", "", "also write the results to this `file`")
	flag.StringVar(&opts.markdown, "markdown", "", "also write the manual's tables to this `file`")
	flag.StringVar(&opts.svg, "svg", "", "also draw the manual's chart in this `file`")
	flag.StringVar(&opts.with, "with", "", "add to those three the results in this JSON `file` that were not measured again")
	flag.StringVar(&opts.profile, "cpuprofile", "", "write a CPU profile to this `file`")
	flag.Parse()
	if flag.NArg() > 0 || opts.rounds < 1 || opts.duration <= 0 || opts.history < 1 {
		fmt.Fprintln(os.Stderr, "bench takes only flags, and -rounds, -duration and -history must be positive")
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, opts, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, opts options, out io.Writer) error {
	if opts.list {
		return list(catalog(scale(opts.history)), out)
	}
	earlier, err := loadResults(opts.with)
	if err != nil {
		return err
	}
	if opts.profile != "" {
		file, err := os.Create(opts.profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	if opts.urls == nil {
		opts.urls = []string{"sqlite", "postgres"}
	}
	var results []workload.Result
	for _, url := range opts.urls {
		var more []workload.Result
		more, err = runOn(ctx, url, opts, out)
		results = append(results, more...)
		if err != nil {
			break
		}
	}
	if len(results) == 0 && len(earlier) == 0 && err == nil {
		return fmt.Errorf("no workload matches %q with a contender that matches %q; see -list", opts.run, opts.by)
	}
	// What was measured before a failure is worth keeping.
	return errors.Join(err, save(merge(earlier, results), opts))
}

func list(entries []entry, out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, e := range entries {
		when := "on request"
		if e.schedule == byDefault {
			when = "by default"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", e.Name, when, e.Title)
	}
	return table.Flush()
}

// chosen returns the workloads that the flags ask for, each with the contenders that they ask for.
func (opts options) chosen() (workloads []workload.Workload) {
	for _, e := range catalog(scale(opts.history)) {
		requested := opts.all || opts.run.String() != ""
		if !opts.run.MatchString(e.Name) || e.schedule == onRequest && !requested {
			continue
		}
		e.Contenders = slices.DeleteFunc(e.Contenders, func(c workload.Contender) bool { return !opts.by.MatchString(c.Name) })
		workloads = append(workloads, e.Workload)
	}
	return workloads
}

func runOn(ctx context.Context, url string, opts options, out io.Writer) (results []workload.Result, err error) {
	t, remove, err := openTarget(ctx, url)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, t.Close(ctx), remove()) }()
	budget := workload.Budget{Duration: opts.duration, Overtime: 10 * opts.duration}
	for _, w := range opts.chosen() {
		if len(w.On(t)) == 0 {
			continue
		}
		compared, err := workload.Compare(ctx, t, w, opts.rounds, budget, nil)
		if err != nil {
			return results, err
		}
		results = append(results, compared...)
		if err := printTable(out, compared); err != nil {
			return results, err
		}
	}
	return results, nil
}

func loadResults(path string) (results []workload.Result, err error) {
	if path == "" {
		return nil, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, &results); err != nil {
		return nil, fmt.Errorf("%s is not a file that -json wrote: %w", path, err)
	}
	return results, nil
}

// merge replaces whole workloads, since a ratio holds only within one run.
func merge(earlier, later []workload.Result) []workload.Result {
	kept := slices.DeleteFunc(earlier, func(old workload.Result) bool {
		return slices.ContainsFunc(later, func(r workload.Result) bool { return r.Database == old.Database && r.Workload == old.Workload })
	})
	return append(kept, later...)
}

func save(results []workload.Result, opts options) error {
	asJSON, err := json.MarshalIndent(results, "", "  ")
	if err != nil {
		return err
	}
	return errors.Join(
		writeIfNamed(opts.json, string(asJSON)+"\n"),
		writeIfNamed(opts.markdown, markdown(catalog(scale(opts.history)), results)),
		writeIfNamed(opts.svg, chart(results)),
	)
}

func writeIfNamed(path, content string) error {
	if path == "" {
		return nil
	}
	return os.WriteFile(path, []byte(content), 0o666)
}
