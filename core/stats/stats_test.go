package stats_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/stats"
	"github.com/daybook/daybook/dialect/sqlite"
)

func openFile(t *testing.T, opts sqlite.Options) *core.DB {
	conn, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "test.db"), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return core.New(conn, sqlite.Dialect(), core.Options{})
}

func TestABusyLogIsJudgedByItsNewestEvents(t *testing.T) {
	db := openFile(t, sqlite.Options{RelaxedSync: true})
	now := time.Now().Truncate(time.Second)
	store, err := events.Open(t.Context(), db, events.Options{Clock: func() time.Time { return now.Add(-30 * time.Minute) }})
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	for _, stream := range []stats.Stream{{AssetID: "old", Events: 7000}, {AssetID: "new", Events: 6000}} {
		in := events.Input{AssetType: "t", AssetID: stream.AssetID, Type: "x", Data: 1, Actor: events.User("u")}
		if _, err := store.AppendAll(t.Context(), slices.Repeat([]events.Input{in}, int(stream.Events))); err != nil {
			t.Fatal(err)
		}
	}

	report, err := stats.Read(t.Context(), db, stats.Options{Clock: func() time.Time { return now }})
	if err != nil {
		t.Fatal(err)
	}
	log := report.Logs[0]
	if log.EventsPerHour != 20_000 || log.LongestStreams[0].AssetID != "old" || log.BusiestStreams[1] != (stats.Stream{AssetID: "old", Events: 4000}) {
		t.Errorf("got %+v", log)
	}
}

func TestWarningsAreOfTheConnectionThatWrites(t *testing.T) {
	warnings, err := stats.Warnings(t.Context(), openFile(t, sqlite.Options{RelaxedSync: true}))
	if err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], "synchronous is NORMAL") {
		t.Errorf("got %q and the error %v", warnings, err)
	}
}
