package billing

import (
	"context"
	"encoding/json"
	"errors"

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
	// Refund returns all of the charge's money.
	Refund(ctx context.Context, call Call) (reference string, err error)

	// Release tells the provider that the charge will never be settled, so that it can
	// drop a hold or return what moved during verification. It is not repeated.
	Release(ctx context.Context, call Call) error

	// Lookup asks what has become of the charge's money.
	Lookup(ctx context.Context, call Call) (Finding, error)

	// Redact returns what to keep of a single-use authorization's data, such as a
	// signed payment, once it is spent. nil keeps all of it. What remains must be
	// enough for a later refund.
	Redact(data json.RawMessage) json.RawMessage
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
	FoundSettled  Found = "settled"  // it moved, and was not returned
	FoundRefunded Found = "refunded" // it moved, and was returned
)
