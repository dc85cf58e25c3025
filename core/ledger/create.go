package ledger

import (
	"context"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/row"
)

// roomSQL is what authorization a, with its terms t, can still spend at the time
// input.at: what is left of its own limit, and of the grants that have not lapsed.
// No sum overflows, since neither the totals nor the limit with all grants pass 2^63-1.
const roomSQL = `(coalesce(a.limit_micros, 9223372036854775807) - a.consumed_micros - a.reserved_micros
		{if terms}
			+ coalesce(t.drawn_micros, 0)
			+ (SELECT CAST(coalesce(sum(g.amount_micros - g.used_micros), 0) AS BIGINT) FROM {ledger_grants} AS g
				WHERE g.authorization_id = a.id AND g.usable_until > input.at)
		{end})`

// createJoinsSQL finds what a new charge is judged by.
const createJoinsSQL = `
		LEFT JOIN {charges} AS c ON c.id = input.id
		LEFT JOIN {authorizations} AS a ON a.id = input.authorization_id
		{if migrated} LEFT JOIN {ledger_terms} AS t ON t.authorization_id = input.authorization_id {end}`

// createVerdictSQL is every reason to refuse a new charge but lack of room, or NULL.
const createVerdictSQL = `CASE
			WHEN c.id IS NOT NULL THEN 'exists'
			WHEN a.id IS NULL THEN 'missing'
			{if terms} WHEN t.revoked_at IS NOT NULL THEN 'revoked'
			{else}{if migrated} WHEN t.authorization_id IS NOT NULL THEN 'has_terms'
			{else} WHEN (SELECT version FROM {ledger_format}) > 1 THEN 'has_terms'
			{end}{end}
			WHEN input.at >= a.expires_at THEN 'expired'
			WHEN input.micros < 0 THEN 'negative'
			WHEN input.currency <> a.reserved_currency
				AND (a.limit_micros IS NOT NULL OR a.reserved_micros > 0 OR a.consumed_micros > 0) THEN 'held_currency'
			WHEN a.kind = 'single' AND a.unreleased > 0 THEN 'busy'
			WHEN input.micros > 9223372036854775807 - a.consumed_micros - a.reserved_micros
				THEN CASE WHEN a.limit_micros IS NULL THEN 'overflow' ELSE 'insufficient' END
		END`

// The charges of a list that would each be accepted alone queue for their
// authorization, smallest first. With room for 10:
//
//	amount 3: the running sum is 3, so it is accepted
//	amount 5: the running sum is 8, so it is accepted
//	amount 6: the running sum is 14, so it is refused, as it would be with 2 left
//
// Once one does not fit, no later one does. So the sum never counts a refused
// charge against one that would fit, and admits what running them in turn would.
var createSQL = catalog.Add("create charges", `
	INSERT INTO {charges} (id, authorization_id, request_id, resource, payer, request_hash, flow, fulfillment, currency,
		reserved_micros, amount_micros, created_at, updated_at, payment, version, write_token, reserved_change, unreleased_change)
	SELECT id, authorization_id, request_id, resource, payer, request_hash, flow, fulfillment, currency,
		micros, micros, at, at, 'reserved', 1, CAST(:token AS BIGINT), micros, 1
	FROM (
		SELECT input.*, `+roomSQL+` AS room
			{if several}
				, a.kind, sum(input.micros) OVER queue AS running_sum, count(*) OVER queue AS place
				{if terms} , first_value(`+roomSQL+`) OVER queue AS first_room {end}
			{end}
		FROM :input(id TEXT, authorization_id TEXT, currency TEXT, micros BIGINT, at BIGINT,
			request_id TEXT, resource TEXT, payer TEXT, request_hash TEXT, flow TEXT, fulfillment TEXT) AS input`+createJoinsSQL+`
		WHERE `+createVerdictSQL+` IS NULL
		{if several} WINDOW queue AS (PARTITION BY input.authorization_id ORDER BY input.micros, input.at ROWS UNBOUNDED PRECEDING)
		{else}{if terms} `+fenceSQL+` {end}{end}
	) AS queued
	{if several}
		WHERE running_sum <= room AND (kind <> 'single' OR place = 1)
		-- If a grant lapses between two charges' times, they have different room, and cannot share a sum.
		{if terms} AND room = first_room {end}
	{else}
		WHERE micros <= room
	{end}`)

