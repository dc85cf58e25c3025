package ledger

import (
	"context"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
)

const (
	createVerdictSQL = `CASE
		WHEN c.id IS NOT NULL THEN 'exists'
		WHEN a.id IS NULL THEN 'missing'
		WHEN input.at >= a.expires_at THEN 'expired'
		WHEN input.micros < 0 THEN 'negative'
		WHEN input.currency <> <held currency> THEN 'held_currency'
		WHEN a.kind = 'single' AND a.unreleased > 0 THEN 'busy'
		WHEN input.micros > <room> THEN CASE WHEN a.limit_micros IS NULL THEN 'overflow' ELSE 'insufficient' END
	END`
	createJoinsSQL = `LEFT JOIN {charges} AS c ON c.id = input.id LEFT JOIN {authorizations} AS a ON a.id = input.authorization_id`

	insertChargesSQL = `
		INSERT INTO {charges} (id, write_token, authorization_id, request_id, resource, payer, request_hash, flow, fulfillment, currency,
			reserved_micros, amount_micros, reserved_change, created_at, updated_at, payment, version, unreleased_change)
		SELECT input.id, input.token, input.authorization_id, input.request_id, input.resource, input.payer, input.request_hash,
			input.flow, input.fulfillment, input.currency, input.micros, input.micros, input.micros, input.at, input.at, 'reserved', 1, 1`

	createOneSQL = insertChargesSQL + ` FROM (<inputs>) AS input <joins> WHERE <verdict> IS NULL`

	// Charges that would each be accepted alone queue for their authorization,
	// smallest first. Once one does not fit, no later one does, so a running sum
	// admits exactly those that running them one by one would.
	createManySQL = insertChargesSQL + `
		FROM (
			SELECT input.*, a.kind, <room> AS room, sum(input.micros) OVER queue AS needed, count(*) OVER queue AS place
			FROM (<inputs>) AS input <joins> WHERE <verdict> IS NULL
			WINDOW queue AS (PARTITION BY input.authorization_id ORDER BY input.micros, input.at ROWS UNBOUNDED PRECEDING)
		) AS input
		WHERE needed <= room AND (kind <> 'single' OR place = 1)`
)

var createTemplate = stepTemplate{
	conditions: sqltext.Columns{
		sqltext.TextColumn("authorization_id"), sqltext.TextColumn("currency"), sqltext.IntColumn("micros"), sqltext.IntColumn("at"),
	},
	contents: sqltext.Columns{
		sqltext.TextColumn("request_id"), sqltext.TextColumn("resource"), sqltext.TextColumn("payer"),
		sqltext.TextColumn("request_hash"), sqltext.TextColumn("flow"), sqltext.TextColumn("fulfillment"),
	},
	decideOne:  createOneSQL,
	decideMany: createManySQL,
	fragments:  []string{"<verdict>", createVerdictSQL, "<joins>", createJoinsSQL},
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
//   - expired: At is not before its expiry
//   - [ErrInvalidAmount]: the amount is negative
//   - [ErrCurrencyMismatch]: the authorization holds another currency
//   - busy: it is single-use, and has a charge that is not released
//   - insufficient: consumed, reserved and the amount would pass its limit
//   - [ErrInvalidAmount]: it has no limit, and they would pass 2^63-1 micros
func (l *Ledger) CreateCharge(ctx context.Context, in ChargeInput) (Result, error) {
	if err := in.check(); err != nil {
		return Result{}, err
	}
	return l.runStep(ctx, l.creation(&in), l.creationLocks(&in)...)
}

// StageCreateCharge returns a CreateCharge as a part of a [core.DB.Commit],
// which any refusal aborts. A RefusedError's Charge is read after the rollback.
func (l *Ledger) StageCreateCharge(in ChargeInput) *core.Staged[Result] {
	return stage(l, func(w *engine.Write, result *Result) {
		w.LockNames(l.creationLocks(&in)...)
		l.planGuarded(w, l.creation(&in), result)
	}, in.check())
}

func (in *ChargeInput) check() error {
	return invalid(
		check.Name("ID", in.ID), check.Name("AuthorizationID", in.AuthorizationID), check.Name("RequestID", in.RequestID),
		check.Name("Resource", in.Resource), check.Name("Payer", in.Payer), check.OptionalName("RequestHash", in.RequestHash),
		check.Name("Amount.Currency", in.Amount.Currency), checkOneOf("Flow", in.Flow, flows),
		checkOneOf("Fulfillment", in.Fulfillment, fulfillmentStates), checkTime("At", in.At),
	)
}

func (l *Ledger) creation(in *ChargeInput) *step {
	s := newStep(&l.sql.create, in.ID, in.AuthorizationID, in.Amount.Currency, in.Amount.Micros, l.millis(in.At),
		in.RequestID, in.Resource, in.Payer, row.NullIfEmpty(in.RequestHash), string(in.Flow), string(in.Fulfillment))
	s.authorizationID, s.hold = in.AuthorizationID, in.Amount
	return s
}

// creationLocks includes the charge, whose ID another authorization may be about to take.
func (l *Ledger) creationLocks(in *ChargeInput) []string {
	return []string{l.lockName("authorizations", in.AuthorizationID), l.lockName("charges", in.ID)}
}
