package ledger

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
)

const (
	// locked is the authorization whose lock the write holds, where one is needed.
	chargeVerdictsSQL = `
		WHEN c.id IS NULL OR c.payment <> input.from_payment OR c.fulfillment <> input.from_fulfillment
			OR c.version <> input.if_version OR c.authorization_id <> input.locked THEN 'conflict'
		WHEN input.micros < 0 THEN 'negative'
		WHEN input.currency <> c.currency THEN 'charge_currency'
		WHEN input.micros > c.reserved_micros THEN 'above_hold'
		WHEN input.micros > c.amount_micros AND <is consumed> THEN 'above_consumed'`

	// A charge that goes from consumed back to reserved takes up its whole hold
	// again, which the authorization may since have no room or currency for.
	moveVerdictSQL = `CASE` + chargeVerdictsSQL + `
		WHEN <is consumed> AND <will be reserved> AND c.reserved_micros > 0 THEN (
			SELECT CASE
				WHEN c.currency <> <held currency> THEN 'held_currency'
				WHEN c.reserved_micros - c.amount_micros > <most> - a.consumed_micros - a.reserved_micros THEN 'overflow'
			END FROM {authorizations} AS a WHERE a.id = c.authorization_id)
	END`

	moveSQL = `
		UPDATE {charges} AS c SET
			write_token = input.token,
			reserved_change = CASE WHEN <will be reserved> THEN c.reserved_micros ELSE 0 END
				- CASE WHEN <is reserved> THEN c.reserved_micros ELSE 0 END,
			consumed_change = CASE WHEN <will be consumed> THEN <new amount> ELSE 0 END
				- CASE WHEN <is consumed> THEN c.amount_micros ELSE 0 END,
			unreleased_change = CASE WHEN input.to_payment = 'released' AND c.payment <> 'released' THEN -1 ELSE 0 END,
			version = c.version + 1,
			updated_at = input.at,
			payment = input.to_payment,
			fulfillment = input.to_fulfillment,
			pending = <new pending>,
			amount_micros = <new amount>,
			settlement_reference = coalesce(input.settlement_reference, c.settlement_reference),
			settlement_details = coalesce(input.settlement_details, c.settlement_details),
			refund_reference = coalesce(input.refund_reference, c.refund_reference),
			result_ref = coalesce(input.result_ref, c.result_ref)
		FROM (<inputs>) AS input
		WHERE c.id = input.id`
	moveOneSQL = moveSQL + ` AND <verdict> IS NULL`
	// Such a move never shares a list. Its subquery would make PostgreSQL scan the charges.
	moveManySQL = moveSQL + ` AND CASE` + chargeVerdictsSQL + ` END IS NULL`

	replaceDataIfMovedSQL = `
		UPDATE {authorizations} SET data = ?
		WHERE id = (SELECT authorization_id FROM {charges} WHERE id = ? AND write_token = CAST(? AS BIGINT))`
)

