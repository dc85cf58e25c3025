package conformance_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/internal/testrig/clustertest"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

// The failover trial keeps several services at work on a replicated cluster
// (failover_clients_test.go), while this file puts the cluster through faults. At the
// end, all that they were told is compared with what is stored (failover_verdict_test.go).

var soakFailovers = flag.Int("failovers", 52, "how many failovers TestSoakFailovers makes")

func TestCluster(t *testing.T) {
	t.Parallel()
	cluster := clustertest.Local(t)
	// This comes first, since a failover puts errors in the servers' logs.
	t.Run("standby", func(t *testing.T) { useStandby(t, cluster) })
	t.Run("failovers", func(t *testing.T) { tryFailovers(t, cluster, 1, outages{}) })
}

func TestSoakFailovers(t *testing.T) {
	if !*soak {
		t.Skip("run make soak")
	}
	// The verdict comes at a trial's end, so several short trials find a fault sooner than one long one.
	const failoversInRound, roundsInTrial = 4, 3
	measured := outages{}
	for left := (*soakFailovers + failoversInRound - 1) / failoversInRound; left > 0; left -= roundsInTrial {
		t.Run("trial", func(t *testing.T) { tryFailovers(t, clustertest.Local(t), min(left, roundsInTrial), measured) })
	}
	measured.report(t)
}

// TestSoakPartition leaves clients on a primary that has been replaced, and does not know it yet.
func TestSoakPartition(t *testing.T) {
	if !*soak {
		t.Skip("run make soak")
	}
	cluster := clustertest.LocalWithRelays(t)
	trial := startFailoverTrial(t, cluster, outages{})
	old, err := cluster.Primary(t.Context())
	ok(t, err)

	// With no patient write ahead of it, this commit reaches the old primary, is given up, and finds its key there.
	commitHastily := func() { trial.hurry(trial.quiet, trial.newKey(), trial.commit) }
	stop := runAll(t, []func(context.Context){repeat(writerPause, commitHastily)})
	trial.failOver("partition", func(ctx context.Context) (time.Time, error) {
		promoted, err := cluster.Partition(ctx)
		if err == nil && pgtest.Exec(ctx, old.URL+"&target_session_attrs=read-write", "SELECT 1") != nil {
			t.Error("the old primary had stepped down already, so there were never two")
		}
		return promoted, err
	})
	stop()
	trial.judge()
}

func tryFailovers(t *testing.T, cluster *clustertest.Cluster, rounds int, measured outages) {
	trial := startFailoverTrial(t, cluster, measured)
	for range rounds {
		trial.failOver("switchover", cluster.Switchover)
		trial.failOver("kill", cluster.Kill)
		trial.failOver("freeze", cluster.Freeze)
		trial.stallAndRecover()
		trial.stallAndKill()
		if t.Failed() {
			break
		}
	}
	trial.judge()
}

// failOver makes one failover, notes how soon each service writes again, and makes the cluster whole.
func (f *failoverTrial) failOver(name string, fault func(context.Context) (time.Time, error)) {
	began := time.Now()
	promoted, err := fault(f.t.Context())
	ok(f.t, err)
	line := fmt.Sprintf("%s: promoted after %.1f s; from then, writes resumed", name, promoted.Sub(began).Seconds())
	note := func(writer string, wrote time.Time) {
		key, outage := name+", "+writer, wrote.Sub(promoted)
		f.outages[key] = append(f.outages[key], outage)
		line += fmt.Sprintf(", %s in %.1f s", writer, outage.Seconds())
	}

	// No commit can end until the other standby has turned to the new primary. That part of the wait is the cluster's.
	primary, err := f.cluster.Primary(f.t.Context())
	ok(f.t, err)
	ok(f.t, pgtest.Exec(f.t.Context(), primary.URL, "SELECT pg_logical_emit_message(true, 'trial', '')"))
	note("(the cluster)", time.Now())
	for _, s := range f.services {
		note(s.name, f.awaitWrite(s, promoted))
	}
	f.t.Log(line)
	f.heal()
}

