package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"
)

// result is one contender's figures in one workload. Each is the median of its rounds.
type result struct {
	Database    string  `json:"database"`
	Workload    string  `json:"workload"`
	Contender   string  `json:"contender"`
	Rounds      int     `json:"rounds"`
	PerSecond   float64 `json:"perSecond"` // events or charges
	P50Micros   float64 `json:"p50Micros"` // of one call
	P99Micros   float64 `json:"p99Micros"`
	Allocations float64 `json:"allocations"` // in Go, for each event or charge

	// These compare with the workload's first contender in the same round.
	Ratio        float64 `json:"ratio"`
	LowestRatio  float64 `json:"lowestRatio"`
	HighestRatio float64 `json:"highestRatio"`
	P99Ratio     float64 `json:"p99Ratio"`
}

// compare interleaves the contenders, with a different one first in each round, so that drift falls on all alike.
func compare(ctx context.Context, t *target, w workload, rounds int, b budget) ([]result, error) {
	contenders := w.on(t)
	samples := make([][]sample, len(contenders))
	for round := range rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			s, err := contenders[i].trial(ctx, t, b)
			if err != nil {
				return nil, fmt.Errorf("%s, %s, %s: %w", t.name, w.name, contenders[i].name, err)
			}
			samples[i] = append(samples[i], s)
		}
	}
	results := make([]result, len(contenders))
	for i, c := range contenders {
		results[i] = summarise(samples[i], samples[0])
		results[i].Database, results[i].Workload, results[i].Contender = t.name, w.name, c.name
	}
	return results, nil
}

func summarise(samples, baseline []sample) result {
	sorted := func(figure func(own, base sample) float64) []float64 {
		figures := make([]float64, len(samples))
		for i := range samples {
			figures[i] = figure(samples[i], baseline[i])
		}
		slices.Sort(figures)
		return figures
	}
	micros := func(s sample, p float64) float64 { return float64(s.percentile(p)) / float64(time.Microsecond) }
	ratios := sorted(func(s, base sample) float64 { return s.throughput() / base.throughput() })
	return result{
		Rounds:      len(samples),
		PerSecond:   median(sorted(func(s, _ sample) float64 { return s.throughput() })),
		P50Micros:   median(sorted(func(s, _ sample) float64 { return micros(s, 0.5) })),
		P99Micros:   median(sorted(func(s, _ sample) float64 { return micros(s, 0.99) })),
		Allocations: median(sorted(func(s, _ sample) float64 { return float64(s.Allocations) / float64(s.Items) })),
		Ratio:       median(ratios), LowestRatio: ratios[0], HighestRatio: ratios[len(ratios)-1],
		P99Ratio: median(sorted(func(s, base sample) float64 { return micros(s, 0.99) / micros(base, 0.99) })),
	}
}

func median(sorted []float64) float64 { return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2 }

// printTable prints one workload's results.
func printTable(out io.Writer, results []result) error {
	if len(results) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(out, 10, 0, 2, ' ', tabwriter.AlignRight)
	title := results[0].Database + ": " + results[0].Workload
	width := max(44, len(title))
	fmt.Fprintf(table, "%-*s\tper second\tp50 ms\tp99 ms\tallocs\tratio\trange\tp99 ratio\t\n", width, title)
	for _, r := range results {
		fmt.Fprintf(table, "  %-*s\t%.0f\t%.2f\t%.2f\t%.0f\t%.2fx\t%5.2f-%5.2f\t%.2fx\t\n", width-2, r.Contender,
			r.PerSecond, r.P50Micros/1000, r.P99Micros/1000, r.Allocations, r.Ratio, r.LowestRatio, r.HighestRatio, r.P99Ratio)
	}
	fmt.Fprintln(table)
	return table.Flush()
}
