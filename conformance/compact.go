package conformance

import (
	"context"
	"errors"
	"slices"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

func init() {
	topic("compaction",
		testCase{"removes what lies before each newest checkpoint", compactionRemovesHistory},
		testCase{"spares tagged and kept events", compactionSparesProtected},
		testCase{"works in steps and finishes on a rerun", compactionResumes},
		testCase{"spares what a tag or consumer claims while it runs", compactionRechecks},
		testCase{"either keeps an event or fails a racing tag", compactionRacesTags},
		testCase{"reclaims space unless told not to", compactionReclaims},
	)
}

// compactAll leaves reclaiming to the case that is about it.
func compactAll(checkpointTypes ...string) events.CompactOptions {
	return events.CompactOptions{CheckpointTypes: checkpointTypes, AllAssets: true, SkipReclaim: true}
}

func (t *fixture) wantCompacted(s *events.Store, opts events.CompactOptions, removed, assets int64, heldBy ...string) {
	t.Helper()
	report, err := s.Compact(t.ctx, opts)
	t.ok(err)
	equal(t, "compaction report", report, events.CompactReport{Removed: removed, Assets: assets, HeldBy: heldBy})
}

// dbIn returns a DB that takes the backend to have another dialect, such as one with smaller steps.
func (t *fixture) dbIn(dialect driver.Dialect) *core.DB {
	db := core.New(t.Conn, dialect, core.Options{})
	t.Cleanup(func() { t.ok(db.Close()) })
	return db
}

// history returns some edits of an asset, and then a checkpoint.
func history(assetID string, edits int) []events.Input {
	return append(slices.Repeat(stream(assetID, "edit"), edits), input(assetID, "snap"))
}

func compactionRemovesHistory(t *fixture) {
	s := t.store()
	stored := t.add(s, slices.Concat(
		stream("a", "edit", "snap", "edit", "reset", "edit"), // 1 to 5
		stream("b", "edit", "snap"),                          // 6 and 7
		stream("first", "snap", "edit"),                      // 8 and 9
		stream("none", "edit", "Snap", "snapshot"),           // 10 to 12
	)...)
	t.wantCompacted(s, compactAll(), 0, 0)
	opts := compactAll("snap", "reset")
	dry, one := opts, opts
	dry.DryRun = true
	one.AllAssets, one.AssetID = false, "b"
	t.wantCompacted(s, dry, 4, 3)
	t.wantCompacted(s, one, 1, 1)
	t.wantCompacted(s, opts, 3, 3)
	t.wantCompacted(s, opts, 0, 3)
	equal(t, "survivors", t.wholeLog(s), slices.Concat(stored[3:5], stored[6:]))

	t.wantErr(errorOf(s.Get(t.ctx, "a", 3)), events.ErrNotFound)
	_ = errorAs[*events.UnknownEventError](t, errorOf(s.CreateTag(t.ctx, tagInput("a", "late", 3))))
	next := t.addOne(s, expecting(2, input("b", "edit")))
	equal(t, "next ID and version", []int64{next.ID, next.Version}, []int64{13, 3})
}

func compactionSparesProtected(t *fixture) {
	s := t.store()
	t.add(s, slices.Concat(history("a", 8), history("b", 3))...)
	t.tag(s, "a", "release", 3)
	opts := compactAll("snap")
	for _, version := range []int64{6, 1, 6, 3, 99} {
		opts.Keep = append(opts.Keep, events.Position{AssetID: "a", Version: version})
	}
	t.wantCompacted(s, opts, 8, 2)
	t.wantLog(s, 1, 3, 6, 9, 13)
	equal(t, "versions after a removed ID", versions(t.listAll(s, events.ListOptions{AssetID: "a", AfterID: 2, BeforeID: 8})), []int64{3, 6})

	t.untag(s, "a", "release")
	t.wantCompacted(s, compactAll("snap"), 3, 2)
	t.wantLog(s, 9, 13)
}

func compactionResumes(t *fixture) {
	small := t.Dialect
	small.StepRows = 3
	s := t.storeOn(t.dbIn(small), events.Options{})
	t.add(s, slices.Concat(history("a", 7), history("b", 1), history("c", 1))...)

	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	opts := compactAll("snap")
	opts.Progress = func(events.CompactReport) {
		t.addOne(s, input("a", "meanwhile"))
		cancel()
	}
	report, err := s.Compact(ctx, opts)
	t.wantErr(err, context.Canceled)
	equal(t, "removed by one step", report.Removed, 3)
	equal(t, "events left", len(t.wholeLog(s)), 10)
	t.wantCompacted(s, compactAll("snap"), 6, 3)
	t.wantLog(s, 8, 10, 12, 13)
}

func compactionRechecks(t *fixture) {
	s, other := t.spiedStore(), t.store()
	t.add(other, history("a", 4)...)
	s.batches.next(func(_ context.Context, send func() error) error {
		return errors.Join(errorOf(other.CreateTag(t.ctx, tagInput("a", "fresh", 2))), other.ResetConsumer(t.ctx, "fresh", 3), send())
	})
	report, err := s.Compact(t.ctx, compactAll("snap"))
	t.ok(err)
	t.wantLog(other, 2, 4, 5)
	equal(t, "removed", report.Removed, 2)
}

func compactionRacesTags(t *fixture) {
	const edits = 12
	stores := t.twoStores()
	t.add(stores[0], history("a", edits)...)
	opts := compactAll("snap")
	compacted := t.background(func() error { return errorOf(stores[0].Compact(t.ctx, opts)) })
	var tagged []int64
	for i, err := range atOnce(edits, func(i int) error {
		return errorOf(stores[1].CreateTag(t.ctx, tagInput("a", awkwardTexts[i], int64(i+1))))
	}) {
		if err == nil {
			tagged = append(tagged, int64(i+1))
		} else {
			_ = errorAs[*events.UnknownEventError](t, err)
		}
	}
	t.ok(compacted())
	t.wantLog(stores[0], append(tagged, edits+1)...)
}

func compactionReclaims(t *fixture) {
	reclaims, counting := 0, t.Dialect
	counting.Reclaim = func(ctx context.Context, db driver.Executor, tables []string) error {
		if reclaims++; t.Dialect.Reclaim == nil {
			return nil
		}
		return t.Dialect.Reclaim(ctx, db, tables)
	}
	s := t.storeOn(t.dbIn(counting), events.Options{})
	t.add(s, padded(pageBreaking, input("a", "edit")), input("a", "snap"))
	t.wantCompacted(s, events.CompactOptions{CheckpointTypes: []string{"snap"}, AllAssets: true, DryRun: true}, 1, 1)
	t.wantCompacted(s, compactAll("snap"), 1, 1)
	equal(t, "reclaims in a dry run and with SkipReclaim", reclaims, 0)
	t.wantCompacted(s, events.CompactOptions{CheckpointTypes: []string{"snap"}, AllAssets: true}, 0, 1)
	equal(t, "reclaims", reclaims, 1)
	t.wantLog(s, 2)
}
