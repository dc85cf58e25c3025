package ledger

import (
	"context"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/row"
)

// Whether a charge c will count as reserved, or as consumed, after the transition in input.
var (
	willBeReservedSQL = countsSQL(reserved, "input.to_payment", "coalesce(input.pending, c.pending)")
	willBeConsumedSQL = countsSQL(consumed, "input.to_payment", "coalesce(input.pending, c.pending)")
)

// moveFactsSQL is what a transition is judged by besides its charge, as more columns of input.
const moveFactsSQL = `
			{if terms}
				(SELECT count(CASE WHEN r.state = 'pending' THEN 1 END) FROM {ledger_refunds} AS r WHERE r.charge_id = input.id) AS pending_refunds,
				CASE WHEN input.micros IS NOT NULL THEN
					(SELECT count(r.charge_version) FROM {ledger_refunds} AS r WHERE r.charge_id = input.id)
				END AS succeeded_refunds
			{else}{if migrated}
				(SELECT 1 FROM {ledger_terms} AS t WHERE t.authorization_id =
					coalesce(input.locked, (SELECT c.authorization_id FROM {charges} AS c WHERE c.id = input.id))) AS has_terms
			{else}
				(SELECT 1 FROM {ledger_format} WHERE version > 1) AS has_terms
			{end}{end}`

// moveConditionsSQL is the part of input that a verdict needs.
const moveConditionsSQL = `(
		SELECT input.*,` + moveFactsSQL + `
		FROM :input(id TEXT, locked TEXT, from_payment TEXT, from_fulfillment TEXT, if_version BIGINT,
			to_payment TEXT, pending TEXT, currency TEXT, micros BIGINT) AS input
	) AS input`

// moveVerdictSQL is why the transition in input may not move charge c, or NULL.
// In input, NULL keeps the charge's value or skips a comparison.
var moveVerdictSQL = `CASE
			WHEN c.id IS NULL THEN 'conflict'
			WHEN c.authorization_id <> input.locked THEN 'wrong_lock'
			WHEN c.payment <> input.from_payment OR c.fulfillment <> input.from_fulfillment OR c.version <> input.if_version THEN 'conflict'
			{if terms} WHEN input.pending_refunds > 0 AND c.payment = 'settled'
				AND (input.to_payment <> 'settled' OR input.micros IS NOT NULL) THEN 'refunding'
			{else} WHEN input.has_terms = 1 THEN 'has_terms'
			{end}
			WHEN input.micros < 0 THEN 'negative'
			WHEN input.currency <> c.currency THEN 'charge_currency'
			WHEN input.micros > c.reserved_micros THEN 'above_hold'
			WHEN input.micros > c.amount_micros AND ` + isConsumedSQL + ` THEN 'above_consumed'
			{if terms} WHEN input.micros > c.amount_micros AND input.succeeded_refunds > 0 THEN 'above_consumed' {end}
			{if holds_again}
				-- The charge takes up its whole hold again, and others may since have used the room or changed the currency.
				WHEN ` + isConsumedSQL + ` AND ` + willBeReservedSQL + ` AND c.reserved_micros > 0 THEN (
					SELECT CASE
						WHEN c.currency <> a.reserved_currency AND (a.reserved_micros > 0 OR a.consumed_micros > 0) THEN 'held_currency'
						WHEN c.reserved_micros - c.amount_micros > 9223372036854775807 - a.consumed_micros - a.reserved_micros THEN 'overflow'
					END FROM {authorizations} AS a WHERE a.id = c.authorization_id)
			{end}
		END`

