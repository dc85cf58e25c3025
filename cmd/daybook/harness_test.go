package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/daybook/daybook/core"
)

// programVariable makes the test binary the program itself.
const programVariable = "DAYBOOK_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(programVariable) != "" {
		main()
	}
	goleak.VerifyTestMain(m)
}

// cli runs the program in process. Its methods that return a cli leave the receiver as it is.
type cli struct {
	t        *testing.T
	dir      string // a scratch directory
	db       string // the value of DAYBOOK_DB: at first a file in dir that does not exist
	stdin    io.Reader
	stdout   io.Writer // if set, in place of result.stdout
	terminal terminal
}

func newCLI(t *testing.T) cli {
	dir := t.TempDir()
	return cli{t: t, dir: dir, db: filepath.Join(dir, "test.db")}
}

// piping gives text as standard input, for one run.
func (c cli) piping(text string) cli {
	c.stdin = strings.NewReader(text)
	return c
}

// onTerminal makes all three streams a terminal, on which the user types something.
func (c cli) onTerminal(typed string) cli {
	c.terminal = terminal{stdin: true, stdout: true, stderr: true, width: 120}
	return c.piping(typed)
}

// file writes a scratch file, and returns its path.
func (c cli) file(name, content string) string {
	c.t.Helper()
	path := filepath.Join(c.dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		c.t.Fatal(err)
	}
	return path
}

// open opens the same database through the library, until the test ends.
func (c cli) open() *core.DB {
	c.t.Helper()
	db, err := core.Open(c.t.Context(), (&app{getenv: c.getenv}).dbURL(), core.Options{})
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { db.Close() })
	return db
}

func (c cli) getenv(name string) string { return map[string]string{dbVariable: c.db}[name] }

type result struct {
	status         int
	stdout, stderr string
}

func (c cli) run(args ...string) result { return c.runContext(c.t.Context(), args...) }

// runContext treats the end of ctx as Ctrl-C.
func (c cli) runContext(ctx context.Context, args ...string) result {
	var stdout, stderr bytes.Buffer
	a := &app{stdin: c.stdin, stdout: c.stdout, stderr: &stderr, getenv: c.getenv, terminal: c.terminal}
	if a.stdin == nil {
		a.stdin = strings.NewReader("")
	}
	if a.stdout == nil {
		a.stdout = &stdout
	}
	status := a.run(ctx, args)
	return result{status, stdout.String(), stderr.String()}
}

// ok runs a command that must succeed, and returns its standard output.
func (c cli) ok(args ...string) string {
	c.t.Helper()
	r := c.run(args...)
	r.expect(c.t, exitDone)
	return r.stdout
}

// expect checks the exit status, and that standard error holds each phrase.
func (r result) expect(t *testing.T, status int, phrases ...string) {
	t.Helper()
	if r.status != status {
		t.Fatalf("exit status %d, want %d\nstdout: %.2000s\nstderr: %.2000s", r.status, status, r.stdout, r.stderr)
	}
	wantPhrases(t, r.stderr, phrases...)
}

func wantPhrases(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from:\n%.2000s", phrase, text)
		}
	}
}

// decodeLines parses JSON Lines.
func decodeLines[T any](t *testing.T, text string) []T {
	t.Helper()
	var values []T
	for line := range strings.Lines(text) {
		var v T
		if err := json.Unmarshal([]byte(line), &v); err != nil {
			t.Fatalf("%v in %.200q", err, line)
		}
		values = append(values, v)
	}
	return values
}
