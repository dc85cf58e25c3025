// Package conformance checks that a backend behaves as every other does. Give
// [Run] a way to reach a database, from an ordinary test:
//
//	func TestConformance(t *testing.T) {
//		conformance.Run(t, func(t *testing.T) conformance.Database {
//			conn := openMyConn(t)
//			return conformance.Database{Conn: conn, Dialect: driver.SQLite()}
//		})
//	}
//
// The subtests are named topic/case, so -run selects among them.
package conformance

import (
	"maps"
	"slices"
	"testing"

	"github.com/daybook/daybook/driver"
)

// Factory is called for each case, and releases what it opens with t.Cleanup.
//
// Cases may share one database, even with other data in it: each works in
// tables with a random prefix of its own, and drops them afterwards.
type Factory func(t *testing.T) Database

// Database is the backend under test. A case that needs a field that is not set is skipped, and says so.
type Database struct {
	Conn    driver.Conn
	Dialect driver.Dialect

	// Connect opens another Conn to the same database, as a second process
	// would. If it is nil, the cases' separate DBs share Conn.
	Connect func(t *testing.T) driver.Conn

	// Begin opens a transaction as an application would, for the stores' WithTx.
	Begin func(t *testing.T) Tx
}

// Tx is a transaction that the caller of a store has opened.
type Tx struct {
	Conn             driver.Conn
	Commit, Rollback func() error
}

// Run runs every case against the backend.
func Run(t *testing.T, factory Factory) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		t.Run(name, func(t *testing.T) {
			for _, c := range topics[name] {
				t.Run(c.name, func(t *testing.T) { c.run(newFixture(t, factory(t))) })
			}
		})
	}
}

type testCase struct {
	name string
	run  func(t *fixture)
}

var topics = map[string][]testCase{}

// topic adds cases to the suite. Each file calls it for its own, as it is initialised.
func topic(name string, cases ...testCase) {
	topics[name] = append(topics[name], cases...)
}
