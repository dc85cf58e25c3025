package ledger

import (
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// stampedSQL follows FROM. It is the charges c that the deciding statement
// wrote. CROSS JOIN makes SQLite start from the list. The token is in the list
// because PostgreSQL would scan a small table for a parameter, and keep that plan.
const stampedSQL = `:input(id TEXT, token BIGINT) AS input CROSS JOIN {charges} AS c
		WHERE c.id = input.id AND c.write_token = input.token`

// stampOf returns the list that stampedSQL reads, for one charge.
func stampOf(chargeID string, token int64) *sqltext.List {
	list := sqltext.NewList("id", "token")
	list.Add(chargeID, token)
	return list
}

var recordHistorySQL = catalog.Add("record history", `
	INSERT INTO {charge_transitions} (charge_id, version, payment, fulfillment, pending, amount_micros, at)
	SELECT c.id, c.version, c.payment, c.fulfillment, c.pending, c.amount_micros, c.updated_at
	FROM `+stampedSQL)

var updateTotalsSQL = catalog.Add("update totals", `
	UPDATE {authorizations} SET
		reserved_micros = reserved_micros + more_reserved,
		consumed_micros = consumed_micros + more_consumed,
		unreleased = unreleased + more_unreleased,
		reserved_currency = coalesce(new_currency, reserved_currency),
		consumed_currency = coalesce(new_currency, consumed_currency),
		updated_at = latest
	FROM (
		SELECT c.authorization_id, max(c.updated_at) AS latest,
			CAST(sum(c.reserved_change) AS BIGINT) AS more_reserved,
			CAST(sum(c.consumed_change) AS BIGINT) AS more_consumed,
			CAST(sum(c.unreleased_change) AS BIGINT) AS more_unreleased,
			-- The totals take the currency of a new charge, and of one that holds more than it did.
			max(CASE WHEN c.version = 1 OR c.reserved_change > 0 THEN c.currency END) AS new_currency
		FROM `+stampedSQL+`
		GROUP BY c.authorization_id
	) AS changes
	WHERE id = changes.authorization_id
	RETURNING `+authorizationColumns+`,
		{if terms} (SELECT count(*) FROM {ledger_terms} AS t WHERE t.authorization_id = {authorizations}.id)
		{else} NULL
		{end} AS has_terms`)

// effects returns the statements that follow from what was stamped on charges.
// args holds the list "input" of IDs and tokens, and says whether the
// authorizations may have "terms", whether the charges are "drawing" a new or
// larger hold, and whether each is sure to keep the "same_share" of the totals.
// The last statement's rows are for readTotals.
func (l *Ledger) effects(args sqltext.Args) []driver.Statement {
	statements := []driver.Statement{l.bind(recordHistorySQL, args)}
	if args["terms"] == true && args["same_share"] != true {
		if args["drawing"] == true {
			statements = append(statements, l.bind(drawSQL, args))
		}
		statements = append(statements, l.bind(updateGrantsSQL, args), l.bind(updateDrawnSQL, args))
	}
	return append(statements, l.bind(updateTotalsSQL, args))
}

// readTotals takes a row of updateTotalsSQL.
func (l *Ledger) readTotals(r *row.Reader) Authorization {
	a := readAuthorization(r)
	if !r.Null() {
		l.hints.noteTerms(a.ID, r.Int() > 0)
	}
	return a
}
