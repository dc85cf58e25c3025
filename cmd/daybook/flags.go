package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

// arguments accepts the named arguments, none of them empty. Those in [brackets] are optional.
func arguments(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch empty := slices.Index(args, ""); {
		case len(args) > len(names):
			return fmt.Errorf("unexpected argument %q", args[len(names)])
		case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
			return fmt.Errorf("%s is missing", names[len(args)])
		case empty >= 0:
			return fmt.Errorf("%s is empty", strings.Trim(names[empty], "[]"))
		}
		return nil
	}
}

func completeFiles(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveDefault
}

// nonEmpty is a string flag that refuses "", which is what an unset shell
// variable gives, and which would otherwise mean the default or "all".
type nonEmpty struct{ value *string }

func (f nonEmpty) String() string { return *f.value }
func (f nonEmpty) Type() string   { return "string" }

func (f nonEmpty) Set(text string) error {
	if text == "" {
		return errors.New("it is empty")
	}
	*f.value = text
	return nil
}

// repeated is a flag that may be given several times. It does not split at commas, which names may hold.
type repeated struct{ values *[]string }

func (f repeated) String() string { return strings.Join(*f.values, ", ") }
func (f repeated) Type() string   { return "string" }

func (f repeated) Set(text string) error {
	*f.values = append(*f.values, "")
	return nonEmpty{&(*f.values)[len(*f.values)-1]}.Set(text)
}

// tablePrefix is a flag that takes what the stores do, so that a bad one creates no database.
type tablePrefix struct{ nonEmpty }

func (f tablePrefix) Set(text string) error {
	if _, err := events.DDL(driver.SQLite(), text); err != nil {
		return err
	}
	return f.nonEmpty.Set(text)
}

// natural is a flag for an ID or a count. It is always decimal, so 010 is ten.
type natural struct{ value *int64 }

func (f natural) String() string { return strconv.FormatInt(*f.value, 10) }
func (f natural) Type() string   { return "int" }

func (f natural) Set(text string) error {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 {
		return errors.New("it must be a whole number, 0 or more")
	}
	*f.value = n
	return nil
}

// choiceFlag adds to one of cmd's flag sets a flag that takes, and completes, one of a few words.
func choiceFlag(cmd *cobra.Command, flags *pflag.FlagSet, value *string, name, usage string, words ...string) {
	flags.Var(choice{nonEmpty{value}, words}, name, usage)
	must(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
}

type choice struct {
	nonEmpty
	words []string
}

func (f choice) Type() string { return strings.Join(f.words, "|") }

func (f choice) Set(text string) error {
	if !slices.Contains(f.words, text) {
		return fmt.Errorf("it must be one of %s", strings.Join(f.words, ", "))
	}
	return f.nonEmpty.Set(text)
}

// moment is a flag for a time: RFC 3339, a date in UTC, or an age such as 90m, 36h or 30d.
type moment struct{ value *time.Time }

func (f moment) Type() string { return "time" }

func (f moment) String() string {
	if f.value.IsZero() {
		return ""
	}
	return formatTime(*f.value)
}

func (f moment) Set(text string) error {
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			*f.value = t
			return nil
		}
	}
	if days, ok := strings.CutSuffix(text, "d"); ok {
		if n, err := strconv.ParseUint(days, 10, 16); err == nil {
			*f.value = time.Now().UTC().AddDate(0, 0, -int(n))
			return nil
		}
	}
	age, err := time.ParseDuration(text)
	if err != nil || age < 0 {
		return errors.New("it must be an age (90m, 36h, 30d), a date (2026-01-31) or a time (2026-01-31T09:00:00Z)")
	}
	*f.value = time.Now().Add(-age)
	return nil
}
