package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

const (
	claimSQL = `
		INSERT INTO {claims} (scope, key, expires_at) VALUES (?, ?, CAST(? AS BIGINT))
		ON CONFLICT (scope, key) DO UPDATE SET expires_at = excluded.expires_at WHERE {claims}.expires_at <= CAST(? AS BIGINT)
		RETURNING 1 AS claimed`
	claimHeldSQL = `SELECT 'exists' FROM {claims} WHERE scope = ? AND key = ? AND expires_at > CAST(? AS BIGINT)`

	expiredClaimsSQL = `SELECT scope, key FROM {claims} WHERE expires_at <= CAST(? AS BIGINT) ORDER BY expires_at LIMIT CAST(? AS BIGINT)`
	// "+ 0" keeps the planner on the primary key.
	purgeListedSQL = `DELETE FROM {claims} WHERE (scope, key) IN (<claims>) AND expires_at + 0 <= CAST(? AS BIGINT) RETURNING 1 AS purged`

	// maxPurgeLocks bounds a step where each claim takes a lock from a table that all sessions share.
	maxPurgeLocks = 200
)

var claimColumns = sqltext.Columns{sqltext.TextColumn("scope"), sqltext.TextColumn("key")}

// Claim takes a key, such as a nonce, until expiresAt. It succeeds if the key is
// new in its scope, or its last claim has expired by the ledger's clock; of
// concurrent callers, one wins. A claim that fails does not extend the one in force.
func (l *Ledger) Claim(ctx context.Context, scope, key string, expiresAt time.Time) (claimed bool, err error) {
	return run(ctx, l, func(w *engine.Write, claimed *bool) {
		w.LockNames(l.lockName("claims", scope, key))
		w.Add(func(results []driver.Rows) error {
			*claimed = len(results[0].Values) > 0
			return nil
		}, engine.Statement(l.sql.claim, scope, key, expiresAt.UnixMilli(), l.Now().UnixMilli()))
	}, checkClaim(scope, key, expiresAt))
}

// StageClaim returns a Claim as a part of a [core.DB.Commit]. If the key is
// taken, the commit fails with a [*RefusedError] whose status is exists.
func (l *Ledger) StageClaim(scope, key string, expiresAt time.Time) *core.Staged[struct{}] {
	return stage(l, func(w *engine.Write, _ *struct{}) {
		now := l.Now().UnixMilli()
		w.LockNames(l.lockName("claims", scope, key))
		w.Guard(engine.Statement(l.sql.claimHeld, scope, key, now), func(context.Context, string) error { return &RefusedError{Status: StatusExists} })
		w.Add(nil, engine.Statement(l.sql.claim, scope, key, expiresAt.UnixMilli(), now))
	}, checkClaim(scope, key, expiresAt))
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
	now := l.Now().UnixMilli()
	for more := true; more && err == nil; {
		var n int64
		n, more, err = l.purgeStep(ctx, now)
		purged += n
	}
	return purged, err
}

func (l *Ledger) purgeStep(ctx context.Context, now int64) (purged int64, more bool, err error) {
	limit := int64(l.engine.Dialect().StepRows)
	if !l.needsLocks() {
		purged, err = l.purge(ctx, nil, engine.Statement(l.sql.purgeOldest, now, limit, now))
		return purged, purged == limit, err
	}
	// Deleting rows without their names' locks could deadlock with a group of claims.
	list := claimColumns.NewList(l.engine.Dialect().Lists)
	locks, err := selectAll(ctx, l, func(r *row.Reader) string {
		scope, key := r.Text(), r.Text()
		list.Add(scope, key)
		return l.lockName("claims", scope, key)
	}, l.sql.expiredClaims, now, min(limit, maxPurgeLocks))
	if len(locks) == 0 {
		return 0, false, err
	}
	purged, err = l.purge(ctx, locks, engine.Statement(l.sql.purgeListed, append(list.Args(), now)...))
	return purged, true, err
}

func (l *Ledger) purge(ctx context.Context, locks []string, deletion driver.Statement) (int64, error) {
	return run(ctx, l, func(w *engine.Write, purged *int64) {
		w.LockNames(locks...)
		w.Add(func(results []driver.Rows) error {
			*purged = int64(len(results[0].Values))
			return nil
		}, deletion)
	}, nil)
}
