package conformance

import (
	"context"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"

	"github.com/daybook/daybook/conformance/internal/trial"
	"github.com/daybook/daybook/driver"
)

func init() {
	topic("model",
		testCase{"answers random calls as the model does", answersAsModel},
		testCase{"stays linearizable while requests fail", staysLinearizable},
		testCase{"keeps its promises beside a compaction", keepsPromisesBesideCompaction},
	)
}

const (
	// seedVariable overrides the seed that the trials start from.
	seedVariable = "DAYBOOK_TEST_SEED"

	// A longer run with the same seed starts with the same calls as a shorter one.
	quickCalls, soakCalls   = 300, 2000
	quickRounds, soakRounds = 5, 12
)

func answersAsModel(t *fixture) {
	t.passed(new(trial.Tally).Sequential(t.ctx, t.onTrial(1), t.seed(1), quickCalls))
}

func staysLinearizable(t *fixture) {
	t.passed(new(trial.Tally).Concurrent(t.ctx, t.onTrial(2), t.seed(1), quickRounds))
}

func keepsPromisesBesideCompaction(t *fixture) {
	rounds := quickRounds
	if t.Dialect.Lock == "" {
		// Nothing can commit between a batch's statements, so there are few orders to find.
		rounds = 1
	}
	t.passed(new(trial.Tally).Retention(t.ctx, t.onTrial(2), t.seed(1), rounds))
}

// Effort is an amount of testing.
type Effort struct {
	Operations int64 // calls whose result or error was checked against the model
	Faults     int64 // requests that were made to fail, wait or arrive late, and calls that were cancelled
}

// Soak runs the trials of the topic "model" with seed after seed, until
// it has done at least so much, and returns what it did. The first trial
// compares random calls with a model of both stores. The second makes such calls
// from several DBs at once behind a [fault.Conn], and checks that they are linearizable.
// The third sets consumers and callers' SQL beside compactions. It has no model,
// so its calls are not counted.
//
// It starts from a random seed, and a failure prints the seed and the calls,
// and names a temporary file that keeps them.
// DAYBOOK_TEST_SEED sets the first seed, here and in [Run].
func Soak(t *testing.T, factory Factory, atLeast Effort) Effort {
	t.Helper()
	f := newFixture(t, factory(t))
	backend, first := f.onTrial(2), f.seed(uint64(rand.Uint32()))
	t.Logf("starting from %s=%d", seedVariable, first)

	var tally trial.Tally
	repeat := func(run func(context.Context, trial.Backend, uint64, int) error, size int, count *int64, target int64) {
		for seed := first; *count < target; seed++ {
			ctx, cancel := context.WithTimeout(t.Context(), caseTimeout)
			err := run(ctx, backend, seed, size)
			cancel()
			f.passed(err)
		}
	}
	repeat(tally.Concurrent, soakRounds, &tally.Faults, atLeast.Faults)
	t.Logf("concurrent: %d calls checked, %d faults, %d unknown outcomes", tally.Checked, tally.Faults, tally.Unknown)
	appends := atLeast.Operations / 100
	if f.Dialect.Lock == "" {
		appends /= 10 // There are few orders to find, as in keepsPromisesBesideCompaction.
	}
	// Its log grows with each round, so many short trials cost less than a few long ones.
	repeat(tally.Retention, quickRounds, &tally.Appends, appends)
	repeat(tally.Sequential, soakCalls, &tally.Checked, atLeast.Operations)
	return Effort{Operations: tally.Checked, Faults: tally.Faults}
}

func (t *fixture) seed(otherwise uint64) uint64 {
	text := os.Getenv(seedVariable)
	if text == "" {
		return otherwise
	}
	seed, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		t.Fatalf("%s: %v", seedVariable, err)
	}
	return seed
}

func (t *fixture) passed(err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v\nTo try that seed again, set %s.", trial.Keep(t.Name(), err), seedVariable)
	}
}

// onTrial returns the case's database as so many processes would reach it.
func (t *fixture) onTrial(processes int) trial.Backend {
	conns := generate(processes, func(i int) driver.Conn {
		if i == 0 || t.Connect == nil {
			return t.Conn
		}
		return t.Connect(t.T)
	})
	used := 0
	return trial.Backend{Conns: conns, Dialect: t.Dialect, NewPrefix: func() string {
		if used++; used > 1 {
			t.dropTables()
		}
		return t.prefix + strconv.Itoa(used) + "_"
	}}
}
