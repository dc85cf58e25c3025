package main

import (
	"compress/gzip"
	"context"
	"errors"
	"os"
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
		"format 99": strings.Replace(whole, `"version":1`, `"version":99`, 1),
		"line 1":    event("a", "x", "1", ""),
	} {
		c := newCLI(t)
		c.run("import", c.file("in", text), "--db", c.db).expect(t, exitFailed, cause)
		c.wantNoDatabase()
	}

	c := newCLI(t)
	c.piping(whole[:len(whole)/2]).run("import", "--db", c.db).expect(t, exitFailed, "until an import succeeds")
	c.run("list").expect(t, exitFailed, "import")
	c.ok("import", c.file("in", "\ufeff"+strings.ReplaceAll(whole, "\n", "\r\n\r\n")), "--db", c.db)
	want(t, "export", c.ok("export"), whole)
	c.piping(whole).run("import", "--db", c.db).expect(t, exitFailed, "has data")
}

func TestTheWrongKindOfInputIsNamedAndCreatesNoDatabase(t *testing.T) {
	source := withLog(t)
	database, err := os.ReadFile(source.db)
	must(err)
	for _, wrong := range []struct{ command, text, advice string }{
		{"append", "\x28\xb5\x2f\xfd", "zstd -dc FILE | daybook append"},
		{"append", "a,b\n1,2\n", "--input csv"},
		{"append", `{"id":1}`, "--map"},
		{"append", source.ok("export"), "daybook import"},
		{"append", string(database), "daybook export --db FILE"},
		{"import", source.ok("list"), "daybook append"},
		{"import", gzipped(source.ok("export")), "gzip -dc FILE | daybook import"},
		{"import", string(database), "daybook export --db FILE"},
		{"import", "", "empty"},
	} {
		c := newCLI(t)
		c.run(wrong.command, c.file("in", wrong.text), "--db", c.db).expect(t, exitFailed, wrong.advice)
		c.piping(wrong.text).run(wrong.command, "--db", c.db).expect(t, exitFailed, wrong.advice)
		c.wantNoDatabase()
	}
}

func gzipped(text string) string {
	var packed strings.Builder
	w := gzip.NewWriter(&packed)
	_, err := w.Write([]byte(text))
	must(errors.Join(err, w.Close()))
	return packed.String()
}

func TestADatabaseMayBeNamedByAnotherDriversDSN(t *testing.T) {
	c := newCLI(t)
	c.piping(event("a", "x", "1", "")).ok("append", "--db", c.db+"?_busy_timeout=5000")
	readOnly := "sqlite:file:" + c.db + "?mode=ro"
	want(t, "events", c.listed("--db", readOnly), "a1")
	c.piping(event("a", "x", "1", "")).run("append", "--db", readOnly).expect(t, exitFailed, "reading only")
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
