package main

import (
	"context"
	"iter"
	"math"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/core/events"
)

func init() { register(groupEvents, newListCommand) }

var eventLayout = layout[events.Event]{
	header: []string{"ID", "CREATED", "ASSET", "VERSION", "TYPE", "ACTOR", "DATA"},
	cells: func(e events.Event) []string {
		return []string{
			strconv.FormatInt(e.ID, 10), formatTime(e.CreatedAt), e.AssetID, strconv.FormatInt(e.Version, 10),
			e.Type, formatActor(e.Actor), string(e.Data),
		}
	},
	empty:    "No events.",
	clipLast: true,
}

func newListCommand(a *app) *cobra.Command {
	var (
		opts        events.ListOptions
		limit       int64
		checkpoints []string
	)
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "Print events, oldest first",
		Long: `Print events in the order of their IDs.

The table cuts payloads off at the edge of the terminal; JSON Lines hold everything.
With --checkpoint, each asset starts at its newest event of such a type. The other
flags then narrow that result, which is held in memory.`,
		Example: `  daybook list --asset order-17
  daybook list --newest-first --limit 10
  daybook list --asset doc-1 --checkpoint snapshot
  daybook list --prefix order. > orders.jsonl
  daybook list --type order.paid --since 24h --metadata shop=berlin`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			store, err := a.openEvents(cmd.Context(), mustExist)
			if err != nil {
				return err
			}
			opts.Limit = int(min(limit, math.MaxInt))
			if len(checkpoints) > 0 {
				return a.listFromCheckpoints(cmd.Context(), store, opts, checkpoints)
			}
			return printSeq(a, eventLayout, a.counted(store.Scan(cmd.Context(), opts)))
		},
	}
	addFilterFlags(cmd, &opts)
	flags := cmd.Flags()
	flags.Var(natural{&opts.BeforeID}, "before", "only the events before this event `ID` (0: no bound)")
	flags.Var(natural{&limit}, "limit", "at most `N` events (0: no limit)")
	flags.BoolVar(&opts.NewestFirst, "newest-first", false, "start with the newest event")
	flags.Var(repeated{&checkpoints}, "checkpoint", "start each asset at its newest event of this `TYPE` (repeatable)")
	return cmd
}

// counted shows progress while events go to a file. A pipe's reader may be drawing on the terminal itself.
func (a *app) counted(all iter.Seq2[events.Event, error]) iter.Seq2[events.Event, error] {
	if !a.terminal.stdoutIsFile {
		return all
	}
	return func(yield func(events.Event, error) bool) {
		bar := a.startProgress("Listing", unknownTotal, inItems)
		defer bar.stop()
		var done int64
		for e, err := range all {
			if done++; !yield(e, err) {
				return
			}
			bar.set(done)
		}
	}
}

func (a *app) listFromCheckpoints(ctx context.Context, store *events.Store, opts events.ListOptions, types []string) error {
	found, err := store.ListFromCheckpoints(ctx, events.CheckpointOptions{
		CheckpointTypes: types, AssetID: opts.AssetID, TypePrefix: opts.TypePrefix, Filter: opts.Filter,
	})
	if err != nil {
		return err
	}
	found = slices.DeleteFunc(found, func(e events.Event) bool {
		return e.ID <= opts.AfterID || opts.BeforeID > 0 && e.ID >= opts.BeforeID
	})
	if opts.NewestFirst {
		slices.Reverse(found)
	}
	if opts.Limit > 0 {
		found = found[:min(opts.Limit, len(found))]
	}
	return printAll(a, eventLayout, found...)
}
