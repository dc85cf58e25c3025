package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
)

func init() { register(groupEvents, newPurgeKeysCommand) }

func newPurgeKeysCommand(a *app) *cobra.Command {
	var before time.Time
	var yes bool
	cmd := &cobra.Command{
		Use:   "purge-keys --before TIME",
		Short: "Forget old idempotency keys",
		Long: `Forget the idempotency keys of the events created before a time. The events stay.
An append that repeats a forgotten key is stored again, so keep keys for as long as
anything may retry.`,
		Example: "  daybook purge-keys --before 30d\n  daybook purge-keys --before 2026-01-31 --yes",
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			if err := a.canConfirm(yes); err != nil {
				return err
			}
			store, err := a.openEvents(ctx, mustExist)
			if err != nil {
				return err
			}
			if err := a.confirm(ctx, yes, "Forget the idempotency keys from before %s?", formatTime(before)); err != nil {
				return err
			}
			stop := a.startSpinner("Purging")
			purged, err := store.PurgeKeys(ctx, before)
			stop()
			if err != nil {
				return fmt.Errorf("%w; purged at least %s", err, count(purged, "key"))
			}
			return a.report(map[string]int64{"purged": purged}, "Purged %s from before %s.", count(purged, "key"), formatTime(before))
		},
	}
	cmd.Flags().Var(moment{&before}, "before", "a `TIME`: an age (36h, 30d), a date in UTC, or RFC 3339")
	must(cmd.MarkFlagRequired("before"))
	addYesFlag(cmd, &yes)
	return cmd
}
