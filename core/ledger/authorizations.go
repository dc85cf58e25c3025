package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/driver"
)

const (
	openAuthorizationSQL = `
		INSERT INTO {authorizations} (id, rail, payer, kind, quote_id, data, limit_currency, reserved_currency, consumed_currency,
			limit_micros, expires_at, created_at, updated_at, reserved_micros, consumed_micros, unreleased)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, CAST(? AS BIGINT), CAST(? AS BIGINT), CAST(? AS BIGINT), CAST(? AS BIGINT), 0, 0, 0)
		ON CONFLICT (id) DO NOTHING RETURNING 1 AS created`
	getAuthorizationSQL = `SELECT ` + authorizationColumns + ` FROM {authorizations} WHERE id = ?`
	replaceDataSQL      = `UPDATE {authorizations} SET data = ?, updated_at = CAST(? AS BIGINT) WHERE id = ?`
)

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
	p, err := l.planOpen(in)
	opened, err := run(ctx, l, p, err)
	return opened.Authorization, opened.Created, err
}

// StageOpenAuthorization returns an OpenAuthorization as a part of a
// [core.DB.Commit]. A known ID is no refusal. The input is copied at once.
func (l *Ledger) StageOpenAuthorization(in AuthorizationInput) *core.Staged[Opened] {
	p, err := l.planOpen(in)
	return stage(l, p, err)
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

func (l *Ledger) planOpen(in AuthorizationInput) (plan[Opened], error) {
	if err := in.check(); err != nil {
		return nil, err
	}
	data, err := l.encodeJSON("Data", in.Data)
	if err != nil {
		return nil, invalid(err)
	}
	currency := uncappedCurrency
	var limitCurrency, limitMicros, expiresAt any
	if in.Limit != nil {
		currency, limitCurrency, limitMicros = in.Limit.Currency, in.Limit.Currency, in.Limit.Micros
	}
	if !in.ExpiresAt.IsZero() {
		expiresAt = in.ExpiresAt.UnixMilli()
	}
	return func(w *engine.Write, opened *Opened) {
		at := l.millis(in.At)
		insert := engine.Statement(l.sql.openAuthorization, in.ID, in.Rail, in.Payer, string(in.Kind), row.NullIfEmpty(in.QuoteID), data,
			limitCurrency, currency, currency, limitMicros, expiresAt, at, at)
		w.LockNames(l.lockName("authorizations", in.ID))
		w.Add(func(results []driver.Rows) error {
			r := row.Only(results[1].Values)
			*opened = Opened{readAuthorization(&r), len(results[0].Values) > 0}
			return r.Err()
		}, insert, engine.Statement(l.sql.getAuthorization, in.ID))
	}, nil
}

// encodeJSON leaves room in the row for the other columns, where the backend limits a row.
func (l *Ledger) encodeJSON(field string, value any) (string, error) {
	const otherColumns = 32 << 10
	text, err := check.JSON(field, value)
	if limit := l.engine.Dialect().Limits.ValueBytes; err == nil && limit > otherColumns {
		err = check.Size(field, len(text), limit-otherColumns)
	}
	return string(text), err
}

// GetAuthorization returns an authorization, or [ErrNotFound].
func (l *Ledger) GetAuthorization(ctx context.Context, id string) (Authorization, error) {
	return getByID(ctx, l, "authorization", readAuthorization, l.sql.getAuthorization, id)
}

// ReplaceAuthorizationData overwrites all of an authorization's data. An unknown ID is ignored.
func (l *Ledger) ReplaceAuthorizationData(ctx context.Context, id string, data any) error {
	p, err := l.planReplaceData(id, data)
	_, err = run(ctx, l, p, err)
	return err
}

// StageReplaceAuthorizationData returns a ReplaceAuthorizationData as a part of
// a [core.DB.Commit]. The data is copied at once.
func (l *Ledger) StageReplaceAuthorizationData(id string, data any) *core.Staged[struct{}] {
	p, err := l.planReplaceData(id, data)
	return stage(l, p, err)
}

func (l *Ledger) planReplaceData(id string, data any) (plan[struct{}], error) {
	text, err := l.encodeJSON("data", data)
	return func(w *engine.Write, _ *struct{}) {
		w.LockNames(l.lockName("authorizations", id))
		w.Add(nil, engine.Statement(l.sql.replaceData, text, l.Now().UnixMilli(), id))
	}, invalid(check.Name("id", id), err)
}
