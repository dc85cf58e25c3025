package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/core/events"
)

// addFilterFlags adds the flags that list and follow share.
func addFilterFlags(cmd *cobra.Command, opts *events.ListOptions) {
	f := &events.Filter{}
	opts.Filter = f
	flags := cmd.Flags()
	flags.Var(nonEmpty{&opts.AssetID}, "asset", "only the events of the asset with this `ID`")
	flags.Var(nonEmpty{&f.AssetPrefix}, "asset-prefix", "only the events of assets whose ID begins with `TEXT`")
	flags.Var(repeated{&f.AssetTypes}, "asset-type", "only the events of assets of this `TYPE` (repeatable: any of them)")
	flags.Var(natural{&opts.AfterID}, "after", "only the events after this event `ID`")
	flags.StringVar(&opts.TypePrefix, "prefix", "", "only the events whose type begins with `TEXT`")
	flags.Var(repeated{&f.Types}, "type", "only the events of this `TYPE` (repeatable: any of them)")
	flags.Var(moment{&f.Since}, "since", "only the events created at or after this `TIME`: an age (36h, 30d), a date in UTC, or RFC 3339")
	flags.Var(moment{&f.Until}, "until", "only the events created before this `TIME`")
	flags.Var(actorFlag{&f.Actor}, "actor", "only the events caused by this `ACTOR`: user:ID or system:SOURCE")
	flags.Var(metadataFlag{&f.Metadata}, "metadata", "only the events whose metadata has this `KEY=VALUE` (repeatable: all of them)")

	cmd.PreRunE = func(*cobra.Command, []string) error {
		if !f.Until.IsZero() && f.Since.After(f.Until) {
			return usageErrorf("--since (%s) is after --until (%s)", formatTime(f.Since), formatTime(f.Until))
		}
		return nil
	}
}

// actorFlag takes an actor as a table shows one.
type actorFlag struct{ value **events.Actor }

func (f actorFlag) Type() string { return "actor" }

func (f actorFlag) String() string {
	if *f.value == nil {
		return ""
	}
	return formatActor(**f.value)
}

func (f actorFlag) Set(text string) error {
	kind, name, _ := strings.Cut(text, ":")
	switch {
	case kind == "user" && name != "":
		*f.value = new(events.User(name))
	case kind == "system" && name != "":
		*f.value = new(events.System(name))
	default:
		return errors.New("it must be user:ID or system:SOURCE")
	}
	return nil
}

// metadataFlag collects pairs. Unlike pflag's own, it does not split at commas, which values may hold.
type metadataFlag struct{ pairs *map[string]string }

func (f metadataFlag) Type() string   { return "pair" }
func (f metadataFlag) String() string { return "" }

func (f metadataFlag) Set(text string) error {
	key, value, isPair := strings.Cut(text, "=")
	if !isPair {
		return errors.New("it must be KEY=VALUE")
	}
	if earlier, given := (*f.pairs)[key]; given && earlier != value {
		return fmt.Errorf("the key %q was already given the value %q, and no event has both", key, earlier)
	}
	if *f.pairs == nil {
		*f.pairs = map[string]string{}
	}
	(*f.pairs)[key] = value
	return nil
}
