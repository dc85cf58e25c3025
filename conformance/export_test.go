package conformance

import "testing"

// RunRaces runs the cases that are worth repeating, since their goroutines interleave differently each time.
func RunRaces(t *testing.T, factory Factory) {
	for _, c := range []testCase{
		{"workers on three replicas", workersDeliverOnce},
		{"a worker that is cut off", workerIsFenced},
		{"aggregates", aggregateDecidesAgain},
		{"grants", racesForGrants},
		{"refunds", racesForRefunds},
		{"migrations on six replicas", replicasMigrateTogether},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(newFixture(t, factory(t))) })
	}
}

// RunWorkers compares a worker with the model.
func RunWorkers(t *testing.T, factory Factory, seed uint64) {
	compareWorkers(newFixture(t, factory(t)), seed)
}
