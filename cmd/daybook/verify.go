package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
)

func init() { register(groupDatabase, newVerifyCommand) }

var faultLayout = layout[core.Fault]{
	header: []string{"RECORD", "PROBLEM"},
	cells:  func(f core.Fault) []string { return []string{f.Record, f.Problem} },
}

func newVerifyCommand(a *app) *cobra.Command {
	var repair, yes bool
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check every record, and all that must hold between records",
		Long: `Check every record, and recompute the log's head, the order of versions, the targets
of tags, keys and cursors, and the ledger's totals and history.

It prints each fault, and exits with status 1 if there is any. It only reads, and
may run beside writers.

With --repair-count it first mends the log's count of removed events, after asking.
Older versions could get that count wrong on PostgreSQL, if a consumer was created
or reset during a compaction. No event is changed.`,
		Example: "  daybook verify\n  daybook verify --repair-count",
	}
	stores := a.addStoreFlag(cmd)
	cmd.Flags().BoolVar(&repair, "repair-count", false, "mend the log's count of removed events, if it is wrong")
	addYesFlag(cmd, &yes)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if repair {
			if err := a.repairCount(cmd.Context(), yes); err != nil {
				return err
			}
		}
		return a.verify(cmd.Context(), stores())
	}
	return cmd
}

func (a *app) verify(ctx context.Context, stores []core.Tables) error {
	db, err := a.openDB(ctx, mustExist)
	if err != nil {
		return err
	}
	show, stop := a.recordProgress("Verifying")
	p := newPrinter(a, faultLayout)
	var faults int64
	var printErr error
	var miscounted bool
	summary, err := db.Verify(ctx, core.VerifyOptions{Progress: show, Found: func(f core.Fault) {
		stop()
		faults++
		miscounted = f.Record == "log" && strings.HasSuffix(f.Problem, "were removed")
		if printErr == nil {
			printErr = p.print(f)
		}
	}}, stores...)
	stop()
	printErr = errors.Join(unlessOutputClosed(printErr), unlessOutputClosed(p.flush()))
	for _, warning := range summary.Warnings {
		a.notef("Warning: %s.", warning)
	}
	if faults == 1 && miscounted {
		a.notef("If only the count is wrong, 'daybook verify --repair-count' mends it.")
	}
	switch {
	case errors.Is(err, core.ErrDamaged) && faults > 0:
		return errors.Join(fmt.Errorf("found %s in %s", count(faults, "fault"), describeRecords(summary)), printErr)
	case err != nil:
		return a.explainMissingStores(err)
	}
	return a.report(summary, "Verified %s; found no fault.", describeRecords(summary))
}

func (a *app) repairCount(ctx context.Context, yes bool) error {
	store, err := a.openEvents(ctx, mustExist)
	if err != nil {
		return err
	}
	found, err := store.RepairCount(ctx, events.RepairOptions{DryRun: true})
	if err != nil {
		return err
	}
	if found.Counted == found.Missing {
		a.notef("The count of removed events is right.")
		return nil
	}
	err = a.confirm(ctx, yes, "The log lacks %s, but counts %d as removed. Accept that compaction or erasing removed them all, and mend the count?",
		count(found.Missing, "event"), found.Counted)
	if err != nil {
		return err
	}
	done, err := store.RepairCount(ctx, events.RepairOptions{})
	if err != nil {
		return err
	}
	a.notef("Changed the count of removed events from %d to %d.", done.Counted, done.Missing)
	return nil
}
