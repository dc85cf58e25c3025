// Bench compares Daybook with what one would write without it, on any database,
// in scratch tables that it drops. See docs/benchmarks.md.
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
	"syscall"
	"time"
)

type options struct {
	urls               []string
	run                *regexp.Regexp
	rounds, history    int
	duration           time.Duration
	json, svg, profile string
}

func main() {
	exitIfChild()
	opts := options{run: regexp.MustCompile("")}
	flag.Func("db", "a database `URL`, or \"sqlite\", \"postgres\" or \"d1\" for a temporary local one; may be repeated (default: sqlite and postgres)",
		func(url string) error { opts.urls = append(opts.urls, url); return nil })
	flag.TextVar(opts.run, "run", opts.run, "only the workloads that match this `regexp`")
	flag.IntVar(&opts.rounds, "rounds", 5, "how often each contender is measured")
	flag.DurationVar(&opts.duration, "duration", time.Second, "the length of one measurement")
	flag.IntVar(&opts.history, "history", 1_000_000, "the `events` in a long log")
	flag.StringVar(&opts.json, "json", "", "also write the results to this `file`")
	flag.StringVar(&opts.svg, "svg", "", "also draw "+chartedWorkload+" in this `file`")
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
	var results []result
	var err error
	for _, url := range opts.urls {
		var more []result
		more, err = runOn(ctx, url, opts, out)
		if results = append(results, more...); err != nil {
			break
		}
	}
	if len(results) == 0 && err == nil {
		return fmt.Errorf("no workload matches %q", opts.run)
	}
	// What was measured before a failure is worth keeping.
	return errors.Join(err, save(results, opts))
}

func runOn(ctx context.Context, url string, opts options, out io.Writer) (results []result, err error) {
	t, remove, err := openTarget(ctx, url)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, t.close(ctx), remove()) }()
	for _, w := range workloads(opts.history) {
		if !opts.run.MatchString(w.name) || len(w.on(t)) == 0 {
			continue
		}
		rounds := opts.rounds
		if w.slow {
			rounds = min(rounds, 3)
		}
		compared, err := compare(ctx, t, w, rounds, budget{Duration: opts.duration})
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

func save(results []result, opts options) error {
	if opts.json != "" {
		text, err := json.MarshalIndent(results, "", "  ")
		if err != nil {
			return err
		}
		if err := os.WriteFile(opts.json, append(text, '\n'), 0o666); err != nil {
			return err
		}
	}
	if opts.svg != "" {
		return os.WriteFile(opts.svg, []byte(chart(results)), 0o666)
	}
	return nil
}
