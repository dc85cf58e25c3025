package main

import (
	"strings"
	"testing"

	"github.com/daybook/daybook/core/stats"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

func TestStatsFindsEveryStore(t *testing.T) {
	c := withLog(t)
	c.ok("consumers", "reset", "slow\x1b", "--create")
	c.ok("migrate", "--table-prefix", "shop_")

	report := decodeLines[stats.Report](t, c.ok("stats"))[0]
	want(t, "logs", len(report.Logs), 2)
	want(t, "the ledger", report.Ledgers[0].TablePrefix, "shop_")
	want(t, "the longest stream", report.Logs[0].LongestStreams[0], stats.Stream{AssetID: "a", Events: 3})
	wantPhrases(t, c.onTerminal("").ok("stats"), "5 stored, 0 removed", "a: 3 events", `slow\u001b: 5 behind`, "Unfinished charges")

	want(t, "logs of one prefix", len(decodeLines[stats.Report](t, c.ok("stats", "--table-prefix", "shop_"))[0].Logs), 1)
	c.run("stats", "--table-prefix", "typo_").expect(t, exitDone, "holds no event log or ledger")
}

func TestCheckWarnsOfSettingsThatLoseWrites(t *testing.T) {
	c := newCLI(t)
	want(t, "warnings for a file", c.run("check").stderr, "")
	c.run("check", "--db", "memory:").expect(t, exitDone, "Warning: the database is in memory")

	url := pgtest.URL(t)
	c.run("check", "--db", url+"&synchronous_commit=off").expect(t, exitDone, "Warning: synchronous_commit is off")
	warnings := c.run("check", "--db", url+"&synchronous_commit=on").stderr
	want(t, "it warns of synchronous_commit=on", strings.Contains(warnings, "synchronous_commit"), false)
}
