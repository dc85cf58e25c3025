package conformance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

func init() {
	topic("compaction",
		testCase{"counts what it deleted while a cursor moves between its statements", compactionCountsDeleted},
		testCase{"lets a checkpoint stand only for its own asset type", checkpointsKeepToTheirType},
	)
	topic("verify",
		testCase{"repairs the count of removed events and nothing else", countIsRepaired},
		testCase{"warns of an ID that asset types share", verifyWarnsOfSharedID},
	)
	topic("erase",
		testCase{"takes many assets with one scrub", eraseAllScrubsOnce},
		testCase{"can keep to one asset type", eraseKeepsToType},
		testCase{"can keep bare keys", eraseKeepsBareKeys},
	)
	topic("consumers",
		testCase{"names the statement and the events of a page that fails", consumerNamesStatement},
		testCase{"holds up nobody else while its SQL is blocked", blockedConsumerStandsAlone},
	)
}

func ofType(assetType string, in events.Input) events.Input {
	in.AssetType = assetType
	return in
}

// overlappingTx skips the case unless others can write while the transaction that it returns is open.
func (t *fixture) overlappingTx() Tx {
	t.Helper()
	if t.Begin == nil || t.Dialect.Lock == "" {
		t.Skip("it needs Database.Begin, and write transactions that can overlap")
	}
	tx := t.Begin(t.T)
	t.Cleanup(func() { _ = tx.Rollback() }) // It fails if the case has ended the transaction.
	return tx
}

// interleaved is an open transaction that lets something else commit after each statement of a batch.
type interleaved struct {
	driver.Conn
	between func() error
}

func (c interleaved) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	results := make([]driver.Rows, len(batch))
	for i, s := range batch {
		var err error
		results[i], err = c.Execute(ctx, s)
		if err != nil {
			return nil, err
		}
		if err := c.between(); err != nil {
			return nil, err
		}
	}
	return results, nil
}

func compactionCountsDeleted(t *fixture) {
	s := t.store()
	t.add(s, history("a", 20)...)
	t.ok(s.ResetConsumer(t.ctx, "c", 21))
	tx := t.overlappingTx()

	// The cursor is back at the start once the step has begun, and then creeps on.
	// Under REPEATABLE READ the step sees none of that.
	var afterID int64
	report, err := s.WithTx(interleaved{tx.Conn, func() error {
		afterID++
		return errorOf(t.db.Execute(t.ctx, t.statement("UPDATE {p}event_consumers SET after_id = CAST(? AS BIGINT)", afterID)))
	}}).Compact(t.ctx, compactAll("snap"))
	t.ok(errors.Join(err, tx.Commit()))
	left := t.wholeLog(s)
	equal(t, "anything was removed", len(left) < 21, true)
	equal(t, "removed", report.Removed, int64(21-len(left)))
	t.ok(s.Verify(t.ctx))
}

func checkpointsKeepToTheirType(t *fixture) {
	s := t.store()
	customer := func(eventType string) events.Input { return ofType("customer", input("7", eventType)) }
	invoice := func(eventType string) events.Input { return ofType("invoice", input("7", eventType)) }
	t.add(s, customer("edit"), invoice("edit"), invoice("edit"), customer("snap"), customer("edit"))
	wantRead := func(assetType string, want ...int64) {
		t.Helper()
		for _, assetID := range []string{"7", ""} {
			got, err := s.ListFromCheckpoints(t.ctx, events.CheckpointOptions{CheckpointTypes: []string{"snap"}, AssetID: assetID, AssetType: assetType})
			t.ok(err)
			equal(t, fmt.Sprintf("IDs read of asset %q and type %q", assetID, assetType), ids(got), want)
		}
	}
	wantRead("", 2, 3, 4, 5)
	wantRead("customer", 4, 5)
	wantRead("invoice", 2, 3)
	t.wantCompacted(s, compactAll("snap"), 1, 1)
	t.wantLog(s, 2, 3, 4, 5)

	t.add(s, invoice("snap"))
	wantRead("", 4, 5, 6)
	t.wantCompacted(s, compactAll("snap"), 2, 1)
	t.wantLog(s, 4, 5, 6)
}

