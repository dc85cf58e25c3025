package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

const (
	exitDone = iota
	exitFailed
	exitUsage
)

// app is one run of the program: its surroundings, its global flags, and what it has opened.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	getenv         func(string) string
	terminal       terminal

	dbFlag, tablePrefix string
	format              string

	started bool // the command line was accepted
	opened  []io.Closer
}

// terminal says which streams are a terminal.
type terminal struct {
	stdin, stdout, stderr bool
	stdoutIsFile          bool // a regular file, as opposed to a pipe
	width                 int  // of standard output; 0 if unknown
}

// The headings of the help.
const (
	groupEvents   = "Event log:"
	groupLedger   = "Payment ledger:"
	groupDatabase = "Whole database:"
)

var commands = map[string][]func(*app) *cobra.Command{}

// register adds top-level commands under a heading. Each command's file calls it from init.
func register(group string, builders ...func(*app) *cobra.Command) {
	commands[group] = append(commands[group], builders...)
}

func (a *app) newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "daybook",
		Short: "An event log and a payment ledger in the database you already have",
		Long: `Daybook keeps an event log and a payment ledger in the database you already have.

The database is --db, or else $DAYBOOK_DB, or else the file daybook.db:
  PATH or sqlite:PATH          a SQLite file
  postgres://USER@HOST/NAME    PostgreSQL; the PG* variables apply
  d1://ACCOUNT/DATABASE        Cloudflare D1; the token is $CLOUDFLARE_API_TOKEN

Results go to standard output: a table on a terminal, JSON Lines otherwise.
The exit status is 0 when done, 1 after a failure and 2 for wrong usage.`,
		Example: `  daybook append events.jsonl
  daybook list --asset order-17
  daybook --db postgres://localhost/shop follow`,
		Version:                    version(),
		SilenceErrors:              true,
		SilenceUsage:               true,
		SuggestionsMinimumDistance: 2,
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)

	// The default of --db is looked up later, since the help would print it, password and all.
	flags := root.PersistentFlags()
	flags.Var(nonEmpty{&a.dbFlag}, "db", "the database's `URL` or path (default $DAYBOOK_DB, then daybook.db)")
	flags.Var(tablePrefix{nonEmpty{&a.tablePrefix}}, "table-prefix", "the `PREFIX` of the tables' names (default daybook_)")
	choiceFlag(root, flags, &a.format, "format", "print results as a table, or as JSON Lines", formatTable, formatJSON)
	must(root.RegisterFlagCompletionFunc("db", completeFiles))

	for _, group := range []string{groupEvents, groupLedger, groupDatabase} {
		for _, build := range commands[group] {
			if !root.ContainsGroup(group) {
				root.AddGroup(&cobra.Group{ID: group, Title: group})
			}
			cmd := build(a)
			cmd.GroupID = group
			root.AddCommand(cmd)
		}
	}
	root.InitDefaultCompletionCmd()
	a.applyConventions(root)
	return root
}

// applyConventions makes cmd and those below it treat wrong usage alike.
func (a *app) applyConventions(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		a.applyConventions(sub)
	}
	run := cmd.RunE
	if run == nil {
		// Left to itself, cobra answers a misspelt subcommand with help and success.
		cmd.Args = noSubcommand
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		return
	}
	if cmd.Args == nil {
		cmd.Args = arguments()
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		a.started = true
		return run(cmd, args)
	}
}

// noSubcommand is the Args of a command that has others below it: an argument is one of them, misspelt.
func noSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	cmd.SuggestionsMinimumDistance = cmd.Root().SuggestionsMinimumDistance
	if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
		return usageErrorf("unknown command %q; did you mean %s?", args[0], strings.Join(similar, " or "))
	}
	return usageErrorf("unknown command %q", args[0])
}

// run carries out a command line, and returns the exit status.
func (a *app) run(ctx context.Context, args []string) int {
	a.stdout = pipeWriter{a.stdout}
	root := a.newRoot()
	root.SetArgs(append([]string{}, args...)) // for nil, cobra would read os.Args
	cmd, err := root.ExecuteContextC(ctx)
	for _, c := range slices.Backward(a.opened) {
		err = errors.Join(err, c.Close())
	}
	if err == nil {
		return exitDone
	}
	a.notef("daybook: %s", describe(err))
	if _, misused := errors.AsType[usageError](err); misused || !a.started {
		a.notef("Run '%s --help' for usage.", cmd.CommandPath())
		return exitUsage
	}
	return exitFailed
}

// closeLater closes c once the command has returned, before whatever was opened earlier.
func (a *app) closeLater(c io.Closer) { a.opened = append(a.opened, c) }

// version is the module's version, which for a build in a checkout names the commit.
func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "unknown"
	}
	return fmt.Sprintf("%s, built with %s", info.Main.Version, info.GoVersion)
}

// must panics on an error that only a mistake in a command's definition can cause.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
