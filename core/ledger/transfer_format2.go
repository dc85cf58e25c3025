package ledger

import (
	"errors"
	"fmt"

	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/transfer"
)

// The sums are checked by the audit. These rules check what the records refer to.
func init() {
	exportLayout.Add(transfer.Addition{
		Migration: format2Migration,
		Tables:    []*transfer.Table{termsRecords, grantRecords, drawRecords, refundRecords},
		Rules: []transfer.Rule{
			{
				SQL: `SELECT 1 AS unraised FROM {ledger_format} WHERE version < 2 AND EXISTS (SELECT 1 FROM {ledger_terms})`,
				Judge: func(*row.Reader) []transfer.Fault {
					return transfer.Faultf("ledger", "it says format 1, but has records that only format 2 has")
				},
			},
			recordRule(termsRecords, "x.authorization_id", "terms of authorization", `
				CASE WHEN (SELECT a.id FROM {authorizations} AS a WHERE a.id = x.authorization_id) IS NULL THEN 'the authorization is missing' END`),
			recordRule(grantRecords, "x.id", "grant", `
				CASE WHEN (SELECT a.id FROM {authorizations} AS a WHERE a.id = x.authorization_id) IS NULL THEN 'its authorization is missing' END`),
			recordRule(drawRecords, "x.charge_id", "draw of charge", `
				CASE
					WHEN (SELECT c.id FROM {charges} AS c CROSS JOIN {ledger_grants} AS g
						WHERE c.id = x.charge_id AND g.id = x.grant_id AND g.authorization_id = c.authorization_id) IS NULL
						THEN 'its charge or its grant is missing, or they are of two authorizations'
					WHEN x.to_micros > (SELECT c.reserved_micros FROM {charges} AS c WHERE c.id = x.charge_id) THEN 'it reaches beyond the hold'
					WHEN x.to_micros > (SELECT min(d.from_micros) FROM {ledger_draws} AS d WHERE d.charge_id = x.charge_id AND d.from_micros > x.from_micros)
						THEN 'it overlaps the next'
				END`),
			recordRule(refundRecords, "x.charge_id", "refund of charge", `
				CASE WHEN (SELECT c.id FROM {charges} AS c CROSS JOIN {ledger_terms} AS t
					WHERE c.id = x.charge_id AND t.authorization_id = c.authorization_id) IS NULL
					THEN 'the charge is missing, or its authorization has no terms' END`),
			refundHistoryRule,
		},
	})
}

// recordRule finds the records x for which problemSQL is not NULL, and names each by a label and a column.
func recordRule(records *transfer.Table, column, label, problemSQL string) transfer.Rule {
	return transfer.Rule{
		Over: records,
		SQL: `
			SELECT name, problem FROM (SELECT ` + column + ` AS name, ` + problemSQL + ` AS problem FROM {stretch} AS x) AS judged
			WHERE problem IS NOT NULL ORDER BY name`,
		Judge: func(r *row.Reader) []transfer.Fault {
			return transfer.Faultf(fmt.Sprintf("%s %.1024q", label, r.Text()), "%s", r.Text())
		},
	}
}

// Where the history was pruned, the difference is NULL.
var refundHistoryRule = transfer.Rule{
	Over: refundRecords, Harmless: true,
	SQL: `
		SELECT r.key, r.charge_id FROM {stretch} AS r
		WHERE r.charge_version > (SELECT c.version FROM {charges} AS c WHERE c.id = r.charge_id) OR r.amount_micros <>
			(SELECT h.amount_micros FROM {charge_transitions} AS h WHERE h.charge_id = r.charge_id AND h.version = r.charge_version - 1)
			- (SELECT h.amount_micros FROM {charge_transitions} AS h WHERE h.charge_id = r.charge_id AND h.version = r.charge_version)
		ORDER BY r.charge_id, r.key`,
	Judge: func(r *row.Reader) []transfer.Fault {
		return transfer.Faultf(fmt.Sprintf("refund %.1024q of charge %.1024q", r.Text(), r.Text()), "its amount is not what was taken off the charge")
	},
}

// The records below are in exports, and must never change.

var termsRecords = &transfer.Table{
	Record: "terms", From: "{ledger_terms}", KeyWidth: 1,
	Columns: []transfer.Column{
		transfer.Name("authorization_id", "authorizationId"),
		transfer.Money("granted_micros", "grantedMicros"),
		transfer.Money("drawn_micros", "drawnMicros"),
		transfer.Time("revoked_at", "revokedAt").Optional(),
	},
}

var grantRecords = &transfer.Table{
	Record: "grant", From: "{ledger_grants}", KeyWidth: 1,
	Columns: []transfer.Column{
		transfer.Name("id", "id"),
		transfer.Name("authorization_id", "authorizationId"),
		transfer.Name("currency", "currency"),
		transfer.Money("amount_micros", "amountMicros"),
		transfer.Money("used_micros", "usedMicros"),
		transfer.Time("expires_at", "expiresAt").Optional(),
		transfer.Time("created_at", "createdAt"),
		transfer.Time("usable_until", "usableUntil").Optional(),
	},
	Check: func(r transfer.Row) error {
		unused := r.Int("amount_micros") - r.Int("used_micros")
		until := endOfTime.UnixMilli()
		if unused > 0 && r.Has("expires_at") {
			until = r.Int("expires_at")
		}
		if r.Has("usable_until") != (unused != 0) || unused != 0 && r.Int("usable_until") != until {
			return errors.New("its usableUntil does not follow from its expiry and from what is used of it")
		}
		return nil
	},
}

var drawRecords = &transfer.Table{
	Record: "draw", From: "{ledger_draws}", KeyWidth: 2,
	Columns: []transfer.Column{
		transfer.Name("charge_id", "chargeId"),
		transfer.Money("from_micros", "fromMicros"),
		transfer.Money("to_micros", "toMicros"),
		transfer.Name("grant_id", "grantId"),
	},
	Check: func(r transfer.Row) error {
		if r.Int("to_micros") <= r.Int("from_micros") {
			return errors.New("its toMicros is not above its fromMicros")
		}
		return nil
	},
}

var refundRecords = &transfer.Table{
	Record: "refund", From: "{ledger_refunds}", KeyWidth: 2,
	Columns: []transfer.Column{
		transfer.Name("charge_id", "chargeId"),
		transfer.Name("key", "key"),
		transfer.Money("amount_micros", "amountMicros"),
		transfer.OneOf("state", "state", refundStates...),
		transfer.Name("reference", "reference").Optional(),
		transfer.Count("charge_version", "chargeVersion", 2).Optional(),
		transfer.Time("created_at", "createdAt"),
		transfer.Time("updated_at", "updatedAt"),
	},
	Check: func(r transfer.Row) error {
		switch {
		case r.Int("amount_micros") == 0:
			return errors.New("its amount is zero")
		case r.Has("charge_version") != (RefundState(r.Text("state")) == RefundSucceeded):
			return errors.New("it must have a chargeVersion if it succeeded, and otherwise none")
		}
		return nil
	},
}
