package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
)

func init() { register(groupEvents, newAppendCommand) }

// commitGrace is how long a commit may go on after Ctrl-C, so that its outcome is known.
const commitGrace = 3 * time.Second

func newAppendCommand(a *app) *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "append [FILE]",
		Short: "Append events from JSON Lines, in order",
		Long: `Append the events in FILE, or on standard input, in order: one JSON object a line.

  {"assetType":"order","assetId":"order-17","eventType":"placed",
   "eventData":{"cents":4200},"actor":{"type":"user","id":"u-1"}}

The actor may also be {"type":"system","source":"NAME"}. A line may add metadata
(an object of strings), expectedVersion and idempotencyKey. Other fields are errors.

A file is checked whole before any of it is stored, so a bad line stores nothing.
From a pipe, lines are stored as they come, up to the first bad one.
The database and its tables are created if they are missing.`,
		Example: `  daybook append events.jsonl
  daybook append --dry-run events.jsonl
  tail -f events.jsonl | daybook append`,
		Args:              arguments("[FILE]"),
		ValidArgsFunction: completeFiles,
		RunE: func(cmd *cobra.Command, args []string) error {
			in, err := a.openInput(args)
			if err != nil {
				return err
			}
			if dryRun {
				return a.appendDryRun(cmd.Context(), in)
			}
			return a.appendInput(cmd.Context(), in)
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "check the file, but store nothing")
	return cmd
}

func (a *app) appendDryRun(ctx context.Context, in *input) error {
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
	return a.report(map[string]bool{"valid": true, "dryRun": true}, "Every line of %s is valid. Nothing was stored.", in.name)
}

func (a *app) appendInput(ctx context.Context, in *input) error {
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
	var renumbered bool
	err = eachBatch(ctx, in, judge, bar, func(batch []line) error {
		if err := start(); err != nil {
			return err
		}
		renumbered = renumbered || slices.ContainsFunc(batch, func(l line) bool { return l.assigned })
		return w.append(commits, batch)
	})
	bar.stop()
	if err == nil {
		err = start() // An empty input creates the log too.
	}
	if err != nil {
		return fmt.Errorf("%s: %w; %s", in.name, err, w.stoppedAt())
	}
	if renumbered {
		a.notef("The input's eventId, eventVersion and createdAt were assigned afresh. To keep them, use export and import.")
	}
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
	newestID int64 // an event up to here was in the log before the current batch
	lastLine int64 // of those dealt with
}

func (w *appender) append(ctx context.Context, batch []line) error {
	stored, err := w.store.AppendAll(ctx, inputsOf(batch))
	replay := err == nil && stored[0].ID <= w.newestID
	// AppendAll refuses seen keys beside new ones, and a replay takes its unkeyed events along.
	if len(batch) > 1 && (isRefusal(err) || replay && slices.ContainsFunc(batch, func(l line) bool { return !hasKey(l) })) {
		return inHalves(batch, func(half []line) error { return w.append(ctx, half) })
	}
	switch last := batch[len(batch)-1].number; {
	case errors.Is(err, core.ErrOutcomeUnknown):
		return fmt.Errorf("lines %d to %d were stored either all or not at all; check with list before repeating them: %w", batch[0].number, last, err)
	case isRefusal(err):
		return batch[0].blame(err)
	case err != nil:
		return err
	default:
		w.lastLine = last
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
	if w.lastLine == 0 {
		return "stored 0 events"
	}
	return fmt.Sprintf("stored %s, up to and including line %d", count(w.Appended, "event"), w.lastLine)
}

// isRefusal says whether an append stored nothing because of one of its inputs.
func isRefusal(err error) bool {
	return !errors.Is(err, core.ErrOutcomeUnknown) &&
		(conflictOf(err) != nil || errors.Is(err, events.ErrKeyReused) || errors.Is(err, events.ErrInvalidInput))
}
