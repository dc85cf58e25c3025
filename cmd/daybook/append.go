package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/cmd/daybook/internal/eventfile"
	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
)

func init() { register(groupEvents, newAppendCommand) }

// commitGrace is how long a commit may go on after Ctrl-C, so that its outcome is known.
const commitGrace = 3 * time.Second

const appendHelp = `Append the events in FILE, or on standard input, in order. The input is JSON Lines,
a JSON array, indented objects or CSV, and may be gzipped. An event is:

  {"assetType":"order","assetId":"order-17","eventType":"placed",
   "eventData":{"cents":4200},"actor":{"type":"user","id":"u-1"}}

The actor may also be {"type":"system","source":"NAME"}. An event may add metadata
(an object of strings), expectedVersion and idempotencyKey. Other fields are errors.

For another system's records, --map takes a field from a column or a dotted path, and
--set from a constant. The fields are assetType, assetId, eventType, createdAt, actor
(a user's ID), actor.source, idempotencyKey, expectedVersion, metadata.KEY and eventData.
What is not mapped becomes the payload, and the actor defaults to a system one.

A file is checked whole before any of it is stored, so a bad line stores nothing.
From a pipe, lines are stored as they come, up to the first bad one.
The database and its tables are created if they are missing.`

func newAppendCommand(a *app) *cobra.Command {
	var dryRun bool
	var opts eventfile.Options
	cmd := &cobra.Command{
		Use:   "append [FILE]",
		Short: "Append events from JSON Lines, JSON or CSV, in order",
		Long:  appendHelp,
		Example: `  daybook append events.jsonl
  daybook append --dry-run events.jsonl
  tail -f events.jsonl | daybook append
  daybook append orders.csv.gz --keep-times --set assetType=order \
      --map assetId=order_no --map eventType=status --map createdAt=changed_at`,
		Args:              arguments("[FILE]"),
		ValidArgsFunction: completeFiles,
		RunE: func(cmd *cobra.Command, args []string) error {
			reader, err := eventfile.NewReader(strings.Join(args, ""), opts)
			if err != nil {
				return usageError{err}
			}
			in, err := a.openInput(args)
			if err != nil {
				return err
			}
			if dryRun {
				return a.appendDryRun(cmd.Context(), eventInput{in, reader})
			}
			return a.appendInput(cmd.Context(), eventInput{in, reader})
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&dryRun, "dry-run", false, "check the file, but store nothing")
	choiceFlag(cmd, flags, &opts.Format, "input", "the input's format (default: from the file's extension)", eventfile.JSONLines, eventfile.JSON, eventfile.CSV)
	flags.Var(nonEmpty{&opts.Delimiter}, "delimiter", "the character `C` between CSV's cells, or \"tab\" (default: from the header)")
	flags.Var(repeated{&opts.Map}, "map", "take a field from a column or a dotted path, as `FIELD=COLUMN`; may be repeated")
	flags.Var(repeated{&opts.Set}, "set", "give a field a constant, as `FIELD=VALUE`; may be repeated")
	flags.BoolVar(&opts.KeepTimes, "keep-times", false, "keep each event's createdAt, in place of the present time")
	flags.Var(nonEmpty{&opts.TimeZone}, "time-zone", "the `ZONE` of times that have none, such as UTC, Europe/Amsterdam or +02:00")
	choiceFlag(cmd, flags, &opts.TimeFormat, "time-format", "how to read dates such as 01/02/2026, or times that are numbers", eventfile.TimeFormats...)
	return cmd
}

func (a *app) noteHowItWasRead(in eventInput) {
	for _, note := range in.reader.Notes() {
		a.notef("%s", note)
	}
}

func (a *app) appendDryRun(ctx context.Context, in eventInput) error {
	if in.file == nil {
		return usageErrorf("--dry-run needs a file, which %s is not", in.name)
	}
	store, err := a.openEvents(ctx, mustExist)
	if a.dbFileMissing() || errors.Is(err, core.ErrNoSchema) {
		store, err = a.openEmptyLog(ctx)
	}
	if err != nil {
		return err
	}
	if err := a.checkWhole(ctx, in, store); err != nil {
		return fmt.Errorf("%s: %w", in.name, err)
	}
	a.noteHowItWasRead(in)
	return a.report(map[string]bool{"valid": true, "dryRun": true}, "Every line of %s is valid. Nothing was stored.", in.name)
}

func (a *app) appendInput(ctx context.Context, in eventInput) error {
	judge, standIn, err := a.openJudge(ctx)
	if err != nil {
		return err
	}
	if in.file != nil {
		if err := a.checkWhole(ctx, in, judge); err != nil {
			return fmt.Errorf("%s: %w; nothing was stored", in.name, err)
		}
	}
	var w appender
	start := sync.OnceValue(func() (err error) {
		w.store = judge
		if standIn {
			w.store, err = a.openEvents(ctx, mayCreate)
		}
		if err == nil {
			w.newestID, err = w.store.LastID(ctx)
		}
		return err
	})

	commits, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(commitGrace, abandon) })()

	bar := &progress{}
	if in.file != nil || !a.terminal.stdin {
		bar = a.startProgress("Appending", in.size, inBytes)
	}
	err = eachBatch(ctx, in, judge, bar, func(batch []line) error {
		if err := start(); err != nil {
			return err
		}
		return w.append(commits, batch)
	})
	bar.stop()
	if err == nil {
		err = start() // An empty input creates the log too.
	}
	if err != nil {
		return fmt.Errorf("%s: %w; %s", in.name, err, w.stoppedAt())
	}
	a.noteHowItWasRead(in)
	return a.report(w.appendReport, "%s", w.sentence())
}

