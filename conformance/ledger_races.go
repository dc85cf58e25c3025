package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/ledger"
)

func init() {
	topic("ledger-races",
		testCase{"admits exactly the charges that fit a limit", racesForLimit},
		testCase{"has one winner of a single-use authorization", racesForSingleUse},
		testCase{"reserves once for a charge ID under two authorizations", racesForChargeID},
		testCase{"holds the limit of an authorization that is being opened", racesWithOpening},
		testCase{"has one winner of each claim, in whatever order they are taken", racesForClaims},
		testCase{"releases once for equal transitions in one group", equalTransitionsShareBatch},
		testCase{"answers a group as if its charges ran one by one", groupedChargesRunInTurn},
		testCase{"never repeats a charge whose reply was lost", lostChargeIsNotRepeated},
	)
	topic("commit",
		testCase{"moves a charge that it creates, or one that exists", commitMovesCharges},
		testCase{"moves a charge that appears while it is planned", commitMovesNewCharge},
	)
}

const racers = 60

func racesForLimit(t *fixture) {
	b := t.twoBooks()
	b[0].open(capped("a", usd(104)))
	equal(t, "outcomes", t.tally(atOnce(racers, func(i int) error { return b[i%2].tryHold(charge(fmt.Sprint(i), "a", usd(5))) })),
		map[ledger.Status]int{"": 20, ledger.StatusInsufficient: racers - 20})
	b[1].wantTotals("a", usd(100), usd(0))
}

func racesForSingleUse(t *fixture) {
	b := t.twoBooks()
	b[0].open(singleUse(uncapped("a")))
	equal(t, "outcomes", t.tally(atOnce(racers, func(i int) error { return b[i%2].tryHold(charge(fmt.Sprint(i), "a", usd(5))) })),
		map[ledger.Status]int{"": 1, ledger.StatusBusy: racers - 1})
	b[1].wantTotals("a", usd(5), usd(0))
}

func racesForChargeID(t *fixture) {
	b := t.twoBooks()
	ids := []string{b[0].open(uncapped("a")).ID, b[0].open(uncapped("b")).ID}
	const charges = racers / 4
	equal(t, "outcomes", t.tally(atOnce(racers, func(i int) error { return b[i%2].tryHold(charge(fmt.Sprint(i/4), ids[i%2], usd(1))) })),
		map[ledger.Status]int{"": charges, ledger.StatusExists: racers - charges})
	equal(t, "micros reserved", b[0].authorization("a").Reserved.Micros+b[0].authorization("b").Reserved.Micros, charges)
}

func racesWithOpening(t *fixture) {
	b := t.twoBooks()
	const each = 4
	outcomes := t.tally(atOnce(racers, func(i int) error {
		id := fmt.Sprint(i / each)
		if _, _, err := b[i%2].OpenAuthorization(t.ctx, capped(id, usd(100))); err != nil {
			return err
		}
		return b[i%2].tryHold(charge(fmt.Sprint(i), id, usd(60)))
	}))
	equal(t, "outcomes", outcomes, map[ledger.Status]int{"": racers / each, ledger.StatusInsufficient: racers - racers/each})
	t.ok(b[0].Verify(t.ctx))
}

func racesForClaims(t *fixture) {
	b := t.twoBooks()
	const keys = racers / 2
	won := make([]bool, racers)
	t.ok(errors.Join(atOnce(racers, func(i int) (err error) {
		// The two processes start from opposite ends.
		won[i], err = b[i/keys].Claim(t.ctx, "s", fmt.Sprint(min(i, racers-1-i)), later(1))
		return err
	})...))
	for key := range keys {
		if won[key] == won[racers-1-key] {
			t.Errorf("both or neither of two claims of key %d won", key)
		}
	}
}

// inOneGroup makes writes wait together behind another, and returns their errors.
func (t *fixture) inOneGroup(writes func(b books) []func(context.Context) error) []error {
	t.Helper()
	conn := &spy{conn: t.Conn}
	b := t.booksOn(t.dbOn(conn))
	calls := writes(b)
	release := t.holdBatch(conn, func() error { return errorOf(b.Claim(t.ctx, "s", "first", later(1))) })
	waits := generate(len(calls), func(i int) func() error { return t.queue(t.ctx, calls[i]) })
	conn.batches.take()
	t.ok(release())
	errs := generate(len(calls), func(i int) error { return waits[i]() })
	equal(t, "batches", conn.batches.take(), 1)
	return errs
}

