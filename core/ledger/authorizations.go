package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

var openAuthorizationSQL = catalog.Add("open an authorization", `
	INSERT INTO {authorizations} (id, rail, payer, kind, quote_id, data, limit_currency, limit_micros,
		reserved_currency, reserved_micros, consumed_currency, consumed_micros, unreleased, expires_at, created_at, updated_at)
	VALUES (:id, :rail, :payer, :kind, :quote, :data, :limit_currency, CAST(:limit AS BIGINT),
		:currency, 0, :currency, 0, 0, CAST(:expires_at AS BIGINT), CAST(:at AS BIGINT), CAST(:at AS BIGINT))
	ON CONFLICT (id) DO NOTHING
	RETURNING 1 AS created`)

var getAuthorizationSQL = catalog.Add("get an authorization", `
	SELECT `+authorizationColumns+`
	FROM {authorizations} WHERE id = :id`)

var replaceDataSQL = catalog.Add("replace an authorization's data", `
	UPDATE {authorizations} SET data = :data, updated_at = CAST(:at AS BIGINT) WHERE id = :id`)

// uncappedCurrency is that of an uncapped authorization's totals until its first charge.
const uncappedCurrency = "USD"

// AuthorizationInput is an authorization to open.
type AuthorizationInput struct {
	ID, Rail, Payer string
	QuoteID         string // optional
	Kind            Kind
	Limit           *Money    // exactly one of Limit
	Uncapped        bool      // and Uncapped
	ExpiresAt       time.Time // zero: never
	At              time.Time // zero: now
	Data            any       // anything that encoding/json can encode; nil is null
}

// Opened is the result of [Ledger.StageOpenAuthorization].
type Opened struct {
	Authorization Authorization
	Created       bool
}

// OpenAuthorization stores an authorization with nothing reserved or consumed.
// If its ID is known, created is false and the stored record comes back
// untouched, whatever the input says. A negative limit is [ErrInvalidAmount].
func (l *Ledger) OpenAuthorization(ctx context.Context, in AuthorizationInput) (a Authorization, created bool, err error) {
	ctx, observed := l.observe(ctx, "ledger.OpenAuthorization")
	defer observed.End(&err)

	opened, err := l.openAuthorization(in).run(ctx, l)
	return opened.Authorization, opened.Created, err
}

// StageOpenAuthorization returns an OpenAuthorization as a part of a
// [core.DB.Commit]. A known ID is no refusal. The input is copied at once.
func (l *Ledger) StageOpenAuthorization(in AuthorizationInput) *core.Staged[Opened] {
	return l.openAuthorization(in).stage(l)
}

func (in *AuthorizationInput) check() error {
	if err := invalid(
		check.Name("ID", in.ID), check.Name("Rail", in.Rail), check.Name("Payer", in.Payer), check.OptionalName("QuoteID", in.QuoteID),
		checkOneOf("Kind", in.Kind, kinds), checkTime("ExpiresAt", in.ExpiresAt), checkTime("At", in.At),
	); err != nil {
		return err
	}
	switch {
	case in.Uncapped == (in.Limit != nil):
		return invalid(errors.New("exactly one of Limit and Uncapped must be set"))
	case in.Uncapped:
		return nil
	case in.Limit.Micros < 0:
		return fmt.Errorf("%w: Limit is negative (%d micros)", ErrInvalidAmount, in.Limit.Micros)
	}
	return invalid(check.Name("Limit.Currency", in.Limit.Currency))
}

func (l *Ledger) openAuthorization(in AuthorizationInput) write[Opened] {
	if err := in.check(); err != nil {
		return write[Opened]{invalid: err}
	}
	data, err := l.encodeJSON("Data", in.Data)
	currency := uncappedCurrency
	details := Change{ExpiresAt: storedTime(in.ExpiresAt)}
	var limitCurrency, limit any
	if in.Limit != nil {
		details.Amount = *in.Limit
		currency = in.Limit.Currency
		limitCurrency, limit = in.Limit.Currency, in.Limit.Micros
	}
	return write[Opened]{invalid: invalid(err), plan: func(a *attempt, opened *Opened) {
		args := sqltext.Args{
			"id": in.ID, "rail": in.Rail, "payer": in.Payer, "kind": string(in.Kind), "quote": row.NullIfEmpty(in.QuoteID), "data": data,
			"limit_currency": limitCurrency, "limit": limit, "currency": currency, "expires_at": optionalMillis(in.ExpiresAt), "at": l.millis(in.At),
		}
		a.lock("authorizations", in.ID)
		args["opening"] = true
		a.emitForAuthorization(in.ID, "authorization.opened", details, args)
		a.Add(func(results []driver.Rows) error {
			inserted, stored := results[0], row.Only(results[1].Values)
			*opened = Opened{Authorization: readAuthorization(&stored), Created: len(inserted.Values) > 0}
			return stored.Err()
		}, l.bind(openAuthorizationSQL, args), l.bind(getAuthorizationSQL, args))
	}}
}

// encodeJSON leaves room in the row for the other columns, where the backend limits a row.
func (l *Ledger) encodeJSON(field string, value any) (string, error) {
	const otherColumns = 32 << 10
	text, err := check.JSON(field, value)
	limit := l.engine.Dialect().Limits.ValueBytes
	if err == nil && limit > otherColumns {
		err = check.Size(field, len(text), limit-otherColumns)
	}
	return string(text), err
}

// GetAuthorization returns an authorization, or [ErrNotFound].
func (l *Ledger) GetAuthorization(ctx context.Context, id string) (_ Authorization, err error) {
	ctx, observed := l.observe(ctx, "ledger.GetAuthorization")
	defer observed.End(&err)

	return getByID(ctx, l, "authorization", readAuthorization, getAuthorizationSQL, id, sqltext.Args{})
}

// ReplaceAuthorizationData overwrites all of an authorization's data. An unknown ID is ignored.
func (l *Ledger) ReplaceAuthorizationData(ctx context.Context, id string, data any) (err error) {
	ctx, observed := l.observe(ctx, "ledger.ReplaceAuthorizationData")
	defer observed.End(&err)

	_, err = l.replaceData(id, data).run(ctx, l)
	return err
}

// StageReplaceAuthorizationData returns a ReplaceAuthorizationData as a part of
// a [core.DB.Commit]. The data is copied at once.
func (l *Ledger) StageReplaceAuthorizationData(id string, data any) *core.Staged[struct{}] {
	return l.replaceData(id, data).stage(l)
}

func (l *Ledger) replaceData(id string, data any) write[struct{}] {
	text, err := l.encodeJSON("data", data)
	return write[struct{}]{invalid: invalid(check.Name("id", id), err), plan: func(a *attempt, _ *struct{}) {
		args := sqltext.Args{"id": id, "data": text, "at": l.Now().UnixMilli()}
		a.lock("authorizations", id)
		a.emitForAuthorization(id, "authorization.data_replaced", Change{}, args)
		a.Add(nil, l.bind(replaceDataSQL, args))
	}}
}
