package billing

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/daybook/daybook/core/ledger"
)

// ErrRejected is what a [Rail] wraps to say that the provider refused a call, and
// that no money moved. Any other error, a timeout above all, counts as no answer.
var ErrRejected = errors.New("the provider rejected the call")

// Rail is a payment provider. It must be safe for concurrent use, and calls with
// the same Key must move money once at most, however often and whenever they come.
type Rail interface {
	// Settle takes the charge's Amount. The settlement needs a Reference.
	Settle(ctx context.Context, call Call) (ledger.Settlement, error)

	// CanRefund reports whether Refund may be called.
	CanRefund() bool
	// Refund returns the charge's Amount. If it has answered with
	// [ErrRefundPending], the charge's RefundReference is the one that it gave.
	Refund(ctx context.Context, call Call) (reference string, err error)

	// Release tells the provider that the charge will never be settled, so that it can
	// drop a hold or return what moved during verification. It is repeated until it
	// returns nil, or [ErrRejected] for a charge that has no Settlement. It may come again
	// after that: if it found no hold the first time, it must look again. It also follows
	// a Settle that was rejected.
	Release(ctx context.Context, call Call) error

	// Lookup asks what has become of the charge's money.
	Lookup(ctx context.Context, call Call) (Finding, error)

	// Redact returns what to keep of a single-use authorization's data, such as a
	// signed payment, once it is spent. nil keeps all of it. What remains must be
	// enough for a later refund.
	Redact(data json.RawMessage) json.RawMessage
}

// AmountRounder is a [Rail] whose provider cannot move every amount, such as one that counts in cents.
type AmountRounder interface {
	// RoundAmount returns what the provider would take for an amount. It is applied to
	// a price before that is held, and to what a variable price comes to. A larger
	// amount must never give a smaller result. An error refuses the request.
	RoundAmount(amount ledger.Money) (ledger.Money, error)
}

// CaptureReporter is a [Rail] whose provider may take less than it was asked for.
type CaptureReporter interface {
	// Captured returns what a settlement took, which becomes the charge's Amount. With false, that stays as it is.
	// More than the hold, or another currency, is [ErrCaptureOutsideHold].
	Captured(settlement ledger.Settlement) (ledger.Money, bool)
}

// ProofSpender is a [Rail] on which a release may cancel the proof itself, as it does a card payment.
type ProofSpender interface {
	// ReleaseSpends reports whether it does so for this authorization. Such a proof
	// gets one charge, however that ends, and then [CodeProofAlreadyUsed].
	ReleaseSpends(authorization ledger.Authorization) bool
}

// PartRefunder is a [Rail] that can return some of a charge's money. What it has
// returned is taken off the charge's Amount, so its Refund must return only the rest.
type PartRefunder interface {
	// RefundPart returns the call's Amount. It answers as Refund does, but a
	// rejection is final: no call with that Key may move money afterwards.
	RefundPart(ctx context.Context, call RefundCall) (reference string, err error)
}

// RefundCall is a request to return part of a charge. Its Key is the charge's ID,
// ":refund:" and 32 hex digits that stand for the refund's own key.
type RefundCall struct {
	Call
	Amount    ledger.Money
	Reference string // the one that came with an earlier [ErrRefundPending], if any
}

// Call is one request to a provider.
type Call struct {
	// Key is the provider's idempotency key: the charge's ID, a colon, and settle, refund, release or lookup.
	Key           string
	Charge        ledger.Charge
	Authorization ledger.Authorization
}

// Finding is the answer to a lookup. Its zero value is no answer.
type Finding struct {
	Status          Found
	Settlement      ledger.Settlement // with FoundSettled
	RefundReference string            // with FoundRefunded
}

// Found is what a provider knows of a charge.
type Found string

// The answers to a lookup.
const (
	FoundNone     Found = "none"     // no money has moved, and no earlier call can still move it
	FoundSettled  Found = "settled"  // it moved, and not all of it was returned
	FoundRefunded Found = "refunded" // it moved, and all of it was returned
)

// check refuses a Finding that is none of the answers.
func (f Finding) check() error {
	if f.Status == FoundNone || f.Status == FoundSettled || f.Status == FoundRefunded {
		return nil
	}
	return fmt.Errorf("the lookup's status is %.40q, not none, settled or refunded", f.Status)
}

// round returns what rail would take for amount.
func round(rail Rail, amount ledger.Money) (ledger.Money, error) {
	rounder, ok := rail.(AmountRounder)
	if !ok || amount.Micros < 0 {
		return amount, nil
	}
	rounded, err := rounder.RoundAmount(amount)
	if err != nil {
		return amount, fmt.Errorf("%w: the rail cannot take %s: %w", ledger.ErrInvalidAmount, amount, err)
	}
	return rounded, nil
}

// captured returns what a settlement took, where rail knows better than asked.
func captured(rail Rail, settlement ledger.Settlement, asked ledger.Money) ledger.Money {
	taken, known := reportedCapture(rail, settlement)
	if !known {
		return asked
	}
	return taken
}

// reportedCapture returns what rail says that a settlement took, or false if it does not say.
func reportedCapture(rail Rail, settlement ledger.Settlement) (ledger.Money, bool) {
	reporter, ok := rail.(CaptureReporter)
	if !ok {
		return ledger.Money{}, false
	}
	return reporter.Captured(settlement)
}
