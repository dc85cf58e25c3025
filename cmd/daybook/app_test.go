package main

import (
	"bufio"
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/driver"
)

func TestWrongUsageExitsWith2(t *testing.T) {
	c := newCLI(t)
	for args, phrase := range map[string]string{
		"lst": "did you mean list", "tag ad": "did you mean add", "list --limit -1": "whole number", "list --bogus": "--bogus", "list x": "unexpected argument",
		"tag add a b": "VERSION is missing", "compact --all": "checkpoint", "compact --checkpoint x --yes": "--asset and --all", "schema": "dialect",
		"schema --dialect mysql": "d1, postgres, sqlite", "append --table-prefix A-": "prefix", "import": "--db", "ledger spend p --since soon": "an age",
	} {
		c.run(strings.Fields(args)...).expect(t, exitUsage, phrase, "--help")
	}
	c.wantNoDatabase()
}

func TestReadingCreatesNothing(t *testing.T) {
	c := newCLI(t)
	for _, args := range []string{"list", "follow", "tag list", "consumers", "export", "verify", "ledger audit", "compact --all --checkpoint x --yes"} {
		c.run(strings.Fields(args)...).expect(t, exitFailed, "there is no database at")
	}
	c.wantNoDatabase()
	c.piping("").ok("append")
	c.run("ledger", "pending").expect(t, exitFailed, "holds no ledger")
	c.run("list", "--table-prefix", "other_").expect(t, exitFailed, "holds no event log")
	c.run("verify", "--table-prefix", "other_").expect(t, exitFailed, "holds no Daybook tables")
}

func TestPasswordsStayOutOfErrors(t *testing.T) {
	c := newCLI(t)
	for _, args := range [][]string{
		{"list", "--db", "postgres://app:SECRET@127.0.0.1:1/shop?sslmode=bogus"}, {"list", "--db", "mysql://app:SECRET@127.0.0.1:1/shop"},
		{"list", "--db", "host=127.0.0.1 password=SECRET"}, {"list", "postgres://app:SECRET@127.0.0.1:1/shop"},
	} {
		if r := c.run(args...); r.status == exitDone || strings.Contains(r.stdout+r.stderr, "SECRET") {
			t.Errorf("%q ended with %+v", args, r)
		}
	}
}

func TestEveryCommandHasAnExampleAndIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/cli.md")
	must(err)
	var visit func(cmd *cobra.Command)
	visit = func(cmd *cobra.Command) {
		for _, sub := range cmd.Commands() {
			if sub.Name() != "completion" {
				visit(sub)
			}
		}
		if name := strings.TrimPrefix(cmd.CommandPath(), "daybook "); !cmd.HasSubCommands() {
			wantPhrases(t, cmd.Example, cmd.CommandPath())
			want(t, "docs/cli.md mentions "+name, strings.Contains(string(manual), "`"+name), true)
		}
	}
	visit((&app{}).newRoot())
	c := newCLI(t)
	wantPhrases(t, c.ok("--version"), "daybook version")
	wantPhrases(t, c.ok("__complete", "schema", "--dialect", ""), "postgres")
}

func TestPrintedSchemaOpensWithNoCreate(t *testing.T) {
	for _, dialect := range []string{"sqlite", "d1"} {
		c := newCLI(t)
		db := c.open()
		for sql := range strings.SplitSeq(strings.TrimSuffix(c.ok("schema", "--dialect", dialect, "--table-prefix", "p_"), ";\n"), ";\n") {
			_, err := db.Execute(t.Context(), driver.Statement{SQL: sql})
			must(err)
		}
		_, err := events.Open(t.Context(), db, events.Options{TablePrefix: "p_", NoCreate: true})
		want(t, "opening the log", err, nil)
		_, err = ledger.Open(t.Context(), db, ledger.Options{TablePrefix: "p_", NoCreate: true})
		want(t, "opening the ledger", err, nil)
	}
}

func TestListIsQuietWhenItsReaderLeaves(t *testing.T) {
	c := newCLI(t)
	c.piping(strings.Repeat(event("a", "x", `"`+strings.Repeat("x", 100_000)+`"`, ""), 5)).ok("append")
	self, err := os.Executable()
	must(err)
	var stderr bytes.Buffer
	list := exec.CommandContext(t.Context(), self, "list", "--db", c.db)
	list.Env, list.Stderr = append(os.Environ(), programVariable+"=1"), &stderr
	out, err := list.StdoutPipe()
	must(err)
	must(list.Start())
	_, err = bufio.NewReader(out).ReadString('\n')
	must(err)
	must(out.Close())
	want(t, "how it ended", list.Wait(), nil)
	want(t, "standard error", stderr.String(), "")
}