var moveSQL = catalog.Add("move charges", `
	UPDATE {charges} AS c SET
		write_token = CAST(:token AS BIGINT),
		reserved_change = CASE WHEN `+willBeReservedSQL+` THEN c.reserved_micros ELSE 0 END
			- CASE WHEN `+isReservedSQL+` THEN c.reserved_micros ELSE 0 END,
		consumed_change = CASE WHEN `+willBeConsumedSQL+` THEN coalesce(input.micros, c.amount_micros) ELSE 0 END
			- CASE WHEN `+isConsumedSQL+` THEN c.amount_micros ELSE 0 END,
		unreleased_change = CASE WHEN input.to_payment = 'released' AND c.payment <> 'released' THEN -1 ELSE 0 END,
		version = c.version + 1,
		updated_at = input.at,
		payment = input.to_payment,
		fulfillment = input.to_fulfillment,
		pending = nullif(coalesce(input.pending, c.pending), ''),
		amount_micros = coalesce(input.micros, c.amount_micros),
		settlement_reference = coalesce(input.settlement_reference, c.settlement_reference),
		settlement_details = coalesce(input.settlement_details, c.settlement_details),
		refund_reference = coalesce(input.refund_reference, c.refund_reference),
		result_ref = coalesce(input.result_ref, c.result_ref)
	FROM (
		SELECT input.*,`+moveFactsSQL+`
		FROM :input(id TEXT, locked TEXT, from_payment TEXT, from_fulfillment TEXT, if_version BIGINT,
			to_payment TEXT, pending TEXT, currency TEXT, micros BIGINT, to_fulfillment TEXT, at BIGINT,
			settlement_reference TEXT, settlement_details TEXT, refund_reference TEXT, result_ref TEXT) AS input
		`+fenceSQL+`
	) AS input
	WHERE c.id = input.id AND `+moveVerdictSQL+` IS NULL`)

var moveReportSQL = catalog.Add("report moved charges", `
	SELECT input.id AS input_id,
		CASE WHEN c.write_token = CAST(:token AS BIGINT) THEN 'written' ELSE coalesce(`+moveVerdictSQL+`, 'passed_over') END AS verdict,
		`+reportColumns+`,
		`+chargeColumns+`
	FROM `+moveConditionsSQL+`
	LEFT JOIN {charges} AS c ON c.id = input.id`)

var moveGuardSQL = catalog.Add("guard a transition", `
	SELECT coalesce(`+moveVerdictSQL+`, 'passed_over')
	FROM `+moveConditionsSQL+`
	LEFT JOIN {charges} AS c ON c.id = input.id
	WHERE coalesce(c.write_token, 0) <> CAST(:token AS BIGINT)`)

var replaceDataIfMovedSQL = catalog.Add("replace data if the charge moved", `
	UPDATE {authorizations} SET data = :data
	WHERE id = (SELECT c.authorization_id FROM `+stampedSQL+`)`)

var transitions = &stepKind{
	columns: []string{
		"id", "token", "locked", "from_payment", "from_fulfillment", "if_version", "to_payment", "pending", "currency", "micros",
		"to_fulfillment", "at", "settlement_reference", "settlement_details", "refund_reference", "result_ref",
	},
	decide: moveSQL,
	report: moveReportSQL,
	guard:  moveGuardSQL,
}

// maxResultRef is in characters.
const maxResultRef = 1024

// Transition is a move of one charge, with a patch. Zero-valued patch fields
// leave the charge's own as they are.
type Transition struct {
	ChargeID  string
	From, To  State
	IfVersion int64     // 0: compare the two axes only, though a charge can leave a state and come back to it
	At        time.Time // zero: now

	Amount                     *Money
	Pending                    *Operation // a pointer to "" clears it; it never clears by itself
	Settlement                 *Settlement
	RefundReference, ResultRef string

	// AuthorizationData, unless nil, replaces the data of the charge's authorization if the charge moves.
	AuthorizationData any
}

// TransitionCharge moves a charge, appends to its history and updates its
// authorization's totals. Expiry and limit are not checked again. Otherwise it
// writes nothing, and the first of these that applies is the error:
//
//   - [ErrInvalidTransition]: the state machine has no such move
//   - conflict, as a [*RefusedError]: the charge is unknown, or not at From and IfVersion
//   - busy: a partial refund is pending, and the move leaves settled or patches the amount
//   - [ErrInvalidAmount]: the patched amount is negative
//   - [ErrCurrencyMismatch]: it is not in the charge's currency
//   - [ErrInvalidAmount]: it is above the hold, or above the current amount once that is consumed
//
// A move from consumed back to reserved also fails if the authorization has
// since taken up another currency, or if its totals would pass 2^63-1 micros.
func (l *Ledger) TransitionCharge(ctx context.Context, in Transition) (_ Result, err error) {
	ctx, observed := l.observe(ctx, "ledger.TransitionCharge")
	defer observed.End(&err)

	return l.transitionCharge(in).run(ctx, l)
}

