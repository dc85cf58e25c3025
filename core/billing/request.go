package billing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/ledger"
)

const maxKeyLength = 255

// Proof is a means of payment that the caller has verified. Its first use opens
// an authorization, which later uses by the same payer share and do not change.
type Proof struct {
	Rail      string // a name in Options.Rails
	ID        string // unique on its rail
	Payer     string // in one canonical spelling, since idempotency keys belong to it
	Kind      ledger.Kind
	Limit     *ledger.Money // exactly one of Limit
	Uncapped  bool          // and Uncapped
	QuoteID   string        // optional
	ExpiresAt time.Time     // zero: never
	Data      any           // what the rail needs later, as JSON

	// IdempotencyKey is one that the payment protocol supplies. The client's own beats it.
	IdempotencyKey string

	// Settlement says that the money already moved during verification. The
	// request then takes the upfront flow, and Settle is not called. A settlement
	// pays for one charge. If the request is refused, its money is returned.
	Settlement *ledger.Settlement
	// Paid is how much the Settlement moved. Less than the price, or another currency, gets
	// [CodeInsufficientAuthorization]. More than the price is charged whole. Default: the
	// price; for a refused request, Limit if that is less, or is single-use in another currency.
	Paid *ledger.Money

	// Spent says that verification found the proof genuine, but used up or cancelled. A retry
	// still gets its idempotency key's answer. Any other request gets [CodeProofAlreadyUsed].
	Spent bool
}

// Credit returns the proof for an account whose balance the application keeps
// itself. The rail named "policy:" + policy draws on it; see also Request.Hold.
func Credit(policy, account string) Proof {
	return Proof{Rail: "policy:" + policy, ID: account, Payer: account, Kind: ledger.KindReusable, Uncapped: true}
}

// Request is one call to charge for.
type Request struct {
	Proof    Proof
	ID       string // unique to this call; default: random
	Resource string // what is being paid for
	Price    ledger.Money

	// Flow is FlowAuthorization, the default, to take the money after the
	// handler, or FlowUpfront to take it before and refund it if the handler fails.
	Flow ledger.Flow

	// Variable makes Price a ceiling: the handler gives the amount to
	// [Work.Complete]. It needs the authorization flow.
	Variable bool

	// IdempotencyKey is the client's: 1 to 255 visible ASCII characters, or empty
	// for none. Of a payer's calls with one key, at most one stays paid for.
	IdempotencyKey string
	// Hash, from [HashHTTP] or [HashCustom], is needed with a key, and ignored without.
	Hash string

	// HoldFor is how long the work may take before [Biller.Reconcile] gives the
	// money back, whatever its Age. See also [Work.Extend]. Default: that Age.
	// It needs the ledger's newer tables, and its first use raises the ledger to format 2.
	HoldFor time.Duration

	// Requirements run in order, before anything is held. They do not run for
	// a retry whose idempotency key already has an answer.
	Requirements []Requirement

	// Hold, if set, sets the price aside outside the ledger, as on a credit
	// balance, once the charge exists. If it fails, the charge is released. It
	// needs the authorization flow.
	Hold func(ctx context.Context, charge ledger.Charge) error
}

// normalize fills in defaults, and refuses what it can before a nonce is spent on it.
func (r *Request) normalize() error {
	r.Flow = cmp.Or(r.Flow, ledger.FlowAuthorization)
	if r.Flow != ledger.FlowAuthorization && r.Flow != ledger.FlowUpfront {
		return invalidf("Flow is %.40q, not authorization or upfront", r.Flow)
	}
	if err := errors.Join(
		check.Name("Proof.ID", r.Proof.ID), check.Name("Proof.Payer", r.Proof.Payer), check.Name("ID", r.ID),
		check.Name("Resource", r.Resource), check.Name("Price.Currency", r.Price.Currency),
	); err != nil {
		return invalidf("%w", err)
	}
	paid := r.Proof.Settlement
	if paid != nil {
		r.Flow = ledger.FlowUpfront
		_, err := check.JSON("Proof.Settlement.Details", paid.Details)
		if err := cmp.Or(check.Name("Proof.Settlement.Reference", paid.Reference), err); err != nil {
			return invalidf("%w", err)
		}
	}
	r.IdempotencyKey = cmp.Or(r.IdempotencyKey, r.Proof.IdempotencyKey)
	switch {
	case r.Price.Micros < 0:
		return fmt.Errorf("%w: Price is negative (%d micros)", ledger.ErrInvalidAmount, r.Price.Micros)
	case r.Proof.Paid != nil && paid == nil:
		return invalidf("Proof.Paid needs a Proof.Settlement")
	case r.Proof.Paid != nil && r.Proof.Paid.Micros < 0:
		return fmt.Errorf("%w: Proof.Paid is negative (%d micros)", ledger.ErrInvalidAmount, r.Proof.Paid.Micros)
	case r.HoldFor < 0:
		return invalidf("HoldFor is negative")
	case r.Flow == ledger.FlowUpfront && (r.Variable || r.Hold != nil):
		return invalidf("Variable and Hold need the authorization flow")
	case r.IdempotencyKey == "":
		r.Hash = ""
	case len(r.IdempotencyKey) > maxKeyLength || strings.ContainsFunc(r.IdempotencyKey, func(c rune) bool { return c < '!' || c > '~' }):
		return &PaymentError{Code: CodeInvalidRequest, Err: errors.New("an idempotency key is 1 to 255 visible ASCII characters")}
	case r.Hash == "":
		return invalidf("Hash is empty, and a request with an idempotency key needs one")
	}
	return nil
}

// Requirement may refuse a request before anything is held. Its error is Serve's.
type Requirement func(ctx context.Context, l *ledger.Ledger, r Request) error

// Nonce admits one request with this key in its scope until expiresAt, and
// answers others with [CodeProofAlreadyUsed]. That includes a retry of a call that ended unpaid.
func Nonce(scope, key string, expiresAt time.Time) Requirement {
	return func(ctx context.Context, l *ledger.Ledger, _ Request) error {
		claimed, err := l.Claim(ctx, scope, key, expiresAt)
		if err == nil && !claimed {
			return &PaymentError{Code: CodeProofAlreadyUsed}
		}
		return err
	}
}

// SpendCap answers [CodeSpendCapExceeded] if the price would take the payer's
// spend within the last window above limit. It is advisory: requests that run
// at once can each pass. An authorization's limit is the cap that holds.
func SpendCap(limit ledger.Money, window time.Duration) Requirement {
	return func(ctx context.Context, l *ledger.Ledger, r Request) error {
		switch {
		case window <= 0 || limit.Micros < 0:
			return invalidf("a spend cap needs a positive window and a limit of zero or more")
		case r.Price.Currency != limit.Currency:
			return fmt.Errorf("%w: the price is %s, and the spend cap %s", ledger.ErrCurrencyMismatch, r.Price, limit)
		}
		spend, err := l.SpendSince(ctx, r.Proof.Payer, l.Now().Add(-window))
		if err != nil {
			return err
		}
		room := limit.Micros
		for _, total := range spend.Totals {
			if total.Currency == limit.Currency {
				room -= total.Micros
			}
		}
		if r.Price.Micros > room {
			return &PaymentError{Code: CodeSpendCapExceeded}
		}
		return nil
	}
}
