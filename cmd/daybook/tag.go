package main

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/core/events"
)

func init() { register(groupEvents, newTagCommand) }

var tagLayout = layout[events.Tag]{
	header: []string{"ASSET", "NAME", "VERSION", "CREATED", "ACTOR", "MESSAGE"},
	cells: func(t events.Tag) []string {
		return []string{t.AssetID, t.Name, strconv.FormatInt(t.Version, 10), formatTime(t.CreatedAt), formatActor(t.Actor), t.Message}
	},
	empty: "No tags.",
}

func formatActor(actor events.Actor) string { return actor.Type + ":" + actor.ID + actor.Source }

// addUserFlag adds --user, and returns a function that gives the actor to record.
func addUserFlag(cmd *cobra.Command) func() events.Actor {
	var user string
	cmd.Flags().Var(nonEmpty{&user}, "user", "record the user with this `ID` as the actor (default the system \"daybook\")")
	return func() events.Actor {
		if user == "" {
			return events.System("daybook")
		}
		return events.User(user)
	}
}

func newTagCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tag",
		Short: "Name events, and protect them from compaction",
		Long:  "A tag names one event of an asset, and protects it from compaction. It never moves.",
	}
	cmd.AddCommand(newTagAddCommand(a), newTagListCommand(a), newTagRemoveCommand(a))
	return cmd
}

func newTagAddCommand(a *app) *cobra.Command {
	var in events.TagInput
	cmd := &cobra.Command{
		Use:     "add ASSET NAME VERSION",
		Short:   "Tag one version of an asset",
		Example: `  daybook tag add doc-1 published 12 --message "Sent to print"`,
		Args:    arguments("ASSET", "NAME", "VERSION"),
	}
	cmd.Flags().StringVarP(&in.Message, "message", "m", "", "a `TEXT` to keep with the tag")
	actor := addUserFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		in.AssetID, in.Name, in.Actor = args[0], args[1], actor()
		if err := (natural{&in.Version}).Set(args[2]); err != nil {
			return usageErrorf("invalid VERSION %q: %w", args[2], err)
		}
		store, err := a.openEvents(cmd.Context(), mustExist)
		if err != nil {
			return err
		}
		tag, err := store.CreateTag(cmd.Context(), in)
		if err != nil {
			return err
		}
		return a.report(tag, "Tagged version %d of %q as %q.", tag.Version, tag.AssetID, tag.Name)
	}
	return cmd
}

func newTagListCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "list [ASSET]",
		Aliases: []string{"ls"},
		Short:   "List the tags of one asset or of all, oldest first",
		Example: "  daybook tag list doc-1",
		Args:    arguments("[ASSET]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			store, err := a.openEvents(cmd.Context(), mustExist)
			if err != nil {
				return err
			}
			assetID := ""
			if len(args) > 0 {
				assetID = args[0]
			}
			tags, err := store.ListTags(cmd.Context(), assetID)
			if err != nil {
				return err
			}
			return printAll(a, tagLayout, tags...)
		},
	}
}

func newTagRemoveCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "rm ASSET NAME",
		Aliases: []string{"delete"},
		Short:   "Remove a tag, and leave its event to the next compaction",
		Example: "  daybook tag rm doc-1 published",
		Args:    arguments("ASSET", "NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			assetID, name := args[0], args[1]
			store, err := a.openEvents(cmd.Context(), mustExist)
			if err != nil {
				return err
			}
			existed, err := store.DeleteTag(cmd.Context(), assetID, name)
			if err != nil {
				return err
			}
			if !existed {
				return fmt.Errorf("asset %q has no tag %q", assetID, name)
			}
			return a.report(map[string]string{"assetId": assetID, "deleted": name}, "Removed the tag %q of %q.", name, assetID)
		},
	}
}
