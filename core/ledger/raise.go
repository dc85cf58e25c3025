package ledger

import (
	"context"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/driver"
)

var raising = newAmendment("raise a hold", `
		SELECT c.authorization_id, CASE
			WHEN c.id IS NULL THEN 'conflict'
			WHEN c.authorization_id <> :locked THEN 'wrong_lock'
			WHEN c.payment <> 'reserved' OR c.version <> nullif(CAST(:if_version AS BIGINT), 0) THEN 'conflict'
			WHEN c.currency <> :currency THEN 'charge_currency'
			WHEN input.micros < c.reserved_micros THEN 'below_hold'
			WHEN input.micros = c.reserved_micros THEN 'repeated'
			WHEN t.revoked_at IS NOT NULL THEN 'revoked'
			WHEN input.at >= a.expires_at THEN 'expired'
			WHEN c.currency <> a.reserved_currency AND (a.reserved_micros > 0 OR a.consumed_micros > 0) THEN 'held_currency'
			WHEN input.micros - c.reserved_micros > 9223372036854775807 - a.consumed_micros - a.reserved_micros
				THEN CASE WHEN a.limit_micros IS NULL THEN 'overflow' ELSE 'insufficient' END
			WHEN input.micros - c.reserved_micros > `+roomSQL+` THEN 'insufficient'
		END AS verdict
		FROM (SELECT CAST(:micros AS BIGINT) AS micros, CAST(:at AS BIGINT) AS at) AS input
		LEFT JOIN {charges} AS c ON c.id = :charge
		LEFT JOIN {authorizations} AS a ON a.id = c.authorization_id
		LEFT JOIN {ledger_terms} AS t ON t.authorization_id = c.authorization_id`)

var raiseHoldSQL = catalog.Add("raise a hold: update the charge", `
	UPDATE {charges} SET
		write_token = CAST(:token AS BIGINT),
		reserved_change = CAST(:micros AS BIGINT) - reserved_micros,
		consumed_change = 0,
		unreleased_change = 0,
		version = version + 1,
		updated_at = CAST(:at AS BIGINT),
		reserved_micros = CAST(:micros AS BIGINT),
		amount_micros = CAST(:micros AS BIGINT)
	WHERE id = :charge AND EXISTS (`+amendedSQL+`)`)

var getChargesAuthorizationSQL = catalog.Add("get a charge's authorization", `
	SELECT `+authorizationColumns+`
	FROM {authorizations} WHERE id = (SELECT authorization_id FROM {charges} WHERE id = :charge)`)

// RaiseInput is a larger hold for a charge.
type RaiseInput struct {
	ChargeID  string
	IfVersion int64     // 0: any
	To        Money     // the whole new hold
	At        time.Time // zero: now
}

// RaiseHold sets the hold and the amount of a charge whose payment is reserved,
// as a new version of it. The difference is drawn as a new charge would be.
// Asking for the hold that it has changes nothing. Otherwise the first of these
// that applies is the error, each status as a [*RefusedError]:
//
//   - conflict: the charge is unknown, not reserved, or not at IfVersion
//   - [ErrCurrencyMismatch]: To is not in the charge's currency
//   - [ErrInvalidAmount]: To is below the hold
//   - what [Ledger.CreateCharge] would say of the difference, from revoked on, except busy
//
// The first raised hold raises the ledger to format 2.
func (l *Ledger) RaiseHold(ctx context.Context, in RaiseInput) (_ Result, err error) {
	ctx, observed := l.observe(ctx, "ledger.RaiseHold")
	defer observed.End(&err)

	return l.raiseHold(in).run(ctx, l)
}

// StageRaiseHold returns a RaiseHold as a part of a [core.DB.Commit], which any refusal aborts.
func (l *Ledger) StageRaiseHold(in RaiseInput) *core.Staged[Result] { return l.raiseHold(in).stage(l) }

func (l *Ledger) raiseHold(in RaiseInput) write[Result] {
	inputErr := invalid(
		check.Name("ChargeID", in.ChargeID), check.NotNegative("IfVersion", in.IfVersion),
		check.Name("To.Currency", in.To.Currency), checkTime("At", in.At),
	)
	return write[Result]{invalid: inputErr, needs: needs{chargeID: in.ChargeID, feature: "a raised hold"}, plan: func(a *attempt, result *Result) {
		about := subject{kind: "charge", id: in.ChargeID, chargeID: in.ChargeID, authorizationID: a.authorizationID}
		args := a.chargeArgs(in.ChargeID, l.millis(in.At))
		args["if_version"] = in.IfVersion
		args["currency"], args["micros"] = in.To.Currency, in.To.Micros
		args["drawing"] = true
		outcome := raising.begin(a, about, args)
		a.Add(nil, l.bind(raiseHoldSQL, args))
		a.Add(nil, l.effects(args)...)
		if l.log != nil {
			l.emitForCharges(a.Write, args["token"], chargeChange{in.ChargeID, "charge.raised", a.Write})
		}
		a.Add(func(results []driver.Rows) error {
			charge, err := readOptionalCharge(results[0])
			if err != nil || outcome.refused(a, about, charge) {
				return err
			}
			// Without a charge there is no row here either, and that is the error.
			r := row.Only(results[1].Values)
			authorization := readAuthorization(&r)
			if r.Err() == nil {
				*result = Result{Charge: *charge, Authorization: authorization}
			}
			return r.Err()
		}, l.bind(getChargeSQL, args), l.bind(getChargesAuthorizationSQL, args))
	}}
}
