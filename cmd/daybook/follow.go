package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/core/events"
)

func init() { register(groupEvents, newFollowCommand) }

func newFollowCommand(a *app) *cobra.Command {
	var opts events.ListOptions
	var onlyNew bool
	cmd := &cobra.Command{
		Use:   "follow",
		Short: "Print events, then wait for more",
		Long: `Print the events in the log, and then each new one, whichever process appends it.

It waits for a database that is away for a while. Ctrl-C ends it with status 0;
to go on later, pass the last event ID printed to --after.`,
		Example: `  daybook follow --new
  daybook follow --after 1200 --prefix order.
  daybook follow --new --asset-type invoice --actor user:u-17`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			store, err := a.openEvents(cmd.Context(), mustExist)
			if err != nil {
				return err
			}
			p := newPrinter(a, eventLayout)
			err = follow(cmd.Context(), store, opts, onlyNew, p)
			if cmd.Context().Err() != nil && errors.Is(err, context.Canceled) {
				err = nil
			}
			return errors.Join(unlessOutputClosed(err), unlessOutputClosed(p.flush()))
		},
	}
	addFilterFlags(cmd, &opts)
	cmd.Flags().BoolVar(&onlyNew, "new", false, "skip the events that are in the log now")
	cmd.MarkFlagsMutuallyExclusive("new", "after")
	return cmd
}

// follow buffers the events that are already there, and flushes each later one.
func follow(ctx context.Context, store *events.Store, opts events.ListOptions, onlyNew bool, p *printer[events.Event]) error {
	live := events.FollowOptions{AfterID: opts.AfterID, AssetID: opts.AssetID, TypePrefix: opts.TypePrefix, Filter: opts.Filter}
	newest, err := store.ListAll(ctx, events.ListOptions{NewestFirst: true, Limit: 1})
	if err != nil {
		return err
	}
	if len(newest) > 0 && newest[0].ID >= opts.AfterID {
		// The fingerprint shows if the log is rewound while the older events are printed.
		live.AfterID, live.AfterFingerprint = newest[0].ID, newest[0].Fingerprint()
	}
	if !onlyNew {
		opts.BeforeID = live.AfterID + 1
		for e, err := range store.Scan(ctx, opts) {
			if err != nil {
				return err
			}
			if err := p.print(e); err != nil {
				return err
			}
		}
		if err := p.flush(); err != nil {
			return err
		}
	}
	for e, err := range store.Follow(ctx, live) {
		if err != nil {
			return err
		}
		if err := p.print(e); err != nil {
			return err
		}
		if err := p.flush(); err != nil {
			return err
		}
	}
	return nil
}
