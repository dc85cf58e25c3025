package ledger

import (
	"errors"
	"fmt"

	"github.com/daybook/daybook/core/internal/transfer"
)

// The records below are format 1 of an export, and must never change.
var exportLayout = &transfer.Layout{
	Name:     "ledger",
	Title:    "ledger",
	Position: 1,
	Schema:   tables,
	Tables:   []*transfer.Table{authorizationRecords, chargeRecords, historyRecords, claimRecords},
	Rules:    ledgerRules,
}

var (
	paymentField     = transfer.OneOf("payment", "payment", paymentStates...)
	fulfillmentField = transfer.OneOf("fulfillment", "fulfillment", fulfillmentStates...)
	pendingField     = transfer.OneOf("pending", "pending", operations...).Optional()
)

var authorizationRecords = &transfer.Table{
	Record: "authorization", From: "{authorizations}", KeyWidth: 1,
	Columns: []transfer.Column{
		transfer.Name("id", "id"),
		transfer.Name("rail", "rail"),
		transfer.Name("payer", "payer"),
		transfer.OneOf("kind", "kind", kinds...),
		transfer.Name("limit_currency", "limitCurrency").Optional(),
		transfer.Money("limit_micros", "limitMicros").Optional(),
		transfer.Name("reserved_currency", "reservedCurrency"),
		transfer.Money("reserved_micros", "reservedMicros"),
		transfer.Name("consumed_currency", "consumedCurrency"),
		transfer.Money("consumed_micros", "consumedMicros"),
		transfer.Count("unreleased", "unreleasedCharges", 0),
		transfer.Name("quote_id", "quoteId").Optional(),
		transfer.Time("expires_at", "expiresAt").Optional(),
		transfer.Time("created_at", "createdAt"),
		transfer.Time("updated_at", "updatedAt"),
		transfer.JSON("data", "data"),
	},
	Check: func(r transfer.Row) error {
		if r.Has("limit_currency") != r.Has("limit_micros") {
			return errors.New("it has only one of limitCurrency and limitMicros")
		}
		return nil
	},
	Audit: func(r transfer.Row) error {
		switch limit := r.Text("limit_currency"); {
		case limit != "" && (r.Text("reserved_currency") != limit || r.Text("consumed_currency") != limit):
			return errors.New("its totals are in another currency than its limit")
		case Kind(r.Text("kind")) == KindSingle && r.Int("unreleased") > 1:
			return fmt.Errorf("it is single-use, but counts %d charges that are not released", r.Int("unreleased"))
		}
		return nil
	},
}

var chargeRecords = &transfer.Table{
	Record: "charge", From: "{charges}", KeyWidth: 1,
	Columns: []transfer.Column{
		transfer.Name("id", "id"),
		transfer.Name("authorization_id", "authorizationId"),
		transfer.Count("version", "version", 1),
		transfer.Name("request_id", "requestId"),
		transfer.Name("resource", "resource"),
		transfer.Name("payer", "payer"),
		transfer.OneOf("flow", "flow", flows...),
		transfer.Name("currency", "currency"),
		transfer.Money("reserved_micros", "reservedMicros"),
		transfer.Money("amount_micros", "amountMicros"),
		paymentField, fulfillmentField, pendingField,
		transfer.Time("created_at", "createdAt"),
		transfer.Time("updated_at", "updatedAt"),
		transfer.Name("request_hash", "requestHash").Optional(),
		transfer.Text("result_ref", "resultRef", func(_, ref string) error { return checkResultRef(ref) }).Optional(),
		transfer.Name("refund_reference", "refundReference").Optional(),
		transfer.Name("settlement_reference", "settlementReference").Optional(),
		transfer.JSON("settlement_details", "settlementDetails").Optional(),
	},
	Check: func(r transfer.Row) error {
		switch {
		case r.Has("settlement_reference") != r.Has("settlement_details"):
			return errors.New("it has only one of settlementReference and settlementDetails")
		case r.Int("amount_micros") > r.Int("reserved_micros"):
			return fmt.Errorf("its amount, %d micros, is above its hold of %d", r.Int("amount_micros"), r.Int("reserved_micros"))
		}
		return nil
	},
}

var historyRecords = &transfer.Table{
	Record: "history", From: "{charge_transitions}", KeyWidth: 2,
	Columns: []transfer.Column{
		transfer.Name("charge_id", "chargeId"),
		transfer.Count("version", "version", 1),
		paymentField, fulfillmentField, pendingField,
		transfer.Money("amount_micros", "amountMicros"),
		transfer.Time("at", "at"),
	},
	Label: func(r transfer.Row) string { return historyLabel(r.Text("charge_id"), r.Int("version")) },
}

var claimRecords = &transfer.Table{
	Record: "claim", From: "{claims}", KeyWidth: 2,
	Columns: []transfer.Column{
		transfer.Name("scope", "scope"),
		transfer.Name("key", "key"),
		transfer.Time("expires_at", "expiresAt"),
	},
}