func (f *failoverTrial) heal() {
	ok(f.t, f.cluster.Heal(f.t.Context()))
	healed := time.Now()
	for _, s := range f.services {
		f.awaitWrite(s, healed)
	}
}

// awaitWrite returns the time of the first append that a service had confirmed after a moment.
func (f *failoverTrial) awaitWrite(s *service, after time.Time) (confirmed time.Time) {
	f.await(s.name+" to write", func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		i, _ := slices.BinarySearchFunc(s.confirmedAt, after, time.Time.Compare)
		if i == len(s.confirmedAt) {
			return false
		}
		confirmed = s.confirmedAt[i]
		return true
	})
	return confirmed
}

// stall stops replication, and leaves commits visible on the primary that no standby has.
func (f *failoverTrial) stall() {
	ok(f.t, f.cluster.StallReplication(f.t.Context()))
	// Hasty callers give up by themselves meanwhile, which cancels their commits' waits too.
	time.Sleep(2 * firstDeadline)
	for _, s := range f.services {
		if s.hearsWarnings {
			ok(f.t, errorOf(f.cluster.CancelWaits(f.t.Context(), s.name)))
		}
	}
}

func (f *failoverTrial) stallAndRecover() {
	f.stall()
	f.heal()
}

// stallAndKill loses commits that were visible. The busy log may or may not end up
// different for that, so the quiet log is led through the worst case step by step.
func (f *failoverTrial) stallAndKill() {
	ctx, log, follower := f.t.Context(), f.quiet.log, f.quietFollower
	lastID, err := log.LastID(ctx)
	ok(f.t, err)
	follower.holdAt.Store(lastID + 2)
	f.stall()

	// An append without a key is not sent again, so its ID will go to another event.
	appended := make(chan error, 1)
	go func() { appended <- errorOf(log.Append(ctx, input("quiet", "lost", 1))) }()
	f.cancelQuietWait()
	if err := <-appended; !errors.Is(err, core.ErrOutcomeUnknown) {
		f.t.Errorf("an append that no standby has gave %v, want an unknown outcome", err)
	}

	// A keyed commit is sent again, and finds its key. That is no proof that it will last.
	committed := make(chan error, 1)
	go func() { committed <- f.commitUntilKnown(f.quiet) }()
	f.cancelQuietWait()

	// The follower sees both, and looks again only when the log has grown past its place.
	rewinds := follower.rewinds.Load()
	f.await("the follower to see what will be lost", func() bool { return follower.lastID() == lastID+2 })
	time.Sleep(firstDeadline)

	f.failOver("stall and kill", f.cluster.Kill)
	ok(f.t, <-committed)
	for range 3 {
		ok(f.t, f.commitUntilKnown(f.quiet))
	}
	follower.release <- struct{}{}
	f.await("the follower to go on", func() bool { return follower.lastID() > lastID+2 })
	if follower.rewinds.Load() == rewinds {
		f.t.Errorf("the follower saw IDs %d and %d, which were lost, and went on in silence", lastID+1, lastID+2)
	}
}

func (f *failoverTrial) cancelQuietWait() {
	f.await("a commit to wait for the standby", func() bool {
		cancelled, err := f.cluster.CancelWaits(f.t.Context(), f.quiet.name)
		ok(f.t, err)
		return cancelled > 0
	})
}

func (f *failoverTrial) await(what string, done func() bool) {
	f.t.Helper()
	deadline := time.Now().Add(trialPatience)
	for !done() {
		if time.Now().After(deadline) {
			f.t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// outages has the times from a promotion to the first write, by fault and writer.
type outages map[string][]time.Duration

// report judges nothing, since a busy machine is slow.
func (o outages) report(t *testing.T) {
	for _, key := range slices.Sorted(maps.Keys(o)) {
		times := slices.Sorted(slices.Values(o[key]))
		t.Logf("%-32s %2d times; from the promotion to the first write: median %4.1f s, longest %4.1f s",
			key, len(times), times[len(times)/2].Seconds(), times[len(times)-1].Seconds())
	}
}
