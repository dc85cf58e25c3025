// Package billingtest is a payment provider in memory, for testing code that uses package billing.
package billingtest

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/ledger"
)

// Operation is a kind of call to a rail.
type Operation string

// The operations.
const (
	Settle  Operation = "settle"
	Refund  Operation = "refund"
	Release Operation = "release"
	Lookup  Operation = "lookup"

	RefundPart Operation = "refund-part" // its movements are those of a Refund
)

// Outcome is what befalls one call.
type Outcome int

// The outcomes. A timeout is reported at once, as context.DeadlineExceeded.
const (
	Accept        Outcome = iota
	Reject                // the provider refuses it, unless an earlier call with its key took effect
	TimeOutBefore         // no answer, and no effect
	TimeOutAfter          // it takes effect, and the answer is lost
	LeavePending          // a refund is accepted and not yet made; other calls are accepted
)

// Movement is money that changed hands.
type Movement struct {
	Operation Operation // Settle or Refund
	Reference string
	Amount    ledger.Money
}

// Rail is a [billing.Rail] that accepts every call unless told otherwise. As a
// provider does, it moves money once for each key. The zero value is ready to
// use, and it is safe for concurrent use once its fields are set.
type Rail struct {
	NoRefunds bool            // CanRefund reports false
	Redacted  json.RawMessage // what Redact returns

	mu            sync.Mutex
	outcomes      map[Operation][]Outcome
	calls         []string
	movements     []Movement
	byKey         map[string]Movement
	rejected      map[string]bool  // the keys of partial refunds
	partsReturned map[string]int64 // in micros, by the charge's ID
	// By the charge's ID, or for money that Prepay moved, by the authorization's
	// while it is paid, and also by its reference once it is returned.
	paid, returned map[string]Movement
}

// Next decides the outcomes of the coming calls of one kind, after any that are already waiting.
func (r *Rail) Next(operation Operation, outcomes ...Outcome) {
	r.lock()
	defer r.mu.Unlock()
	r.outcomes[operation] = append(r.outcomes[operation], outcomes...)
}

// Prepay moves money as a provider may during verification, and returns the proof with its Settlement and Paid.
func (r *Rail) Prepay(proof billing.Proof, amount ledger.Money) billing.Proof {
	r.lock()
	defer r.mu.Unlock()
	id := billing.AuthorizationID(proof.Rail, proof.ID)
	r.paid[id] = r.move(Settle, id, amount)
	proof.Settlement = new(r.paid[id].settlement())
	proof.Paid = new(r.paid[id].Amount)
	return proof
}

// Calls returns the key of each call so far, in order.
func (r *Rail) Calls() []string {
	r.lock()
	defer r.mu.Unlock()
	return slices.Clone(r.calls)
}

// Movements returns each time that money moved, in order.
func (r *Rail) Movements() []Movement {
	r.lock()
	defer r.mu.Unlock()
	return slices.Clone(r.movements)
}

// Kept returns what has been settled in a currency, less what has been refunded.
func (r *Rail) Kept(currency string) ledger.Money {
	kept := ledger.Money{Currency: currency}
	for _, m := range r.Movements() {
		if m.Amount.Currency != currency {
			continue
		}
		if m.Operation == Settle {
			kept.Micros += m.Amount.Micros
		} else {
			kept.Micros -= m.Amount.Micros
		}
	}
	return kept
}

// Settle implements [billing.Rail].
func (r *Rail) Settle(ctx context.Context, call billing.Call) (ledger.Settlement, error) {
	return answer(ctx, r, Settle, call, func() ledger.Settlement {
		r.paid[call.Charge.ID] = r.move(Settle, call.Key, call.Charge.Amount)
		return r.paid[call.Charge.ID].settlement()
	})
}

// CanRefund implements [billing.Rail].
func (r *Rail) CanRefund() bool { return !r.NoRefunds }

// Refund implements [billing.Rail]. It does not check that the charge was paid, so that a test can.
func (r *Rail) Refund(ctx context.Context, call billing.Call) (reference string, err error) {
	return answer(ctx, r, Refund, call, func() string {
		r.returned[call.Charge.ID] = r.move(Refund, call.Key, call.Charge.Amount)
		prepaid, ok := r.prepaidFor(call)
		if ok {
			r.returned[prepaid.Reference] = r.returned[call.Charge.ID]
			delete(r.paid, call.Authorization.ID)
		}
		return r.returned[call.Charge.ID].Reference
	})
}

