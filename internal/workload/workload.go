// Package workload measures Daybook against what one would write without it. It
// holds the harness, and the workloads that "daybook bench" and "make bench" share.
//
// A [Workload] is one job with several contenders, of which the first is the
// baseline. [Compare] runs each contender's [Trial] once in every round, and
// reports the median of the ratios within a round, so that a machine which speeds
// up or slows down affects all alike. Most trials take new tables from
// [InScratch], and measure a [Load] on them.
package workload

import (
	"context"
	"errors"
	"slices"
)

// Workload is one job, done by each contender in turn.
type Workload struct {
	Name  string // for choosing it, such as "append/64"
	Title string // for people, such as "Plain, 64 goroutines"

	// Contenders are compared with the first of them that can run on the database.
	Contenders []Contender

	Metric    Metric // default: Throughput
	MaxRounds int    // for slow trials; 0: no limit
}

// Metric is the figure by which contenders are compared.
type Metric string

// The metrics. For all but Throughput, a lower ratio is better.
const (
	Throughput Metric = "throughput" // items a second
	Latency    Metric = "latency"    // the median time of one operation
	Memory     Metric = "memory"     // Sample.PeakBytes
)

// Contender is one way of doing a workload's job.
type Contender struct {
	Name  string
	On    []Family // nil for all
	Trial Trial
}

// Trial sets a contender up, measures it once, and clears up.
type Trial func(context.Context, *Target, Budget) (Sample, error)

// On returns the contenders that can run on t.
func (w Workload) On(t *Target) []Contender {
	return slices.DeleteFunc(slices.Clone(w.Contenders), func(c Contender) bool {
		return c.On != nil && !slices.Contains(c.On, t.Family())
	})
}

// Rounds returns how many of the rounds asked for the workload gets.
func (w Workload) Rounds(asked int) int {
	if w.MaxRounds > 0 {
		return min(asked, w.MaxRounds)
	}
	return asked
}

// InScratch gives each run of a trial new tables and connections.
func InScratch(run func(context.Context, *Scratch, Budget) (Sample, error)) Trial {
	return func(ctx context.Context, t *Target, b Budget) (Sample, error) {
		s, err := t.NewScratch(ctx)
		if err != nil {
			return Sample{}, err
		}
		measured, err := run(ctx, s, b)
		return measured, errors.Join(err, s.Close(ctx))
	}
}
