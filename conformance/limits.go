package conformance

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

func init() {
	topic("limits",
		testCase{"takes thousands of events and kept positions and checkpoint types", takesThousands},
		testCase{"takes an AppendAll of several megabytes whole or not at all", takesLargeAppendAll},
		testCase{"takes one event near the limit on a value", takesLargestEvent},
		testCase{"refuses what cannot fit before sending and names the limit", refusesWhatCannotFit},
	)
}

// limitedDB returns a DB whose dialect has these limits where they are set, on a Conn that fails the case if they are passed.
func (t *fixture) limitedDB(limits driver.Limits) (*spy, *core.DB) {
	dialect := t.Dialect
	own := &dialect.Limits
	dialect.Limits = driver.Limits{
		Parameters: cmp.Or(limits.Parameters, own.Parameters), SQLBytes: cmp.Or(limits.SQLBytes, own.SQLBytes),
		ValueBytes: cmp.Or(limits.ValueBytes, own.ValueBytes), BatchBytes: cmp.Or(limits.BatchBytes, own.BatchBytes),
		BatchStatements: cmp.Or(limits.BatchStatements, own.BatchStatements),
	}
	conn := &spy{conn: limitWatch{t.Conn, t, dialect.Limits}}
	db := core.New(conn, dialect, core.Options{})
	t.Cleanup(func() { t.ok(db.Close()) })
	return conn, db
}

type limitWatch struct {
	conn   driver.Conn
	t      *fixture
	limits driver.Limits
}

func (w limitWatch) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	w.check(s)
	return w.conn.Execute(ctx, s)
}

func (w limitWatch) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	w.check(batch...)
	return w.conn.Transact(ctx, batch)
}

func (w limitWatch) check(batch ...driver.Statement) {
	within := func(what string, size, limit int) {
		if limit > 0 && size > limit {
			w.t.Errorf("%d %s were sent; the limit is %d", size, what, limit)
		}
	}
	total := 0
	for _, s := range batch {
		within("parameters", len(s.Args), w.limits.Parameters)
		within("bytes of SQL", len(s.SQL), w.limits.SQLBytes)
		total += len(s.SQL)
		for _, arg := range s.Args {
			text, _ := arg.(string)
			within("bytes of one value", len(text), w.limits.ValueBytes)
			total += len(text)
		}
	}
	within("statements", len(batch), w.limits.BatchStatements)
	within("bytes of one batch", total, w.limits.BatchBytes)
}

func takesThousands(t *fixture) {
	const assets = 1050 // more than a page of them
	_, db := t.limitedDB(driver.Limits{Parameters: 100, SQLBytes: 100_000})
	s := t.storeOn(db, events.Options{})
	edits := generate(2*assets, func(i int) events.Input { return input(strconv.Itoa(i%assets), "edit") })
	equal(t, "IDs", ids(t.add(s, edits...)), idRange(1, 2*assets))
	t.add(s, generate(assets, func(i int) events.Input { return expecting(2, input(strconv.Itoa(i), "snap")) })...)

	opts := compactAll(append(generate(2000, strconv.Itoa), "snap")...)
	// Half of the kept positions name no event.
	opts.Keep = generate(2*assets, func(i int) events.Position { return events.Position{AssetID: strconv.Itoa(i), Version: 1} })
	t.wantCompacted(s, opts, assets, assets)
	equal(t, "events kept", t.queryInt("SELECT count(*) AS kept FROM {p}events WHERE version = 1"), assets)
	equal(t, "IDs from the checkpoints", ids(t.fromCheckpoints(s, events.CheckpointOptions{CheckpointTypes: opts.CheckpointTypes})), idRange(2*assets+1, 3*assets))
}

func takesLargeAppendAll(t *fixture) {
	s := t.store()
	const count = 12
	plain := slices.Repeat([]events.Input{padded(100<<10, input("a", "x"))}, count)
	equal(t, "versions", versions(t.add(s, plain...)), idRange(1, count))

	conditional := generate(count, func(i int) events.Input { return keyed(strconv.Itoa(i), expecting(int64(count+i), plain[i])) })
	t.wantConflict(t.tryAdd(s, append(conditional[:count:count], expecting(count, input("a", "x")))...), "a", count, 2*count)
	stored := t.add(s, conditional...)
	equal(t, "IDs", ids(stored), idRange(count+1, 2*count))
	equal(t, "versions with conditions", versions(stored), idRange(count+1, 2*count))
	t.wantEvents("replayed events", t.add(s, conditional...), stored)
	t.wantErr(t.tryAdd(s, append(conditional[:count:count], keyed("new", input("a", "x")))...), events.ErrKeyReused)
	t.wantEvents("the last events", t.list(s, "a", 2*count-1), stored[count-1:])
}

func takesLargestEvent(t *fixture) {
	const limit = 200_000
	_, db := t.limitedDB(driver.Limits{ValueBytes: limit})
	s := t.storeOn(db, events.Options{})
	// Quotes double in size wherever the payload is quoted again.
	large := carrying(strings.Repeat(`"`, limit/2-1000), input("a", "x"))
	stored := slices.Concat(t.add(s, large, large), t.add(s, keyed("1", large)), t.add(s, keyed("2", large), expecting(4, large)))
	t.wantEvents("the log", t.wholeLog(s), stored)
}

func refusesWhatCannotFit(t *fixture) {
	conn, db := t.limitedDB(driver.Limits{Parameters: 77, SQLBytes: 8888, ValueBytes: 9999, BatchStatements: 33, BatchBytes: 55555})
	s := t.storeOn(db, events.Options{})
	conn.reads.take()
	conn.batches.take()

	t.wantNaming(t.tryAdd(s, padded(10_000, input("a", "x"))), events.ErrInvalidInput, "9999")
	t.wantNaming(t.tryAdd(s, slices.Repeat([]events.Input{padded(9000, input("a", "x"))}, 7)...), core.ErrTooLarge, "55555")
	t.wantNaming(errorOf(s.Compact(t.ctx, compactAll(generate(3000, strconv.Itoa)...))), events.ErrInvalidInput, "9999")
	for limit, batch := range map[int][]driver.Statement{
		77:   {{SQL: "SELECT ?" + strings.Repeat(", ?", 77), Args: make([]any, 78)}},
		8888: {{SQL: "SELECT 1" + strings.Repeat(" ", 8881)}},
		9999: {{SQL: "SELECT ?", Args: []any{strings.Repeat("x", 10_000)}}},
		33:   slices.Repeat([]driver.Statement{{SQL: "SELECT 1"}}, 34),
	} {
		for _, err := range []error{errorOf(db.Transact(t.ctx, batch)), errorOf(db.Commit(t.ctx, core.StageSQL(batch...)))} {
			t.wantNaming(err, core.ErrTooLarge, fmt.Sprint(" ", limit))
			t.wantDefinite(err)
		}
	}
	equal(t, "requests", conn.reads.take()+conn.batches.take(), 0)
}
