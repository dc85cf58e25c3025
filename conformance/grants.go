package conformance

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/daybook/daybook/core/ledger"
)

func init() {
	topic("grants",
		testCase{"draws on what expires first and returns it there", drawsInOrderOfExpiry},
		testCase{"refuses a bad grant and writes nothing", judgesGrants},
		testCase{"shares grants among a group", groupSharesGrants},
		testCase{"judges apart two charges between which a grant lapses", groupSpansLapse},
		testCase{"is never overspent by two processes", racesForGrants},
		testCase{"counts an overdrawn grant as a debt", overdrawnGrantIsOwed},
		testCase{"counts the largest amounts exactly", countsLargeGrantsExactly},
		testCase{"joins a commit", commitsGrants},
	)
	topic("revocation",
		testCase{"refuses new charges and lets others finish", revocationLetsChargesFinish},
	)
	topic("holds",
		testCase{"raises a hold as a new charge would draw", raisesHold},
	)
}

// grant returns one that lapses so many milliseconds after sampleTime, or never for 0.
func grant(id, authorizationID string, amount ledger.Money, lapsesAfter int) ledger.GrantInput {
	in := ledger.GrantInput{ID: id, AuthorizationID: authorizationID, Amount: amount}
	if lapsesAfter > 0 {
		in.ExpiresAt = later(lapsesAfter)
	}
	return in
}

func (b books) tryGrant(in ledger.GrantInput) error {
	_, _, err := b.Grant(b.t.ctx, in)
	return err
}

func (b books) grant(grants ...ledger.GrantInput) {
	b.t.Helper()
	for _, in := range grants {
		b.t.ok(b.tryGrant(in))
	}
}

func (b books) wantAvailable(id string, want ledger.Money) {
	b.t.Helper()
	got, err := b.Available(b.t.ctx, id)
	b.t.ok(err)
	equal(b.t, "available on "+id, got, want)
}

// wantUsed takes the micros that are used of each grant, by its ID.
func (b books) wantUsed(authorizationID string, want map[string]int64) {
	b.t.Helper()
	got := map[string]int64{}
	for _, g := range readAll(b.t, b.Grants(b.t.ctx, authorizationID)) {
		got[g.ID] = g.Used.Micros
	}
	equal(b.t, "used of the grants", got, want)
}

func readAll[T any](t *fixture, records iter.Seq2[T, error]) []T {
	t.Helper()
	var all []T
	for record, err := range records {
		t.ok(err)
		all = append(all, record)
	}
	return all
}

func (t *fixture) wantLedgerFormat(want int64) {
	t.Helper()
	equal(t, "the ledger's format", t.queryInt("SELECT version FROM {p}ledger_format"), want)
}

func drawsInOrderOfExpiry(t *fixture) {
	b := t.books()
	b.open(capped("a", usd(10)))
	b.grant(grant("top-up", "a", usd(5), 0), grant("month", "a", usd(4), 20), grant("day", "a", usd(3), 10))
	b.wantAvailable("a", usd(22))
	t.wantRefused(b.tryHold(charge("c", "a", usd(23))), ledger.StatusInsufficient)
	c := b.hold(charge("c", "a", usd(14)))
	b.wantUsed("a", map[string]int64{"day": 3, "month": 4, "top-up": 5})
	b.wantAvailable("a", usd(8))

	// What was drawn last goes back first.
	c = b.move(costing(usd(5), moving(b.walk(c, "settling"), "settled")))
	b.wantUsed("a", map[string]int64{"day": 3, "month": 2, "top-up": 0})
	b.wantAvailable("a", usd(17))

	// The day's 3 micros go back to a grant that has lapsed.
	b.wait(10 * time.Millisecond)
	b.walk(c, "refund_pending", "refunded")
	b.wantAvailable("a", usd(19))
	b.wait(10 * time.Millisecond)
	t.wantRefused(b.tryHold(charge("rest", "a", usd(16))), ledger.StatusInsufficient)
	b.hold(charge("rest", "a", usd(15)))
	b.wantUsed("a", map[string]int64{"day": 0, "month": 0, "top-up": 5})
	t.ok(b.Verify(t.ctx))
}

// The hold and what it settles at add up to more than 2^63-1, and no float64 holds either.
func countsLargeGrantsExactly(t *fixture) {
	const held, paid = 3<<61 + 3, 3<<61 + 1
	b := t.books()
	b.open(capped("a", usd(0)))
	b.grant(grant("g", "a", usd(mostMicros), 0))
	c := b.hold(charge("c", "a", usd(held)))
	c = b.move(costing(usd(paid), moving(b.walk(c, "settling"), "settled")))
	b.wantUsed("a", map[string]int64{"g": paid})
	b.wantAvailable("a", usd(mostMicros-paid))

	b.walk(c, "refund_pending", "refunded")
	b.wantUsed("a", map[string]int64{"g": 0})
	b.wantAvailable("a", usd(mostMicros))
	t.ok(b.Verify(t.ctx))
}

