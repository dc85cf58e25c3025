package conformance_test

import (
	"testing"

	"github.com/daybook/daybook/conformance"
	"github.com/daybook/daybook/dialect/sqlite"
)

// This is the body of a test function.
func ExampleRun() {
	var t *testing.T // the test's own

	conformance.Run(t, func(t *testing.T) conformance.Database {
		conn, err := sqlite.Open(t.Context(), ":memory:", sqlite.Options{}) // Your own Conn goes here.
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		return conformance.Database{Conn: conn, Dialect: sqlite.Dialect()}
	})
}
