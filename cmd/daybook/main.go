// Daybook reads and changes the event log and the payment ledger in a SQLite,
// PostgreSQL or Cloudflare D1 database. Run "daybook help" for its commands.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks the command to stop; a second one ends the process.
	context.AfterFunc(ctx, stop)
	// A closed pipe becomes an error, so that the database is still closed in order.
	signal.Ignore(syscall.SIGPIPE)

	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, getenv: os.Getenv}
	a.terminal.stdin = term.IsTerminal(int(os.Stdin.Fd()))
	a.terminal.stdout = term.IsTerminal(int(os.Stdout.Fd()))
	a.terminal.stderr = term.IsTerminal(int(os.Stderr.Fd()))
	a.terminal.width, _, _ = term.GetSize(int(os.Stdout.Fd()))
	if info, err := os.Stdout.Stat(); err == nil {
		a.terminal.stdoutIsFile = info.Mode().IsRegular()
	}
	os.Exit(a.run(ctx, os.Args[1:]))
}
