package conformance

import (
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/daybook/daybook/core/events"
)

func init() {
	topic("idempotency",
		testCase{"returns the original event and notifies nobody", keyReplaysOriginal},
		testCase{"refuses a key with other content and scopes it to its asset", keyBindsContent},
		testCase{"replays an AppendAll only if all its keys were seen", keysReplayTogether},
		testCase{"stores a key once among racing writers", keyRaceStoresOnce},
		testCase{"keeps keys through compaction until they are purged", keysOutliveCompaction},
	)
}

// tickingClock starts at start, and moves on by a second each time that it is read. It is for one goroutine.
func tickingClock(start time.Time) func() time.Time {
	return func() time.Time {
		start = start.Add(time.Second)
		return start
	}
}

func keyReplaysOriginal(t *fixture) {
	s := t.storeOn(t.db, events.Options{Clock: tickingClock(time.Unix(1e9, 0))})
	in := keyed("k", input("a", "x"))
	in.Metadata = map[string]string{"attempt": "1"}
	original := t.addOne(s, expecting(0, in))
	t.addOne(s, input("a", "x"))

	heard := t.record(s, "")
	in.Actor, in.Metadata, in.Data = events.System("retry"), nil, json.RawMessage(`{ "n": 1 }`)
	for _, again := range []events.Input{in, expecting(0, in), expecting(2, in)} {
		equal(t, "replayed event", t.addOne(s, again), original)
	}
	equal(t, "events heard", heard.events(), nil)
	equal(t, "next ID", t.addOne(s, input("a", "x")).ID, 3)
}

func keyBindsContent(t *fixture) {
	s := t.store()
	in := keyed("k", input("a", "x"))
	t.addOne(s, in)
	otherAssetType := in
	otherAssetType.AssetType = "other"
	for _, other := range []events.Input{otherAssetType, keyed("k", input("a", "y")), expecting(9, carrying(2, in))} {
		t.wantNaming(t.tryAdd(s, other), events.ErrKeyReused, `"k"`)
	}
	stored := t.add(s, keyed("k", input("b", "y")), keyed("K", in), keyed("k ", in), keyed("k", input("A", "x")))
	equal(t, "IDs under other assets and keys", ids(stored), idRange(2, 5))
}

func keysReplayTogether(t *fixture) {
	s := t.store()
	first, second, fresh := keyed("1", input("a", "x")), keyed("2", input("b", "x")), keyed("3", input("a", "x"))
	original := t.add(s, expecting(0, first), second)
	equal(t, "replayed events", t.add(s, expecting(0, first), second), original)
	t.wantErr(t.tryAdd(s, first, fresh), events.ErrKeyReused)
	t.wantErr(t.tryAdd(s, fresh, second), events.ErrKeyReused)
	t.wantErr(t.tryAdd(s, first, carrying(2, second)), events.ErrKeyReused)
	t.wantNaming(t.tryAdd(s, fresh, fresh), events.ErrInvalidInput, "idempotency key")

	// One key covers the inputs that were sent with it, and no others.
	partly := []events.Input{input("c", "before"), fresh, input("c", "after")}
	original = t.add(s, partly...)
	equal(t, "replayed events, some without keys", t.add(s, partly...), original)
	t.wantErr(t.tryAdd(s, fresh, input("c", "never sent")), events.ErrKeyReused)
	t.wantLog(s, idRange(1, 5)...)
}

func keyRaceStoresOnce(t *fixture) {
	stores := t.twoStores()
	got := make([]events.Event, 12)
	t.ok(errors.Join(atOnce(len(got), func(i int) (err error) {
		got[i], err = stores[i%2].Append(t.ctx, keyed("k", input("a", "x")))
		return err
	})...))
	equal(t, "each writer's event", got, slices.Repeat(t.wholeLog(stores[0]), len(got)))
}

func keysOutliveCompaction(t *fixture) {
	small := t.Dialect
	small.StepRows = 2
	s := t.storeOn(t.dbIn(small), events.Options{Clock: tickingClock(time.Unix(1e9, 0))})
	old := []events.Input{keyed("1", input("a", "x")), keyed("2", input("a", "x")), keyed("3", input("a", "x"))}
	original := t.add(s, old...)
	recent := t.addOne(s, keyed("4", input("a", "snap")))
	t.wantCompacted(s, compactAll("snap"), 3, 1)
	equal(t, "replayed events", t.add(s, old...), original)
	t.wantErr(t.tryAdd(s, carrying(2, old[0])), events.ErrKeyReused)

	purged, err := s.PurgeKeys(t.ctx, recent.CreatedAt)
	t.ok(err)
	equal(t, "keys purged", purged, 3)
	equal(t, "event of a key at the cut-off", t.addOne(s, keyed("4", input("a", "snap"))), recent)
	t.add(s, old...)
	t.wantLog(s, 4, 5, 6, 7)
}
