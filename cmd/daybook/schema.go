package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/dialect/d1http"
	"github.com/daybook/daybook/dialect/postgres"
	"github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
)

func init() { register(groupDatabase, newSchemaCommand) }

// dialects are those that the program is built with. Importing each also registers its URLs.
var dialects = map[string]func() driver.Dialect{"sqlite": sqlite.Dialect, "postgres": postgres.Dialect, "d1": d1http.Dialect}

// schemaFlags says which migrations to print, and how.
type schemaFlags struct {
	dialect, only string
	from          int64
	indexes       []string
	concurrently  bool
}

func newSchemaCommand(a *app) *cobra.Command {
	var flags schemaFlags
	cmd := &cobra.Command{
		Use:   "schema --dialect sqlite|postgres|d1",
		Short: "Print the SQL that creates or migrates the tables",
		Long: `Print the SQL that creates the tables of both stores, for a migration tool. With
--from N, print only the migrations after number N. Format 1 is migration 1.

It touches no database. The SQL is safe to run twice, and opens no transaction of
its own, so for D1 it is a wrangler migration as it stands.`,
		Example: `  daybook schema --dialect postgres | psql shop
  daybook schema --dialect postgres --from 1 --concurrently | psql shop
  daybook schema --dialect sqlite --store events --table-prefix audit_
  daybook schema --dialect d1 > migrations/0001_daybook.sql`,
		RunE: func(*cobra.Command, []string) error {
			sql, err := a.schemaSQL(flags)
			if err != nil {
				return err
			}
			if sql == "" {
				a.notef("There is no migration after %d.", flags.from)
			}
			_, err = io.WriteString(a.stdout, sql)
			return unlessOutputClosed(err)
		},
	}
	choiceFlag(cmd, cmd.Flags(), &flags.dialect, "dialect", "the kind of database", slices.Sorted(maps.Keys(dialects))...)
	choiceFlag(cmd, cmd.Flags(), &flags.only, "store", "only this store (default both)", "events", "ledger")
	cmd.Flags().Var(natural{&flags.from}, "from", "leave out the migrations up to number `N`, which the database has")
	cmd.Flags().BoolVar(&flags.concurrently, "concurrently", false, "on PostgreSQL, build indexes beside writers; the SQL must then run outside a transaction")
	addIndexFlag(cmd, &flags.indexes)
	must(cmd.MarkFlagRequired("dialect"))
	return cmd
}

func (a *app) schemaSQL(flags schemaFlags) (string, error) {
	stores := a.chosenStores(flags.only)
	if err := checkIndexes(stores, flags.indexes); err != nil {
		return "", err
	}
	var sections []string
	for _, store := range stores {
		migrations, err := store.tables.Migrations(dialects[flags.dialect]())
		if err != nil {
			return "", err
		}
		var steps []string
		for _, m := range migrations {
			if flags.wants(m) {
				steps = append(steps, flags.spell(m))
			}
		}
		if len(steps) > 0 {
			sections = append(sections, fmt.Sprintf("-- Daybook %s, for %s\n\n%s", store.title, flags.dialect, strings.Join(steps, "\n")))
		}
	}
	return strings.Join(sections, "\n"), nil
}

// wants takes an optional index whenever it is named, since a database can have passed its number without it.
func (f schemaFlags) wants(m core.Migration) bool {
	if m.Optional {
		return slices.Contains(f.indexes, m.Name)
	}
	return m.Number > f.from
}

func (f schemaFlags) spell(m core.Migration) string {
	statements := m.Statements
	if f.concurrently && m.Concurrent != nil {
		statements = m.Concurrent
	}
	sql := strings.Join(statements, ";\n\n") + ";\n"
	if m.Number == 1 {
		return sql
	}
	return fmt.Sprintf("-- Migration %d: %s\n\n%s", m.Number, m.Name, sql)
}
