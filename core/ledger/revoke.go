package ledger

import (
	"context"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

var revoking = newAmendment("revoke", `
		SELECT a.id AS authorization_id, CASE
			WHEN a.id IS NULL THEN 'not_found'
			WHEN t.revoked_at IS NOT NULL THEN 'repeated'
		END AS verdict
		FROM (SELECT CAST(:authorization AS TEXT) AS authorization_id) AS input
		LEFT JOIN {authorizations} AS a ON a.id = input.authorization_id
		LEFT JOIN {ledger_terms} AS t ON t.authorization_id = input.authorization_id`)

var revokeSQL = catalog.Add("revoke: mark the terms", `
	UPDATE {ledger_terms} SET revoked_at = CAST(:at AS BIGINT)
	WHERE authorization_id = :authorization AND write_token = CAST(:token AS BIGINT)`)

var revokedAtSQL = catalog.Add("revoked at", `
	SELECT {if terms} (SELECT t.revoked_at FROM {ledger_terms} AS t WHERE t.authorization_id = a.id) {else} NULL {end} AS revoked_at
	FROM {authorizations} AS a WHERE a.id = :id`)

// Revoke ends an authorization for good. New charges, grants and raised holds are
// refused as revoked, whatever their At. Charges in flight finish, and paid ones
// can be refunded. Revoking it again changes nothing; an unknown ID is [ErrNotFound].
//
// The first revocation raises the ledger to format 2.
func (l *Ledger) Revoke(ctx context.Context, authorizationID string) (err error) {
	ctx, observed := l.observe(ctx, "ledger.Revoke")
	defer observed.End(&err)

	_, err = l.revoke(authorizationID).run(ctx, l)
	return err
}

// StageRevoke returns a Revoke as a part of a [core.DB.Commit].
func (l *Ledger) StageRevoke(authorizationID string) *core.Staged[struct{}] {
	return l.revoke(authorizationID).stage(l)
}

func (l *Ledger) revoke(id string) write[struct{}] {
	inputErr := invalid(check.Name("the authorization ID", id))
	return write[struct{}]{invalid: inputErr, needs: needs{feature: "a revocation"}, plan: func(a *attempt, _ *struct{}) {
		about := subject{kind: "authorization", id: id, authorizationID: id}
		args := sqltext.Args{"authorization": id, "at": l.Now().UnixMilli()}
		a.lock("authorizations", id)
		outcome := revoking.begin(a, about, args)
		a.Add(func([]driver.Rows) error {
			outcome.refused(a, about, nil)
			return nil
		}, l.bind(revokeSQL, args))
		a.emitForAuthorization(id, "authorization.revoked", Change{}, args)
	}}
}

// RevokedAt returns when an authorization was revoked, the zero time if it was not, or [ErrNotFound].
func (l *Ledger) RevokedAt(ctx context.Context, authorizationID string) (_ time.Time, err error) {
	ctx, observed := l.observe(ctx, "ledger.RevokedAt")
	defer observed.End(&err)

	migrated, err := l.findFormat2Tables(ctx)
	if err != nil {
		return time.Time{}, err
	}
	return getByID(ctx, l, "authorization", readOptionalTime, revokedAtSQL, authorizationID, sqltext.Args{"terms": migrated})
}
