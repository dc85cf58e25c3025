package ledger

// This file has what a package above the ledger needs to keep facts of its own
// as claims, in the same commits as its charges. Package billing does so.

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

var renewClaimSQL = catalog.Add("renew a claim", `
	INSERT INTO {claims} (scope, key, expires_at) VALUES (:scope, :key, CAST(:expires_at AS BIGINT))
	ON CONFLICT (scope, key) DO UPDATE SET expires_at = excluded.expires_at`)

var dropClaimSQL = catalog.Add("drop a claim", `
	DELETE FROM {claims} WHERE scope = :scope AND key = :key`)

var getClaimSQL = catalog.Add("get a claim", `
	SELECT scope, key, expires_at FROM {claims} WHERE scope = :scope AND key = :key`)

var listClaimsSQL = catalog.Add("list claims", `
	SELECT scope, key, expires_at FROM {claims}
	WHERE scope = :scope AND key > :after
	ORDER BY key LIMIT CAST(:limit AS BIGINT)`)

var findSettlementSQL = catalog.Add("find a settlement", `
	SELECT `+chargeColumns+`
	FROM {charges} AS c
	WHERE c.authorization_id = :authorization
		AND (c.settlement_reference = :reference OR c.settlement_reference IS NULL AND c.payment <> 'failed'
			AND (c.flow = 'upfront' OR c.pending IN ('settle', 'refund') OR c.payment = 'refunded'))
	ORDER BY c.settlement_reference IS NULL, c.payment IN ('released', 'refunded'), c.created_at DESC, c.id LIMIT 1`)

var raiseFormatAloneSQL = catalog.Add("raise the format for a caller", `
	UPDATE {ledger_format} SET version = 2 WHERE id = 1 AND version < 2`)

// Claim is a key that was taken. It stays stored after it expires, until it is purged.
type Claim struct {
	Scope     string    `json:"scope"`
	Key       string    `json:"key"`
	ExpiresAt time.Time `json:"expiresAt"`
}

func readStoredClaim(r *row.Reader) Claim {
	return Claim{Scope: r.Text(), Key: r.Text(), ExpiresAt: r.Time()}
}

// DB returns the database that the ledger's staged writes are committed on.
func (l *Ledger) DB() *core.DB { return (*core.DB)(l.engine) }

// StageRenewClaim returns a part of a [core.DB.Commit] that stores a claim until expiresAt, whether or not its key is taken.
func (l *Ledger) StageRenewClaim(scope, key string, expiresAt time.Time) *core.Staged[struct{}] {
	statement := l.bind(renewClaimSQL, sqltext.Args{"scope": scope, "key": key, "expires_at": expiresAt.UnixMilli()})
	return l.stageClaimChange(scope, key, statement, checkClaim(scope, key, expiresAt))
}

// StageDropClaim returns a part of a [core.DB.Commit] that deletes a claim, if there is one.
func (l *Ledger) StageDropClaim(scope, key string) *core.Staged[struct{}] {
	statement := l.bind(dropClaimSQL, sqltext.Args{"scope": scope, "key": key})
	return l.stageClaimChange(scope, key, statement, invalid(check.Name("scope", scope), check.Name("key", key)))
}

func (l *Ledger) stageClaimChange(scope, key string, statement driver.Statement, inputErr error) *core.Staged[struct{}] {
	return write[struct{}]{invalid: inputErr, eventless: true, plan: func(a *attempt, _ *struct{}) {
		a.lock("claims", scope, key)
		a.Add(nil, statement)
	}}.stage(l)
}

// StageRaiseFormat returns a part of a [core.DB.Commit] that raises the ledger to format 2, for
// good. It goes with a claim that code which knows only format 1 must not ignore. If
// the ledger lacks format 2's tables, the error is [core.ErrNeedsMigration], and names feature.
func (l *Ledger) StageRaiseFormat(feature string) *core.Staged[struct{}] {
	return write[struct{}]{
		invalid: invalid(check.Name("feature", feature)), needs: needs{feature: feature}, eventless: true,
		plan: func(a *attempt, _ *struct{}) {
			if !l.hints.formatRaised.Load() {
				// Another transaction may be raising it.
				a.MayBlock()
			}
			a.Add(func([]driver.Rows) error {
				l.hints.formatRaised.Store(true)
				return nil
			}, l.bind(raiseFormatAloneSQL, nil))
		},
	}.stage(l)
}

// GetClaim returns a claim, expired or not, or [ErrNotFound].
func (l *Ledger) GetClaim(ctx context.Context, scope, key string) (_ Claim, err error) {
	ctx, observed := l.observe(ctx, "ledger.GetClaim")
	defer observed.End(&err)

	if err := invalid(check.Name("scope", scope), check.Name("key", key)); err != nil {
		return Claim{}, err
	}
	found, err := selectAll(ctx, l, readStoredClaim, getClaimSQL, sqltext.Args{"scope": scope, "key": key})
	if err != nil {
		return Claim{}, err
	}
	if len(found) == 0 {
		return Claim{}, fmt.Errorf("%w: claim %q", ErrNotFound, key)
	}
	return found[0], nil
}

// Claims yields a scope's claims, expired or not, in order of their keys. It reads
// in pages, so the loop may write to the ledger. An error is yielded last.
func (l *Ledger) Claims(ctx context.Context, scope string) iter.Seq2[Claim, error] {
	if err := invalid(check.Name("scope", scope)); err != nil {
		return failed[Claim](err)
	}
	first := sqltext.Args{"scope": scope, "after": ""}
	return paged(ctx, l, readStoredClaim, listClaimsSQL, first, func(args sqltext.Args, last Claim) { args["after"] = last.Key })
}

// FindSettlement returns the charge of an authorization that a payment may belong
// to, or [ErrNotFound]. That is one whose settlement has the reference. Failing that,
// it is one without a settlement whose money may have moved: an upfront charge that was
// not rejected, or any that is being settled or refunded, or was refunded. Of those,
// the ones that have not ended come first, and then the newest.
// The search goes through all of the authorization's charges.
func (l *Ledger) FindSettlement(ctx context.Context, authorizationID, reference string) (_ Charge, err error) {
	ctx, observed := l.observe(ctx, "ledger.FindSettlement")
	defer observed.End(&err)

	if err := invalid(check.Name("the authorization ID", authorizationID), check.Name("the reference", reference)); err != nil {
		return Charge{}, err
	}
	found, err := selectAll(ctx, l, readCharge, findSettlementSQL, sqltext.Args{"authorization": authorizationID, "reference": reference})
	if err != nil {
		return Charge{}, err
	}
	if len(found) == 0 {
		return Charge{}, fmt.Errorf("%w: settlement %q", ErrNotFound, reference)
	}
	return found[0], nil
}
