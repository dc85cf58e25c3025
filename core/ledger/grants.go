package ledger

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

// neverSQL is endOfTime in milliseconds: the usable_until of a grant that does not lapse.
const neverSQL = "253402300800000"

var granting = newAmendment("grant", `
		SELECT a.id AS authorization_id, CASE
			WHEN g.authorization_id = input.authorization_id THEN 'repeated'
			WHEN g.id IS NOT NULL THEN 'other_owner'
			WHEN a.id IS NULL THEN 'missing'
			WHEN a.limit_micros IS NULL THEN 'uncapped'
			WHEN a.kind = 'single' THEN 'single_use'
			WHEN a.limit_currency <> :currency THEN 'held_currency'
			WHEN t.revoked_at IS NOT NULL THEN 'revoked'
			WHEN CAST(:at AS BIGINT) >= a.expires_at THEN 'expired'
			WHEN CAST(:micros AS BIGINT) > 9223372036854775807 - a.limit_micros - coalesce(t.granted_micros, 0) THEN 'overflow'
		END AS verdict
		FROM (SELECT CAST(:authorization AS TEXT) AS authorization_id) AS input
		LEFT JOIN {ledger_grants} AS g ON g.id = :id
		LEFT JOIN {authorizations} AS a ON a.id = input.authorization_id
		LEFT JOIN {ledger_terms} AS t ON t.authorization_id = input.authorization_id`)

var insertGrantSQL = catalog.Add("grant: insert", `
	INSERT INTO {ledger_grants} (id, authorization_id, currency, amount_micros, used_micros, expires_at, created_at, usable_until)
	SELECT :id, authorization_id, :currency, CAST(:micros AS BIGINT), 0, CAST(:expires_at AS BIGINT), CAST(:at AS BIGINT),
		CASE WHEN CAST(:micros AS BIGINT) > 0 THEN coalesce(CAST(:expires_at AS BIGINT), `+neverSQL+`) END
	FROM (`+amendedSQL+`) AS amended`)

var addGrantedSQL = catalog.Add("grant: add to the terms", `
	UPDATE {ledger_terms} SET granted_micros = granted_micros + CAST(:micros AS BIGINT)
	WHERE authorization_id = :authorization AND write_token = CAST(:token AS BIGINT)`)

const grantColumns = `id, authorization_id, currency, CAST(amount_micros AS TEXT) AS amount_text,
		CAST(used_micros AS TEXT) AS used_text, expires_at, created_at`

var getGrantSQL = catalog.Add("get a grant", `
	SELECT `+grantColumns+`
	FROM {ledger_grants} WHERE id = :id`)

var grantsSQL = catalog.Add("grants", `
	SELECT `+grantColumns+`
	FROM {ledger_grants}
	WHERE authorization_id = :authorization AND (created_at, id) > (CAST(:at AS BIGINT), :id)
	ORDER BY created_at, id LIMIT CAST(:limit AS BIGINT)`)

var availableSQL = catalog.Add("available", `
	SELECT a.reserved_currency, CAST(CASE
		WHEN input.at >= a.expires_at OR a.kind = 'single' AND a.unreleased > 0 THEN 0
		{if terms} WHEN t.revoked_at IS NOT NULL THEN 0 {end}
		ELSE `+roomSQL+`
	END AS TEXT) AS room
	FROM (SELECT CAST(:at AS BIGINT) AS at) AS input CROSS JOIN {authorizations} AS a
	{if terms} LEFT JOIN {ledger_terms} AS t ON t.authorization_id = a.id {end}
	WHERE a.id = :id`)

// GrantInput is a grant to add to what a capped, reusable authorization may spend, beside its own limit.
type GrantInput struct {
	ID              string // unique across all authorizations
	AuthorizationID string
	Amount          Money
	ExpiresAt       time.Time // zero: never; from this instant, what is unused has lapsed
	At              time.Time // zero: now
}

// Grant is a top-up, or an allowance that lapses.
type Grant struct {
	ID              string    `json:"id"`
	AuthorizationID string    `json:"authorizationId"`
	Amount          Money     `json:"amount"`
	Used            Money     `json:"used"`               // by charges that are in flight or paid
	ExpiresAt       time.Time `json:"expiresAt,omitzero"` // zero: never
	CreatedAt       time.Time `json:"createdAt"`
}

// Granted is the result of [Ledger.StageGrant].
type Granted struct {
	Grant   Grant
	Created bool
}

func readGrant(r *row.Reader) Grant {
	g := Grant{ID: r.Text(), AuthorizationID: r.Text()}
	currency := r.Text()
	g.Amount = Money{currency, r.Int()}
	g.Used = Money{currency, r.Int()}
	g.ExpiresAt = readOptionalTime(r)
	g.CreatedAt = r.Time()
	return g
}

