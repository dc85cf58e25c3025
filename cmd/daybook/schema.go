package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/dialect/d1http"
	"github.com/daybook/daybook/dialect/postgres"
	"github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
)

func init() { register(groupDatabase, newSchemaCommand) }

// dialects are those that the program is built with. Importing each also registers its URLs.
var dialects = map[string]func() driver.Dialect{"sqlite": sqlite.Dialect, "postgres": postgres.Dialect, "d1": d1http.Dialect}

var storeSchemas = []struct {
	name, title string
	ddl         func(driver.Dialect, string) ([]string, error)
}{
	{"events", "event log", events.DDL},
	{"ledger", "payment ledger", ledger.DDL},
}

func newSchemaCommand(a *app) *cobra.Command {
	var dialect, only string
	cmd := &cobra.Command{
		Use:   "schema --dialect sqlite|postgres|d1",
		Short: "Print the SQL that creates the tables",
		Long: `Print the SQL that creates the tables of both stores, for a migration tool.

It touches no database. The SQL is safe to run twice, and opens no transaction of
its own, so for D1 it is a wrangler migration as it stands.`,
		Example: `  daybook schema --dialect postgres | psql shop
  daybook schema --dialect sqlite --store events --table-prefix audit_
  daybook schema --dialect d1 > migrations/0001_daybook.sql`,
		RunE: func(*cobra.Command, []string) error {
			var sections []string
			for _, store := range storeSchemas {
				if only != "" && only != store.name {
					continue
				}
				statements, err := store.ddl(dialects[dialect](), a.tablePrefix)
				if err != nil {
					return err
				}
				sections = append(sections, fmt.Sprintf("-- Daybook %s, for %s\n\n%s;\n", store.title, dialect, strings.Join(statements, ";\n\n")))
			}
			_, err := io.WriteString(a.stdout, strings.Join(sections, "\n"))
			return unlessOutputClosed(err)
		},
	}
	choiceFlag(cmd, cmd.Flags(), &dialect, "dialect", "the kind of database", slices.Sorted(maps.Keys(dialects))...)
	choiceFlag(cmd, cmd.Flags(), &only, "store", "only this store (default both)", "events", "ledger")
	must(cmd.MarkFlagRequired("dialect"))
	return cmd
}
