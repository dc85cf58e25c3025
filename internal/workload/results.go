package workload

import (
	"cmp"
	"context"
	"fmt"
	"runtime/pprof"
	"slices"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// Result is one contender's figures in one workload. Each is the median of its rounds.
type Result struct {
	Database    string  `json:"database"`
	Workload    string  `json:"workload"`
	Contender   string  `json:"contender"`
	Rounds      int     `json:"rounds"`
	PerSecond   float64 `json:"perSecond"` // events or charges
	P50Micros   float64 `json:"p50Micros"` // of one call
	P99Micros   float64 `json:"p99Micros"`
	Allocations float64 `json:"allocations"` // in Go, for each event or charge
	PeakBytes   float64 `json:"peakBytes,omitempty"`

	// These compare with the workload's first contender in the same round: the first three by Metric.
	Metric       Metric  `json:"metric"`
	Ratio        float64 `json:"ratio"`
	LowestRatio  float64 `json:"lowestRatio"`
	HighestRatio float64 `json:"highestRatio"`
	P99Ratio     float64 `json:"p99Ratio"`
}

// Compare interleaves the contenders, with a different one first in each round,
// so that drift falls on all alike. afterTrial may be nil.
//
// In a CPU profile, each trial's samples have the label "by", with the contender's name.
func Compare(ctx context.Context, t *Target, w Workload, rounds int, b Budget, afterTrial func()) ([]Result, error) {
	contenders := w.On(t)
	samples := make([][]Sample, len(contenders))
	for round := range w.Rounds(rounds) {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			var s Sample
			var err error
			pprof.Do(ctx, pprof.Labels("by", contenders[i].Name), func(ctx context.Context) {
				s, err = contenders[i].Trial(ctx, t, b)
			})
			if err != nil {
				return nil, fmt.Errorf("%s, %s, %s: %w", t.Name, w.Name, contenders[i].Name, err)
			}
			samples[i] = append(samples[i], s)
			if afterTrial != nil {
				afterTrial()
			}
		}
	}
	results := make([]Result, len(contenders))
	for i, c := range contenders {
		results[i] = summarise(cmp.Or(w.Metric, Throughput), samples[i], samples[0])
		results[i].Database, results[i].Workload, results[i].Contender = t.Name, w.Name, c.Name
	}
	return results, nil
}

// figure reads one number from a sample.
type figure func(Sample) float64

func p50Micros(s Sample) float64   { return float64(s.Percentile(0.5)) / float64(time.Microsecond) }
func p99Micros(s Sample) float64   { return float64(s.Percentile(0.99)) / float64(time.Microsecond) }
func allocations(s Sample) float64 { return float64(s.Allocations) / float64(s.Items) }
func peakBytes(s Sample) float64   { return float64(s.PeakBytes) }

var metricFigures = map[Metric]figure{Throughput: Sample.Throughput, Latency: p50Micros, Memory: peakBytes}

func summarise(metric Metric, samples, baseline []Sample) Result {
	values := func(f figure) (each []float64) {
		for _, s := range samples {
			each = append(each, f(s))
		}
		return each
	}
	ratios := func(f figure) (each []float64) {
		for round, s := range samples {
			each = append(each, f(s)/f(baseline[round]))
		}
		return each
	}
	compared := ratios(metricFigures[metric])
	return Result{
		Rounds:       len(samples),
		PerSecond:    median(values(Sample.Throughput)),
		P50Micros:    median(values(p50Micros)),
		P99Micros:    median(values(p99Micros)),
		Allocations:  median(values(allocations)),
		PeakBytes:    median(values(peakBytes)),
		Metric:       metric,
		Ratio:        median(compared),
		LowestRatio:  slices.Min(compared),
		HighestRatio: slices.Max(compared),
		P99Ratio:     median(ratios(p99Micros)),
	}
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// FormatCount rounds a number, and separates its thousands.
func FormatCount(n float64) string { return message.NewPrinter(language.English).Sprintf("%.0f", n) }