func judgesGrants(t *fixture) {
	b := t.books()
	b.open(capped("a", usd(1)))
	b.open(uncapped("uncapped"))
	b.open(singleUse(capped("single", usd(1))))
	t.wantNaming(b.tryGrant(grant("", "a", usd(1), 0)), ledger.ErrInvalidInput, "ID")
	t.wantNaming(b.tryGrant(grant("g", "a", usd(-1), 0)), ledger.ErrInvalidAmount, "negative")
	t.wantNaming(b.tryGrant(grant("g", "a", eur(1), 0)), ledger.ErrCurrencyMismatch, `grant "g"`)
	t.wantNaming(b.tryGrant(grant("g", "uncapped", usd(1), 0)), ledger.ErrInvalidInput, "uncapped")
	t.wantNaming(b.tryGrant(grant("g", "single", usd(1), 0)), ledger.ErrInvalidInput, "single-use")
	t.wantNaming(b.tryGrant(grant("g", "a", usd(mostMicros), 0)), ledger.ErrInvalidAmount, "2^63")
	t.wantRefused(b.tryGrant(grant("g", "unknown", usd(1), 0)), ledger.StatusMissing)
	t.wantErr(errorOf(b.Available(t.ctx, "unknown")), ledger.ErrNotFound)
	t.wantLedgerFormat(1)

	want := ledger.Grant{ID: "g", AuthorizationID: "a", Amount: usd(mostMicros - 1), Used: usd(0), ExpiresAt: later(5), CreatedAt: sampleTime}
	for i, amount := range []ledger.Money{want.Amount, usd(7)} {
		got, created, err := b.Grant(t.ctx, grant("g", "a", amount, 5))
		t.ok(err)
		equal(t, "result", ledger.Granted{Grant: got, Created: created}, ledger.Granted{Grant: want, Created: i == 0})
	}
	t.wantRefused(b.tryGrant(grant("g", "single", usd(1), 0)), ledger.StatusExists)
	b.wantAvailable("a", usd(mostMicros))
	t.wantLedgerFormat(2)
}

func groupSharesGrants(t *fixture) {
	// The last is too late for "first", and too large for what the others leave.
	inputs := []ledger.ChargeInput{charge("x", "a", usd(2)), charge("y", "a", usd(3)), charge("z", "a", usd(4)), charge("late", "a", usd(7))}
	inputs[3].At = later(10)
	errs := t.inOneGroup(func(b books) []func(context.Context) error {
		b.open(capped("a", usd(2)))
		b.grant(grant("first", "a", usd(4), 10), grant("second", "a", usd(4), 0))
		return generate(len(inputs), func(i int) func(context.Context) error {
			return func(ctx context.Context) error { return errorOf(b.CreateCharge(ctx, inputs[i])) }
		})
	})
	t.ok(errors.Join(errs[:3]...))
	t.wantRefused(errs[3], ledger.StatusInsufficient)
	b := t.books()
	b.wantUsed("a", map[string]int64{"first": 4, "second": 4})
	b.walk(b.charge("y"), "released")
	b.wantUsed("a", map[string]int64{"first": 2, "second": 3})
	t.ok(b.Verify(t.ctx))
}

func groupSpansLapse(t *fixture) {
	conn := &spy{conn: t.Conn}
	b := t.booksOn(t.dbOn(conn))
	b.open(capped("a", usd(0)))
	b.grant(grant("first", "a", usd(4), 10), grant("second", "a", usd(4), 0))
	early, late := charge("early", "a", usd(5)), charge("late", "a", usd(1))
	late.At = later(10)

	release := t.holdBatch(conn, func() error { return errorOf(b.Claim(t.ctx, "s", "first", later(1))) })
	waitForEarly := t.queue(t.ctx, func(ctx context.Context) error { return errorOf(b.CreateCharge(ctx, early)) })
	waitForLate := t.queue(t.ctx, func(ctx context.Context) error { return errorOf(b.CreateCharge(ctx, late)) })
	t.ok(errors.Join(release(), waitForEarly(), waitForLate()))
	b.wantUsed("a", map[string]int64{"first": 4, "second": 2})
}

func racesForGrants(t *fixture) {
	b := t.twoBooks()
	b[0].open(capped("a", usd(4)))
	const grants, charges = 4, 32
	outcomes := t.tally(atOnce(charges, func(i int) error {
		// Each grant is sent many times.
		if err := b[i%2].tryGrant(grant(fmt.Sprint(i/2%grants), "a", usd(13), i/2%grants)); err != nil {
			return err
		}
		return b[i%2].tryHold(charge(fmt.Sprint(i), "a", usd(5)))
	}))
	equal(t, "outcomes", outcomes[""]+outcomes[ledger.StatusInsufficient], charges)
	b[1].wantTotals("a", usd(5*int64(outcomes[""])), usd(0))
	b[1].wantAvailable("a", usd(4+13*grants-5*int64(outcomes[""])))
	t.ok(b[0].Verify(t.ctx))
}

