package workload

import (
	"slices"
	"time"
)

// Run is a workload with how much of it to do.
type Run struct {
	Workload
	Rounds int
	Budget Budget
}

// Trials is how often [Compare] calls its afterTrial.
func (r Run) Trials(t *Target) int { return r.Workload.Rounds(r.Rounds) * len(r.On(t)) }

// Quick returns a few workloads that take about the given time in all. On D1 they are a fixed
// amount of work instead, [D1Events] events, since each is billed.
func Quick(t *Target, total time.Duration) []Run {
	if t.Family() == D1 {
		return quickOnD1()
	}
	const (
		rounds = 3
		// A trial also makes its tables and warms up, and on SQLite has overtime.
		overhead = 1.7
	)
	history := HistoryOf(int(min(total/time.Millisecond/2, 100_000)), Streams)
	var runs []Run
	trials := 0
	for _, w := range []Workload{CheckedAppends(64), CheckedAppends(1), PlainAppends(64), Replay(history), SpreadCharges()} {
		run := Run{Workload: w, Rounds: rounds}
		trials += run.Trials(t)
		runs = append(runs, run)
	}
	each := time.Duration(float64(total) / float64(trials) / overhead)
	for i := range runs {
		runs[i].Budget = Budget{Duration: each, Overtime: each}
	}
	return runs
}

const (
	d1Calls   = 20 // for each goroutine, after one to warm up
	d1Streams = 100
	d1History = 2000

	// D1Events is how many events the runs of [Quick] store on D1.
	D1Events = (64+1+64)*(d1Calls+1) + d1History

	// D1RowsWritten is an upper bound on the rows that D1 bills for them, index entries included.
	D1RowsWritten = 5 * D1Events
)

// quickOnD1 has no baselines: each of their INSERTs is a request, so they would measure the API's quota.
func quickOnD1() []Run {
	alone := func(w Workload, operations int64) Run {
		w.Contenders = slices.DeleteFunc(w.Contenders, func(c Contender) bool { return c.Name != Daybook.Name })
		return Run{Workload: w, Rounds: 1, Budget: Budget{Operations: operations}}
	}
	return []Run{
		alone(CheckedAppends(64), 64*d1Calls),
		alone(CheckedAppends(1), d1Calls),
		alone(PlainAppends(64), 64*d1Calls),
		alone(Replay(HistoryOf(d1History, d1Streams)), 3),
	}
}
