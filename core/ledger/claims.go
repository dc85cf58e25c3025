package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

var claimSQL = catalog.Add("claim", `
	INSERT INTO {claims} (scope, key, expires_at) VALUES (:scope, :key, CAST(:expires_at AS BIGINT))
	ON CONFLICT (scope, key) DO UPDATE SET expires_at = excluded.expires_at WHERE {claims}.expires_at <= CAST(:now AS BIGINT)
	RETURNING 1 AS claimed`)

var claimGuardSQL = catalog.Add("guard a claim", `
	SELECT 'exists' FROM {claims} WHERE scope = :scope AND key = :key AND expires_at > CAST(:now AS BIGINT)`)

const expiredClaimsSQL = `SELECT scope, key FROM {claims} WHERE expires_at <= CAST(:now AS BIGINT) ORDER BY expires_at LIMIT CAST(:limit AS BIGINT)`

var findExpiredClaimsSQL = catalog.Add("find expired claims", expiredClaimsSQL).Only("Locks")

// A claim that was found expired may have been taken again before its lock was, so the expiry is checked once more.
var purgeClaimsSQL = catalog.Add("purge claims", `
	DELETE FROM {claims}
	WHERE (scope, key) IN {if Locks} :claims(scope TEXT, key TEXT) {else} (`+expiredClaimsSQL+`) {end}
		-- "+ 0" keeps the planner on the primary key.
		AND expires_at + 0 <= CAST(:now AS BIGINT)
	RETURNING 1 AS purged`)

// maxPurgeLocks bounds a step where each claim takes a lock from a table that all sessions share.
const maxPurgeLocks = 200

// Claim takes a key, such as a nonce, until expiresAt. It succeeds if the key is
// new in its scope, or its last claim has expired by the ledger's clock; of
// concurrent callers, one wins. A claim that fails does not extend the one in force.
func (l *Ledger) Claim(ctx context.Context, scope, key string, expiresAt time.Time) (claimed bool, err error) {
	ctx, observed := l.observe(ctx, "ledger.Claim")
	defer observed.End(&err)

	return write[bool]{invalid: checkClaim(scope, key, expiresAt), eventless: true, plan: func(a *attempt, claimed *bool) {
		a.lock("claims", scope, key)
		a.Add(func(results []driver.Rows) error {
			*claimed = len(results[0].Values) > 0
			return nil
		}, l.bind(claimSQL, l.claimArgs(scope, key, expiresAt)))
	}}.run(ctx, l)
}

// StageClaim returns a Claim as a part of a [core.DB.Commit]. If the key is
// taken, the commit fails with a [*RefusedError] whose status is exists.
func (l *Ledger) StageClaim(scope, key string, expiresAt time.Time) *core.Staged[struct{}] {
	return write[struct{}]{invalid: checkClaim(scope, key, expiresAt), eventless: true, plan: func(a *attempt, _ *struct{}) {
		args := l.claimArgs(scope, key, expiresAt)
		a.lock("claims", scope, key)
		a.guard(l.bind(claimGuardSQL, args), subject{kind: "claim", id: key})
		a.Add(nil, l.bind(claimSQL, args))
	}}.stage(l)
}

func (l *Ledger) claimArgs(scope, key string, expiresAt time.Time) sqltext.Args {
	return sqltext.Args{"scope": scope, "key": key, "expires_at": expiresAt.UnixMilli(), "now": l.Now().UnixMilli()}
}

func checkClaim(scope, key string, expiresAt time.Time) error {
	if expiresAt.IsZero() {
		return invalid(errors.New("expiresAt is the zero time"))
	}
	return invalid(check.Name("scope", scope), check.Name("key", key), checkTime("expiresAt", expiresAt))
}

// PurgeClaims deletes the claims that have expired by the ledger's clock. It
// works in steps, and returns how many it is known to have deleted, also with an error.
func (l *Ledger) PurgeClaims(ctx context.Context) (purged int64, err error) {
	ctx, observed := l.observe(ctx, "ledger.PurgeClaims")
	defer observed.End(&err)

	now := l.Now().UnixMilli()
	for {
		n, more, err := l.purgeStep(ctx, now)
		purged += n
		if err != nil || !more {
			return purged, err
		}
	}
}

func (l *Ledger) purgeStep(ctx context.Context, now int64) (purged int64, more bool, err error) {
	limit := int64(l.engine.Dialect().StepRows)
	args := sqltext.Args{"now": now, "limit": limit}
	var locks []string
	if l.needsLocks() {
		// Deleting rows without their names' locks could deadlock with a group of claims.
		claims := sqltext.NewList("scope", "key")
		args["claims"] = claims
		args["limit"] = min(limit, maxPurgeLocks)
		locks, err = selectAll(ctx, l, func(r *row.Reader) string {
			scope, key := r.Text(), r.Text()
			claims.Add(scope, key)
			return l.lockName("claims", scope, key)
		}, findExpiredClaimsSQL, args)
		if len(locks) == 0 {
			return 0, false, err
		}
	}
	purged, err = write[int64]{eventless: true, plan: func(a *attempt, purged *int64) {
		a.LockNames(locks...)
		a.Add(func(results []driver.Rows) error {
			*purged = int64(len(results[0].Values))
			return nil
		}, l.bind(purgeClaimsSQL, args))
	}}.run(ctx, l)
	return purged, len(locks) > 0 || purged == limit, err
}
