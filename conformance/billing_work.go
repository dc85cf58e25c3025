package conformance

import (
	"context"
	"time"

	bills "github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
)

func init() {
	topic("billing",
		testCase{"completes work and stores its result together or not at all", completesWithWrites},
	)
}

func completesWithWrites(t *fixture) {
	s := t.vendor()
	log := t.storeOn(s.DB(), events.Options{})
	storing := func(in events.Input) bills.Handler {
		return func(ctx context.Context, work *bills.Work) error {
			return work.CompleteWith(ctx, bills.Completion{ResultRef: in.AssetID}, log.StageAppend(in))
		}
	}
	result := keyed("k", expecting(0, input("a", "made")))
	charge, err := s.Serve(t.ctx, paidCall("a"), storing(result))
	t.ok(err)
	equal(t, "result", charge.ResultRef, "a")

	charge, err = s.Serve(t.ctx, paidCall("a"), storing(expecting(0, input("a", "made"))))
	t.wantConflict(err, "a", 0, 1)
	equal(t, "state after a refused write", charge.State, state("released/failed"))

	// A commit that is taken for a repeat writes nothing, so the work is not completed.
	charge, err = s.Serve(t.ctx, paidCall("a"), storing(result))
	t.wantErr(err, ledger.ErrInvalidInput)
	equal(t, "state after a known key", charge.State, state("released/failed"))

	_, err = s.Serve(t.ctx, paidCall("a"), func(ctx context.Context, work *bills.Work) error {
		s.reconcileAfter(time.Hour)
		return storing(input("b", "made"))(ctx, work)
	})
	t.wantErr(err, bills.ErrTransitionConflict)
	t.wantLog(log, 1)
	s.wantMoney("settle:10")
}
