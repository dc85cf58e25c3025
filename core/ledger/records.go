package ledger

import (
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/daybook/daybook/core/internal/row"
)

// Authorization is what a payer has allowed, and how much of it is used.
type Authorization struct {
	ID        string          `json:"id"`
	Rail      string          `json:"rail"`
	Payer     string          `json:"payer"`
	QuoteID   string          `json:"quoteId,omitempty"`
	Kind      Kind            `json:"kind"`
	Limit     *Money          `json:"limit"`              // nil: uncapped
	Reserved  Money           `json:"reserved"`           // the holds of its charges in flight
	Consumed  Money           `json:"consumed"`           // the amounts of its charges that were paid and not refunded
	Data      json.RawMessage `json:"data"`               // the rail's own
	ExpiresAt time.Time       `json:"expiresAt,omitzero"` // zero: never
	CreatedAt time.Time       `json:"createdAt"`
	UpdatedAt time.Time       `json:"updatedAt"`
}

// Settlement is a provider's record that money moved.
type Settlement struct {
	Reference string          `json:"reference"`
	Details   json.RawMessage `json:"details"` // nil is stored as null
}

// Charge is one use of an authorization.
type Charge struct {
	ID              string      `json:"id"`
	AuthorizationID string      `json:"authorizationId"`
	RequestID       string      `json:"requestId"`
	Resource        string      `json:"resource"`
	Payer           string      `json:"payer"`
	RequestHash     string      `json:"requestHash,omitempty"`
	ResultRef       string      `json:"resultRef,omitempty"` // where the paid work left its output
	RefundReference string      `json:"refundReference,omitempty"`
	Flow            Flow        `json:"flow"`
	ReservedAmount  Money       `json:"reservedAmount"` // the hold, which only RaiseHold changes
	Amount          Money       `json:"amount"`         // what is billed, less partial refunds; at most the hold
	State           State       `json:"state"`
	Pending         Operation   `json:"pending,omitempty"`
	Settlement      *Settlement `json:"settlement,omitempty"`
	Version         int64       `json:"version"` // 1 at creation, and one more with each transition
	CreatedAt       time.Time   `json:"createdAt"`
	UpdatedAt       time.Time   `json:"updatedAt"`
}

// Result is a charge that was created or moved, with its authorization after that write.
type Result struct {
	Charge        Charge
	Authorization Authorization
}

// Amounts are read as text, because some drivers pass integers through a float.
const (
	authorizationColumns = `id, rail, payer, quote_id, kind, limit_currency, CAST(limit_micros AS TEXT) AS limit_text,
		reserved_currency, CAST(reserved_micros AS TEXT) AS reserved_text,
		consumed_currency, CAST(consumed_micros AS TEXT) AS consumed_text, data, expires_at, created_at, updated_at`

	chargeColumns = `c.id, c.authorization_id, c.request_id, c.resource, c.payer, c.request_hash, c.result_ref, c.refund_reference,
		c.flow, c.currency, CAST(c.reserved_micros AS TEXT) AS reserved_text, CAST(c.amount_micros AS TEXT) AS amount_text,
		c.payment, c.fulfillment, c.pending, c.settlement_reference, c.settlement_details, c.version, c.created_at, c.updated_at`
)

func readAuthorization(r *row.Reader) Authorization {
	a := Authorization{ID: r.Text(), Rail: r.Text(), Payer: r.Text(), QuoteID: r.OptionalText(), Kind: readOneOf(r, kinds)}
	if r.Null() {
		r.Null()
	} else {
		a.Limit = &Money{r.Text(), r.Int()}
	}
	a.Reserved, a.Consumed, a.Data = Money{r.Text(), r.Int()}, Money{r.Text(), r.Int()}, readJSON(r)
	a.ExpiresAt = readOptionalTime(r)
	a.CreatedAt, a.UpdatedAt = r.Time(), r.Time()
	return a
}

func readCharge(r *row.Reader) Charge {
	c := Charge{
		ID: r.Text(), AuthorizationID: r.Text(), RequestID: r.Text(), Resource: r.Text(), Payer: r.Text(),
		RequestHash: r.OptionalText(), ResultRef: r.OptionalText(), RefundReference: r.OptionalText(), Flow: readOneOf(r, flows),
	}
	currency := r.Text()
	c.ReservedAmount, c.Amount = Money{currency, r.Int()}, Money{currency, r.Int()}
	c.State, c.Pending = readState(r)
	if r.Null() {
		r.Null()
	} else {
		c.Settlement = &Settlement{r.Text(), readJSON(r)}
	}
	c.Version, c.CreatedAt, c.UpdatedAt = r.Int(), r.Time(), r.Time()
	return c
}

// readState takes payment, fulfillment and pending.
func readState(r *row.Reader) (State, Operation) {
	state := State{readOneOf(r, paymentStates), readOneOf(r, fulfillmentStates)}
	if r.Null() {
		return state, ""
	}
	return state, readOneOf(r, operations)
}

func readOptionalTime(r *row.Reader) time.Time {
	if r.Null() {
		return time.Time{}
	}
	return r.Time()
}

// storedTime returns t as it is read back.
func storedTime(t time.Time) time.Time { return time.UnixMilli(t.UnixMilli()).UTC() }

// optionalMillis binds the zero time as NULL.
func optionalMillis(t time.Time) any {
	if t.IsZero() {
		return nil
	}
	return t.UnixMilli()
}

func readOneOf[T ~string](r *row.Reader, allowed []T) T {
	value := T(r.Text())
	r.Fail(checkOneOf("the value", value, allowed))
	return value
}

func readJSON(r *row.Reader) json.RawMessage {
	text := json.RawMessage(r.Text())
	if !json.Valid(text) {
		r.Fail(errors.New("the value is not JSON"))
	}
	return text
}

func (a Authorization) clone() Authorization {
	a.Data = slices.Clone(a.Data)
	if a.Limit != nil {
		a.Limit = new(*a.Limit)
	}
	return a
}
