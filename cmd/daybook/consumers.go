package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

func init() { register(groupEvents, newConsumersCommand) }

var errNoConsumer = errors.New("there is no consumer")

type cursorReport struct {
	Name    string `json:"name"`
	AfterID int64  `json:"afterId"`
}

var consumerLayout = layout[events.Consumer]{
	header: []string{"NAME", "AFTER", "LAG", "UPDATED", "FAILED ON", "ERROR"},
	cells: func(c events.Consumer) []string {
		return []string{c.Name, strconv.FormatInt(c.AfterID, 10), strconv.FormatInt(c.Lag, 10), formatTime(c.UpdatedAt), failedOn(c), c.LastError}
	},
	empty: "No consumers.",
}

// failedOn names the event, or the page of events, that a consumer has failed on.
func failedOn(c events.Consumer) string {
	switch c.FailedToID {
	case 0:
		return ""
	case c.FailedFromID:
		return strconv.FormatInt(c.FailedToID, 10)
	}
	return fmt.Sprintf("%d to %d", c.FailedFromID, c.FailedToID)
}

func newConsumersCommand(a *app) *cobra.Command {
	list := newConsumersListCommand(a)
	cmd := &cobra.Command{
		Use:   "consumers",
		Short: "Show and manage the cursors of named consumers",
		Long: `A consumer is a program's reader of the log, whose cursor is stored under a name.
Compaction spares the events that it has not reached.

Without a command, this lists them.`,
		Args: noSubcommand,
		RunE: list.RunE,
	}
	cmd.AddCommand(list, newConsumersLagCommand(a), newConsumersResetCommand(a), newConsumersRebuildCommand(a), newConsumersWaitCommand(a), newConsumersRemoveCommand(a))
	return cmd
}

// findConsumers returns the consumer that args name, or with no name all of them.
func (a *app) findConsumers(ctx context.Context, args []string) (*events.Store, []events.Consumer, error) {
	store, err := a.openEvents(ctx, mustExist)
	if err != nil {
		return nil, nil, err
	}
	all, err := store.Consumers(ctx)
	if err != nil || len(args) == 0 {
		return store, all, err
	}
	i := slices.IndexFunc(all, func(c events.Consumer) bool { return c.Name == args[0] })
	if i < 0 {
		return store, nil, fmt.Errorf("%w %q", errNoConsumer, args[0])
	}
	return store, all[i : i+1], nil
}

func newConsumersListCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "list [NAME]",
		Aliases: []string{"ls", "show"},
		Short:   "Show the cursor, lag and failure of one consumer or of all",
		Example: "  daybook consumers list\n  daybook consumers show search-index",
		Args:    arguments("[NAME]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			_, found, err := a.findConsumers(cmd.Context(), args)
			if err != nil {
				return err
			}
			return printAll(a, consumerLayout, found...)
		},
	}
}

func newConsumersLagCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "lag [NAME]",
		Short:   "Print how many event IDs one consumer, or the slowest, is behind",
		Example: `  test "$(daybook consumers lag search-index)" -lt 1000`,
		Args:    arguments("[NAME]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			_, found, err := a.findConsumers(cmd.Context(), args)
			if err != nil {
				return err
			}
			var lag int64
			for _, c := range found {
				lag = max(lag, c.Lag)
			}
			return a.report(lag, "%d", lag)
		},
	}
}

func newConsumersResetCommand(a *app) *cobra.Command {
	var afterID int64
	var latest, create, yes bool
	cmd := &cobra.Command{
		Use:   "reset NAME",
		Short: "Move a consumer's cursor, by default to the start of the log",
		Long: `Move a consumer's cursor, by default to the start of the log. Running copies go on
from there, and its next run may have another filter. What the consumer has written
stays; 'daybook consumers rebuild' empties its tables too.`,
		Example: `  daybook consumers reset search-index
  daybook consumers reset search-index --after 1200 --yes
  daybook consumers reset mailer --latest --create`,
		Args: arguments("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, name := cmd.Context(), args[0]
			store, found, err := a.findConsumers(ctx, args)
			switch {
			case errors.Is(err, errNoConsumer) && !create:
				return fmt.Errorf("%w; add --create to make it", err)
			case err != nil && !errors.Is(err, errNoConsumer):
				return err
			}
			head, err := store.LastID(ctx)
			if err != nil {
				return err
			}
			if latest {
				afterID = head
			} else if afterID > head {
				return fmt.Errorf("the log ends at event %d, before %d", head, afterID)
			}
			if len(found) > 0 {
				if err := a.confirm(ctx, yes, "Move the cursor of %q from %d to %d?", name, found[0].AfterID, afterID); err != nil {
					return err
				}
			}
			if err := store.ResetConsumer(ctx, name, afterID); err != nil {
				return err
			}
			return a.report(cursorReport{name, afterID}, "The cursor of %q is now at %d.", name, afterID)
		},
	}
	cmd.Flags().Var(natural{&afterID}, "after", "go on after this event `ID`")
	cmd.Flags().BoolVar(&latest, "latest", false, "skip the events that are in the log now")
	cmd.Flags().BoolVar(&create, "create", false, "create the consumer if it does not exist")
	cmd.MarkFlagsMutuallyExclusive("after", "latest")
	addYesFlag(cmd, &yes)
	return cmd
}

