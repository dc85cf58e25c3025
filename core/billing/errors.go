package billing

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/daybook/daybook/core/ledger"
)

var (
	// ErrTransitionConflict matches a request whose charge something else moved,
	// such as a reconciler whose age is shorter than the handler took.
	ErrTransitionConflict = errors.New("billing: the charge was moved by someone else")

	// ErrFulfillmentMissing matches a variable price whose handler returned without calling [Work.Complete].
	ErrFulfillmentMissing = errors.New("billing: the handler did not say what its work cost")

	// ErrRefundRejected matches a refund that the provider refused. After a whole
	// refund the charge stays refund_pending; after a partial one it stays paid.
	ErrRefundRejected = errors.New("billing: the refund was rejected")

	// ErrRefundPending matches a refund that the provider has accepted and not yet
	// made. A [Rail] wraps it, and returns the refund's reference beside it. The
	// reference is stored, and [Biller.Reconcile] asks again until there is an outcome.
	ErrRefundPending = errors.New("billing: the refund is pending")

	// ErrUnrecorded matches money that moved during verification and could be
	// neither recorded nor returned, as when the database is down. Presenting the
	// proof again is safe, and sees to it.
	ErrUnrecorded = errors.New("billing: money that moved during verification may not be recorded")

	// ErrCaptureOutsideHold matches a provider that took more than the charge's hold, or
	// another currency. The ledger cannot record that amount: the charge goes on with its
	// own and has the settlement, and a person must see to the difference. It is reported once.
	ErrCaptureOutsideHold = errors.New("billing: the ledger cannot record what the provider took")

	// ErrCannotRefund matches money that is owed back on a rail that has no refunds, or no partial ones.
	ErrCannotRefund = errors.New("billing: the rail cannot refund")

	// ErrReconciliationSkipped matches a charge that a reconciler could do nothing about.
	ErrReconciliationSkipped = errors.New("billing: reconciliation skipped")
)

// Code is the answer for a client whose call was not paid for.
type Code string

// The codes, with their HTTP statuses.
const (
	CodeInvalidRequest            Code = "invalid_request"            // 400: the idempotency key is malformed
	CodePaymentRequired           Code = "payment_required"           // 402: for the caller to use when there is no valid proof
	CodeInsufficientAuthorization Code = "insufficient_authorization" // 402: the price does not fit the limit
	CodeAuthorizationExpired      Code = "authorization_expired"      // 402
	CodeAuthorizationRevoked      Code = "authorization_revoked"      // 402
	CodeSettlementRejected        Code = "settlement_rejected"        // 402: the provider refused to move the money
	CodeSpendCapExceeded          Code = "spend_cap_exceeded"         // 402: see [SpendCap]
	CodeProofAlreadyUsed          Code = "proof_already_used"         // 409: a proof, its payment or a nonce is taken
	CodeAlreadyPaid               Code = "already_paid"               // 409: an earlier call with this key was paid for
	CodeRequestInProgress         Code = "request_in_progress"        // 409: an earlier call with this key has not ended
	CodeIdempotencyKeyReused      Code = "idempotency_key_reused"     // 422: it was for another request, or its handler has failed too often
	CodePaymentOutcomeUnknown     Code = "payment_outcome_unknown"    // 503: reconciliation will find out
)

var httpStatuses = map[Code]int{
	CodeInvalidRequest:            400,
	CodeInsufficientAuthorization: 402,
	CodeAuthorizationExpired:      402,
	CodePaymentRequired:           402,
	CodeAuthorizationRevoked:      402,
	CodeSettlementRejected:        402,
	CodeSpendCapExceeded:          402,
	CodeProofAlreadyUsed:          409,
	CodeAlreadyPaid:               409,
	CodeRequestInProgress:         409,
	CodeIdempotencyKeyReused:      422,
	CodePaymentOutcomeUnknown:     503,
}

// HTTPStatus returns the status to answer with. For a code of the caller's own, it is 402.
func (c Code) HTTPStatus() int {
	return cmp.Or(httpStatuses[c], 402)
}

// PaymentError (returned as a pointer) is a failure that the client should hear
// of by its Code. Its message may quote the provider, and is for the operator.
type PaymentError struct {
	Code   Code
	Charge *ledger.Charge // the payer's charge that the answer is about, if any
	Err    error          // the cause, if any
}

func (e *PaymentError) Error() string {
	text := "billing: " + string(e.Code)
	if e.Charge != nil {
		text += fmt.Sprintf(": charge %q is %s", e.Charge.ID, e.Charge.State)
	}
	if e.Err != nil {
		text += ": " + e.Err.Error()
	}
	return text
}

func (e *PaymentError) Unwrap() error { return e.Err }

func invalidf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ledger.ErrInvalidInput, fmt.Errorf(format, args...))
}

// conflictIn returns the charge as someone else left it, if that is why a write was refused.
func conflictIn(err error) (stored ledger.Charge, ok bool) {
	refused, ok := errors.AsType[*ledger.RefusedError](err)
	if !ok || refused.Charge == nil || !errors.Is(err, ErrTransitionConflict) {
		return ledger.Charge{}, false
	}
	return *refused.Charge, true
}
