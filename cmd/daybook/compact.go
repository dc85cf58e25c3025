package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/core/events"
)

func init() { register(groupEvents, newCompactCommand) }

type compactReport struct {
	Removed int64    `json:"removed"`
	Assets  int64    `json:"assets"`
	HeldBy  []string `json:"heldBy,omitempty"`
	DryRun  bool     `json:"dryRun,omitempty"`
}

func newCompactCommand(a *app) *cobra.Command {
	var opts events.CompactOptions
	var yes bool
	cmd := &cobra.Command{
		Use:   "compact --checkpoint TYPE... (--asset ID | --all)",
		Short: "Remove the events before each asset's newest checkpoint",
		Long: `Remove, for good, the events before each asset's newest checkpoint: an event of a
type that holds the asset's whole state. Then hand the freed space back.

A checkpoint stands only for events of its own asset type. Tagged events stay, and
so do those that a consumer has not reached. Appends go on meanwhile. If it is
interrupted, running it again finishes the work.`,
		Example: `  daybook compact --all --checkpoint snapshot --dry-run
  daybook compact --asset doc-1 --checkpoint snapshot --checkpoint reset
  daybook compact --all --checkpoint snapshot --yes`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if opts.AllAssets == (opts.AssetID != "") {
				return usageErrorf("give exactly one of --asset and --all")
			}
			return a.compact(cmd.Context(), opts, yes || opts.DryRun)
		},
	}
	flags := cmd.Flags()
	flags.Var(repeated{&opts.CheckpointTypes}, "checkpoint", "an event `TYPE` that is a checkpoint (repeatable)")
	flags.Var(nonEmpty{&opts.AssetID}, "asset", "compact the asset with this `ID`")
	flags.BoolVar(&opts.AllAssets, "all", false, "compact every asset")
	flags.BoolVar(&opts.DryRun, "dry-run", false, "say what would be removed, but remove nothing")
	flags.BoolVar(&opts.IgnoreConsumers, "ignore-consumers", false, "also remove events that a consumer has not reached")
	flags.BoolVar(&opts.SkipReclaim, "skip-reclaim", false, "leave the freed space to the database")
	addYesFlag(cmd, &yes)
	must(cmd.MarkFlagRequired("checkpoint"))
	return cmd
}

func (a *app) compact(ctx context.Context, opts events.CompactOptions, yes bool) error {
	if err := a.canConfirm(yes); err != nil {
		return err
	}
	store, err := a.openEvents(ctx, mustExist)
	if err != nil {
		return err
	}
	run := func(opts events.CompactOptions, total int64) (events.CompactReport, error) {
		label := "Compacting"
		if opts.DryRun {
			label = "Counting"
		}
		bar := a.startProgress(label, total, inItems)
		defer bar.stop()
		opts.Progress = func(r events.CompactReport) { bar.set(r.Removed) }
		return store.Compact(ctx, opts)
	}

	total := int64(unknownTotal)
	if !yes {
		trial := opts
		trial.DryRun = true
		planned, err := run(trial, total)
		if err != nil {
			return err
		}
		total = planned.Removed
		if total == 0 {
			return a.reportCompaction(planned, false)
		}
		if err := a.confirm(ctx, false, "Remove %s for good?", compacted(planned)); err != nil {
			return err
		}
	}
	done, err := run(opts, total)
	switch {
	case err == nil:
		return a.reportCompaction(done, opts.DryRun)
	case opts.DryRun || done.Removed == 0 && ctx.Err() == nil:
		return err
	}
	return fmt.Errorf("%w; removed at least %s; run it again to finish", err, count(done.Removed, "event"))
}

func compacted(r events.CompactReport) string {
	return count(r.Removed, "event") + " from " + count(r.Assets, "asset") + " with a checkpoint"
}

func (a *app) reportCompaction(r events.CompactReport, dryRun bool) error {
	if r.Assets == 0 {
		a.notef("Found no checkpoint. A type must match exactly, case included.")
	}
	if len(r.HeldBy) > 0 {
		a.notef("More can go once these consumers have caught up: %s.", strings.Join(r.HeldBy, ", "))
	}
	verb := "Removed"
	if dryRun {
		verb = "Would remove"
	}
	return a.report(compactReport{r.Removed, r.Assets, r.HeldBy, dryRun}, "%s %s.", verb, compacted(r))
}