// Grant adds to what an authorization may spend. A charge draws on the grant that
// expires first, on several if need be, and on the authorization's own limit last.
//
// If the authorization has a grant of that ID, created is false and the stored
// record comes back untouched. Otherwise the first of these that applies is the
// error, each status as a [*RefusedError]:
//
//   - [ErrInvalidAmount]: the amount is negative
//   - exists: another authorization has a grant of that ID
//   - missing: there is no such authorization
//   - [ErrInvalidInput]: it is uncapped or single-use
//   - [ErrCurrencyMismatch]: its limit is in another currency
//   - revoked, expired: it takes no more charges
//   - [ErrInvalidAmount]: its limit and all its grants would pass 2^63-1 micros
//
// The first grant raises the ledger to format 2.
func (l *Ledger) Grant(ctx context.Context, in GrantInput) (g Grant, created bool, err error) {
	ctx, observed := l.observe(ctx, "ledger.Grant")
	defer observed.End(&err)

	granted, err := l.grant(in).run(ctx, l)
	return granted.Grant, granted.Created, err
}

// StageGrant returns a Grant as a part of a [core.DB.Commit], which any refusal aborts. A repeat is no refusal.
func (l *Ledger) StageGrant(in GrantInput) *core.Staged[Granted] { return l.grant(in).stage(l) }

func (in *GrantInput) check() error {
	err := invalid(
		check.Name("ID", in.ID), check.Name("AuthorizationID", in.AuthorizationID), check.Name("Amount.Currency", in.Amount.Currency),
		checkTime("ExpiresAt", in.ExpiresAt), checkTime("At", in.At),
	)
	if err == nil && in.Amount.Micros < 0 {
		return fmt.Errorf("%w: the amount of grant %q is negative", ErrInvalidAmount, in.ID)
	}
	return err
}

func (l *Ledger) grant(in GrantInput) write[Granted] {
	return write[Granted]{invalid: in.check(), needs: needs{feature: "a grant"}, plan: func(a *attempt, result *Granted) {
		about := subject{kind: "grant", id: in.ID, authorizationID: in.AuthorizationID}
		args := sqltext.Args{
			"id": in.ID, "authorization": in.AuthorizationID, "currency": in.Amount.Currency, "micros": in.Amount.Micros,
			"expires_at": optionalMillis(in.ExpiresAt), "at": l.millis(in.At),
		}
		a.lock("authorizations", in.AuthorizationID)
		a.lock("grants", in.ID)
		outcome := granting.begin(a, about, args)
		a.Add(nil, l.bind(insertGrantSQL, args), l.bind(addGrantedSQL, args))
		a.emitForAuthorization(in.AuthorizationID, "grant.created", Change{GrantID: in.ID, Amount: in.Amount, ExpiresAt: storedTime(in.ExpiresAt)}, args)
		a.Add(func(results []driver.Rows) error {
			if outcome.refused(a, about, nil) {
				return nil
			}
			r := row.Only(results[0].Values)
			*result = Granted{Grant: readGrant(&r), Created: outcome.changed}
			return r.Err()
		}, l.bind(getGrantSQL, args))
	}}
}

// Grants yields all of an authorization's grants, the oldest first, then by ID.
// It reads in pages, so the loop may write to the ledger. An error is yielded last.
func (l *Ledger) Grants(ctx context.Context, authorizationID string) iter.Seq2[Grant, error] {
	if err := invalid(check.Name("the authorization ID", authorizationID)); err != nil {
		return failed[Grant](err)
	}
	first := sqltext.Args{"authorization": authorizationID, "at": firstTime.UnixMilli(), "id": ""}
	return ifMigrated(ctx, l, paged(ctx, l, readGrant, grantsSQL, first, func(args sqltext.Args, last Grant) {
		args["at"], args["id"] = last.CreatedAt.UnixMilli(), last.ID
	}))
}

// Available returns the largest charge that an authorization would accept now,
// or [ErrNotFound]: what is left of its limit and of the grants that have not
// lapsed. It is zero for one that is revoked, expired, or single-use and taken.
// For an uncapped one it is what is left of 2^63-1 micros.
func (l *Ledger) Available(ctx context.Context, authorizationID string) (_ Money, err error) {
	ctx, observed := l.observe(ctx, "ledger.Available")
	defer observed.End(&err)

	migrated, err := l.findFormat2Tables(ctx)
	if err != nil {
		return Money{}, err
	}
	return getByID(ctx, l, "authorization", func(r *row.Reader) Money {
		return Money{r.Text(), max(r.Int(), 0)}
	}, availableSQL, authorizationID, sqltext.Args{"terms": migrated, "at": l.Now().UnixMilli()})
}
