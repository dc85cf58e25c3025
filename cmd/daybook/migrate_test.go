package main

import (
	"os"
	"strings"
	"testing"

	"github.com/daybook/daybook/driver"
)

// withFormat1 makes the database a copy of one that the first release wrote.
func (c cli) withFormat1() cli {
	c.t.Helper()
	content, err := os.ReadFile("../../conformance/testdata/format1/sqlite.db")
	if err != nil {
		c.t.Fatal(err)
	}
	c.db = c.file("format1.db", string(content))
	return c
}

func TestMigrateAppliesWhatIsMissingOnce(t *testing.T) {
	c := newCLI(t).withFormat1()
	before := c.ok("export")
	applied := decodeLines[appliedMigration](t, c.ok("migrate"))
	if len(applied) < 2 || applied[0] != (appliedMigration{"ledger", 2, "migrations"}) {
		t.Errorf("applied %v", applied)
	}
	c.onTerminal("").run("migrate").expect(t, exitDone, "up to date")
	if c.ok("export") != before {
		t.Error("migrating changed the records")
	}
}

func TestMigrateCreatesOnlyWhatWasAskedFor(t *testing.T) {
	c := newCLI(t)
	c.run("migrate", "--index", "colour").expect(t, exitUsage, `"colour"`)
	if _, err := os.Stat(c.db); err == nil {
		t.Error("wrong usage created a database")
	}
	wantPhrases(t, c.onTerminal("").ok("migrate", "--store", "events"), "events", "format-1")
	if again := c.ok("migrate"); again != "" {
		t.Errorf("a database without a ledger was given %s", again)
	}
	wantPhrases(t, newCLI(t).ok("migrate"), `"store":"events"`, `"store":"ledger"`)
}

func TestSchemaFromLeavesNothingToMigrate(t *testing.T) {
	c := newCLI(t).withFormat1()
	sql := c.ok("schema", "--dialect", "sqlite", "--from", "1")
	if strings.Contains(sql, "EXISTS daybook_events (") {
		t.Error("--from 1 printed format 1")
	}
	db := c.open()
	for statement := range strings.SplitSeq(strings.TrimSuffix(sql, ";\n"), ";\n") {
		if _, err := db.Execute(t.Context(), driver.Statement{SQL: statement}); err != nil {
			t.Fatal(err)
		}
	}
	if left := c.ok("migrate"); left != "" {
		t.Errorf("still to migrate: %s", left)
	}
	c.run("schema", "--dialect", "sqlite", "--from", "1000").expect(t, exitDone, "no migration after 1000")
}
