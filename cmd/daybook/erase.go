package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/core/events"
)

func init() { register(groupEvents, newEraseCommand, newScrubCommand) }

type eraseReport struct {
	Removed   int64        `json:"removed"`
	Tombstone events.Event `json:"tombstone"`
}

func newEraseCommand(a *app) *cobra.Command {
	var opts events.EraseOptions
	var yes bool
	cmd := &cobra.Command{
		Use:   "erase ASSET...",
		Short: "Remove all of an asset's events for good",
		Long: `Remove all of each asset's events, tags and idempotency keys for good, and append an
event of type ` + events.TombstoneType + ` so that followers learn of it. That keeps the asset's ID.
If one of the assets has no events, nothing is erased.

A SQLite file is then rebuilt, once, so that it holds none of the erased bytes; other
writers wait meanwhile. Backups, and the logs of other databases, keep what they hold.`,
		Example: `  daybook erase customer-42
  daybook erase customer-42 customer-43 --user u-1 --yes
  daybook erase 7 --asset-type customer`,
		Args: func(cmd *cobra.Command, args []string) error {
			return arguments("ASSET")(cmd, args[:min(len(args), 1)])
		},
	}
	flags := cmd.Flags()
	flags.Var(nonEmpty{&opts.AssetType}, "asset-type", "erase only the events of this asset `TYPE`")
	flags.BoolVar(&opts.KeepKeys, "keep-keys", false, "keep the bare idempotency keys, so that an append that is sent again is refused")
	flags.BoolVar(&opts.SkipScrub, "skip-scrub", false, "leave the erased bytes to a later 'daybook scrub'")
	addYesFlag(cmd, &yes)
	actor := addUserFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		opts.AssetIDs, opts.Actor = args, actor()
		return a.erase(cmd.Context(), opts, yes)
	}
	return cmd
}

func (a *app) erase(ctx context.Context, opts events.EraseOptions, yes bool) error {
	if err := a.canConfirm(yes); err != nil {
		return err
	}
	store, err := a.openEvents(ctx, mustExist)
	if err != nil {
		return err
	}
	for _, assetID := range opts.AssetIDs {
		if err := a.checkAssetTypes(ctx, store, assetID, opts.AssetType); err != nil {
			return err
		}
	}
	question, err := eraseQuestion(ctx, store, opts)
	if err != nil {
		return err
	}
	if err := a.confirm(ctx, yes, "%s", question); err != nil {
		return err
	}

	stop := a.startSpinner("Erasing")
	reports, err := store.EraseAll(ctx, opts)
	stop()
	for _, r := range reports {
		if r.Removed > 0 {
			err = errors.Join(err, a.report(eraseReport(r), "Erased %s of %q, and left a tombstone at version %d.",
				count(r.Removed, "event"), r.Tombstone.AssetID, r.Tombstone.Version))
		}
	}
	if errors.Is(err, events.ErrScrubIncomplete) {
		return fmt.Errorf("%w; run 'daybook scrub'", err)
	}
	return err
}

// checkAssetTypes fails if there is nothing to erase, and warns if that is more than the user may think.
func (a *app) checkAssetTypes(ctx context.Context, store *events.Store, assetID, only string) error {
	types, err := store.AssetTypes(ctx, assetID)
	switch {
	case err != nil:
		return err
	case len(types) == 0:
		return fmt.Errorf("asset %q has no events", assetID)
	case only != "" && !slices.Contains(types, only):
		return fmt.Errorf("asset %q has no events of asset type %q, only of %s", assetID, only, strings.Join(types, ", "))
	case only == "" && len(types) > 1:
		a.notef("Warning: %q has events of several asset types (%s). All of them go, unless --asset-type names one.", assetID, strings.Join(types, ", "))
	}
	return nil
}

func eraseQuestion(ctx context.Context, store *events.Store, opts events.EraseOptions) (string, error) {
	what := "every event and tag"
	if opts.AssetType != "" {
		what += fmt.Sprintf(" of asset type %q", opts.AssetType)
	}
	if len(opts.AssetIDs) > 1 {
		return fmt.Sprintf("Erase %s of these %d assets for good?", what, len(opts.AssetIDs)), nil
	}
	version, err := store.Version(ctx, opts.AssetIDs[0])
	return fmt.Sprintf("Erase %s of %q, now at version %d, for good?", what, opts.AssetIDs[0], version), err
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