func countIsRepaired(t *fixture) {
	s := t.store()
	t.add(s, slices.Concat(history("a", 3), history("b", 0))...)
	t.wantCompacted(s, compactAll("snap"), 3, 2)
	wantRepair := func(opts events.RepairOptions, counted int64) {
		t.Helper()
		report, err := s.RepairCount(t.ctx, opts)
		t.ok(err)
		equal(t, "report", report, events.RepairReport{Counted: counted, Missing: 3})
	}
	t.exec("UPDATE {p}event_log SET removed = 1")
	wantRepair(events.RepairOptions{DryRun: true}, 1)
	t.wantErr(s.Verify(t.ctx), core.ErrDamaged)
	wantRepair(events.RepairOptions{}, 1)
	wantRepair(events.RepairOptions{}, 3)
	t.ok(s.Export(t.ctx, io.Discard))

	// No compaction takes a stream's newest event.
	t.exec("DELETE FROM {p}events WHERE id = 4")
	t.wantErr(errorOf(s.RepairCount(t.ctx, events.RepairOptions{})), core.ErrDamaged)
}

func verifyWarnsOfSharedID(t *fixture) {
	s := t.store()
	t.add(s, ofType("invoice", input("7", "x")), ofType("customer", input("7", "x")), input("8", "x"), input("8", "y"))
	summary, err := t.db.Verify(t.ctx, core.VerifyOptions{}, pairTables(t.prefix)...)
	t.ok(err)
	equal(t, "warnings", summary.Warnings, []string{
		`asset "7" has events of several asset types ("customer", "invoice"), which share its versions and are erased together`,
	})
	types, err := s.AssetTypes(t.ctx, "7")
	t.ok(err)
	equal(t, "asset types", types, []string{"customer", "invoice"})
}

func eraseAllScrubsOnce(t *fixture) {
	const count = 130 // more than one commit takes
	scrubs := 0
	s := t.unscrubbedStore(func() error {
		scrubs++
		return nil
	})
	assetIDs := generate(count, func(i int) string { return fmt.Sprint("a", i) })
	t.add(s, generate(count, func(i int) events.Input { return input(assetIDs[i], "x") })...)
	stored := t.add(s, input("a0", "x"), input("bystander", "x"))
	heard := t.record(s, "")

	opts := events.EraseOptions{Actor: events.System("privacy")}
	t.wantNaming(errorOf(s.EraseAll(t.ctx, opts)), events.ErrInvalidInput, "AssetIDs")
	opts.AssetIDs = []string{"a0", ""}
	t.wantNaming(errorOf(s.EraseAll(t.ctx, opts)), events.ErrInvalidInput, "AssetIDs[1]")

	opts.AssetIDs = slices.Concat([]string{"unknown"}, assetIDs, []string{"a0"})
	reports, err := s.EraseAll(t.ctx, opts)
	t.ok(err)
	equal(t, "reports", len(reports), count+2)
	equal(t, "reports of an unknown and a repeated ID", []events.EraseReport{reports[0], reports[count+1]}, make([]events.EraseReport, 2))
	equal(t, "events removed", []int64{reports[1].Removed, reports[count].Removed}, []int64{2, 1})
	tombstones := generate(count, func(i int) events.Event { return reports[i+1].Tombstone })
	equal(t, "erased assets", generate(count, func(i int) string { return tombstones[i].AssetID }), assetIDs)
	equal(t, "the log", t.wholeLog(s), slices.Concat(stored[1:], tombstones))
	equal(t, "events heard", heard.events(), tombstones)

	opts.AssetIDs, opts.SkipScrub = []string{"bystander"}, true
	t.ok(errorOf(s.EraseAll(t.ctx, opts)))
	equal(t, "scrubs", scrubs, 1)
	t.ok(s.Verify(t.ctx))
}

