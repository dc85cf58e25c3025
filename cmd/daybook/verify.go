package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/core"
)

func init() { register(groupDatabase, newVerifyCommand) }

var faultLayout = layout[core.Fault]{
	header: []string{"RECORD", "PROBLEM"},
	cells:  func(f core.Fault) []string { return []string{f.Record, f.Problem} },
}

func newVerifyCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check every record, and all that must hold between records",
		Long: `Check every record, and recompute the log's head, the order of versions, the targets
of tags, keys and cursors, and the ledger's totals and history.

It prints each fault, and exits with status 1 if there is any. It only reads, and
may run beside writers.`,
		Example: "  daybook verify",
	}
	stores := a.addStoreFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		db, err := a.openDB(cmd.Context(), mustExist)
		if err != nil {
			return err
		}
		show, stop := a.recordProgress("Verifying")
		p := newPrinter(a, faultLayout)
		var faults int64
		var printErr error
		summary, err := db.Verify(cmd.Context(), core.VerifyOptions{Progress: show, Found: func(f core.Fault) {
			stop()
			if faults++; printErr == nil {
				printErr = p.print(f)
			}
		}}, stores()...)
		stop()
		printErr = errors.Join(unlessOutputClosed(printErr), unlessOutputClosed(p.flush()))
		switch {
		case errors.Is(err, core.ErrDamaged):
			return errors.Join(fmt.Errorf("found %s in %s", count(faults, "fault"), describeRecords(summary)), printErr)
		case err != nil:
			return a.explainMissingStores(err)
		}
		return a.report(summary, "Verified %s; found no fault.", describeRecords(summary))
	}
	return cmd
}
