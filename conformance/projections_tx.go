package conformance

import (
	"context"
	"errors"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

func init() {
	topic("consumers",
		testCase{"with a transaction reads its own writes and counts each event once", txConsumerCountsOnce},
		testCase{"with a transaction rolls back whatever fails", txConsumerRollsBack},
		testCase{"with a transaction leaves no session behind", txConsumerLeavesNoSession},
		testCase{"with a transaction is refused where none can stay open", txConsumerIsRefused},
	)
}

func (t *fixture) needBeginner() {
	t.Helper()
	if _, ok := t.Conn.(driver.Beginner); !ok {
		t.Skip("the Conn is no driver.Beginner")
	}
}

// countInTx is a handler that numbers the events by what it reads. If it missed a write, it would repeat a number.
func (t *fixture) countInTx(ctx context.Context, tx driver.Executor, page []events.Event) error {
	for range page {
		rows, err := tx.Execute(ctx, t.statement("SELECT count(*) AS notes FROM {p}notes WHERE id > CAST(? AS BIGINT)", 0))
		if err != nil {
			return err
		}
		count, err := driver.Int64(rows.Values[0][0])
		if err != nil {
			return err
		}
		if _, err := tx.Execute(ctx, t.note(count+1)); err != nil {
			return err
		}
	}
	return nil
}

func txConsumerCountsOnce(t *fixture) {
	t.needBeginner()
	const count = 12
	stores := []*events.Store{t.projectedStore(count), t.storeOn(t.otherDB(), events.Options{})}
	handled := make([]int64, len(stores))
	t.ok(errors.Join(atOnce(len(stores), func(i int) (err error) {
		handled[i], err = stores[i].CatchUpInTx(t.ctx, "c", t.countInTx, events.ConsumeOptions{PageSize: 3 + i})
		return err
	})...))
	equal(t, "events handled by both", handled[0]+handled[1], count)
	t.wantNotes(idRange(1, count)...)

	consuming := t.background(func() error { return stores[0].ConsumeInTx(t.ctx, "c", t.countInTx, events.ConsumeOptions{}) })
	t.ok(stores[1].WaitConsumer(t.ctx, "c", t.addOne(stores[0], input("a", "x")).ID))
	t.wantNotes(idRange(1, count+1)...)
	t.ok(stores[0].Close())
	t.wantErr(consuming(), events.ErrClosed)
}

func txConsumerRollsBack(t *fixture) {
	t.needBeginner()
	s := t.projectedStore(1)
	var kept driver.Executor
	afterWrite := func(ctx context.Context, then func(driver.Executor) error) error {
		return s.ConsumeInTx(ctx, "c", func(ctx context.Context, tx driver.Executor, _ []events.Event) error {
			kept = tx
			if _, err := tx.Execute(ctx, t.note(1)); err != nil {
				return err
			}
			return then(tx)
		}, events.ConsumeOptions{})
	}
	// The handler's error is final, whatever it says of itself.
	t.wantErr(afterWrite(t.ctx, func(driver.Executor) error { return errTransient }), errInjected)
	t.wantFailure(s, 0, 1, 1, errInjected.Error())
	t.wantDefinite(errorOf(kept.Execute(t.ctx, t.note(2))))

	for words, bad := range map[string]driver.Statement{"statement (INSERT INTO": t.note(1), "statement (COMMIT)": {SQL: "COMMIT"}} {
		t.wantNaming(afterWrite(t.ctx, func(tx driver.Executor) error {
			_, _ = tx.Execute(t.ctx, bad)
			_, _ = tx.Execute(t.ctx, t.note(3))
			return nil
		}), driver.ErrRolledBack, words)
		t.wantFailure(s, 0, 1, 1, words)
	}

	ctx, cancel := context.WithCancel(t.ctx)
	t.wantErr(afterWrite(ctx, func(driver.Executor) error {
		cancel()
		return nil
	}), context.Canceled)
	func() {
		defer func() { equal(t, "panic", recover(), any("oops")) }()
		_ = afterWrite(t.ctx, func(driver.Executor) error { panic("oops") })
	}()
	t.wantFailure(s, 0, 1, 1, "panic: oops")
	t.wantNotes()
}

func txConsumerLeavesNoSession(t *fixture) {
	t.needBeginner()
	s := t.projectedStore(1)
	t.ok(errorOf(s.CatchUpInTx(t.ctx, "c", func(ctx context.Context, tx driver.Executor, _ []events.Event) error {
		// While it lasts, this table hides the real one.
		return errorOf(tx.Execute(ctx, t.statement("CREATE TEMPORARY TABLE {p}notes AS SELECT 99 AS id")))
	}, events.ConsumeOptions{})))
	t.ok(errorOf(t.db.Transact(t.ctx, []driver.Statement{t.note(1)})))
	t.wantNotes(1)
}

func txConsumerIsRefused(t *fixture) {
	s := t.spiedStore()
	t.wantErr(s.ConsumeInTx(t.ctx, "c", t.countInTx, events.ConsumeOptions{}), errors.ErrUnsupported)
	t.wantErr(s.ConsumeInTx(t.ctx, "c", nil, events.ConsumeOptions{}), events.ErrInvalidInput)
	t.wantConsumers(s.Store)
}
