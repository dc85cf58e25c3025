package conformance_test

import (
	"flag"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/daybook/daybook/conformance"
)

var soak = flag.Bool("soak", false, "run TestSoak, which takes minutes")

func TestSoak(t *testing.T) {
	if !*soak {
		t.Skip("run make soak")
	}
	seed := uint64(rand.Uint32())
	t.Logf("crashes start from seed %d", seed)
	const serverStops, powerCuts = 20, 200
	var operations, faults, kills atomic.Int64
	t.Cleanup(func() {
		t.Logf("%d operations checked, %d faults injected, %d writers killed, %d server stops, %d power cuts",
			operations.Load(), faults.Load(), kills.Load(), serverStops, powerCuts)
	})

	for _, share := range []struct {
		backend   string
		effort    conformance.Effort
		killsEach int
	}{
		{"memory", conformance.Effort{Operations: 760_000, Faults: 2000}, 0},
		{"sqlite", conformance.Effort{Operations: 100_000, Faults: 3500}, 25},
		{"postgres", conformance.Effort{Operations: 110_000, Faults: 3500}, 17},
		{"d1", conformance.Effort{Operations: 30_000, Faults: 1500}, 10},
	} {
		t.Run(share.backend, func(t *testing.T) {
			t.Parallel()
			url := "memory:"
			if start := backends[share.backend]; start != nil {
				url = start(t)
				kills.Add(killWriters(t, url, share.killsEach, seed))
				kills.Add(killBillers(t, url, share.killsEach, seed))
			}
			soakBilling(t, url, seed, uint64(share.effort.Faults/200))
			done := conformance.Soak(t, factoryFor(url), share.effort)
			t.Logf("%+v", done)
			operations.Add(done.Operations)
			faults.Add(done.Faults)
		})
	}
	t.Run("wire faults", func(t *testing.T) {
		t.Parallel()
		done := disturbWire(t, seed, 10)
		t.Logf("%+v", done)
		operations.Add(done.Checked)
		faults.Add(done.Faults)
	})
	t.Run("server stops", func(t *testing.T) {
		t.Parallel()
		stopServer(t, serverStops, seed)
	})
	t.Run("power cuts", func(t *testing.T) {
		t.Parallel()
		cutPowerOften(t, powerCuts, seed)
	})
}