// The charges that were not written are judged again, as if they ran after those that were.
var createReportSQL = catalog.Add("report refused charges", `
	SELECT input.id AS input_id,
		coalesce(`+createVerdictSQL+`,
			CASE WHEN input.micros > `+roomSQL+` THEN 'insufficient' ELSE 'passed_over' END) AS verdict,
		`+reportColumns+`,
		`+chargeColumns+`
	FROM :input(id TEXT, authorization_id TEXT, currency TEXT, micros BIGINT, at BIGINT) AS input`+createJoinsSQL+`
	WHERE coalesce(c.write_token, 0) <> CAST(:token AS BIGINT)`)

// A charge that was judged alone, and refused for no other reason, lacked room.
var createGuardSQL = catalog.Add("guard a new charge", `
	SELECT coalesce(`+createVerdictSQL+`, 'insufficient')
	FROM :input(id TEXT, authorization_id TEXT, currency TEXT, micros BIGINT, at BIGINT) AS input`+createJoinsSQL+`
	WHERE coalesce(c.write_token, 0) <> CAST(:token AS BIGINT)`)

var creations = &stepKind{
	columns: []string{"id", "token", "authorization_id", "currency", "micros", "at", "request_id", "resource", "payer", "request_hash", "flow", "fulfillment"},
	decide:  createSQL,
	report:  createReportSQL,
	guard:   createGuardSQL,
}

// ChargeInput is a charge to create.
type ChargeInput struct {
	ID                  string // unique across all authorizations
	AuthorizationID     string
	RequestID, Resource string
	Payer               string // not checked against the authorization's
	RequestHash         string // optional
	Flow                Flow
	Amount              Money
	Fulfillment         FulfillmentState // where that axis starts
	At                  time.Time        // zero: now
}

// CreateCharge holds an amount on an authorization, as a new charge whose
// payment is reserved. Otherwise it writes nothing, and the first of these that
// applies is the error, each status as a [*RefusedError]:
//
//   - exists: the ID is stored, under any authorization; inputs are not compared
//   - missing: there is no such authorization
//   - revoked: it is revoked
//   - expired: At is not before its expiry
//   - [ErrInvalidAmount]: the amount is negative
//   - [ErrCurrencyMismatch]: the authorization holds another currency
//   - busy: it is single-use, and has a charge that is not released
//   - insufficient: the amount is more than is left of its limit and grants
//   - [ErrInvalidAmount]: it has no limit, and its totals would pass 2^63-1 micros
func (l *Ledger) CreateCharge(ctx context.Context, in ChargeInput) (_ Result, err error) {
	ctx, observed := l.observe(ctx, "ledger.CreateCharge")
	defer observed.End(&err)

	return l.createCharge(in).run(ctx, l)
}

// StageCreateCharge returns a CreateCharge as a part of a [core.DB.Commit],
// which any refusal aborts. A RefusedError's Charge is read after the rollback.
func (l *Ledger) StageCreateCharge(in ChargeInput) *core.Staged[Result] {
	return l.createCharge(in).stage(l)
}

func (in *ChargeInput) check() error {
	return invalid(
		check.Name("ID", in.ID), check.Name("AuthorizationID", in.AuthorizationID), check.Name("RequestID", in.RequestID),
		check.Name("Resource", in.Resource), check.Name("Payer", in.Payer), check.OptionalName("RequestHash", in.RequestHash),
		check.Name("Amount.Currency", in.Amount.Currency), checkOneOf("Flow", in.Flow, flows),
		checkOneOf("Fulfillment", in.Fulfillment, fulfillmentStates), checkTime("At", in.At),
	)
}

func (l *Ledger) createCharge(in ChargeInput) write[Result] {
	return write[Result]{invalid: in.check(), plan: func(a *attempt, result *Result) {
		// The charge's ID is locked too, since a charge on another authorization may be about to take it.
		a.lock("authorizations", in.AuthorizationID)
		a.lock("charges", in.ID)
		in.step(l.millis(in.At)).add(a, result)
	}}
}

func (in *ChargeInput) step(at int64) *step {
	createdAt := time.UnixMilli(at).UTC()
	return &step{
		kind: creations, chargeID: in.ID, authorizationID: in.AuthorizationID, eventType: "charge.created",
		values: []any{
			in.ID, nil, in.AuthorizationID, in.Amount.Currency, in.Amount.Micros, at,
			in.RequestID, in.Resource, in.Payer, row.NullIfEmpty(in.RequestHash), string(in.Flow), string(in.Fulfillment),
		},
		created: &Charge{
			ID: in.ID, AuthorizationID: in.AuthorizationID, RequestID: in.RequestID, Resource: in.Resource, Payer: in.Payer,
			RequestHash: in.RequestHash, Flow: in.Flow, ReservedAmount: in.Amount, Amount: in.Amount,
			State: State{PaymentReserved, in.Fulfillment}, Version: 1, CreatedAt: createdAt, UpdatedAt: createdAt,
		},
	}
}
