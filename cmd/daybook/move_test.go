package main

import (
	"os"
	"testing"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

func TestTheManualsStepsMoveATenant(t *testing.T) {
	from, to := pgtest.Local(t, pgtest.Options{}), pgtest.Local(t, pgtest.Options{})
	pgtest.Require(t, pgtest.Exec(t.Context(), from.URL, "CREATE SCHEMA acme"))
	openTenant := func(server *pgtest.Server) (*events.Store, error) {
		db, err := core.Open(t.Context(), server.URL+"&search_path=acme", core.Options{})
		pgtest.Require(t, err)
		t.Cleanup(func() { pgtest.Require(t, db.Close()) })
		return events.Open(t.Context(), db, events.Options{})
	}
	appendKeyed := func(store *events.Store, key string) (int64, error) {
		in := events.Input{AssetType: "doc", AssetID: "a", Type: "saved", Data: 1, Actor: events.System("move"), IdempotencyKey: key}
		event, err := store.Append(t.Context(), in)
		return event.ID, err
	}
	straggler, err := openTenant(from)
	pgtest.Require(t, err)
	_, err = appendKeyed(straggler, "before")
	pgtest.Require(t, err)

	path := "PATH=" + from.Bin + string(os.PathListSeparator) + os.Getenv("PATH") // for psql
	steps := manualSteps(t, "cluster.md", "Moving a tenant", t.TempDir(), "OLD="+from.URL, "NEW="+to.URL, path)
	if output, err := steps.CombinedOutput(); err != nil {
		t.Fatalf("the steps failed: %v\n%s", err, output)
	}

	if _, err := appendKeyed(straggler, "after"); err == nil {
		t.Error("a process that was left running wrote to the old server")
	}
	if _, err := openTenant(from); err == nil {
		t.Error("a process that was started late opened a log on the old server")
	}
	moved, err := openTenant(to)
	pgtest.Require(t, err)
	for key, want := range map[string]int64{"before": 1, "after": 2} {
		if id, err := appendKeyed(moved, key); id != want || err != nil {
			t.Errorf("on the new server, key %q gave ID %d and %v, want ID %d", key, id, err, want)
		}
	}
}
