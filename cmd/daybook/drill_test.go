package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook/core/events"
)

// manualSteps returns a command for the first shell block in a section of the manual, in which this program is daybook.
func manualSteps(t *testing.T, page, heading, dir string, variables ...string) *exec.Cmd {
	t.Helper()
	text, err := os.ReadFile("../../docs/" + page)
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(text), "## "+heading)
	_, script, _ := strings.Cut(section, "```sh\n")
	script, _, found := strings.Cut(script, "```")
	if !found {
		t.Fatalf("%s has no steps under %q", page, heading)
	}
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("the steps need bash")
	}
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	steps := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", `daybook() { "$PROGRAM" "$@"; }`+"\n"+script)
	steps.Dir = dir
	steps.Env = slices.Concat(os.Environ(), []string{programVariable + "=1", "PROGRAM=" + program}, variables)
	return steps
}

func TestTheManualsRestoreDrillPassesBesideAWriter(t *testing.T) {
	c := newCLI(t)
	store, err := events.Open(t.Context(), c.open(), events.Options{})
	if err != nil {
		t.Fatal(err)
	}
	appendAndCompact := func() {
		in := events.Input{AssetType: "doc", AssetID: "a", Type: "saved", Data: 1, Actor: events.System("drill")}
		_, err := store.Append(t.Context(), in)
		if err == nil {
			_, err = store.Compact(t.Context(), events.CompactOptions{CheckpointTypes: []string{"saved"}, AllAssets: true})
		}
		if err != nil {
			t.Error(err)
		}
	}
	appendAndCompact()

	drill := manualSteps(t, "export.md", "A restore drill", c.dir, "LIVE="+c.db)
	done := make(chan struct{})
	go func() {
		defer close(done)
		if output, err := drill.CombinedOutput(); err != nil {
			t.Errorf("the drill failed: %v\n%s", err, output)
		}
	}()
	for running := true; running; {
		select {
		case <-done:
			running = false
		default:
			appendAndCompact()
		}
	}

	again := []string{"import", filepath.Join(c.dir, "backup.jsonl"), "--db", filepath.Join(c.dir, "drill.db")}
	c.run(again...).expect(t, 1, "empty stores")
	c.run(append(again, "--resume")...).expect(t, 0, "already held this export")
}