func equalTransitionsShareBatch(t *fixture) {
	errs := t.inOneGroup(func(b books) []func(context.Context) error {
		b.open(uncapped("a"))
		b.hold(charge("other", "a", usd(100)))
		release := moving(b.hold(charge("c", "a", usd(7))), "released")
		return slices.Repeat([]func(context.Context) error{func(ctx context.Context) error { return errorOf(b.TransitionCharge(ctx, release)) }}, 3)
	})
	equal(t, "outcomes", t.tally(errs), map[ledger.Status]int{"": 1, ledger.StatusConflict: 2})
	t.books().wantTotals("a", usd(100), usd(0))
}

func groupedChargesRunInTurn(t *fixture) {
	amounts := []int64{1, 2, 4, mostMicros, 8, -1}
	results := make([]ledger.Result, len(amounts))
	errs := t.inOneGroup(func(b books) []func(context.Context) error {
		b.open(capped("a", usd(15)))
		return generate(len(amounts), func(i int) func(context.Context) error {
			return func(ctx context.Context) (err error) {
				results[i], err = b.CreateCharge(ctx, charge(fmt.Sprint(i), "a", usd(amounts[i])))
				return err
			}
		})
	})
	t.wantErr(errs[5], ledger.ErrInvalidAmount)
	equal(t, "outcomes", t.tally(errs[:5]), map[ledger.Status]int{"": 4, ledger.StatusInsufficient: 1})

	// Each result's total is that of the one before it, and its own amount.
	results = slices.DeleteFunc(results, func(r ledger.Result) bool { return r.Charge.ID == "" })
	slices.SortFunc(results, func(a, b ledger.Result) int {
		return int(a.Authorization.Reserved.Micros - b.Authorization.Reserved.Micros)
	})
	var sum int64
	for _, r := range results {
		sum += r.Charge.Amount.Micros
		equal(t, "reserved after charge "+r.Charge.ID, r.Authorization.Reserved, usd(sum))
	}
}

func lostChargeIsNotRepeated(t *fixture) {
	conn := &spy{conn: t.Conn}
	b := t.booksOn(t.dbOn(conn))
	b.open(uncapped("a"))
	conn.batches.take()
	conn.batches.next(losingReply(errors.New("the line went dead")))
	t.wantErr(b.tryHold(charge("c", "a", usd(5))), core.ErrOutcomeUnknown)
	equal(t, "batches", conn.batches.take(), 1)
	t.wantRefused(b.tryHold(charge("c", "a", usd(5))), ledger.StatusExists)
	b.wantTotals("a", usd(5), usd(0))
}

func commitMovesCharges(t *fixture) {
	b, log := t.books(), t.store()
	b.open(capped("a", usd(10)))
	fresh := ledger.Charge{ID: "c", State: state("reserved/running")}
	begin := b.StageTransitionCharge(moving(fresh, "settling"))
	t.wantRefused(errorOf(t.db.Commit(t.ctx, begin, b.StageCreateCharge(charge("c", "a", usd(10))))), ledger.StatusConflict)
	t.commitNew(t.db, b.StageCreateCharge(charge("c", "a", usd(10))), begin)

	// Another process knows nothing of the charge yet. Its lower amount makes room for the next.
	otherDB := t.otherDB()
	other := t.booksOn(otherDB)
	settle := other.StageTransitionCharge(costing(usd(4), moving(begin.Result().Charge, "settled")))
	t.commitNew(otherDB, settle, other.StageCreateCharge(charge("next", "a", usd(6))))
	b.wantTotals("a", usd(6), usd(4))

	stored := t.wantRefused(errorOf(t.db.Commit(t.ctx, log.StageAppend(input("a", "paid")), begin)), ledger.StatusConflict)
	equal(t, "the charge of the conflict", stored, new(settle.Result().Charge))
	t.wantLog(log)
}

func commitMovesNewCharge(t *fixture) {
	conn := &spy{conn: t.Conn}
	db := t.dbOn(conn)
	b, other := t.booksOn(db), t.books()
	other.open(uncapped("a"))
	conn.batches.next(func(_ context.Context, send func() error) error {
		return errors.Join(other.tryHold(charge("c", "a", usd(5))), send())
	})
	t.commitNew(db, b.StageTransitionCharge(moving(ledger.Charge{ID: "c", State: state("reserved/running")}, "released")))
	b.wantTotals("a", usd(0), usd(0))
}
