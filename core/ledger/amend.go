package ledger

import (
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// amendment is a kind of write that format 1 does not have: a grant, a
// revocation, a partial refund or a raised hold.
//
// Each is judged by a query for one row: its authorization_id, and a verdict that
// is NULL if it may go ahead. If so, the authorization's terms are created if need
// be, and stamped with a token. The write's own statements act only on that stamp.
// All that the query reads is under the write's locks, so both uses of it agree.
type amendment struct{ judge, stamp *sqltext.Template }

func newAmendment(name, query string) amendment {
	return amendment{
		// In a Commit, a repeat is no reason to abort.
		judge: catalog.Add(name+": judge", `
	SELECT {if staged} nullif(verdict, 'repeated') {else} verdict {end} AS verdict FROM (`+query+`
	) AS judged`),
		stamp: catalog.Add(name+": stamp", `
	INSERT INTO {ledger_terms} (authorization_id, write_token)
	SELECT authorization_id, CAST(:token AS BIGINT) FROM (`+query+` `+fenceSQL+`
	) AS judged
	WHERE verdict IS NULL
	ON CONFLICT (authorization_id) DO UPDATE SET write_token = excluded.write_token
	RETURNING authorization_id`),
	}
}

// amendedSQL selects the ID of the authorization if the amendment goes ahead, and otherwise nothing.
const amendedSQL = `
		SELECT authorization_id FROM {ledger_terms}
		WHERE write_token = CAST(:token AS BIGINT)
			AND authorization_id = {if charge} (SELECT authorization_id FROM {charges} WHERE id = :charge) {else} :authorization {end}`

// Changing the authorization's row also stops a caller's transaction with an
// older snapshot from charging it as if nothing had happened: PostgreSQL fails that one.
var touchAuthorizationSQL = catalog.Add("touch an amended authorization", `
	UPDATE {authorizations} SET updated_at = CAST(:at AS BIGINT)
	WHERE id = (`+amendedSQL+`)`)

// Code that knows only format 1 would ignore the amendment, so it must not open the ledger again.
var raiseFormatSQL = catalog.Add("raise the format", `
	UPDATE {ledger_format} SET version = 2
	WHERE id = 1 AND version < 2 AND EXISTS (`+amendedSQL+`)`)

// amended is what the decoders of an amendment share.
type amended struct {
	changed bool   // it went ahead
	verdict string // why it did not; "" in a Commit, where that can only be a repeat
}

// begin adds the statements that every amendment starts with, and the token to
// args. They hold the time "at", and the "authorization" or else the "charge".
func (kind amendment) begin(a *attempt, about subject, args sqltext.Args) *amended {
	l := a.ledger
	token := newToken()
	args["token"] = token
	if about.chargeID != "" {
		args["input"] = stampOf(about.chargeID, token)
	}
	args["staged"] = a.staged
	if !l.hints.termsInUse.Load() {
		// The format's row may still have to be raised, and another transaction may be doing so.
		a.MayBlock()
	}
	outcome := &amended{}
	if a.staged {
		a.guard(l.bind(kind.judge, args), about)
	} else {
		a.Add(func(results []driver.Rows) error {
			r := row.Only(results[0].Values)
			outcome.verdict = r.OptionalText()
			return r.Err()
		}, l.bind(kind.judge, args))
	}
	a.Add(func(results []driver.Rows) error {
		ids, err := row.All(results[0].Values, (*row.Reader).Text)
		for _, id := range ids {
			outcome.changed = true
			l.hints.noteTerms(id, true)
		}
		return err
	}, l.bind(kind.stamp, args), l.bind(touchAuthorizationSQL, args), l.bind(raiseFormatSQL, args))

	// A later part of the same Commit may charge the authorization, and had better expect terms.
	if a.staged && about.authorizationID != "" {
		l.hints.noteTerms(about.authorizationID, true)
	}
	return outcome
}

// refused sets the attempt's refusal if the amendment met one, and reports whether it did.
func (outcome *amended) refused(a *attempt, about subject, stored *Charge) bool {
	if outcome.verdict == "" || outcome.verdict == verdictRepeated {
		return false
	}
	verdict := outcome.verdict
	if stored != nil && a.ledger.needsLocks() && stored.AuthorizationID != a.authorizationID {
		// The charge was created after it had been judged missing.
		verdict = verdictWrongLock
	}
	a.refusal = a.ledger.refuse(verdict, about, stored)
	return true
}

// chargeArgs starts the arguments of an amendment to a charge, and locks its authorization. They serve for its effects too.
func (a *attempt) chargeArgs(chargeID string, at int64) sqltext.Args {
	return sqltext.Args{
		"charge": chargeID, "id": chargeID, "locked": a.lockAuthorizationOf(chargeID), "at": at, "terms": true,
	}
}

// readOptionalCharge reads the rows of getChargeSQL.
func readOptionalCharge(rows driver.Rows) (*Charge, error) {
	charges, err := row.All(rows.Values, readCharge)
	if len(charges) == 0 {
		return nil, err
	}
	return &charges[0], nil
}
