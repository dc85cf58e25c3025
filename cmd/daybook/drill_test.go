package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/daybook/daybook/core/events"
)

func TestTheManualsRestoreDrillPassesBesideAWriter(t *testing.T) {
	page, err := os.ReadFile("../../docs/export.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "## A restore drill")
	_, script, _ := strings.Cut(section, "```sh\n")
	script, _, found := strings.Cut(script, "```")
	if !found {
		t.Fatal("the manual has no restore drill")
	}
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("the drill needs bash")
	}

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

	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	drill := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", `daybook() { "$PROGRAM" "$@"; }`+"\n"+script)
	drill.Dir = c.dir
	drill.Env = append(os.Environ(), programVariable+"=1", "PROGRAM="+program, "LIVE="+c.db)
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
