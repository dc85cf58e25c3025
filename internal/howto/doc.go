// Package howto holds tests that follow the manual's steps with other people's
// programs: the migration tools, wrangler, and the go command.
//
// The shell commands are read from the manual's pages, and run as they stand.
// A test whose program is not on PATH is skipped, or under CI=true fails.
// .ci/run has the versions that CI uses.
package howto