func eraseKeepsToType(t *fixture) {
	s := t.store()
	customer, invoice := keyed("c", ofType("customer", input("7", "x"))), keyed("i", ofType("invoice", input("7", "x")))
	stored := t.add(s, customer, invoice)
	t.tag(s, "7", "of the customer", 1)
	kept := t.tag(s, "7", "of the invoice", 2)

	opts := events.EraseOptions{AssetIDs: []string{"7"}, AssetType: "customer", Actor: events.User("u1"), SkipScrub: true}
	reports, err := s.EraseAll(t.ctx, opts)
	t.ok(err)
	tombstone := reports[0].Tombstone
	equal(t, "the tombstone's asset type", []string{tombstone.AssetType, tombstone.Metadata[events.TombstoneOnlyKey]}, []string{"customer", "customer"})
	reports, err = s.EraseAll(t.ctx, opts)
	t.ok(err)
	equal(t, "reports of a rerun", reports, make([]events.EraseReport, 1))
	equal(t, "the log", t.wholeLog(s), []events.Event{stored[1], tombstone})
	equal(t, "tags", t.listTags(s, ""), []events.Tag{kept})
	equal(t, "the invoice's key", t.addOne(s, invoice), stored[1])
	equal(t, "the version under the customer's key", t.addOne(s, customer).Version, 4)
	t.ok(s.Verify(t.ctx))
}

func eraseKeepsBareKeys(t *fixture) {
	s := t.store()
	secret := keyed("k", input("a", "x"))
	secret.Actor, secret.Metadata = events.User("someone"), map[string]string{"email": "someone@example.com"}
	t.add(s, secret)
	t.ok(errorOf(s.EraseAll(t.ctx, events.EraseOptions{AssetIDs: []string{"a"}, Actor: events.System("privacy"), KeepKeys: true, SkipScrub: true})))
	t.wantErr(t.tryAdd(s, secret), events.ErrKeyReused)
	t.wantLog(s, 2)
	equal(t, "keys with an actor or metadata", t.queryInt("SELECT count(*) AS held FROM {p}event_keys WHERE actor_name = 'someone' OR metadata IS NOT NULL"), 0)
	t.ok(errors.Join(s.Verify(t.ctx), s.Export(t.ctx, io.Discard)))
}

func consumerNamesStatement(t *fixture) {
	s := t.projectedStore(6)
	t.ok(s.ResetConsumer(t.ctx, "c", 1))
	t.ok(errorOf(t.db.Execute(t.ctx, t.note(5))))
	err := errorOf(s.CatchUp(t.ctx, "c", t.notePage, events.ConsumeOptions{}))
	t.wantDefinite(err)
	t.wantNaming(err, driver.ErrRolledBack, `consumer "c", handling events 2 to 6: statement 4 of 5 (INSERT INTO `+t.prefix+"notes")
	t.wantNotes(5)
}

func blockedConsumerStandsAlone(t *fixture) {
	s := t.projectedStore(1)
	tx := t.overlappingTx()
	t.ok(errorOf(tx.Conn.Transact(t.ctx, []driver.Statement{t.statement("INSERT INTO {p}notes (id) VALUES (1)")})))

	handling := make(chan struct{})
	blocked := t.background(func() error {
		return errorOf(s.CatchUp(t.ctx, "blocked", func(ctx context.Context, page []events.Event) ([]driver.Statement, error) {
			close(handling)
			return t.notePage(ctx, page)
		}, events.ConsumeOptions{}))
	})
	receive(t, "the page", handling)
	for id := range int64(3) {
		t.add(s, input("a", "x"))
		t.wantHandled(s, fmt.Sprint("other", id), func(context.Context, []events.Event) ([]driver.Statement, error) {
			return []driver.Statement{t.note(100 + id)}, nil
		}, events.ConsumeOptions{}, id+2)
		t.ok(errorOf(t.books().Claim(t.ctx, "scope", fmt.Sprint(id), time.Now().Add(time.Hour))))
	}
	t.ok(errors.Join(tx.Rollback(), blocked()))
	t.wantNotes(1, 100, 101, 102)
}