// RefundPart implements [billing.PartRefunder]. Like Refund, it does not check what was paid.
func (r *Rail) RefundPart(ctx context.Context, call billing.RefundCall) (reference string, err error) {
	return answer(ctx, r, RefundPart, call.Call, func() string {
		_, repeated := r.byKey[call.Key]
		refund := r.move(Refund, call.Key, call.Amount)
		if !repeated {
			r.partsReturned[call.Charge.ID] += call.Amount.Micros
		}
		paid, ok := r.paid[call.Charge.ID]
		if ok && r.partsReturned[call.Charge.ID] >= paid.Amount.Micros {
			r.returned[call.Charge.ID] = refund
		}
		return refund.Reference
	})
}

// Release implements [billing.Rail]. It returns money that Prepay moved for the charge.
func (r *Rail) Release(ctx context.Context, call billing.Call) error {
	_, err := answer(ctx, r, Release, call, func() (none struct{}) {
		prepaid, ok := r.prepaidFor(call)
		if ok {
			r.returned[call.Charge.ID] = r.move(Refund, call.Key, prepaid.Amount)
			r.returned[prepaid.Reference] = r.returned[call.Charge.ID]
			delete(r.paid, call.Authorization.ID)
		}
		return none
	})
	return err
}

// Lookup implements [billing.Rail].
func (r *Rail) Lookup(ctx context.Context, call billing.Call) (billing.Finding, error) {
	return answer(ctx, r, Lookup, call, func() billing.Finding {
		refund, ok := r.returned[call.Charge.ID]
		if !ok && call.Charge.Settlement != nil {
			refund, ok = r.returned[call.Charge.Settlement.Reference]
		}
		if ok {
			return billing.Finding{Status: billing.FoundRefunded, RefundReference: refund.Reference}
		}
		paid, ok := r.paid[call.Charge.ID]
		if !ok {
			paid, ok = r.prepaidFor(call)
		}
		if !ok {
			return billing.Finding{Status: billing.FoundNone}
		}
		return billing.Finding{Status: billing.FoundSettled, Settlement: paid.settlement()}
	})
}

// prepaidFor returns the money that Prepay moved on the call's proof, unless the charge is paid for in another way.
func (r *Rail) prepaidFor(call billing.Call) (Movement, bool) {
	prepaid, ok := r.paid[call.Authorization.ID]
	if call.Charge.Settlement != nil {
		return prepaid, ok && call.Charge.Settlement.Reference == prepaid.Reference
	}
	return prepaid, ok && call.Charge.Flow != ledger.FlowAuthorization
}

// Redact implements [billing.Rail].
func (r *Rail) Redact(json.RawMessage) json.RawMessage { return r.Redacted }

func (r *Rail) lock() {
	r.mu.Lock()
	if r.outcomes == nil {
		r.outcomes, r.byKey = map[Operation][]Outcome{}, map[string]Movement{}
		r.rejected, r.partsReturned = map[string]bool{}, map[string]int64{}
		r.paid, r.returned = map[string]Movement{}, map[string]Movement{}
	}
}

func answer[T any](ctx context.Context, r *Rail, operation Operation, call billing.Call, effect func() T) (none T, err error) {
	if err := ctx.Err(); err != nil {
		return none, err
	}
	r.lock()
	defer r.mu.Unlock()
	r.calls = append(r.calls, call.Key)
	outcome := Accept
	waiting := r.outcomes[operation]
	if len(waiting) > 0 {
		outcome, r.outcomes[operation] = waiting[0], waiting[1:]
	}
	_, repeated := r.byKey[call.Key]
	refunding := operation == Refund || operation == RefundPart
	switch {
	case r.rejected[call.Key] || outcome == Reject && !repeated:
		r.rejected[call.Key] = operation == RefundPart
		return none, fmt.Errorf("billingtest: %s: %w", operation, billing.ErrRejected)
	case outcome == LeavePending && refunding && !repeated:
		return none, fmt.Errorf("billingtest: %s: %w", operation, billing.ErrRefundPending)
	case outcome == Accept || outcome == Reject || outcome == LeavePending:
		return effect(), nil
	case outcome == TimeOutAfter:
		effect()
	}
	return none, fmt.Errorf("billingtest: %s: %w", operation, context.DeadlineExceeded)
}

func (r *Rail) move(operation Operation, key string, amount ledger.Money) Movement {
	m, repeated := r.byKey[key]
	if !repeated {
		m = Movement{operation, fmt.Sprintf("%s-%d", operation, len(r.movements)+1), amount}
		r.byKey[key], r.movements = m, append(r.movements, m)
	}
	return m
}

func (m Movement) settlement() ledger.Settlement {
	return ledger.Settlement{Reference: m.Reference, Details: json.RawMessage(`{"test":true}`)}
}