// openJudge opens the log that the input is checked against. For a file that does
// not exist yet that is a stand-in, so that bad input leaves no new database behind.
func (a *app) openJudge(ctx context.Context) (store *events.Store, standIn bool, err error) {
	if a.dbFileMissing() {
		store, err = a.openEmptyLog(ctx)
		return store, true, err
	}
	store, err = a.openEvents(ctx, mayCreate)
	return store, false, err
}

// openEmptyLog opens a stand-in for a log that does not exist yet.
func (a *app) openEmptyLog(ctx context.Context) (*events.Store, error) {
	db, err := core.Open(ctx, "memory:", core.Options{})
	if err != nil {
		return nil, err
	}
	a.closeLater(db)
	return a.openEventsIn(ctx, db, mayCreate)
}

type appendReport struct {
	Appended int64 `json:"appended"`
	Replayed int64 `json:"replayed"` // lines whose idempotency key had been seen
	FirstID  int64 `json:"firstId,omitempty"`
	LastID   int64 `json:"lastId,omitempty"`
}

func (r *appendReport) sentence() string {
	text := "Appended " + count(r.Appended, "event")
	switch {
	case r.Appended == 1:
		text += fmt.Sprintf(" (ID %d)", r.LastID)
	case r.Appended > 1:
		text += fmt.Sprintf(" (IDs %d to %d)", r.FirstID, r.LastID)
	}
	if r.Replayed > 0 {
		text += fmt.Sprintf(", and skipped %s stored before under the same key", count(r.Replayed, "event"))
	}
	return text + "."
}

// appender stores batches, with the result that appending their lines one by one would have.
type appender struct {
	appendReport
	store    *events.Store
	newestID int64           // an event up to here was in the log before the current batch
	last     eventfile.Place // of the lines dealt with
}

func (w *appender) append(ctx context.Context, batch []line) error {
	stored, err := w.store.AppendAll(ctx, inputsOf(batch))
	replay := err == nil && stored[0].ID <= w.newestID
	// AppendAll refuses seen keys beside new ones, and a replay takes its unkeyed events along.
	if len(batch) > 1 && (isRefusal(err) || replay && slices.ContainsFunc(batch, func(l line) bool { return !hasKey(l) })) {
		return inHalves(batch, func(half []line) error { return w.append(ctx, half) })
	}
	last := batch[len(batch)-1].Place
	switch {
	case errors.Is(err, core.ErrOutcomeUnknown):
		return fmt.Errorf("the events from %v to %v were stored either all or not at all; check with list before repeating them: %w", batch[0].Place, last, err)
	case isRefusal(err):
		return batch[0].Place.Blame(err)
	case err != nil:
		return err
	default:
		w.last = last
	}
	if replay {
		w.Replayed += int64(len(stored))
		return nil
	}
	if w.Appended == 0 {
		w.FirstID = stored[0].ID
	}
	w.Appended += int64(len(stored))
	w.LastID = stored[len(stored)-1].ID
	w.newestID = w.LastID
	return nil
}

// stoppedAt says what a run that failed has left in the log.
func (w *appender) stoppedAt() string {
	if w.last.Line == 0 {
		return "stored 0 events"
	}
	return fmt.Sprintf("stored %s, up to and including %v", count(w.Appended, "event"), w.last)
}

// isRefusal says whether an append stored nothing because of one of its inputs.
func isRefusal(err error) bool {
	return !errors.Is(err, core.ErrOutcomeUnknown) &&
		(conflictOf(err) != nil || errors.Is(err, events.ErrKeyReused) || errors.Is(err, events.ErrInvalidInput))
}