func overdrawnGrantIsOwed(t *fixture) {
	b := t.books()
	b.open(capped("a", usd(0)))
	b.grant(grant("first", "a", usd(10), 10))
	c := b.move(costing(usd(4), moving(b.walk(b.hold(charge("c", "a", usd(10))), "settling"), "settled")))
	b.hold(charge("other", "a", usd(6)))
	c = b.walk(c, "refund_pending", "unknown")
	b.grant(grant("second", "a", usd(10), 0))
	b.wait(10 * time.Millisecond)
	b.wantAvailable("a", usd(4))
	b.hold(charge("next", "a", usd(4)))
	b.walk(c, "released")
	b.wantUsed("a", map[string]int64{"first": 6, "second": 4})
	t.ok(b.Verify(t.ctx))
}

func commitsGrants(t *fixture) {
	b := t.books()
	opening, granting := b.StageOpenAuthorization(capped("a", usd(0))), b.StageGrant(grant("g", "a", usd(5), 0))
	t.wantRefused(errorOf(t.db.Commit(t.ctx, opening, granting, b.StageCreateCharge(charge("c", "a", usd(6))))), ledger.StatusInsufficient)
	t.wantLedgerFormat(1)
	t.commitNew(t.db, opening, granting, b.StageCreateCharge(charge("c", "a", usd(3))))
	equal(t, "created", granting.Result().Created, true)

	// Another process does not know yet that the authorization has grants.
	otherDB := t.otherDB()
	other := t.booksOn(otherDB)
	t.commitNew(otherDB, other.StageCreateCharge(charge("d", "a", usd(1))), other.StageGrant(grant("g", "a", usd(5), 0)))
	t.wantRefused(errorOf(t.db.Commit(t.ctx, b.StageRevoke("a"), b.StageCreateCharge(charge("e", "a", usd(1))))), ledger.StatusRevoked)
	t.wantErr(errorOf(t.db.Commit(t.ctx, b.StageRevoke("a"), b.StageGrant(grant("h", "a", eur(1), 0)))), ledger.ErrCurrencyMismatch)
	b.wantAvailable("a", usd(1))
}

func revocationLetsChargesFinish(t *fixture) {
	both := t.twoBooks()
	b, other := both[0], both[1]
	b.open(capped("a", usd(10)))
	c := other.hold(charge("c", "a", usd(4)))
	t.wantErr(b.Revoke(t.ctx, "unknown"), ledger.ErrNotFound)
	t.wantLedgerFormat(1)
	for range 2 {
		t.ok(b.Revoke(t.ctx, "a"))
		b.wait(time.Second)
	}
	at, err := other.RevokedAt(t.ctx, "a")
	t.ok(err)
	equal(t, "revoked at", at, sampleTime)
	t.wantLedgerFormat(2)

	backdated := charge("next", "a", usd(0))
	backdated.At = later(-1)
	t.wantRefused(other.tryHold(backdated), ledger.StatusRevoked)
	t.wantRefused(other.tryHold(charge("c", "a", usd(4))), ledger.StatusExists)
	t.wantRefused(other.tryGrant(grant("g", "a", usd(1), 0)), ledger.StatusRevoked)
	t.wantRefused(errorOf(other.RaiseHold(t.ctx, ledger.RaiseInput{ChargeID: "c", To: usd(5)})), ledger.StatusRevoked)
	other.refund(other.walk(c, "settling", "settled"), "k", usd(1))
	b.wantTotals("a", usd(0), usd(3))
	b.wantAvailable("a", usd(0))
}

func raisesHold(t *fixture) {
	b := t.books()
	b.open(capped("a", usd(5)))
	b.hold(charge("c", "a", usd(3)))
	b.grant(grant("g", "a", usd(4), 0))
	raise := func(to ledger.Money) (ledger.Result, error) {
		return b.RaiseHold(t.ctx, ledger.RaiseInput{ChargeID: "c", To: to})
	}
	t.wantRefused(errorOf(raise(usd(10))), ledger.StatusInsufficient)
	t.wantErr(errorOf(raise(usd(2))), ledger.ErrInvalidAmount)
	t.wantErr(errorOf(raise(eur(4))), ledger.ErrCurrencyMismatch)
	for range 2 {
		got, err := raise(usd(8))
		t.ok(err)
		equal(t, "hold, amount, total and version",
			[]int64{got.Charge.ReservedAmount.Micros, got.Charge.Amount.Micros, got.Authorization.Reserved.Micros, got.Charge.Version}, []int64{8, 8, 8, 2})
	}
	b.wantAvailable("a", usd(1))
	b.move(costing(usd(4), moving(b.walk(b.charge("c"), "settling"), "settled")))
	b.wantUsed("a", map[string]int64{"g": 1})
	t.wantRefused(errorOf(raise(usd(9))), ledger.StatusConflict)
	t.ok(b.Verify(t.ctx))
}