func newConsumersRebuildCommand(a *app) *cobra.Command {
	var opts events.RebuildOptions
	var statements []string
	var yes bool
	cmd := &cobra.Command{
		Use:   "rebuild NAME --sql STATEMENT...",
		Short: "Empty a consumer's tables and move its cursor to the start, in one commit",
		Long: `Run the statements that empty a consumer's tables, and move its cursor to the start
of the log, in one commit. Running copies need not stop: they fill the tables again.`,
		Example: `  daybook consumers rebuild stock --sql 'DELETE FROM stock' --refuse-compacted`,
		Args:    arguments("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, name := cmd.Context(), args[0]
			store, _, err := a.findConsumers(ctx, args)
			if err != nil {
				return err
			}
			if err := a.confirm(ctx, yes, "Run %s, and start %q again from the first event?", count(int64(len(statements)), "statement"), name); err != nil {
				return err
			}
			for _, sql := range statements {
				opts.Statements = append(opts.Statements, driver.Statement{SQL: sql})
			}
			if err := store.RebuildConsumer(ctx, name, opts); err != nil {
				return err
			}
			return a.report(cursorReport{Name: name}, "The cursor of %q is now at 0.", name)
		},
	}
	flags := cmd.Flags()
	flags.Var(repeated{&statements}, "sql", "a `STATEMENT` that empties one of its tables (repeatable)")
	flags.BoolVar(&opts.RefuseCompacted, "refuse-compacted", false, "change nothing if compaction has removed events")
	flags.Var(repeated{&opts.AssetTypes}, "asset-type", "limit --refuse-compacted to this asset `TYPE` (repeatable)")
	addYesFlag(cmd, &yes)
	must(cmd.MarkFlagRequired("sql"))
	return cmd
}

func newConsumersWaitCommand(a *app) *cobra.Command {
	var id int64
	cmd := &cobra.Command{
		Use:     "wait NAME",
		Short:   "Wait until a consumer has passed an event, by default the newest",
		Example: "  timeout 60 daybook consumers wait stock\n  daybook consumers wait stock --id 1200",
		Args:    arguments("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, name := cmd.Context(), args[0]
			store, found, err := a.findConsumers(ctx, args)
			if err != nil {
				return err
			}
			if !cmd.Flags().Changed("id") {
				id = found[0].AfterID + found[0].Lag
			}
			stop := a.startSpinner("Waiting")
			err = store.WaitConsumer(ctx, name, id)
			stop()
			if err != nil {
				return err
			}
			return a.report(cursorReport{name, id}, "%q has passed event %d.", name, id)
		},
	}
	cmd.Flags().Var(natural{&id}, "id", "wait for the event with this `ID`")
	return cmd
}

func newConsumersRemoveCommand(a *app) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:     "delete NAME",
		Aliases: []string{"rm"},
		Short:   "Delete a consumer, so that compaction no longer waits for it",
		Long:    "Delete a consumer's cursor. Running copies end, and one started later begins the log again.",
		Example: "  daybook consumers delete search-index",
		Args:    arguments("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, name := cmd.Context(), args[0]
			store, found, err := a.findConsumers(ctx, args)
			if err != nil {
				return err
			}
			if err := a.confirm(ctx, yes, "Delete the consumer %q, whose cursor is at %d?", name, found[0].AfterID); err != nil {
				return err
			}
			if _, err := store.DeleteConsumer(ctx, name); err != nil {
				return err
			}
			return a.report(map[string]string{"deleted": name}, "Deleted the consumer %q.", name)
		},
	}
	addYesFlag(cmd, &yes)
	return cmd
}
