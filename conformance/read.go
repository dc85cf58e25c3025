package conformance

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/daybook/daybook/core/events"
)

func init() {
	topic("read",
		testCase{"gets and lists one asset", readsOneAsset},
		testCase{"selects by bounds and order and limit", readsWithinBounds},
		testCase{"takes a type prefix literally", prefixIsLiteral},
		testCase{"pages a long log", pagesLongLog},
		testCase{"pages large payloads", pagesLargePayloads},
		testCase{"never mixes the states before and after a removal", slicesAreOneState},
		testCase{"ends a long read while another asset is compacted at every step", longReadsEndBesideCompaction},
		testCase{"scans what still exists while the loop uses the store", scanLetsLoopWrite},
	)
	topic("checkpoints",
		testCase{"lists each asset from its newest checkpoint", listsFromCheckpoints},
		testCase{"reads again when its checkpoint goes and another asset type gets one", rereadsForLostCheckpoint},
	)
}

// pageBreaking is a payload size at which a first page ends, whatever its number of rows.
const pageBreaking = 20 << 10

func (t *fixture) list(s *events.Store, assetID string, afterVersion int64) []events.Event {
	t.Helper()
	found, err := s.List(t.ctx, assetID, afterVersion)
	t.ok(err)
	return found
}

func (t *fixture) scan(s *events.Store, opts events.ListOptions) []events.Event {
	t.Helper()
	found, err := gather(s.Scan(t.ctx, opts))
	t.ok(err)
	return found
}

func (t *fixture) fromCheckpoints(s *events.Store, opts events.CheckpointOptions) []events.Event {
	t.Helper()
	found, err := s.ListFromCheckpoints(t.ctx, opts)
	t.ok(err)
	return found
}

func reversed[T any](values []T) []T {
	values = slices.Clone(values)
	slices.Reverse(values)
	return values
}

func readsOneAsset(t *fixture) {
	s := t.store()
	stored := t.add(s, input("a", "x"), input("b", "x"), input("a", "y"), input("a", "z"))
	got, err := s.Get(t.ctx, "a", 2)
	t.ok(err)
	equal(t, "version 2", got, stored[2])
	t.wantErr(errorOf(s.Get(t.ctx, "b", 2)), events.ErrNotFound)
	t.wantErr(errorOf(s.Get(t.ctx, "a", 0)), events.ErrNotFound)

	equal(t, "whole stream", ids(t.list(s, "a", 0)), []int64{1, 3, 4})
	equal(t, "after version 1", t.list(s, "a", 1), stored[2:])
	equal(t, "after the last version", t.list(s, "a", math.MaxInt64), nil)
	equal(t, "unknown asset", t.list(s, "A", 0), nil)

	for assetID, want := range map[string]int64{"a": 3, "unknown": 0} {
		version, err := s.Version(t.ctx, assetID)
		t.ok(err)
		equal(t, "version of "+assetID, version, want)
	}
	last, err := s.LastID(t.ctx)
	t.ok(err)
	equal(t, "last ID", last, 4)
}

func readsWithinBounds(t *fixture) {
	s := t.store()
	// Asset a has the odd IDs, and type y the IDs above 4.
	t.add(s, generate(8, func(i int) events.Input { return input("ab"[i%2:i%2+1], "xy"[i/4:i/4+1]) })...)
	for _, c := range []struct {
		opts events.ListOptions
		want []int64
	}{
		{events.ListOptions{AfterID: 2, BeforeID: 6}, []int64{3, 4, 5}},
		{events.ListOptions{AfterID: 6, BeforeID: 2}, nil},
		{events.ListOptions{AfterID: 6, BeforeID: math.MaxInt64, Limit: math.MaxInt}, []int64{7, 8}},
		{events.ListOptions{NewestFirst: true, Limit: 3}, []int64{8, 7, 6}},
		{events.ListOptions{NewestFirst: true, Limit: 3, BeforeID: 6, AfterID: 3}, []int64{5, 4}},
		{events.ListOptions{TypePrefix: "y", Limit: 2}, []int64{5, 6}},
		{events.ListOptions{AssetID: "a", AfterID: 1, BeforeID: 7}, []int64{3, 5}},
		{events.ListOptions{AssetID: "a", AfterID: 2, BeforeID: 6}, []int64{3, 5}},
		{events.ListOptions{AssetID: "b", AfterID: 1, BeforeID: 99, TypePrefix: "x", NewestFirst: true}, []int64{4, 2}},
		{events.ListOptions{AssetID: "b", AfterID: 99}, nil},
	} {
		if got := ids(t.listAll(s, c.opts)); !slices.Equal(got, c.want) {
			t.Errorf("ListAll(%+v) gave IDs %v, want %v", c.opts, got, c.want)
		}
	}
	equal(t, "scanned IDs", ids(t.scan(s, events.ListOptions{AssetID: "a", NewestFirst: true, Limit: 3})), []int64{7, 5, 3})
}

