package conformance

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/daybook/daybook/core/ledger"
)

func init() {
	topic("ledger-reads",
		testCase{"lists unfinished charges, latest first", listsPending},
		testCase{"pages through charges of one moment while they are resolved", pagesPending},
		testCase{"sums a payer's spend by currency", sumsSpend},
		testCase{"audit names totals that differ", auditsTotals},
	)
	topic("claims",
		testCase{"holds a key until it expires and never extends it", claimsUntilExpiry},
		testCase{"purges only what has expired", purgesClaims},
	)
}

func (b books) pendingIDs(before time.Time) (ids []string) {
	b.t.Helper()
	for c, err := range b.PendingCharges(b.t.ctx, before) {
		b.t.ok(err)
		ids = append(ids, c.ID)
	}
	return ids
}

func listsPending(t *fixture) {
	b := t.books()
	b.open(uncapped("a"))
	for _, c := range []struct{ id, path string }{
		{"a", ""}, {"B", "settling settled/failed"}, {"c", "settling unknown"},
		{"paid", "settling settled/completed"}, {"failed", "settling failed"}, {"released", "released"}, {"refunded", "settling unknown refunded"},
	} {
		b.walk(b.hold(charge(c.id, "a", usd(1))), strings.Fields(c.path)...)
	}
	b.wait(time.Millisecond)
	b.hold(charge("0", "a", usd(1)))
	equal(t, "pending", b.pendingIDs(later(2)), []string{"0", "c", "a", "B"})
	equal(t, "pending strictly before the last", b.pendingIDs(later(1)), []string{"c", "a", "B"})
	equal(t, "pending before all", b.pendingIDs(sampleTime), nil)
}

func pagesPending(t *fixture) {
	b := t.books()
	b.open(uncapped("a"))
	want := generate(410, func(i int) string { return fmt.Sprintf("%03d", 409-i) })
	t.ok(errors.Join(atOnce(len(want), func(i int) error { return b.tryHold(charge(want[i], "a", usd(1))) })...))
	var got []string
	for c, err := range b.PendingCharges(t.ctx, later(1)) {
		t.ok(err)
		if got = append(got, c.ID); len(got)%100 == 0 {
			b.walk(c, "released")
		}
	}
	equal(t, "pending", got, want)
}

func sumsSpend(t *fixture) {
	b := t.books()
	b.open(uncapped("a"))
	b.open(uncapped("b"))
	b.open(capped("euros", eur(mostMicros)))
	b.hold(charge("early", "a", usd(1000)))
	b.wait(time.Millisecond)
	b.move(costing(usd(1), moving(b.hold(charge("lowered", "a", usd(500))), "settling")))
	b.walk(b.hold(charge("paid", "b", usd(20))), "settling", "settled", "refund_pending")
	b.hold(charge("large", "euros", eur(mostMicros)))
	for _, ending := range []string{"released", "failed", "refunded"} {
		b.walk(b.hold(charge(ending, "a", usd(300))), strings.Fields(waysTo[ending])...)
	}
	other := charge("other", "a", usd(4000))
	other.Payer = "P1"
	b.hold(other)

	for since, want := range map[time.Time]ledger.Spend{
		{}:       {Count: 4, Totals: []ledger.Money{eur(mostMicros), usd(1021)}},
		later(1): {Count: 3, Totals: []ledger.Money{eur(mostMicros), usd(21)}},
		later(2): {},
	} {
		got, err := b.SpendSince(t.ctx, "p1", since)
		t.ok(err)
		equal(t, fmt.Sprint("spend since ", since), got, want)
	}
}

func auditsTotals(t *fixture) {
	b := t.books()
	for _, id := range []string{"a", "b", "c"} {
		b.open(uncapped(id))
		b.hold(charge(id, id, usd(5)))
	}
	report, err := b.Audit(t.ctx)
	t.ok(err)
	equal(t, "sound audit", report, ledger.AuditReport{Authorizations: 3})

	t.exec("UPDATE {p}authorizations SET consumed_micros = 1 WHERE id = 'a'")
	t.exec("UPDATE {p}charges SET reserved_micros = 6 WHERE id = 'c'")
	report, err = b.Audit(t.ctx)
	t.ok(err)
	equal(t, "discrepancies", report.Discrepancies, []ledger.Discrepancy{
		{AuthorizationID: "a", Problem: "consumed is 1 micros, but its charges add up to 0"},
		{AuthorizationID: "c", Problem: "reserved is 5 micros, but its charges add up to 6"},
	})
}

func (b books) wantClaim(scope, key string, expiresAt time.Time, want bool) {
	b.t.Helper()
	claimed, err := b.Claim(b.t.ctx, scope, key, expiresAt)
	b.t.ok(err)
	equal(b.t, fmt.Sprintf("claim of %q in %q", key, scope), claimed, want)
}

func claimsUntilExpiry(t *fixture) {
	b := t.books()
	b.wantClaim("a", "bc", later(2), true)
	b.wantClaim("ab", "c", later(2), true)
	b.wantClaim("a", "BC", later(2), true)
	b.wait(time.Millisecond)
	b.wantClaim("a", "bc", later(100), false)
	b.wait(time.Millisecond)
	b.wantClaim("a", "bc", later(-5), true)
	b.wantClaim("a", "bc", later(3), true)
	b.wantClaim("a", "bc", later(3), false)
	t.wantErr(errorOf(b.Claim(t.ctx, "a", "new", time.Time{})), ledger.ErrInvalidInput)
	t.wantErr(errorOf(b.Claim(t.ctx, "", "new", later(3))), ledger.ErrInvalidInput)
}

func purgesClaims(t *fixture) {
	t.Dialect.StepRows = 4
	b := t.booksOn(t.dbOn(t.Conn))
	keys := slices.Concat([]string{"kept"}, awkwardTexts[16:26])
	t.ok(errors.Join(atOnce(len(keys), func(i int) error { return errorOf(b.Claim(t.ctx, "s", keys[i], later(1-i))) })...))
	purged, err := b.PurgeClaims(t.ctx)
	t.ok(err)
	equal(t, "purged and left", []int64{purged, t.queryInt("SELECT count(*) AS n FROM {p}claims")}, []int64{10, 1})
	b.wantClaim("s", "kept", later(5), false)
}
