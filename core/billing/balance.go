package billing

import (
	"context"
	"encoding/json"

	"github.com/daybook/daybook/core/ledger"
)

// BalanceRail is the [Rail] for credit that the ledger itself keeps, as an authorization's
// limit and grants. There is no provider to call, so it accepts everything: the
// ledger's own accounting spends the credit, and gives back what is refunded.
type BalanceRail struct{}

// Settle implements [Rail]. The reference is the call's key.
func (BalanceRail) Settle(_ context.Context, call Call) (ledger.Settlement, error) {
	return ledger.Settlement{Reference: call.Key}, nil
}

// CanRefund implements [Rail].
func (BalanceRail) CanRefund() bool { return true }

// Refund implements [Rail].
func (BalanceRail) Refund(_ context.Context, call Call) (string, error) { return call.Key, nil }

// RefundPart implements [PartRefunder].
func (BalanceRail) RefundPart(_ context.Context, call RefundCall) (string, error) {
	return call.Key, nil
}

// Release implements [Rail].
func (BalanceRail) Release(context.Context, Call) error { return nil }

// Lookup implements [Rail]. Nothing moves outside the ledger, so there is never anything to find.
func (BalanceRail) Lookup(context.Context, Call) (Finding, error) {
	return Finding{Status: FoundNone}, nil
}

// Redact implements [Rail].
func (BalanceRail) Redact(json.RawMessage) json.RawMessage { return nil }