func prefixIsLiteral(t *fixture) {
	s := t.store()
	long := strings.Repeat("long.", 20)
	stored := t.add(s, stream("a", "v9", "v9/x", "V9/x", "v:", "v8", "%a", "_a", "*a", "[v]a", `\a`, "?a", "\u00e9a", "ea", "\U0001F4D2a", long+"a")...)
	for _, prefix := range []string{"v9", "%", "_", "*", "[v]", `\`, "?", "\u00e9", "\U0001F4D2", long} {
		want := slices.DeleteFunc(slices.Clone(stored), func(e events.Event) bool { return !strings.HasPrefix(e.Type, prefix) })
		equal(t, "IDs with the prefix "+prefix, ids(t.listAll(s, events.ListOptions{TypePrefix: prefix})), ids(want))
	}
}

func pagesLongLog(t *fixture) {
	s := t.spiedStore()
	stored := t.add(s.Store, slices.Repeat(stream("a", "x"), 1100)...)
	t.wantEvents("the stream", t.list(s.Store, "a", 1), stored[1:])
	if s.reads.take() < 2 {
		t.Error("the stream was not read in pages")
	}
	equal(t, "scanned IDs", ids(t.scan(s.Store, events.ListOptions{NewestFirst: true, Limit: 1050})), reversed(idRange(51, 1100)))
}

func pagesLargePayloads(t *fixture) {
	s := t.store()
	sizes := []int{10, pageBreaking, 10, 100 << 10, 600 << 10, 10}
	in := generate(len(sizes), func(i int) events.Input { return padded(sizes[i], input("ab"[i%2:i%2+1], "x")) })
	in[2].Metadata = map[string]string{"large": strings.Repeat("x", pageBreaking)}
	stored := t.add(s, in...)
	t.wantEvents("the log", t.wholeLog(s), stored)
	t.wantEvents("the newest five", t.scan(s, events.ListOptions{NewestFirst: true, Limit: 5}), reversed(stored[1:]))
	t.wantEvents("streams without checkpoints", t.fromCheckpoints(s, events.CheckpointOptions{CheckpointTypes: []string{"snap"}}), stored)
}

func rereadsForLostCheckpoint(t *fixture) {
	s, other := t.spiedStore(), t.store()
	t.add(other, input("a", "x"), input("a", "draft"), input("a", "final"))
	ofOtherType := input("a", "draft")
	ofOtherType.AssetType = "other"

	// The hooks pass the head, and follow the search for checkpoints.
	s.reads.next(nil, followedBy(func() error {
		opts := compactAll("final")
		opts.Keep = []events.Position{{AssetID: "a", Version: 1}}
		if _, err := other.Compact(t.ctx, opts); err != nil {
			return err
		}
		return t.tryAdd(other, ofOtherType)
	}))
	equal(t, "IDs", ids(t.fromCheckpoints(s.Store, events.CheckpointOptions{CheckpointTypes: []string{"draft"}})), []int64{1, 3, 4})
}

func slicesAreOneState(t *fixture) {
	s, other := t.spiedStore(), t.store()
	compact := func(assetID string) error {
		return errorOf(other.Compact(t.ctx, events.CompactOptions{CheckpointTypes: []string{"snap"}, AssetID: assetID, SkipReclaim: true}))
	}
	for _, assetID := range []string{"a", "b"} {
		t.add(other, input(assetID, "x"), padded(pageBreaking, input(assetID, "x")), input(assetID, "snap"))
	}
	s.reads.next(followedBy(func() error { return compact("a") }))
	equal(t, "versions of a stream compacted after its first page", versions(t.list(s.Store, "a", 0)), []int64{3})

	s.reads.next(nil, followedBy(func() error { return compact("b") }))
	equal(t, "IDs of a log compacted once the read has seen the head", ids(t.wholeLog(s.Store)), []int64{3, 6})

	// A newer checkpoint, and a compaction up to it, arrive once the read has found the old one.
	s.reads.next(nil, followedBy(func() error {
		if err := t.tryAdd(other, input("a", "snap")); err != nil {
			return err
		}
		return compact("a")
	}))
	equal(t, "IDs from the checkpoints", ids(t.fromCheckpoints(s.Store, events.CheckpointOptions{CheckpointTypes: []string{"snap"}})), []int64{6, 7})

	// An asset is erased once it has been read. The hooks pass the head and the search for checkpoints.
	s.reads.next(nil, nil, followedBy(func() error { return errorOf(other.Erase(t.ctx, "b", events.User("u1"))) }))
	equal(t, "IDs from the checkpoints", ids(t.fromCheckpoints(s.Store, events.CheckpointOptions{CheckpointTypes: []string{"snap"}})), []int64{7, 8})
}

func longReadsEndBesideCompaction(t *fixture) {
	s, other := t.spiedStore(), t.store()
	stored := t.add(other, input("a", "x"), padded(pageBreaking, input("a", "x")), input("a", "x"))
	t.addOne(other, input("busy", "snap"))
	const patience = 60
	s.reads.next(slices.Repeat([]hook{followedBy(func() error {
		if err := t.tryAdd(other, input("busy", "snap")); err != nil {
			return err
		}
		return errorOf(other.Compact(t.ctx, events.CompactOptions{CheckpointTypes: []string{"snap"}, AssetID: "busy", SkipReclaim: true}))
	})}, patience)...)

	t.wantEvents("the stream", t.list(s.Store, "a", 0), stored)
	t.wantEvents("the newest of a type", t.listAll(s.Store, events.ListOptions{TypePrefix: "x", NewestFirst: true, Limit: 3}), reversed(stored))
	t.wantEvents("the stream from its checkpoint", t.fromCheckpoints(s.Store, events.CheckpointOptions{AssetID: "a"}), stored)
	tails := t.fromCheckpoints(s.Store, events.CheckpointOptions{CheckpointTypes: []string{"snap"}})
	equal(t, "number of events from all the checkpoints", len(tails), len(stored)+1)
	if s.reads.take() >= patience {
		t.Error("the reads ended only once the compactions did")
	}
}

func scanLetsLoopWrite(t *fixture) {
	s := t.store()
	t.add(s, input("a", "x"), padded(pageBreaking, input("a", "x")), input("a", "snap"))
	var got []int64
	for e, err := range s.Scan(t.ctx, events.ListOptions{}) {
		t.ok(err)
		if got = append(got, e.ID); e.ID == 1 {
			t.wantCompacted(s, compactAll("snap"), 2, 1)
			t.addOne(s, input("a", "x"))
		}
	}
	equal(t, "scanned IDs", got, []int64{1, 3, 4})

	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	var errs []error
	for _, err := range s.Scan(ctx, events.ListOptions{}) {
		errs = append(errs, err)
		cancel()
	}
	equal(t, "turns of a cancelled scan", len(errs), 2)
	t.wantErr(errs[1], context.Canceled)
}

func listsFromCheckpoints(t *fixture) {
	s := t.store()
	t.add(s,
		input("a", "edit"), input("none", "edit"), input("a", "snap"), input("b", "edit"), input("a", "edit"), // 1 to 5
		input("a", "reset"), input("b", "snap"), input("a", "edit"), input("none", "snapshot"), input("a", "Snap"), // 6 to 10
	)
	t.tag(s, "a", "old", 1)
	both := []string{"snap", "reset", "snap"}
	for _, c := range []struct {
		opts events.CheckpointOptions
		want []int64
	}{
		{events.CheckpointOptions{CheckpointTypes: both}, []int64{2, 6, 7, 8, 9, 10}},
		{events.CheckpointOptions{CheckpointTypes: both, TypePrefix: "ed"}, []int64{2, 8}},
		{events.CheckpointOptions{}, idRange(1, 10)},
		{events.CheckpointOptions{CheckpointTypes: both[:1], AssetID: "a"}, []int64{3, 5, 6, 8, 10}},
		{events.CheckpointOptions{CheckpointTypes: both, AssetID: "a", TypePrefix: "ed"}, []int64{8}},
		{events.CheckpointOptions{CheckpointTypes: both, AssetID: "none"}, []int64{2, 9}},
		{events.CheckpointOptions{CheckpointTypes: both, AssetID: "unknown"}, nil},
	} {
		if got := ids(t.fromCheckpoints(s, c.opts)); !slices.Equal(got, c.want) {
			t.Errorf("ListFromCheckpoints(%+v) gave IDs %v, want %v", c.opts, got, c.want)
		}
	}
	t.add(s, padded(pageBreaking, input("b", "edit")), input("b", "edit"))
	equal(t, "IDs of one asset in several pages", ids(t.fromCheckpoints(s, events.CheckpointOptions{CheckpointTypes: both, AssetID: "b"})), []int64{7, 11, 12})
}
