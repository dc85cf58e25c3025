package conformance

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/driver"
)

func init() {
	topic("transfer",
		testCase{"export is one moment or fails", exportIsOneMoment},
		testCase{"export from a snapshot ignores every write", exportReadsSnapshot},
		testCase{"ten exports beside writers each import and verify", exportsBesideWriters},
	)
}

// exportDuring makes a write once an export has fixed its moment and written its first page.
func (t *fixture) exportDuring(db *core.DB, write func() error) (string, error) {
	var file strings.Builder
	_, err := db.Export(t.ctx, &file, core.TransferOptions{Progress: func(done, _ int64) {
		if done > 0 && write != nil {
			t.ok(write())
			write = nil
		}
	}}, pairTables(t.prefix)...)
	return file.String(), err
}

// tearingWrite changes a sample pair so that an export without a snapshot must fail, with these words.
type tearingWrite struct {
	words string
	write func() error
}

func (t *fixture) tearingWrites(p storePair) []tearingWrite {
	return []tearingWrite{
		{"compacted", func() error {
			return errorOf(p.log.Compact(t.ctx, events.CompactOptions{CheckpointTypes: []string{"saved"}, AllAssets: true}))
		}},
		{"tag", func() error { return errorOf(p.log.DeleteTag(t.ctx, "a", "first")) }},
		{"purged", func() error { return errorOf(p.log.PurgeKeys(t.ctx, sampleTime.Add(time.Hour))) }},
		{"charge", func() error { return t.chargePair(p, "late", "open", ledger.Money{Currency: "USD", Micros: 1}) }},
	}
}

// wantExportBesideAppend also leaves the sample with something to compact.
func (t *fixture) wantExportBesideAppend(db *core.DB, p storePair) {
	t.Helper()
	before := t.export(t.prefix)
	file, err := t.exportDuring(db, func() error {
		return errors.Join(t.tryAdd(p.log, keyed("new", input("a", "saved"))), p.log.ResetConsumer(t.ctx, "mailer", 6))
	})
	t.ok(err)
	equal(t, "export beside an append and a consumer", file, before)
}

func exportIsOneMoment(t *fixture) {
	p := t.samplePair()
	withoutSnapshots := t.dbOn(driver.NewConn(t.Conn.Execute, t.Conn.Transact))
	t.wantExportBesideAppend(withoutSnapshots, p)
	for _, c := range t.tearingWrites(p) {
		file, err := t.exportDuring(withoutSnapshots, c.write)
		t.wantNaming(err, core.ErrSourceChanged, c.words)
		if strings.Contains(file, `"record":"end"`) {
			t.Fatalf("the export that failed with %q has a closing line", err)
		}
	}
}

func (t *fixture) needSnapshots() {
	t.Helper()
	err := errors.ErrUnsupported
	if snapshotter, ok := t.Conn.(driver.Snapshotter); ok {
		err = snapshotter.Snapshot(t.ctx, func(driver.Executor) error { return nil })
	}
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip("the backend has no snapshots")
	}
	t.ok(err)
}

func exportReadsSnapshot(t *fixture) {
	t.needSnapshots()
	p := t.samplePair()
	t.wantExportBesideAppend(t.db, p)
	for _, c := range t.tearingWrites(p) {
		before := t.export(t.prefix)
		file, err := t.exportDuring(t.db, c.write)
		t.ok(err)
		equal(t, "export beside a write that is "+c.words, file, before)
		equal(t, "the write changed the store", t.export(t.prefix) != before, true)
	}
}

func exportsBesideWriters(t *fixture) {
	t.needSnapshots()
	p := t.samplePair()
	_, err := p.log.DeleteConsumer(t.ctx, "mailer")
	t.ok(err)

	running, stop := context.WithCancel(t.ctx)
	defer stop()
	rounds := make(chan struct{})
	wait := t.background(func() error {
		for n := 0; running.Err() == nil; n++ {
			if err := t.chargeTagAndCompact(p, fmt.Sprint("round-", n)); err != nil {
				return err
			}
			select {
			case rounds <- struct{}{}:
			default:
			}
		}
		return nil
	})
	var files []string
	for range 10 {
		receive(t, "a round of writes", rounds)
		files = append(files, t.export(t.prefix))
	}
	stop()
	t.ok(wait())

	for i, file := range files {
		tables := pairTables(fmt.Sprint(t.prefix, i, "_"))
		t.ok(errorOf(t.db.Import(t.ctx, strings.NewReader(file), core.TransferOptions{}, tables...)))
		t.ok(errorOf(t.db.Verify(t.ctx, core.VerifyOptions{}, tables...)))
	}
}

func (t *fixture) chargeTagAndCompact(p storePair, name string) error {
	stored, err := p.log.AppendAll(t.ctx, stream("busy", "edited", "saved"))
	if err != nil {
		return err
	}
	return errors.Join(
		t.chargePair(p, name, "open", ledger.Money{Currency: "USD", Micros: 1}),
		errorOf(p.log.CreateTag(t.ctx, tagInput("busy", name, stored[1].Version))),
		errorOf(p.log.Compact(t.ctx, events.CompactOptions{CheckpointTypes: []string{"saved"}, AssetID: "busy", SkipReclaim: true})))
}