// StageTransitionCharge returns a TransitionCharge as a part of a [core.DB.Commit],
// which any refusal aborts. It may move a charge that an earlier part creates.
// The input is copied at once. A RefusedError's Charge is read after the rollback.
func (l *Ledger) StageTransitionCharge(in Transition) *core.Staged[Result] {
	return l.transitionCharge(in).stage(l)
}

func (l *Ledger) transitionCharge(in Transition) write[Result] {
	m, err := l.newMove(in)
	return write[Result]{invalid: err, needs: needs{chargeID: in.ChargeID}, plan: func(a *attempt, result *Result) {
		locked := a.lockAuthorizationOf(m.ChargeID)
		s := m.step(locked, l.millis(m.At))
		s.authorizationID = a.authorizationID
		s.add(a, result)
	}}
}

// move is a valid Transition, with what its pointers held as values to bind.
type move struct {
	Transition
	ifVersion, pending, currency, micros, reference, details any
	newData                                                  string
}

func (l *Ledger) newMove(in Transition) (*move, error) {
	m := &move{Transition: in}
	errs := []error{
		check.Name("ChargeID", in.ChargeID), check.NotNegative("IfVersion", in.IfVersion), checkTime("At", in.At),
		check.OptionalName("RefundReference", in.RefundReference), checkResultRef(in.ResultRef),
	}
	if in.IfVersion != 0 {
		m.ifVersion = in.IfVersion
	}
	if in.Pending != nil {
		m.pending = string(*in.Pending)
		if *in.Pending != "" {
			errs = append(errs, checkOneOf("Pending", *in.Pending, operations))
		}
	}
	if in.Amount != nil {
		m.currency, m.micros = in.Amount.Currency, in.Amount.Micros
		errs = append(errs, check.Name("Amount.Currency", in.Amount.Currency))
	}
	if in.Settlement != nil {
		details, err := l.encodeJSON("Settlement.Details", in.Settlement.Details)
		m.reference, m.details = in.Settlement.Reference, details
		errs = append(errs, check.Name("Settlement.Reference", in.Settlement.Reference), err)
	}
	if in.AuthorizationData != nil {
		data, err := l.encodeJSON("AuthorizationData", in.AuthorizationData)
		m.newData = data
		errs = append(errs, err)
	}
	if err := invalid(errs...); err != nil {
		return nil, err
	}
	return m, checkMove(in.From, in.To)
}

func checkResultRef(ref string) error {
	if err := check.Text("ResultRef", ref, maxResultRef*utf8.UTFMax); err != nil {
		return err
	}
	n := utf8.RuneCountInString(ref)
	if n > maxResultRef {
		return fmt.Errorf("ResultRef has %d characters; the limit is %d", n, maxResultRef)
	}
	return nil
}

func (m *move) step(locked any, at int64) *step {
	eventType := "charge.updated"
	if m.To.Payment != m.From.Payment {
		eventType = "charge." + string(m.To.Payment)
	}
	return &step{
		kind: transitions, chargeID: m.ChargeID, eventType: eventType, newData: m.newData,
		holdsAgain: mayHoldAgain(m.From.Payment, m.To.Payment), sameShare: isAlwaysReserved(m.From.Payment) && isAlwaysReserved(m.To.Payment),
		values: []any{
			m.ChargeID, nil, locked, string(m.From.Payment), string(m.From.Fulfillment), m.ifVersion,
			string(m.To.Payment), m.pending, m.currency, m.micros, string(m.To.Fulfillment), at,
			m.reference, m.details, row.NullIfEmpty(m.RefundReference), row.NullIfEmpty(m.ResultRef),
		},
	}
}
