package ledger

import (
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/sqltext"
)

// Change is the payload of each event that a ledger with [Options.Events]
// appends. The event's time is that of the change. Nothing that a rail has
// stored is in it: no data, settlement or reference.
//
// The types of the events are:
//
//	ledger.authorization.opened, .revoked, .data_replaced
//	ledger.grant.created
//	ledger.charge.created, .raised, .updated, or the new payment state, as in ledger.charge.settled
//	ledger.refund.pending, .updated, .succeeded, .rejected
type Change struct {
	AuthorizationID string `json:"authorizationId"`
	Payer           string `json:"payer"` // the charge's, or else the authorization's

	// Amount is that of the grant, the charge or the refund, or the limit of an authorization that was opened.
	Amount    Money     `json:"amount,omitzero"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"` // of a new authorization or grant

	GrantID   string `json:"grantId,omitempty"`
	RefundKey string `json:"refundKey,omitempty"`

	// These show the charge after the change, in the events of a charge and of its refunds.
	ChargeID  string `json:"chargeId,omitempty"`
	RequestID string `json:"requestId,omitempty"`
	Resource  string `json:"resource,omitempty"`
	State     State  `json:"state,omitzero"`
	Version   int64  `json:"version,omitempty"`
}

// The queries below each give the event of a change if that was made, as eventhook.Log takes it.

// quotedSQL is a text as a JSON string.
func quotedSQL(text string) string {
	return `{if TypedJSON} CAST(to_json(` + text + `) AS TEXT) {else} json_quote(` + text + `) {end}`
}

// chargeChangeSQL is the Change of a charge c, without its closing brace.
func chargeChangeSQL(micros string) string {
	return `'{"authorizationId":' || ` + quotedSQL("c.authorization_id") + `
		|| ',"payer":' || ` + quotedSQL("c.payer") + `
		|| ',"amount":{"currency":' || ` + quotedSQL("c.currency") + ` || ',"micros":"' || ` + micros + `
		|| '"},"chargeId":' || ` + quotedSQL("c.id") + `
		|| ',"requestId":' || ` + quotedSQL("c.request_id") + `
		|| ',"resource":' || ` + quotedSQL("c.resource") + `
		|| ',"state":{"payment":"' || c.payment || '","fulfillment":"' || c.fulfillment || '"},"version":' || c.version`
}

var chargeEventsSQL = catalog.Add("events of charges", `
	SELECT c.updated_at AS created_at, input.asset_id, 'ledger.charge' AS asset_type, input.event_type,
		`+chargeChangeSQL("c.amount_micros")+` || '}' AS data
	FROM :input(id TEXT, token BIGINT, asset_id TEXT, event_type TEXT) AS input CROSS JOIN {charges} AS c
	WHERE c.id = input.id AND c.write_token = input.token`)

var refundEventSQL = catalog.Add("event of a refund", `
	SELECT r.updated_at AS created_at, CAST(:asset_id AS TEXT) AS asset_id, 'ledger.charge' AS asset_type, CAST(:event_type AS TEXT) AS event_type,
		`+chargeChangeSQL("r.amount_micros")+`
		|| ',"refundKey":' || `+quotedSQL("r.key")+` || '}' AS data
	FROM {ledger_refunds} AS r CROSS JOIN {charges} AS c
	WHERE r.charge_id = :charge AND r.key = :key AND c.id = :charge AND EXISTS (`+amendedSQL+`)`)

// :details is the fields that follow the payer, and the closing brace. The events of an
// opening and of new data come before their writes, when the row still shows whether anything will change.
var authorizationEventSQL = catalog.Add("event of an authorization or grant", `
	SELECT CAST(:at AS BIGINT) AS created_at, CAST(:asset_id AS TEXT) AS asset_id, 'ledger.authorization' AS asset_type,
		CAST(:event_type AS TEXT) AS event_type,
		'{"authorizationId":' || `+quotedSQL("a.id")+` || ',"payer":' || `+quotedSQL("a.payer")+` || CAST(:details AS TEXT) AS data
	{if opening}
		FROM (SELECT CAST(:id AS TEXT) AS id, CAST(:payer AS TEXT) AS payer) AS a
		WHERE NOT EXISTS (SELECT 1 FROM {authorizations} WHERE id = :id)
	{else}{if data}
		FROM {authorizations} AS a WHERE a.id = :id AND a.data <> :data
	{else}
		FROM {authorizations} AS a WHERE a.id = (`+amendedSQL+`)
	{end}{end}`)

// eventSource is the system actor of the events.
const eventSource = "ledger"

// assetID returns the stream of a charge and its refunds, or of an authorization and its grants.
func assetID(kind, id string) string {
	asset := "ledger." + kind + "/" + id
	if len(asset) <= check.MaxNameBytes {
		return asset
	}
	digest := sha256.Sum256([]byte(id))
	return "ledger." + kind + "#" + hex.EncodeToString(digest[:])
}

// details returns what follows the payer in the JSON of a Change that has neither it nor an authorization's ID.
func (c Change) details() string {
	text, _ := check.JSON("", c) // Its times have been checked, and nothing else can fail.
	return string(text[len(`{"authorizationId":"","payer":""`):])
}

// emitForAuthorization adds the event of a change to an authorization or its grants. args is that of the change itself.
func (a *attempt) emitForAuthorization(id, eventType string, details Change, args sqltext.Args) {
	if a.ledger.log != nil {
		args["details"] = details.details()
		a.emit(authorizationEventSQL, assetID("authorization", id), eventType, args)
	}
}

// emitForRefund is emitForAuthorization for a refund.
func (a *attempt) emitForRefund(chargeID, eventType string, args sqltext.Args) {
	if a.ledger.log != nil {
		a.emit(refundEventSQL, assetID("charge", chargeID), eventType, args)
	}
}

func (a *attempt) emit(query *sqltext.Template, asset, eventType string, args sqltext.Args) {
	args["asset_id"] = asset
	args["event_type"] = "ledger." + eventType
	a.ledger.log.Append(a.Write, eventSource, a.ledger.bind(query, args), nil)
}

// chargeChange is a charge that gets an event if it is stamped.
type chargeChange struct {
	chargeID, eventType string
	owner               *engine.Write
}

// emitForCharges adds to w the events of the charges that have been stamped with token. The ledger must have a log.
func (l *Ledger) emitForCharges(w *engine.Write, token any, changes ...chargeChange) {
	input := sqltext.NewList("id", "token", "asset_id", "event_type")
	owners := make(map[string]*engine.Write, len(changes))
	for _, change := range changes {
		asset := assetID("charge", change.chargeID)
		input.Add(change.chargeID, token, asset, "ledger."+change.eventType)
		owners[asset] = change.owner
	}
	l.log.Append(w, eventSource, l.bind(chargeEventsSQL, sqltext.Args{"input": input}), owners)
}
