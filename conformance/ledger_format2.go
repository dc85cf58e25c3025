package conformance

import (
	"slices"
	"strings"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/driver"
)

func init() {
	topic("ledger-format-2",
		testCase{"format 1 serves reads, and notices a migration", format1LedgerNoticesGrants},
		testCase{"an export carries every record", copiesFormat2},
		testCase{"audit and verify name each fault", verifiesFormat2},
	)
}

func format1LedgerNoticesGrants(t *fixture) {
	t.format1()
	unmigrated := func() books {
		db := t.otherDB()
		l, err := ledger.Open(t.ctx, db, ledger.Options{TablePrefix: t.prefix, NoCreate: true, Clock: func() time.Time { return sampleTime }})
		t.ok(err)
		return books{Ledger: l, t: t, db: db}
	}
	old, idle := unmigrated(), unmigrated()
	old.open(capped("a", usd(10)))
	c := old.paid(charge("c", "a", usd(4)))
	old.wantAvailable("a", usd(6))
	old.wantUsed("a", nil)
	equal(t, "charges", readAll(t, old.Charges(t.ctx, ledger.ChargeQuery{AuthorizationID: "a"})), []ledger.Charge{c})
	totals, err := old.DailyTotals(t.ctx, ledger.ChargeQuery{})
	t.ok(err)
	equal(t, "days", len(totals), 1)
	t.wantNaming(old.tryGrant(grant("g", "a", usd(5), 0)), core.ErrNeedsMigration, "daybook migrate")
	t.wantErr(old.Revoke(t.ctx, "a"), core.ErrNeedsMigration)
	t.wantErr(errorOf(old.beginRefund("c", "k", usd(1))), core.ErrNeedsMigration)

	// Both were opened before the migration, and must not charge as if there were no grant.
	t.migrate()
	b := t.books()
	b.grant(grant("g", "a", usd(5), 0))
	held := old.hold(charge("d", "a", usd(11)))
	b.wantUsed("a", map[string]int64{"g": 5})
	t.commitNew(idle.db, idle.StageTransitionCharge(moving(held, "released")))
	b.wantAvailable("a", usd(11))
	t.ok(b.Verify(t.ctx))
}

// format2Sample fills the case's ledger with every kind of record that format 1 lacks.
func (t *fixture) format2Sample() books {
	t.Helper()
	b := t.books()
	t.commitNew(t.db,
		b.StageOpenAuthorization(capped("a", usd(10))), b.StageOpenAuthorization(uncapped("revoked")), b.StageRevoke("revoked"),
		b.StageGrant(grant("month", "a", usd(4), 10)), b.StageGrant(grant("top-up", "a", usd(9), 0)))
	b.refund(b.paid(charge("paid", "a", usd(7))), "done", usd(2))
	t.commitNew(t.db,
		b.StageBeginRefund(ledger.RefundInput{ChargeID: "paid", Key: "open", Amount: usd(1)}),
		b.StageCreateCharge(charge("held", "a", usd(1))),
		b.StageRaiseHold(ledger.RaiseInput{ChargeID: "held", To: usd(2)}))
	return b
}

func copiesFormat2(t *fixture) {
	t.format2Sample()
	file := t.export(t.prefix)
	summary, err := t.importCopy(t.db, strings.NewReader(file))
	t.ok(err)
	equal(t, "records", summary.Records, map[string]int64{
		"authorization": 2, "charge": 2, "history": 6, "terms": 2, "grant": 2, "draw": 4, "refund": 2,
	})
	equal(t, "the copy's format", t.queryInt("SELECT version FROM {p}copy_ledger_format"), 2)

	copied := books{Ledger: t.openPair(t.copyPrefix()).ledger, t: t, db: t.db}
	t.wantExport(t.copyPrefix(), file)
	t.wantRefused(copied.tryHold(charge("x", "revoked", usd(1))), ledger.StatusRevoked)
	t.ok(errorOf(copied.finishRefund("paid", "open", ledger.RefundSucceeded, "")))
	copied.walk(copied.charge("held"), "released")
	copied.wantUsed("a", map[string]int64{"month": 4, "top-up": 0})
	t.ok(copied.Verify(t.ctx))
}

func verifiesFormat2(t *fixture) {
	b := t.format2Sample()
	var damage []driver.Statement
	for _, sql := range []string{
		"UPDATE {p}ledger_format SET version = 1",
		"UPDATE {p}ledger_grants SET amount_micros = 5 WHERE id = 'month'",
		"UPDATE {p}ledger_grants SET used_micros = 2 WHERE id = 'top-up'",
		"UPDATE {p}ledger_refunds SET amount_micros = 3 WHERE key = 'done'",
		"UPDATE {p}ledger_draws SET to_micros = 3 WHERE charge_id = 'held' AND from_micros = 1",
		"UPDATE {p}ledger_refunds SET charge_id = 'gone' WHERE key = 'open'",
		"UPDATE {p}ledger_terms SET authorization_id = 'gone' WHERE revoked_at IS NOT NULL",
	} {
		damage = append(damage, t.statement(sql))
	}
	t.ok(errorOf(t.db.Transact(t.ctx, damage)))

	var found []string
	_, err := t.db.Verify(t.ctx, core.VerifyOptions{Found: func(f core.Fault) { found = append(found, f.Record+": "+f.Problem) }}, pairTables(t.prefix)...)
	t.wantErr(err, core.ErrDamaged)
	want := []string{
		`grant "month": its usableUntil does not follow`,
		`authorization "a": granted is 13 micros, but its grants add up to 14`,
		`authorization "a": drawn is 7 micros, but the used parts of its grants add up to 6`,
		`authorization "a": 2 micros of grant "top-up" are used, but its charges draw 3`,
		`authorization "a": charge "paid": its amount and the refunds that succeeded add up to more than its hold`,
		`ledger: it says format 1`,
		`terms of authorization "gone": the authorization is missing`,
		`draw of charge "held": it reaches beyond the hold`,
		`refund of charge "gone": the charge is missing`,
		`refund "done" of charge "paid": its amount is not what was taken off the charge`,
	}
	if !slices.EqualFunc(found, want, strings.HasPrefix) {
		equal(t, "starts of the faults", found, want)
	}
	report, err := b.Audit(t.ctx)
	t.ok(err)
	equal(t, "discrepancies", len(report.Discrepancies), 4)
}
