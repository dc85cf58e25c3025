package conformance_test

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"
)

var (
	soak        = flag.Bool("soak", false, "run TestSoak, which takes about an hour of one core")
	soakPercent = flag.Float64("soak-percent", 100, "how much of TestSoak to run")
)

// A whole soak does at least so much.
const soakOperations, soakFaults, soakKills = 10_000_000, 100_000, 1000

// scaled returns the part of an amount that -soak-percent asks for.
func scaled(amount int) int { return int(math.Ceil(float64(amount) * *soakPercent / 100)) }

// TestSoak runs the shares of soak_shares_test.go in pieces, several at a time. A piece that fails stops no other.
func TestSoak(t *testing.T) {
	if !*soak {
		t.Skip("run make soak")
	}
	if *soakPercent <= 0 {
		t.Fatal("-soak-percent must be above 0")
	}
	// Pieces wait for disks and servers, so there are more of them than cores. Each needs
	// a thread, or one that waits would queue behind those that compute, for each reply.
	atOnce := runtime.GOMAXPROCS(0) + 2
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(atOnce + 1))
	// The heap is small, and would be collected many times a second.
	defer debug.SetGCPercent(debug.SetGCPercent(400))

	r := &soakRun{t: t, began: time.Now(), done: map[string]counts{}}
	onD1, others := cutIntoPieces(shares)
	var running errgroup.Group
	running.SetLimit(atOnce)
	start := func(pieces ...share) {
		running.Go(func() error {
			for _, piece := range pieces {
				r.run(piece)
			}
			return nil
		})
	}
	start(onD1...) // Only one D1 runs at a time.
	for _, piece := range others {
		start(piece)
	}
	_ = running.Wait() // Failures go to t.

	t.Logf("after %v:\n%s", time.Since(r.began).Round(time.Second), r.table())
	total := r.total()
	if total.operations < int64(scaled(soakOperations)) || total.faults < int64(scaled(soakFaults)) || total.kills < int64(scaled(soakKills)) {
		t.Errorf("the soak fell short of %d operations, %d faults and %d kills", scaled(soakOperations), scaled(soakFaults), scaled(soakKills))
	}
	if min(total.grantsUsed, total.partRefunds, total.revocations) == 0 {
		t.Errorf("the billing trials left something untried: %+v", total)
	}
}

// cutIntoPieces scales the shares, and divides them.
func cutIntoPieces(shares []share) (onD1, others []share) {
	for _, s := range shares {
		for n, left := 1, scaled(s.amount); left > 0; n, left = n+1, left-s.piece {
			piece := s
			piece.name = fmt.Sprintf("%s/%s/%d", s.backend, s.name, n)
			piece.amount = min(left, s.piece)
			if s.backend == "d1" {
				onD1 = append(onD1, piece)
			} else {
				others = append(others, piece)
			}
		}
	}
	return onD1, others
}

// counts is what some pieces have done.
type counts struct {
	operations int64 // calls whose answer was compared with the model's
	faults     int64 // that were injected among those calls
	kills      int64 // processes that got a SIGKILL while they worked

	serverStops, powerCuts   int64
	charges, billingFaults   int64 // of the billing trial
	workerTrials, raceRounds int64

	grantsUsed, partRefunds, revocations int64 // in the billing trial
}

func (c counts) plus(more counts) counts {
	c.operations += more.operations
	c.faults += more.faults
	c.kills += more.kills
	c.serverStops += more.serverStops
	c.powerCuts += more.powerCuts
	c.charges += more.charges
	c.billingFaults += more.billingFaults
	c.grantsUsed += more.grantsUsed
	c.partRefunds += more.partRefunds
	c.revocations += more.revocations
	c.workerTrials += more.workerTrials
	c.raceRounds += more.raceRounds
	return c
}

type soakRun struct {
	t     *testing.T
	began time.Time

	mu   sync.Mutex
	done map[string]counts // by backend
}

// run runs a piece, and counts it if it passes.
func (r *soakRun) run(piece share) {
	seed, err := strconv.ParseUint(os.Getenv("DAYBOOK_TEST_SEED"), 10, 64)
	if err != nil {
		seed = uint64(rand.Uint32())
	}
	var done counts
	succeeded := r.t.Run(piece.name, func(t *testing.T) { piece.run(t, piece.backend, piece.amount, seed, &done) })
	if !succeeded {
		r.t.Logf("soak: %s FAILED; a trial that names no seed of its own had %d", piece.name, seed)
		return
	}
	if done == (counts{}) {
		return // It was skipped, or not selected.
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.done[piece.backend] = r.done[piece.backend].plus(done)
	total := r.total()
	r.t.Logf("soak: %v: %d operations, %d faults and %d kills, with %s",
		time.Since(r.began).Round(time.Second), total.operations, total.faults, total.kills, piece.name)
}

func (r *soakRun) total() (total counts) {
	for _, done := range r.done {
		total = total.plus(done)
	}
	return total
}

func (r *soakRun) table() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "\toperations\tfaults\tkills\tserver stops\tpower cuts\tbilled charges\tbilling faults\tworker trials\trounds of races\t")
	row := func(name string, c counts) {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t\n",
			name, c.operations, c.faults, c.kills, c.serverStops, c.powerCuts, c.charges, c.billingFaults, c.workerTrials, c.raceRounds)
	}
	for _, backend := range slices.Sorted(maps.Keys(r.done)) {
		row(backend, r.done[backend])
	}
	row("total", r.total())
	_ = table.Flush() // A Builder cannot fail.
	return text.String()
}
