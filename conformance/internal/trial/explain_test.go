package trial

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/daybook/daybook/conformance/fault"
	"github.com/daybook/daybook/conformance/internal/model"
	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	_ "github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
)

// interruptedConn lets other calls in before the next batch.
type interruptedConn struct {
	driver.Conn
	interrupt func()
}

func (c *interruptedConn) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	if interrupt := c.interrupt; interrupt != nil {
		c.interrupt = nil
		interrupt()
	}
	return c.Conn.Transact(ctx, batch)
}

// stagedRace has two DBs on one database, and no faults. The first DB's Conn can be interrupted.
func stagedRace(t *testing.T) (*race, *interruptedConn) {
	conn, dialect, err := driver.Open(t.Context(), "memory:")
	if err != nil {
		t.Fatal(err)
	}
	if closer, is := conn.(io.Closer); is {
		t.Cleanup(func() { _ = closer.Close() })
	}
	dialect.Reclaim = nil
	first := &interruptedConn{Conn: conn}
	r := new(race)
	t.Cleanup(r.close)
	for _, conn := range []driver.Conn{first, conn} {
		s, err := open(t.Context(), conn, dialect, "t_", &r.clock)
		if err != nil {
			t.Fatal(err)
		}
		r.dbs = append(r.dbs, s)
	}
	return r, first
}

func atStart(c call) call {
	c.now = start
	return c
}

func appending(eventTypes ...string) call {
	var inputs []events.Input
	for _, eventType := range eventTypes {
		inputs = append(inputs, retentionInput("a", eventType))
	}
	return atStart(call1("AppendAll", stores.AppendAll, inputs).writing())
}

func compacting(checkpointType string, keep ...events.Position) call {
	opts := events.CompactOptions{AssetID: "a", CheckpointTypes: []string{checkpointType}, Keep: keep}
	return atStart(call1("Compact", stores.Compact, opts).writing())
}

func listing() call { return atStart(survey()[0]) }

func wantUnexplained(t *testing.T, states []*model.State, history []record) {
	t.Helper()
	_, err := explain(states, history, false)
	if err == nil || !strings.Contains(err.Error(), "not linearizable") {
		t.Errorf("got error %v, want the history to be refused", err)
	}
}

func TestCompactionMayOutliveItsCheckpoint(t *testing.T) {
	r, first := stagedRace(t)
	ctx := t.Context()
	r.perform(ctx, 0, appending("edit", "edit", "draft", "final"))
	// Between the search and the step of one compaction, another takes its checkpoint and spares version 2.
	first.interrupt = func() { r.perform(ctx, 1, compacting("final", events.Position{AssetID: "a", Version: 2})) }
	r.perform(ctx, 0, compacting("draft"))
	r.perform(ctx, 0, listing())

	if left, _ := r.history[3].answer.Value.([]events.Event); len(left) != 1 {
		t.Fatalf("%d events are left, want only the last checkpoint", len(left))
	}
	if _, err := explain([]*model.State{model.New(start)}, r.history, true); err != nil {
		t.Fatal(err)
	}
}

func TestCompactionCannotUseACheckpointThatWentBeforeItBegan(t *testing.T) {
	r, _ := stagedRace(t)
	r.perform(t.Context(), 0, appending("edit", "edit", "draft", "final"))
	r.perform(t.Context(), 0, compacting("final", events.Position{AssetID: "a", Version: 2}))
	states, err := explain([]*model.State{model.New(start)}, r.history, true)
	if err != nil {
		t.Fatal(err)
	}
	last := r.history[1].ended
	late := record{call: compacting("draft"), answer: answer{Value: events.CompactReport{Removed: 1}}, began: last + 1, ended: last + 2}
	wantUnexplained(t, states, []record{late})
	wantUnexplained(t, []*model.State{model.New(start)}, append(r.history, late))
}

func TestCommitMayBeAReplayOfItselfOnlyAfterAFault(t *testing.T) {
	r, first := stagedRace(t)
	keyed := retentionInput("a", "edit")
	keyed.IdempotencyKey = "k"
	first.interrupt = func() {
		first.Conn = fault.New(first.Conn, func([]driver.Statement) fault.Kind {
			if r.doubts > 0 {
				return fault.None
			}
			r.doubts++
			return fault.LoseReply
		})
	}
	r.perform(t.Context(), 0, atStart(call1("Commit", commit, []model.Part{{Append: []events.Input{keyed}}}).writing()))

	if committed, _ := r.history[0].answer.Value.(model.Committed); !committed.Replayed {
		t.Fatalf("got %s, want a replay", r.history[0].answer)
	}
	empty := []*model.State{model.New(start)}
	if _, err := explain(empty, r.history, true); err != nil {
		t.Error(err)
	}
	r.history[0].mayBeResent = false
	wantUnexplained(t, empty, r.history)
}

func TestCommitWithAPartWithoutAKeyIsNoReplayOfItself(t *testing.T) {
	r, _ := stagedRace(t)
	keyed := retentionInput("a", "edit")
	keyed.IdempotencyKey = "k"
	parts := []model.Part{{Append: []events.Input{keyed}}, {Append: []events.Input{retentionInput("b", "edit")}}}
	r.perform(t.Context(), 0, atStart(call1("Commit", commit, parts).writing()))

	r.history[0].answer, r.history[0].mayBeResent = replayOf(r.history[0].answer), true
	wantUnexplained(t, []*model.State{model.New(start)}, r.history)
}

func TestWriteInDoubtTakesEffectOnlyUntilTheNextMark(t *testing.T) {
	mark := record{settles: true}
	inDoubt := record{call: appending("edit"), answer: answer{Failure: core.ErrOutcomeUnknown}, provoked: true}
	lastIDIs := func(id int64) record {
		return record{call: call0("LastID", stores.LastID), answer: answer{Value: id}}
	}
	inTurn := func(records ...record) []record {
		for i := range records {
			records[i].began = int64(2*i + 1)
			records[i].ended = int64(2*i + 2)
		}
		return records
	}
	empty := []*model.State{model.New(start)}

	if _, err := explain(empty, inTurn(mark, inDoubt, lastIDIs(0), mark, lastIDIs(1)), true); err != nil {
		t.Error(err)
	}
	wantUnexplained(t, empty, inTurn(inDoubt, mark, lastIDIs(0), lastIDIs(1)))
}
