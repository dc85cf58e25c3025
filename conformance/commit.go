package conformance

import (
	"errors"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
)

func init() {
	topic("commit",
		testCase{"runs its parts in order as one batch with typed results", commitRunsInOrder},
		testCase{"writes nothing if any part is refused or fails", commitIsAtomic},
		testCase{"runs nothing again when its keys were seen", commitReplays},
		testCase{"runs once among racing writers", commitRacesOnce},
	)
}

// commitNew runs a Commit that must succeed, and not as a replay.
func (t *fixture) commitNew(db *core.DB, writes ...core.Write) {
	t.Helper()
	report, err := db.Commit(t.ctx, writes...)
	t.ok(err)
	equal(t, "replayed", report.Replayed, false)
}

// commitReplay runs a Commit that must be a replay.
func (t *fixture) commitReplay(db *core.DB, writes ...core.Write) {
	t.Helper()
	report, err := db.Commit(t.ctx, writes...)
	t.ok(err)
	equal(t, "replayed", report.Replayed, true)
}

func commitRunsInOrder(t *fixture) {
	s := t.spiedStore()
	otherLog := t.storeOn(s.db, events.Options{TablePrefix: t.prefix + "b_"})
	t.createNotes()
	heard := t.record(s.Store, "")
	s.batches.take()

	data := map[string]int{"n": 1}
	first := s.StageAppend(carrying(data, input("a", "x")))
	data["n"] = 2
	own := core.StageSQL(t.note(1), t.statement("SELECT id FROM {p}events"))
	rest := s.StageAppendAll([]events.Input{expecting(1, input("a", "x")), keyed("k", input("b", "x"))})
	elsewhere := otherLog.StageAppend(keyed("k", expecting(0, input("b", "x"))))
	t.commitNew(s.db, first, own, rest, elsewhere, s.StageAppendAll(nil), core.StageSQL())
	t.commitNew(s.db)
	equal(t, "batches", s.batches.take(), 1)

	stored := append([]events.Event{first.Result()}, rest.Result()...)
	equal(t, "results of the appends", stored, t.wholeLog(s.Store))
	equal(t, "data as it was when staged", string(first.Result().Data), `{"n":1}`)
	equal(t, "IDs that the SQL saw", t.integers(own.Result()[1]), []int64{1})
	equal(t, "the other log", t.wholeLog(otherLog), []events.Event{elsewhere.Result()})
	equal(t, "events heard", heard.events(), stored)
	t.wantNotes(1)
}

func commitIsAtomic(t *fixture) {
	s := t.store()
	t.createNotes()
	heard, rejected := t.record(s, ""), t.recordRejections(s)
	good, own := s.StageAppend(keyed("k", input("a", "x"))), core.StageSQL(t.note(1))
	with := func(last core.Write) error { return errorOf(t.db.Commit(t.ctx, good, own, last)) }

	// The conflict is with the commit's own first part, which no later read could show.
	stale, invalid, twice := expecting(0, input("a", "x")), input("a", ""), keyed("k", input("a", "x"))
	t.wantConflict(with(s.StageAppend(stale)), "a", 0, 1)
	t.wantErr(with(s.StageAppend(invalid)), events.ErrInvalidInput)
	t.wantErr(with(s.StageAppend(twice)), events.ErrInvalidInput)
	t.wantDefinite(with(core.StageSQL(t.note(1))))
	t.wantDefinite(with(nil))
	t.wantDefinite(with(new(core.Staged[events.Event])))
	t.wantDefinite(errorOf(t.dbOn(t.Conn).Commit(t.ctx, good)))
	equal(t, "inputs rejected", rejected.inputs, []events.Input{stale, invalid, twice})
	equal(t, "events heard", heard.events(), nil)
	equal(t, "result after a failure", good.Result(), events.Event{})

	t.commitNew(t.db, good, own)
	equal(t, "ID when committed again", good.Result().ID, 1)
	t.wantNotes(1)
}

func commitReplays(t *fixture) {
	s := t.store()
	t.createNotes()
	in := keyed("k", input("a", "x"))
	// Run again, the first two parts would be refused.
	unkeyed, own, withKey := s.StageAppend(expecting(0, input("b", "x"))), core.StageSQL(t.note(1)), s.StageAppend(in)
	t.commitNew(t.db, unkeyed, own, withKey)
	original := withKey.Result()

	heard := t.record(s, "")
	t.commitReplay(t.db, unkeyed, own, withKey, core.StageSQL(t.note(2)))
	equal(t, "result of the keyed append", withKey.Result(), original)
	equal(t, "result of the unkeyed append", unkeyed.Result(), events.Event{})
	equal(t, "result of the SQL", own.Result(), nil)

	t.wantErr(errorOf(t.db.Commit(t.ctx, s.StageAppend(keyed("new", in)), withKey)), events.ErrKeyReused)
	t.wantErr(errorOf(t.db.Commit(t.ctx, core.StageSQL(t.note(3)), s.StageAppend(carrying(2, in)))), events.ErrKeyReused)
	equal(t, "events heard", heard.events(), nil)
	t.wantLog(s, 1, 2)
	t.wantNotes(1)
}

func commitRacesOnce(t *fixture) {
	t.createNotes()
	dbs := []*core.DB{t.db, t.otherDB()}
	stores := generate(len(dbs), func(i int) *events.Store { return t.storeOn(dbs[i], events.Options{}) })
	reports := make([]core.CommitReport, 6)
	t.ok(errors.Join(atOnce(len(reports), func(i int) (err error) {
		reports[i], err = dbs[i%2].Commit(t.ctx, core.StageSQL(t.note(int64(i))), stores[i%2].StageAppend(keyed("k", input("a", "x"))))
		return err
	})...))
	var ran []int64
	for i, report := range reports {
		if !report.Replayed {
			ran = append(ran, int64(i))
		}
	}
	equal(t, "commits that ran", len(ran), 1)
	t.wantNotes(ran...)
}
