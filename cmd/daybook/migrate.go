package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/driver"
)

func init() { register(groupDatabase, newMigrateCommand) }

// namedStore is a store as the command line knows it.
type namedStore struct {
	name, title string
	formatTable string // without the prefix
	tables      core.Tables
}

// chosenStores returns the store that --store names, or both.
func (a *app) chosenStores(only string) []namedStore {
	stores := []namedStore{
		{"events", "event log", "event_format", events.Tables(events.Options{TablePrefix: a.tablePrefix})},
		{"ledger", "payment ledger", "ledger_format", ledger.Tables(ledger.Options{TablePrefix: a.tablePrefix})},
	}
	return slices.DeleteFunc(stores, func(s namedStore) bool { return only != "" && s.name != only })
}

// optionalIndexes returns the names that --index takes for stores.
func optionalIndexes(stores []namedStore) []string {
	var names []string
	for _, store := range stores {
		migrations, err := store.tables.Migrations(driver.SQLite())
		must(err) // The prefix was checked as a flag.
		for _, m := range migrations {
			if m.Optional {
				names = append(names, m.Name)
			}
		}
	}
	return names
}

func addIndexFlag(cmd *cobra.Command, indexes *[]string) {
	names := optionalIndexes(new(app).chosenStores(""))
	cmd.Flags().StringSliceVar(indexes, "index", nil, fmt.Sprintf("also the optional index `NAME`, of %v; may be repeated", names))
	must(cmd.RegisterFlagCompletionFunc("index", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp)))
}

func checkIndexes(stores []namedStore, indexes []string) error {
	known := optionalIndexes(stores)
	for _, name := range indexes {
		if !slices.Contains(known, name) {
			return usageErrorf("--index %q is not one of the optional indexes, which are %v", name, known)
		}
	}
	return nil
}

// appliedMigration is a line of migrate's output.
type appliedMigration struct {
	Store  string `json:"store"`
	Number int64  `json:"migration"`
	Name   string `json:"name"`
}

func newMigrateCommand(a *app) *cobra.Command {
	var only string
	var indexes []string
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Bring the tables up to date, and build indexes",
		Long: `Apply the migrations that the database's stores lack, and print each one. If it
has neither store, create both.

Migrations only add tables and indexes, so programs of any version may go on using
the database. On PostgreSQL they can also write while an index is built; elsewhere
their writes wait. If the command is stopped, run it again.`,
		Example: `  daybook migrate
  daybook --db postgres://localhost/shop migrate --index type --index time`,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.migrate(cmd.Context(), only, indexes) },
	}
	choiceFlag(cmd, cmd.Flags(), &only, "store", "only this store, which is created if need be", "events", "ledger")
	addIndexFlag(cmd, &indexes)
	return cmd
}

func (a *app) migrate(ctx context.Context, only string, indexes []string) error {
	stores := a.chosenStores(only)
	if err := checkIndexes(stores, indexes); err != nil {
		return err
	}
	db, err := a.openDB(ctx, mayCreate)
	if err != nil {
		return err
	}
	tables, err := a.storesToMigrate(ctx, db, stores)
	if err != nil {
		return err
	}

	var applied []appliedMigration
	display := migrateDisplay{app: a, stop: func() {}}
	err = db.Migrate(ctx, core.MigrateOptions{Indexes: indexes, Progress: func(p core.MigrateProgress) {
		display.show(p)
		if p.Finished {
			applied = append(applied, appliedMigration{p.Store, p.Number, p.Name})
		}
	}}, tables...)
	display.stop()

	lines := layout[appliedMigration]{
		header: []string{"STORE", "MIGRATION", "NAME"},
		cells:  func(m appliedMigration) []string { return []string{m.Store, fmt.Sprint(m.Number), m.Name} },
	}
	if err != nil {
		_ = printAll(a, lines, applied...) // The failure to migrate is the one to report.
		return fmt.Errorf("migrating %s: %w", a.dbName(), err)
	}
	lines.empty = "The database is up to date."
	return printAll(a, lines, applied...)
}

// storesToMigrate leaves out a store that the database lacks, unless it lacks them all.
func (a *app) storesToMigrate(ctx context.Context, db *core.DB, stores []namedStore) ([]core.Tables, error) {
	prefix := a.tablePrefix
	if prefix == "" {
		prefix = "daybook_"
	}
	var all, existing []core.Tables
	for _, store := range stores {
		rows, err := db.Execute(ctx, driver.Statement{
			SQL:  "SELECT name FROM (" + db.Dialect().Tables + ") AS tables WHERE name = ?",
			Args: []any{prefix + store.formatTable}, ReadOnly: true,
		})
		if err != nil {
			return nil, err
		}
		all = append(all, store.tables)
		if len(rows.Values) > 0 {
			existing = append(existing, store.tables)
		}
	}
	if len(existing) == 0 {
		return all, nil
	}
	return existing, nil
}

// migrateDisplay shows a spinner for each migration, and a bar for each phase of it that the database measures.
type migrateDisplay struct {
	app   *app
	bar   *progress
	step  int
	total int64
	stop  func()
}

func (d *migrateDisplay) show(p core.MigrateProgress) {
	label := fmt.Sprintf("Migration %d, %s (%d of %d)", p.Number, p.Name, p.Step, p.Steps)
	switch {
	case p.Total == 0 && (p.Step != d.step || d.total != 0):
		d.stop()
		d.stop = d.app.startSpinner(label)
	case p.Total == 0:
	case p.Total != d.total:
		d.stop()
		d.bar = d.app.startProgress(label, p.Total, inItems)
		d.stop = d.bar.stop
	default:
		d.bar.set(p.Done)
	}
	d.step, d.total = p.Step, p.Total
}
