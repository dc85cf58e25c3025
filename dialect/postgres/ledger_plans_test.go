package postgres_test

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/driver"
)

// genericPlans returns the plans that the session's prepared statements on the ledger's tables may keep, by their SQL.
func genericPlans(t *testing.T, db *core.DB) map[string]string {
	t.Helper()
	prepared, err := db.Execute(t.Context(), driver.Statement{SQL: `
		SELECT statement, format('EXPLAIN EXECUTE %I(%s)', name, array_to_string(array_fill('NULL'::text, ARRAY[cardinality(parameter_types)]), ','))
		FROM pg_prepared_statements WHERE statement ~ 'daybook_(charges|ledger_[gdrt])' AND cardinality(parameter_types) > 0`})
	ok(t, err)
	plans := map[string]string{}
	for _, row := range prepared.Values {
		results, err := db.Transact(t.Context(), batch("SET LOCAL plan_cache_mode = force_generic_plan", fmt.Sprint(row[1])))
		ok(t, err)
		for _, line := range results[1].Values {
			plans[fmt.Sprint(row[0])] += fmt.Sprintln(line[0])
		}
	}
	return plans
}

// These plans are made while the tables are nearly empty, and are kept as they grow.
func TestLedgerWritesLookRowsUp(t *testing.T) {
	ctx, db := t.Context(), openDB(t, newSchema(t)+"&pool_max_conns=1", core.Options{})
	books, err := ledger.Open(ctx, db, ledger.Options{})
	ok(t, err)
	ok(t, openBudget(ctx, books, 1e9))
	usd := func(micros int64) ledger.Money { return ledger.Money{Currency: "USD", Micros: micros} }
	settling := ledger.State{Payment: ledger.PaymentSettling, Fulfillment: ledger.FulfillmentCompleted}
	settled := ledger.State{Payment: ledger.PaymentSettled, Fulfillment: ledger.FulfillmentCompleted}
	pay := func(id string) error {
		held, holdErr := books.CreateCharge(ctx, charge(id, 2))
		_, beginErr := books.TransitionCharge(ctx, ledger.Transition{ChargeID: id, From: held.Charge.State, To: settling})
		_, endErr := books.TransitionCharge(ctx, ledger.Transition{ChargeID: id, From: settling, To: settled})
		return errors.Join(holdErr, beginErr, endErr)
	}

	// The second round has a grant.
	for round := range 2 {
		ok(t, pay(fmt.Sprint("alone", round)))
		var payers errgroup.Group
		for i := range 20 {
			payers.Go(func() error { return pay(fmt.Sprint(round, "/", i)) })
		}
		ok(t, payers.Wait())
		_, _, err := books.Grant(ctx, ledger.GrantInput{ID: "g", AuthorizationID: charge("", 0).AuthorizationID, Amount: usd(100)})
		ok(t, err)
	}
	_, err = db.Commit(ctx,
		books.StageCreateCharge(charge("raised", 1)),
		books.StageRaiseHold(ledger.RaiseInput{ChargeID: "raised", To: usd(2)}),
		books.StageBeginRefund(ledger.RefundInput{ChargeID: "alone1", Key: "k", Amount: usd(1)}),
		books.StageFinishRefund(ledger.RefundOutcome{ChargeID: "alone1", Key: "k", State: ledger.RefundSucceeded}),
		books.StageRevoke(charge("", 0).AuthorizationID))
	ok(t, err)

	plans := genericPlans(t, db)
	if len(plans) < 20 {
		t.Fatalf("found only %d statements", len(plans))
	}
	wrongWay := regexp.MustCompile(`Seq Scan on daybook_\w+|daybook_(ledger_refunds_(open|done)|ledger_grants_created|charges_\w+)_idx`)
	for sql, plan := range plans {
		step := wrongWay.FindString(strings.ReplaceAll(plan, "Seq Scan on daybook_ledger_format", ""))
		if step != "" {
			t.Errorf("%s in the plan\n%sof %.300s", step, plan, sql)
		}
	}
}

func TestAStatementsPageReadsFewRows(t *testing.T) {
	ctx, db := t.Context(), openDB(t, newSchema(t)+"&pool_max_conns=1", core.Options{})
	books, err := ledger.Open(ctx, db, ledger.Options{})
	ok(t, err)
	ok(t, openBudget(ctx, books, 1))
	// One payer has half of the charges, and each of the others has one.
	_, err = db.Transact(ctx, batch("ALTER TABLE daybook_charges SET (autovacuum_enabled = false)", `
		INSERT INTO daybook_charges (id, authorization_id, payer, created_at, updated_at, reserved_micros, amount_micros,
			version, currency, payment, fulfillment, flow, request_id, resource)
		SELECT n, 'budget', CASE WHEN n % 2 = 0 THEN 'large' ELSE n::text END, n, n, 0, 0, 1, 'USD', 'released', 'failed', 'upfront', 'r', '/r'
		FROM generate_series(1, 20000) AS n`))
	ok(t, err)
	rowsRead := func() int64 {
		value(t, db, "SELECT pg_stat_force_next_flush()")
		read, err := driver.Int64(value(t, db, "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relid = 'daybook_charges'::regclass"))
		ok(t, err)
		return read
	}

	for _, statistics := range []string{"SELECT 'none'", "ANALYZE daybook_charges"} {
		_, err = db.Transact(ctx, batch(statistics))
		ok(t, err)
		for _, q := range []ledger.ChargeQuery{{Payer: "19999"}, {Payer: "large"}, {AuthorizationID: "budget"}, {}} {
			// The server may settle on one plan after five runs.
			const runs, pageRows = 8, 200
			before := rowsRead()
			for range runs {
				for _, err := range books.Charges(ctx, q) {
					ok(t, err)
					break
				}
			}
			read := (rowsRead() - before) / runs
			if read < 1 || read > 3*pageRows {
				t.Errorf("after %s, a page of %+v read %d rows", statistics, q, read)
			}
		}
	}
}
