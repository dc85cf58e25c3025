package postgres_test

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

func TestIdleStoresRecoverFromARestart(t *testing.T) {
	server := pgtest.Local(t, pgtest.Options{})
	writer := openStore(t, server.URL)
	seen := follow(t, openStore(t, server.URL), never)
	for i, stop := range []func() error{server.Stop, server.Crash, server.Stop} {
		ok(t, stop())
		ok(t, server.Resume(t.Context()))
		// With no key, this would be left unknown if it were sent on a dead connection.
		want(t, "ID", appendOne(t, writer), int64(i+1))
		want(t, "followed", receive(t, seen), int64(i+1))
	}
}

func TestWritersRideOutRestarts(t *testing.T) {
	server := pgtest.Local(t, pgtest.Options{})
	stores := [2]*events.Store{openStore(t, server.URL), openStore(t, server.URL)}
	var (
		acknowledged, unknown sync.Map // by asset
		writing               sync.WaitGroup
		done                  atomic.Bool
	)
	for writer := range 8 {
		writing.Go(func() {
			for i := 0; !done.Load(); i++ {
				in := input(fmt.Sprint(writer, "-", i))
				if writer < 4 {
					in.IdempotencyKey = in.AssetID
				}
				switch e, err := stores[writer%2].Append(t.Context(), in); {
				case err == nil:
					acknowledged.Store(in.AssetID, e.ID)
				case errors.Is(err, core.ErrOutcomeUnknown) && in.IdempotencyKey == "":
					unknown.Store(in.AssetID, true)
				default:
					t.Errorf("appending %s: %v", in.AssetID, err)
					return
				}
			}
		})
	}
	finish := func() {
		done.Store(true)
		writing.Wait()
	}
	defer finish()
	observer := openDB(t, server.URL, core.Options{})
	awaitProgress := func() {
		await(t, observer, fmt.Sprint("SELECT last_id > 100 + ", value(t, observer, "SELECT last_id FROM daybook_event_log"), " FROM daybook_event_log"))
	}
	for _, stop := range []func() error{server.Stop, server.Crash, server.Crash} {
		awaitProgress()
		ok(t, stop())
		ok(t, server.Resume(t.Context()))
	}
	awaitProgress()
	finish()

	log, err := stores[0].ListAll(t.Context(), events.ListOptions{})
	ok(t, err)
	for i, e := range log {
		id, _ := acknowledged.LoadAndDelete(e.AssetID)
		_, inDoubt := unknown.LoadAndDelete(e.AssetID)
		if e.ID != int64(i+1) || id != e.ID && !inDoubt {
			t.Fatalf("event %d of the log has ID %d and asset %s, which was acknowledged with ID %v", i+1, e.ID, e.AssetID, id)
		}
	}
	for asset := range acknowledged.Range {
		t.Errorf("%s was acknowledged and lost", asset)
	}
}
