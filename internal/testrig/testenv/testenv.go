// Package testenv decides what becomes of a test whose service is not installed, or not wanted.
package testenv

import (
	"os"
	"testing"
)

// SkipIfShort skips a test that is about to use a service, if go test has the flag -short.
func SkipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("with -short, no service is used")
	}
}

// Missing skips a test for want of a service, or fails it where CI=true promises that there is one.
func Missing(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("CI=true, so this test may not be skipped: %s", why)
	}
	t.Skip(why)
}
