// Package matrix runs the conformance suite on every backend, and ends with a
// table of backend by topic. It is a module of its own, so that the drivers it
// needs stay out of Daybook's go.mod. It has only tests; see docs/testing.md.
package matrix
