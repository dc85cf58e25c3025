package conformance_test

import (
	"fmt"
	"testing"

	"github.com/daybook/daybook/conformance"
)

// share is how much of one trial the soak runs on one backend.
type share struct {
	backend, name string
	run           soakTrial
	amount        int // in the trial's own unit
	piece         int // the most that runs as one subtest, on one new database
}

// soakTrial does so much of a trial, and adds it to done.
type soakTrial func(t *testing.T, backend string, amount int, seed uint64, done *counts)

// shares start in this order. Those that wait most come first, so that the end keeps every core busy.
var shares = []share{
	{"d1", "model", tryModel(10), 20_000, 10_000},
	{"d1", "writers", tryKillingWriters, 10, 5},
	{"d1", "billers", tryKillingBillers, 5, 5},
	{"d1", "billing", tryBilling, 5, 5},
	{"d1", "workers", tryWorkers, 5, 5},
	{"d1", "races", tryRaces, 2, 2},

	{"postgres", "wire", tryWire, 10, 5},
	{"postgres", "server stops", tryServerStops, 20, 10},
	{"postgres", "model", tryModel(16), 110_000, 10_000},
	{"postgres", "writers", tryKillingWriters, 50, 10},
	{"postgres", "billers", tryKillingBillers, 30, 10},
	{"postgres", "migrations", tryKillingMigrations, 50, 25},
	{"postgres", "billing", tryBilling, 20, 10},
	{"postgres", "workers", tryWorkers, 40, 20},
	{"postgres", "races", tryRaces, 10, 5},

	{"sqlite", "power cuts", tryPowerCuts, 200, 50},
	{"sqlite", "model", tryModel(40), 270_000, 30_000},
	{"sqlite", "writers", tryKillingWriters, 90, 10},
	{"sqlite", "billers", tryKillingBillers, 50, 10},
	{"sqlite", "migrations", tryKillingMigrations, 100, 25},
	{"sqlite", "billing", tryBilling, 30, 10},
	{"sqlite", "workers", tryWorkers, 60, 20},
	{"sqlite", "races", tryRaces, 20, 5},

	{"memory", "billing", tryBilling, 100, 10},
	{"memory", "workers", tryWorkers, 200, 20},
	{"memory", "model", tryModel(113), 9_600_000, 100_000},
}

// newDatabase starts a database that ends with the test, and returns its URL.
func newDatabase(t *testing.T, backend string) string {
	if backend == "memory" {
		return "memory:"
	}
	return backends[backend](t)
}

// tryModel counts in operations, and injects a fault for every so many.
func tryModel(operationsPerFault int) soakTrial {
	return func(t *testing.T, backend string, operations int, _ uint64, done *counts) {
		atLeast := conformance.Effort{Operations: int64(operations), Faults: int64(operations/operationsPerFault + 1)}
		effort := conformance.Soak(t, factoryFor(newDatabase(t, backend)), atLeast)
		done.operations += effort.Operations
		done.faults += effort.Faults
	}
}

func tryWire(t *testing.T, _ string, seeds int, seed uint64, done *counts) {
	tally := disturbWire(t, seed, uint64(seeds))
	done.operations += tally.Checked
	done.faults += tally.Faults
}

func tryBilling(t *testing.T, backend string, seeds int, seed uint64, done *counts) {
	tally := soakBilling(t, newDatabase(t, backend), seed, uint64(seeds))
	done.charges += tally.Charges
	done.billingFaults += tally.Faults
	done.grantsUsed += tally.GrantsUsed
	done.partRefunds += tally.PartRefunds
	done.revocations += tally.Revocations
}

func tryKillingWriters(t *testing.T, backend string, each int, seed uint64, done *counts) {
	done.kills += killWriters(t, newDatabase(t, backend), each, seed)
}

func tryKillingBillers(t *testing.T, backend string, each int, seed uint64, done *counts) {
	done.kills += killBillers(t, newDatabase(t, backend), each, seed)
}

func tryKillingMigrations(t *testing.T, backend string, kills int, seed uint64, done *counts) {
	interrupted := 0
	forSeeds(t, seed, kills, func(t *testing.T, seed uint64) {
		if killMigration(t, format1Copies[backend](t), seed) {
			interrupted++
		}
		done.kills++
	})
	t.Logf("%d of %d migrations were killed before they finished", interrupted, kills)
}

func tryWorkers(t *testing.T, backend string, seeds int, seed uint64, done *counts) {
	factory := factoryFor(newDatabase(t, backend))
	forSeeds(t, seed, seeds, func(t *testing.T, seed uint64) {
		conformance.RunWorkers(t, factory, seed)
		done.workerTrials++
	})
}

func tryRaces(t *testing.T, backend string, rounds int, _ uint64, done *counts) {
	factory := factoryFor(newDatabase(t, backend))
	for range rounds {
		conformance.RunRaces(t, factory)
		done.raceRounds++
	}
}

func tryServerStops(t *testing.T, _ string, stops int, seed uint64, done *counts) {
	stopServer(t, stops, seed)
	done.serverStops += int64(stops)
}

func tryPowerCuts(t *testing.T, _ string, cuts int, seed uint64, done *counts) {
	cutPowerOften(t, cuts, seed)
	done.powerCuts += int64(cuts)
}

// forSeeds runs a subtest for each of so many seeds, and names it for its seed.
func forSeeds(t *testing.T, first uint64, seeds int, run func(t *testing.T, seed uint64)) {
	for seed := first; seed < first+uint64(seeds); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { run(t, seed) })
	}
}
