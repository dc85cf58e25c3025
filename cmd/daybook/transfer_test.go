package main

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/testrig/d1test"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

func withBothStores(t *testing.T) cli {
	c := withLog(t).withLedger()
	c.ok("compact", "--all", "--checkpoint", "save", "--yes")
	c.ok("tag", "add", "b", "first", "1")
	c.ok("consumers", "reset", "mailer", "--create", "--after", "3")
	return c
}

func TestRoundTripThroughEveryBackend(t *testing.T) {
	c, d1 := withBothStores(t), d1test.Start(t).REST
	t.Setenv("CLOUDFLARE_API_TOKEN", d1.Token)
	first := c.ok("export")
	for _, target := range []string{pgtest.URL(t), d1.URL(), filepath.Join(c.dir, "last.db")} {
		c.piping(c.ok("export")).run("import", "--db", target).expect(t, exitDone, "cursors")
		c.db = target
		want(t, "failed checks", strings.Contains(c.ok("check"), `"ok":false`), false)
		wantPhrases(t, c.ok("verify"), `"event":4`, `"charge":1`)
	}
	want(t, "the last export", c.ok("export"), first)
	wantPhrases(t, c.piping(event("a", "x", "1", `,"expectedVersion":3`)).ok("append"), `"firstId":6`)
}

func TestImportRefusesADamagedExport(t *testing.T) {
	source := withBothStores(t)
	whole := source.ok("export")
	lines := strings.SplitAfter(whole, "\n")
	for cause, text := range map[string]string{
		"cut short": strings.Join(lines[:len(lines)-2], ""),
		"checksum":  strings.Replace(whole, `"eventData":5`, `"eventData":6`, 1),
		"format 2":  strings.Replace(whole, `"version":1`, `"version":2`, 1),
		"line 1":    event("a", "x", "1", ""),
	} {
		c := newCLI(t)
		c.run("import", c.file("in", text), "--db", c.db).expect(t, exitFailed, cause)
		c.run("verify").expect(t, exitFailed, "holds no Daybook tables")
	}

	c := newCLI(t)
	c.piping(whole[:len(whole)/2]).run("import", "--db", c.db).expect(t, exitFailed, "until an import succeeds")
	c.run("list").expect(t, exitFailed, "import")
	c.ok("import", c.file("in", "\ufeff"+strings.ReplaceAll(whole, "\n", "\r\n\r\n")), "--db", c.db)
	want(t, "export", c.ok("export"), whole)
	c.piping(whole).run("import", "--db", c.db).expect(t, exitFailed, "has data")
}

func TestVerifyNamesFaultsAndExitsWith1(t *testing.T) {
	c := withBothStores(t)
	c.damage("UPDATE daybook_event_tags SET version = 9")
	c.damage("UPDATE daybook_authorizations SET reserved_micros = 1")
	r := c.run("verify")
	r.expect(t, exitFailed, "found 2 faults")
	want(t, "faults printed", len(decodeLines[core.Fault](t, r.stdout)), 2)
	wantPhrases(t, c.onTerminal("").run("verify", "--store", "events").stdout, `tag "first" of asset "b"`)
	c.run("export").expect(t, exitFailed, "incomplete")
}

// flawed runs a batch's statements one by one, and passes integers through a float.
type flawed struct{ driver.Conn }

func (f flawed) Transact(ctx context.Context, batch []driver.Statement) (results []driver.Rows, _ error) {
	for _, s := range batch {
		s.SQL = strings.ReplaceAll(s.SQL, "CAST(? AS BIGINT)", "CAST(CAST(? AS REAL) AS BIGINT)")
		rows, err := f.Execute(ctx, s)
		if err != nil {
			return nil, err
		}
		results = append(results, rows)
	}
	return results, nil
}

func TestCheckFindsFlawsAndLeavesNoTable(t *testing.T) {
	conn, err := sqlite.Open(t.Context(), "", sqlite.Options{})
	must(err)
	defer conn.Close()
	dialect := sqlite.Dialect()
	dialect.Types.Text += " COLLATE NOCASE"
	dialect.Raise = "json(%s)"
	results, err := checkDatabase(t.Context(), core.New(flawed{conn}, dialect, core.Options{}))
	must(err)
	want(t, "checks", len(results), len(probes))
	for _, r := range results {
		want(t, r.Check, r.OK, false)
	}
	tables, err := conn.Execute(t.Context(), driver.Statement{SQL: dialect.Tables})
	must(err)
	want(t, "tables left", len(tables.Values), 0)
}
