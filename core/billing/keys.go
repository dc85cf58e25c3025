package billing

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/daybook/daybook/core/ledger"
)

// The charges of one idempotency key are its attempts, numbered from 0. An attempt
// is created only once the one before it has ended unpaid, so the numbers have no
// gaps, and the newest attempt alone decides the answer to a retry.

// maxFailedRuns is how many times in a row the handler may run unpaid under one key.
const maxFailedRuns = 20

// nextAttempt returns the number for the key's next charge, or a [*PaymentError] if the key already has an answer.
func (b *Biller) nextAttempt(ctx context.Context, r *Request) (int, error) {
	count, newest, err := b.countAttempts(ctx, r)
	if err != nil || count == 0 {
		return 0, err
	}
	code := answerToRetry(&newest, r.Hash)
	if code != "" {
		return 0, &PaymentError{Code: code, Charge: &newest}
	}
	if count < maxFailedRuns {
		return count, nil
	}
	// An attempt that never reached the handler, as when Request.Hold refused it, breaks the row.
	for back := 1; back <= maxFailedRuns; back++ {
		history, err := b.ledger.History(confirmed(ctx), r.attemptID(count-back))
		if err != nil {
			return 0, err
		}
		if neverRan(history) {
			return count, nil
		}
	}
	return 0, &PaymentError{Code: CodeIdempotencyKeyReused, Err: fmt.Errorf("the last %d attempts all ran unpaid", maxFailedRuns)}
}

// countAttempts searches by doubling and then halving, so a key that was refused a million times costs 40 reads.
func (b *Biller) countAttempts(ctx context.Context, r *Request) (count int, newest ledger.Charge, err error) {
	// Every attempt below count exists. The one numbered missing does not, once that is known.
	missing := -1
	for count != missing {
		probe := 2 * count
		if missing >= 0 {
			probe = (count + missing) / 2
		}
		charge, err := b.ledger.GetCharge(confirmed(ctx), r.attemptID(probe))
		switch {
		case errors.Is(err, ledger.ErrNotFound):
			missing = probe
		case err != nil:
			return 0, ledger.Charge{}, err
		default:
			count, newest = probe+1, charge
		}
	}
	return count, newest, nil
}

func (r *Request) attemptID(attempt int) string {
	return keyedChargeID(r.Proof.Payer, r.IdempotencyKey, attempt)
}

// neverRan is false for a history whose start was pruned, since that proves nothing.
func neverRan(history []ledger.HistoryEntry) bool {
	running := func(e ledger.HistoryEntry) bool { return e.State.Fulfillment == ledger.FulfillmentRunning }
	return len(history) > 0 && history[0].Version == 1 && !slices.ContainsFunc(history, running)
}

// answerToRetry judges a request by an earlier charge with its key. It returns "" if the next attempt may be tried.
func answerToRetry(earlier *ledger.Charge, hash string) Code {
	payment := earlier.State.Payment
	switch {
	case earlier.RequestHash != hash:
		return CodeIdempotencyKeyReused
	case paidInFull(earlier.State):
		return CodeAlreadyPaid
	case payment == ledger.PaymentReleased || payment == ledger.PaymentRefunded:
		return ""
	case payment == ledger.PaymentFailed:
		return CodeSettlementRejected
	case payment == ledger.PaymentUnknown:
		return CodePaymentOutcomeUnknown
	case payment == ledger.PaymentSettled && earlier.State.Fulfillment == ledger.FulfillmentFailed:
		return CodeAlreadyPaid
	}
	return CodeRequestInProgress
}

// paidInFull reports whether the work is done and nothing is owed for it. Completed work is released only if it was free.
func paidInFull(s ledger.State) bool {
	return s.Fulfillment == ledger.FulfillmentCompleted && (s.Payment == ledger.PaymentSettled || s.Payment == ledger.PaymentReleased)
}
