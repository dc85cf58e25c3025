package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/cmd/daybook/internal/eventfile"
	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
)

func init() { register(groupDatabase, newExportCommand, newImportCommand) }

// addStoreFlag adds --store, and returns a function that gives the stores to work on.
func (a *app) addStoreFlag(cmd *cobra.Command) func() []core.Tables {
	var only string
	choiceFlag(cmd, cmd.Flags(), &only, "store", "only this store (default both)", "events", "ledger")
	return func() (stores []core.Tables) {
		if only != "ledger" {
			stores = append(stores, events.Tables(events.Options{TablePrefix: a.tablePrefix}))
		}
		if only != "events" {
			stores = append(stores, ledger.Tables(ledger.Options{TablePrefix: a.tablePrefix}))
		}
		return stores
	}
}

// recordProgress shows a spinner until the number of records is known, and then a bar.
func (a *app) recordProgress(label string) (show func(done, total int64), stop func()) {
	bar, sized := a.startProgress(label, unknownTotal, inItems), false
	return func(done, total int64) {
		if total > 0 && !sized {
			bar.stop()
			bar, sized = a.startProgress(label, total, inItems), true
		}
		bar.set(done)
	}, func() { bar.stop() }
}

// describeRecords gives "2 charges, 8,577 events".
func describeRecords(s core.Summary) string {
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(s.Records)) {
		switch n := s.Records[kind]; {
		case n == 0 || kind == "log":
		case kind == "history":
			parts = append(parts, count(n, "history row"))
		default:
			parts = append(parts, count(n, kind))
		}
	}
	if len(parts) == 0 {
		return "no records"
	}
	return strings.Join(parts, ", ")
}

func (a *app) explainMissingStores(err error) error {
	if errors.Is(err, core.ErrNoSchema) {
		return a.explainOpen("Daybook tables", err)
	}
	return err
}

func newExportCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Write both stores to standard output, exactly",
		Long: `Write the event log and the ledger, as they are at one moment, to standard output:
JSON Lines with a closing count and checksum, which import reads on any backend.

On SQLite and PostgreSQL it reads a snapshot, and any write may go on meanwhile.
On D1 only appends and consumers may: another write can make the export fail, and
its output then cannot be imported.`,
		Example: `  daybook export > backup.jsonl
  daybook export | daybook import --db postgres://localhost/shop`,
	}
	stores := a.addStoreFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		db, err := a.openDB(cmd.Context(), mustExist)
		if err != nil {
			return err
		}
		out, opts, stop := a.stdout, core.TransferOptions{}, func() {}
		switch {
		case a.terminal.stdout:
			out = &lineEscaper{out: out}
		case a.terminal.stdoutIsFile:
			// Into a pipe there is no bar, since its reader may be drawing one.
			opts.Progress, stop = a.recordProgress("Exporting")
		}
		summary, err := db.Export(cmd.Context(), out, opts, stores()...)
		stop()
		if err != nil {
			return fmt.Errorf("the export is incomplete: %w", a.explainMissingStores(err))
		}
		if a.terminal.stderr && a.terminal.stdoutIsFile {
			a.notef("Exported %s.", describeRecords(summary))
		}
		return nil
	}
	return cmd
}

// lineEscaper makes whole lines safe for a terminal.
type lineEscaper struct {
	out     io.Writer
	partial []byte
}

func (w *lineEscaper) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		w.partial = append(w.partial, piece...)
		if line, whole := bytes.CutSuffix(w.partial, []byte("\n")); whole {
			if _, err := fmt.Fprintln(w.out, escape(string(line))); err != nil {
				return 0, err
			}
			w.partial = w.partial[:0]
		}
	}
	return len(p), nil
}

func newImportCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import [FILE] --db URL",
		Short: "Fill empty stores from an export",
		Long: `Fill empty stores from an export in FILE, or on standard input. The target must be
named with --db, and no program may have it open.

A file is checked whole before anything is written. If an import stops halfway,
the stores refuse to open until it has been run again. If you cannot tell whether
it finished, run it again with --resume.`,
		Example: `  daybook import backup.jsonl --db restored.db
  daybook export | daybook import --db postgres://localhost/shop`,
		Args:              arguments("[FILE]"),
		ValidArgsFunction: completeFiles,
	}
	stores := a.addStoreFlag(cmd)
	resume := cmd.Flags().Bool("resume", false, "succeed if the stores already hold exactly this export")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if a.dbFlag == "" {
			return usageErrorf("name the database to import into with --db")
		}
		in, err := a.openInput(args)
		if err != nil {
			return err
		}
		db, err := a.openDBAtFirstUse(cmd.Context())
		if err != nil {
			return err
		}
		var source io.Reader = in.file
		start := make(firstBytes, 0, 256)
		if in.file == nil {
			stream := interruptible(cmd.Context(), in.stream)
			defer stream.Close()
			source = io.TeeReader(stream, &start)
		} else if _, err := io.Copy(&start, io.NewSectionReader(in.file, 0, int64(cap(start)))); err != nil {
			return err
		}
		show, stop := a.recordProgress("Importing")
		summary, err := db.Import(cmd.Context(), source, core.TransferOptions{Progress: show, Resume: *resume}, stores()...)
		stop()
		if err != nil {
			return fmt.Errorf("importing %s: %w", in.name, explainNotAnExport(start, err))
		}
		for _, warning := range summary.Warnings {
			a.notef("Warning: %s.", strings.TrimSuffix(warning, "."))
		}
		return a.report(summary, "Imported %s.", describeRecords(summary))
	}
	return cmd
}

// firstBytes keeps as much of what is written to it as it has room for.
type firstBytes []byte

func (b *firstBytes) Write(p []byte) (int, error) {
	room := cap(*b) - len(*b)
	*b = append(*b, p[:min(len(p), room)]...)
	return len(p), nil
}

// explainNotAnExport says what a refused input is instead, if its start shows that.
func explainNotAnExport(start []byte, refusal error) error {
	if !errors.Is(refusal, core.ErrInvalidExport) {
		return refusal
	}
	if err := eventfile.CheckNotPacked(start, "import --db URL"); err != nil {
		return err
	}
	holds := func(field string) bool { return bytes.Contains(start, []byte(`"`+field+`"`)) }
	if !holds("format") && !holds("record") && (holds("assetId") || holds("assetType") || holds("eventType")) {
		return fmt.Errorf("%w; it holds events, as list prints them: add those with daybook append, or copy a whole log with daybook export", refusal)
	}
	return refusal
}
