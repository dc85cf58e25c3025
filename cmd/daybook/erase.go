package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/core/events"
)

func init() { register(groupEvents, newEraseCommand, newScrubCommand) }

type eraseReport struct {
	Removed   int64        `json:"removed"`
	Tombstone events.Event `json:"tombstone"`
}

func newEraseCommand(a *app) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "erase ASSET",
		Short: "Remove all of an asset's events for good",
		Long: `Remove all of an asset's events, tags and idempotency keys for good, and append an
event of type ` + events.TombstoneType + ` so that followers learn of it. That keeps the asset's ID.

A SQLite file is then rebuilt, so that it holds none of the erased bytes; other
writers wait meanwhile. Backups, and the logs of other databases, keep what they hold.`,
		Example: "  daybook erase customer-42\n  daybook erase customer-42 --user u-1 --yes",
		Args:    arguments("ASSET"),
	}
	addYesFlag(cmd, &yes)
	actor := addUserFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, assetID := cmd.Context(), args[0]
		if err := a.canConfirm(yes); err != nil {
			return err
		}
		store, err := a.openEvents(ctx, mustExist)
		if err != nil {
			return err
		}
		version, err := store.Version(ctx, assetID)
		if err != nil {
			return err
		}
		if version == 0 {
			return fmt.Errorf("asset %q has no events", assetID)
		}
		if err := a.confirm(ctx, yes, "Erase every event and tag of %q, now at version %d, for good?", assetID, version); err != nil {
			return err
		}
		stop := a.startSpinner("Erasing")
		r, err := store.Erase(ctx, assetID, actor())
		stop()
		if errors.Is(err, events.ErrScrubIncomplete) {
			return fmt.Errorf("%w; run 'daybook scrub'", err)
		} else if err != nil {
			return err
		}
		return a.report(eraseReport(r), "Erased %s of %q, and left a tombstone at version %d.", count(r.Removed, "event"), assetID, r.Tombstone.Version)
	}
	return cmd
}

func newScrubCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "scrub",
		Short: "Finish an erase that could not clear the database's files",
		Long: `Clear the bytes of removed events from the database's files, as far as it allows.
Erase does this itself, and says so if it must be repeated. No event is changed.`,
		Example: "  daybook scrub",
		RunE: func(cmd *cobra.Command, _ []string) error {
			store, err := a.openEvents(cmd.Context(), mustExist)
			if err != nil {
				return err
			}
			stop := a.startSpinner("Scrubbing")
			err = store.Scrub(cmd.Context())
			stop()
			if err != nil {
				return err
			}
			return a.report(map[string]bool{"scrubbed": true}, "Scrubbed %s, as far as it allows.", a.dbName())
		},
	}
}
