package ledger

import (
	"context"
	"fmt"
	"strings"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/transfer"
)

func historyLabel(chargeID string, version int64) string {
	return fmt.Sprintf("history entry %d of charge %.1024q", version, chargeID)
}

// Older history entries may have been pruned, since nothing is decided by them.
var ledgerRules = []transfer.Rule{
	{Run: verifyTotals},
	{
		Over: chargeRecords,
		SQL: `
			SELECT c.id, c.authorization_id FROM {stretch} AS c
			WHERE (SELECT a.id FROM {authorizations} AS a WHERE a.id = c.authorization_id) IS NULL ORDER BY c.id`,
		Judge: func(r *row.Reader) []transfer.Fault {
			return transfer.Faultf(fmt.Sprintf("charge %.1024q", r.Text()), "its authorization, %.1024q, is missing", r.Text())
		},
	},
	{
		// The ledger could never write the entry of that version.
		Over: historyRecords,
		SQL: `
			SELECT h.charge_id, CAST(h.version AS TEXT) AS entry FROM {stretch} AS h
			WHERE h.version > coalesce((SELECT c.version FROM {charges} AS c WHERE c.id = h.charge_id), 0) ORDER BY h.charge_id, h.version`,
		Judge: func(r *row.Reader) []transfer.Fault {
			return transfer.Faultf(historyLabel(r.Text(), r.Int()), "its charge is missing, or has not reached that version")
		},
	},
	{
		Over: chargeRecords, Harmless: true,
		SQL: `
			SELECT id, CAST(version AS TEXT) AS entry, problem FROM (
				SELECT c.id, c.version, coalesce((
					SELECT CASE WHEN h.payment = c.payment AND h.fulfillment = c.fulfillment AND coalesce(h.pending, '') = coalesce(c.pending, '')
						AND h.amount_micros = c.amount_micros AND h.at = c.updated_at THEN '' ELSE 'has another state, amount or time' END
					FROM {charge_transitions} AS h WHERE h.charge_id = c.id AND h.version = c.version), 'is missing') AS problem
				FROM {stretch} AS c
			) AS judged WHERE problem <> '' ORDER BY id`,
		Judge: func(r *row.Reader) []transfer.Fault {
			return transfer.Faultf(fmt.Sprintf("charge %.1024q", r.Text()), "the history entry of its version, %d, %s", r.Int(), r.Text())
		},
	},
	{
		Over: historyRecords, Harmless: true,
		SQL: `
			SELECT charge_id, CAST(version AS TEXT) AS entry, problem FROM (
				SELECT h.charge_id, h.version, CASE WHEN h.version = 1 THEN (
					SELECT 'it is not the state in which its charge was created' FROM {charges} AS c WHERE c.id = h.charge_id AND (
						h.payment <> 'reserved' OR h.pending IS NOT NULL OR h.at <> c.created_at OR h.amount_micros > c.reserved_micros
						-- The hold may have been raised since.
						OR (SELECT count(*) FROM {charge_transitions} AS raised
							WHERE raised.charge_id = c.id AND raised.payment = 'reserved' AND raised.amount_micros = c.reserved_micros) = 0)
				) ELSE (
					SELECT CASE
						WHEN p.version + 1 < h.version THEN 'the entry before it is missing'
						-- Partial refunds have returned all of it.
						WHEN p.payment = 'settled' AND h.payment = 'refunded' AND h.amount_micros = 0 AND p.amount_micros > 0
							AND p.fulfillment = h.fulfillment THEN NULL
						WHEN NOT (` + legalMoveSQL("p", "h") + `)
						THEN 'no transition leads from ' || p.payment || '/' || p.fulfillment || ' to ' || h.payment || '/' || h.fulfillment
					END FROM {charge_transitions} AS p WHERE p.charge_id = h.charge_id AND p.version < h.version ORDER BY p.version DESC LIMIT 1
				) END AS problem
				FROM {stretch} AS h
			) AS judged WHERE problem IS NOT NULL ORDER BY charge_id, version`,
		Judge: func(r *row.Reader) []transfer.Fault {
			return transfer.Faultf(historyLabel(r.Text(), r.Int()), "%s", r.Text())
		},
	},
}

// legalMoveSQL is checkMove as a condition on two rows.
func legalMoveSQL(from, to string) string {
	var payments, fulfillments []string
	for _, state := range paymentStates {
		for _, next := range paymentRules[state].next {
			payments = append(payments, fmt.Sprintf("'%s>%s'", state, next))
		}
	}
	for _, state := range fulfillmentStates {
		for _, next := range fulfillmentMoves[state] {
			fulfillments = append(fulfillments, fmt.Sprintf("'%s>%s'", state, next))
		}
	}
	axis := func(column string, moves []string) string {
		return fmt.Sprintf("(%[1]s.%[3]s = %[2]s.%[3]s OR %[1]s.%[3]s || '>' || %[2]s.%[3]s IN (%[4]s))", from, to, column, strings.Join(moves, ", "))
	}
	return axis("payment", payments) + " AND " + axis("fulfillment", fulfillments)
}

// verifyTotals is an audit in larger pages, which keeps no more than a page's findings.
func verifyTotals(ctx context.Context, s transfer.Store, report func(transfer.Fault)) error {
	const pageRows = 4096
	e, prefix := s.Place()
	l, err := newLedger((*core.DB)(e), Options{TablePrefix: string(prefix)})
	if err != nil {
		return err
	}
	_, err = l.audit(ctx, pageRows, s.Has(format2Migration), func(d Discrepancy) {
		report(transfer.Fault{Record: fmt.Sprintf("authorization %.1024q", d.AuthorizationID), Problem: d.Problem})
	})
	return err
}