// In a transition's input, NULL keeps the charge's value or skips a comparison, and an empty pending clears it.
var moveTemplate = stepTemplate{
	conditions: sqltext.Columns{
		sqltext.TextColumn("locked"), sqltext.TextColumn("from_payment"), sqltext.TextColumn("from_fulfillment"), sqltext.IntColumn("if_version"),
		sqltext.TextColumn("to_payment"), sqltext.TextColumn("pending"), sqltext.TextColumn("currency"), sqltext.IntColumn("micros"),
	},
	contents: sqltext.Columns{
		sqltext.TextColumn("to_fulfillment"), sqltext.IntColumn("at"), sqltext.TextColumn("settlement_reference"),
		sqltext.TextColumn("settlement_details"), sqltext.TextColumn("refund_reference"), sqltext.TextColumn("result_ref"),
	},
	decideOne:  moveOneSQL,
	decideMany: moveManySQL,
	fragments: []string{
		"<verdict>", moveVerdictSQL,
		"<joins>", "LEFT JOIN {charges} AS c ON c.id = input.id",
		"<will be reserved>", countsSQL(reserved, "input.to_payment", "<new pending>"),
		"<will be consumed>", countsSQL(consumed, "input.to_payment", "<new pending>"),
		"<new pending>", "nullif(coalesce(input.pending, c.pending), '')",
		"<new amount>", "coalesce(input.micros, c.amount_micros)",
	},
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
//   - [ErrInvalidAmount]: the patched amount is negative
//   - [ErrCurrencyMismatch]: it is not in the charge's currency
//   - [ErrInvalidAmount]: it is above the hold, or above the current amount once that is consumed
//
// A move from consumed back to reserved also fails if the authorization has
// since taken up another currency, or if its totals would pass 2^63-1 micros.
func (l *Ledger) TransitionCharge(ctx context.Context, in Transition) (Result, error) {
	m, err := l.newMove(in)
	if err != nil {
		return Result{}, err
	}
	if !l.needsLocks() {
		return l.runStep(ctx, m.step(l, ""))
	}
	locked, err := l.link(ctx, in.ChargeID)
	if err != nil {
		return Result{}, err
	}
	for locked != "" {
		result, err := l.runStep(ctx, m.step(l, locked), l.lockName("authorizations", locked))
		refused, ok := errors.AsType[*RefusedError](err)
		if !ok || refused.Charge == nil || refused.Charge.AuthorizationID == locked {
			return result, err
		}
		// The remembered charge was deleted by hand, and its ID used again.
		locked = refused.Charge.AuthorizationID
	}
	return Result{}, &RefusedError{Status: StatusConflict}
}

// StageTransitionCharge returns a TransitionCharge as a part of a [core.DB.Commit],
// which any refusal aborts. It may move a charge that an earlier part creates.
// The input is copied at once. A RefusedError's Charge is read after the rollback.
func (l *Ledger) StageTransitionCharge(in Transition) *core.Staged[Result] {
	m, inputErr := l.newMove(in)
	return (*core.Staged[Result])(engine.Stage(l.engine, func(_ *engine.Engine, result *Result) (engine.Part, error) {
		if !l.needsLocks() {
			return engine.Part{Plan: func(w *engine.Write) { l.planGuarded(w, m.step(l, ""), result) }}, inputErr
		}
		var locked string
		return engine.Part{
			Resolve: func(ctx context.Context) (err error) {
				locked, err = l.link(ctx, in.ChargeID)
				return err
			},
			Plan: func(w *engine.Write) {
				switch {
				case w.Locks(l.lockName("charges", in.ChargeID)):
					// An earlier part creates the charge, and holds its authorization's lock.
					l.planGuarded(w, m.step(l, ""), result)
				case locked == "":
					l.planGuarded(w, m.step(l, noAuthorization), result)
				default:
					w.LockNames(l.lockName("authorizations", locked))
					l.planGuarded(w, m.step(l, locked), result)
				}
			},
		}, inputErr
	}))
}

// noAuthorization is longer than any ID, so no charge moves under it.
var noAuthorization = strings.Repeat("-", check.MaxNameBytes+1)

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
		if m.pending = string(*in.Pending); *in.Pending != "" {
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
		m.newData, errs = data, append(errs, err)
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
	if n := utf8.RuneCountInString(ref); n > maxResultRef {
		return fmt.Errorf("ResultRef has %d characters; the limit is %d", n, maxResultRef)
	}
	return nil
}

func (m *move) step(l *Ledger, locked string) *step {
	s := newStep(&l.sql.move, m.ChargeID,
		row.NullIfEmpty(locked), string(m.From.Payment), string(m.From.Fulfillment), m.ifVersion,
		string(m.To.Payment), m.pending, m.currency, m.micros,
		string(m.To.Fulfillment), l.millis(m.At), m.reference, m.details, row.NullIfEmpty(m.RefundReference), row.NullIfEmpty(m.ResultRef))
	// Other moves neither read their authorization nor change more than its totals, so their order makes no difference.
	s.alone, s.newData = m.newData != "" || mayHoldAgain(m.From.Payment, m.To.Payment), m.newData
	s.locked = locked
	return s
}
