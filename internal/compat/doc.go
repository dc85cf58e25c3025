// Package compat checks that a program written against the first release still
// compiles. It is a module of its own, so that apidiff stays out of Daybook's go.mod.
//
// The release's API is kept in testdata/release, as export data with a file for
// each package, so the check needs no git history. To take the snapshot of a release:
//
//	go test -run Snapshot -snapshot PATH-OF-ITS-SOURCE
package compat
