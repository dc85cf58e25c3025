package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/worker"
)

func init() { register(groupEvents, newParkedCommand) }

// parkedLine is a line of the output of parked list.
type parkedLine struct {
	Worker string `json:"worker"`
	worker.ParkedEvent
}

var parkedLayout = layout[parkedLine]{
	header: []string{"WORKER", "ID", "ASSET", "TYPE", "ATTEMPTS", "ERROR"},
	cells: func(p parkedLine) []string {
		return []string{p.Worker, strconv.FormatInt(p.Event.ID, 10), p.Event.AssetID, p.Event.Type, strconv.Itoa(p.Attempts), p.Error}
	},
	empty: "No parked events.",
}

func newParkedCommand(a *app) *cobra.Command {
	list := newParkedListCommand(a)
	cmd := &cobra.Command{
		Use:   "parked",
		Short: "Show, retry and drop the events that workers have given up on",
		Long: `A worker parks an event that keeps failing. The later events of its asset wait
until it is retried or dropped. "daybook consumers" shows the workers themselves.

Without a command, this lists the parked events of all workers.`,
		Args: noSubcommand,
		RunE: list.RunE,
	}
	cmd.AddCommand(list, newParkedRetryCommand(a), newParkedDropCommand(a))
	return cmd
}

func newParkedListCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "list [WORKER]",
		Aliases: []string{"ls"},
		Short:   "Show the parked events of one worker or of all",
		Example: "  daybook parked list webhooks",
		Args:    arguments("[WORKER]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			store, consumers, err := a.findConsumers(cmd.Context(), args)
			if err != nil {
				return err
			}
			var lines []parkedLine
			for _, c := range consumers {
				parked, err := worker.Parked(cmd.Context(), store, c.Name)
				if err != nil {
					return err
				}
				for _, p := range parked {
					lines = append(lines, parkedLine{c.Name, p})
				}
			}
			return printAll(a, parkedLayout, lines...)
		},
	}
}

// findParked opens the log for the arguments WORKER and EVENT-ID.
func (a *app) findParked(ctx context.Context, args []string) (*events.Store, int64, error) {
	eventID, err := strconv.ParseInt(args[1], 10, 64)
	if err != nil || eventID < 1 {
		return nil, 0, usageErrorf("%q is not an event's ID", args[1])
	}
	store, _, err := a.findConsumers(ctx, args)
	return store, eventID, err
}

func newParkedRetryCommand(a *app) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:     "retry WORKER {EVENT-ID | --all}",
		Short:   "Give parked events back to their worker",
		Long:    "Give parked events back to their worker, for a new round of attempts. It makes them as soon as it runs.",
		Example: "  daybook parked retry webhooks 1207\n  daybook parked retry webhooks --all",
		Args:    arguments("WORKER", "[EVENT-ID]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if all == (len(args) == 2) {
				return usageErrorf("give either an event's ID or --all")
			}
			retried, err := a.retryParked(cmd.Context(), args)
			if err != nil {
				return err
			}
			return a.report(map[string]int64{"retried": retried}, "Gave %s back to %q.", count(retried, "event"), args[0])
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "retry all of the worker's parked events")
	return cmd
}

// retryParked retries the event that args name, or all if they name only the worker.
func (a *app) retryParked(ctx context.Context, args []string) (int64, error) {
	if len(args) == 1 {
		store, _, err := a.findConsumers(ctx, args)
		if err != nil {
			return 0, err
		}
		return worker.RetryAll(ctx, store, args[0])
	}
	store, eventID, err := a.findParked(ctx, args)
	if err != nil {
		return 0, err
	}
	return 1, worker.Retry(ctx, store, args[0], eventID)
}

func newParkedDropCommand(a *app) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:     "drop WORKER EVENT-ID",
		Short:   "Make a worker skip a parked event",
		Long:    "Make a worker skip a parked event, and go on with the rest of its asset. The event stays in the log.",
		Example: "  daybook parked drop webhooks 1207",
		Args:    arguments("WORKER", "EVENT-ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, name := cmd.Context(), args[0]
			store, eventID, err := a.findParked(ctx, args)
			if err != nil {
				return err
			}
			if err := a.confirm(ctx, yes, "Drop event %d, so that %q never handles it?", eventID, name); err != nil {
				return err
			}
			if err := worker.Drop(ctx, store, name, eventID); err != nil {
				return fmt.Errorf("dropping the event: %w", err)
			}
			return a.report(map[string]int64{"dropped": eventID}, "Dropped event %d; %q goes on with its asset.", eventID, name)
		},
	}
	addYesFlag(cmd, &yes)
	return cmd
}
