package conformance_test

import (
	"archive/zip"
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/daybook/daybook/core"
)

const (
	releaseCommit = "5986cef"
	// releaseVariable names the first release's daybook program, which is otherwise built from the git history.
	releaseVariable = "DAYBOOK_TEST_RELEASE"
)

// releaseProgram skips the test in a checkout without the history, even in CI.
func releaseProgram(t *testing.T) string {
	if given := os.Getenv(releaseVariable); given != "" {
		return given
	}
	archive, err := exec.CommandContext(t.Context(), "git", "-C", "..", "archive", "--format=zip", releaseCommit).Output()
	if err != nil {
		t.Skipf("commit %s is not in the git history, and %s is not set", releaseCommit, releaseVariable)
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	ok(t, err)
	source := t.TempDir()
	ok(t, os.CopyFS(source, files))

	// With the test's own -race, the build finds the SQLite engine already compiled.
	race := "-race=false"
	info, _ := debug.ReadBuildInfo()
	if slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		race = "-race"
	}
	program := filepath.Join(source, "daybook.exe")
	build := exec.CommandContext(t.Context(), "go", "build", race, "-buildvcs=false", "-o", program, "./cmd/daybook")
	build.Dir = source
	output, err := build.CombinedOutput()
	if err != nil && os.Getenv("GOPROXY") == "off" {
		t.Skipf("the release cannot be built without its modules: %s", output)
	}
	if err != nil {
		t.Fatalf("building the release: %v\n%s", err, output)
	}
	return program
}

// release is the first release's program on one database.
type release struct {
	t            *testing.T
	program, url string
}

func (r release) try(stdin string, args ...string) (string, error) {
	cmd := exec.CommandContext(r.t.Context(), r.program, append(args, "--db", r.url)...)
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	cmd.Stdin = strings.NewReader(stdin)
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stderr.String(), err
	}
	return stdout.String(), nil
}

func (r release) run(stdin string, args ...string) string {
	r.t.Helper()
	output, err := r.try(stdin, args...)
	if err != nil {
		r.t.Fatalf("the release's %s: %v\n%s", args[0], err, output)
	}
	return output
}

// wantShared has the release read what this code wrote, and this code what the release wrote.
func (r release) wantShared(s stores) {
	t := r.t
	ok(t, useAsReleased(t.Context(), s, "new"))
	if diff := cmp.Diff(export(t, s.db, ""), r.run("", "export")); diff != "" {
		t.Errorf("export (-this code +the release):\n%s", diff)
	}

	line := func(assetID, eventType string) string {
		return `{"assetType":"thing","assetId":"` + assetID + `","eventType":"` + eventType + `","eventData":1,"actor":{"type":"system","source":"old"}}` + "\n"
	}
	r.run("", "consumers", "reset", "old", "--create")
	r.run(line("old", "edited")+line("old", "saved")+line("old-erased", "edited"), "append")
	r.run("", "compact", "--asset", "old", "--checkpoint", "saved", "--ignore-consumers", "--yes")
	r.run("", "erase", "old-erased", "--yes")
	r.run("", "ledger", "purge-claims")
	r.run("", "ledger", "audit")
	r.run("", "verify")

	left, err := s.log.List(t.Context(), "old", 0)
	if err != nil || len(left) != 1 || left[0].Version != 2 {
		t.Errorf("the release left %+v (%v), want only version 2", left, err)
	}
	ok(t, useAsReleased(t.Context(), s, "newer"))
	ok(t, errorOf(s.db.Verify(t.Context(), core.VerifyOptions{}, tables("")...)))
}

// wantRefusedOnlyOnceParked checks that the release cannot compact away what a worker has yet to handle.
func (r release) wantRefusedOnlyOnceParked(s stores) {
	t := r.t
	ok(t, failOnce(t, s, 2))
	if lag := strings.TrimSpace(r.run("", "consumers", "lag", "hooks")); lag == "0" {
		t.Error("the release sees no lag, though the worker has an event to retry")
	}
	r.run("", "consumers", "delete", "hooks", "--yes")
	ok(t, errorOf(s.db.Verify(t.Context(), core.VerifyOptions{}, tables("")...)))

	ok(t, parkEvent(t, s))
	if output, err := r.try("", "list"); err == nil || !strings.Contains(output, "format 2") {
		t.Errorf("the release opened a log with a parked event: %v: %.200s", err, output)
	}
}

func TestTheReleaseSharesStoresWithThisCode(t *testing.T) {
	program := releaseProgram(t)
	for name, copyFixture := range format1Copies {
		for origin, start := range map[string]func(*testing.T) string{"created": backends[name], "migrated": copyFixture} {
			t.Run(name+"/"+origin, func(t *testing.T) {
				url := start(t)
				s := mustOpenStores(t, openDB(t, url), false)
				migrateAll(t, s.db)
				r := release{t, program, url}
				r.wantShared(s)
				r.wantRefusedOnlyOnceParked(s)
			})
		}
	}
}
