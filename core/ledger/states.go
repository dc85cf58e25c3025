package ledger

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Kind says how many charges an authorization takes.
type Kind string

// The kinds of authorization.
const (
	KindSingle   Kind = "single"   // one charge, and another only once that is released
	KindReusable Kind = "reusable" // any number, within its limit
)

// Flow records when a charge's money is meant to move. The ledger treats all alike.
type Flow string

// The flows.
const (
	FlowAuthorization Flow = "authorization" // after the work
	FlowUpfront       Flow = "upfront"       // before the work
	FlowEscrow        Flow = "escrow"        // through a third party; package billing never drives it
)

// PaymentState says where a charge's money is.
type PaymentState string

// The payment states.
const (
	PaymentReserved      PaymentState = "reserved"       // held against the authorization
	PaymentSettling      PaymentState = "settling"       // the provider is being asked to move it
	PaymentSettled       PaymentState = "settled"        // moved
	PaymentRefundPending PaymentState = "refund_pending" // the provider is being asked to return it
	PaymentUnknown       PaymentState = "unknown"        // the provider did not answer
	PaymentFailed        PaymentState = "failed"         // the provider refused to move it
	PaymentReleased      PaymentState = "released"       // never moved, and no longer held
	PaymentRefunded      PaymentState = "refunded"       // returned in full
)

// FulfillmentState says how far the paid work has come.
type FulfillmentState string

// The fulfillment states.
const (
	FulfillmentPending   FulfillmentState = "pending"
	FulfillmentRunning   FulfillmentState = "running"
	FulfillmentCompleted FulfillmentState = "completed"
	FulfillmentFailed    FulfillmentState = "failed"
)

// Operation is a call to the provider that is outstanding, or "" for none.
type Operation string

// The operations.
const (
	OperationSettle Operation = "settle"
	OperationRefund Operation = "refund"
)

// total is one of an authorization's sums.
type total string

const (
	reserved total = "reserved" // of its charges' holds
	consumed total = "consumed" // of its charges' amounts
	neither  total = "neither"
)

type paymentRule struct {
	next []PaymentState
	// What a charge counts toward, and what instead while its pending operation is a refund.
	toward, whileRefunding total
}

// The state machine. Validation and the accounting in SQL derive from these two
// tables. The checks in format 1's tables are frozen, and admit no other state.
var (
	paymentRules = map[PaymentState]paymentRule{
		PaymentReserved:      {[]PaymentState{PaymentSettling, PaymentReleased}, reserved, reserved},
		PaymentSettling:      {[]PaymentState{PaymentSettled, PaymentFailed, PaymentUnknown}, reserved, reserved},
		PaymentSettled:       {[]PaymentState{PaymentRefundPending}, consumed, consumed},
		PaymentRefundPending: {[]PaymentState{PaymentRefunded, PaymentUnknown}, consumed, consumed},
		PaymentUnknown: {[]PaymentState{
			PaymentSettled, PaymentSettling, PaymentFailed, PaymentReleased, PaymentRefundPending, PaymentRefunded,
		}, reserved, consumed},
		PaymentFailed:   {nil, neither, neither},
		PaymentReleased: {nil, neither, neither},
		PaymentRefunded: {nil, neither, neither},
	}
	fulfillmentMoves = map[FulfillmentState][]FulfillmentState{
		FulfillmentPending:   {FulfillmentRunning, FulfillmentFailed},
		FulfillmentRunning:   {FulfillmentCompleted, FulfillmentFailed},
		FulfillmentCompleted: nil,
		FulfillmentFailed:    nil,
	}

	// paidAndDone is the one terminal state whose payment can still move.
	paidAndDone = State{PaymentSettled, FulfillmentCompleted}
)

var (
	kinds             = []Kind{KindSingle, KindReusable}
	flows             = []Flow{FlowAuthorization, FlowUpfront, FlowEscrow}
	operations        = []Operation{OperationSettle, OperationRefund}
	paymentStates     = slices.Sorted(maps.Keys(paymentRules))
	fulfillmentStates = slices.Sorted(maps.Keys(fulfillmentMoves))
	finalPayments     = slices.DeleteFunc(slices.Clone(paymentStates), func(p PaymentState) bool { return paymentRules[p].next != nil })
)

// State is a charge's place on both axes.
type State struct {
	Payment     PaymentState     `json:"payment"`
	Fulfillment FulfillmentState `json:"fulfillment"`
}

// String returns "payment/fulfillment".
func (s State) String() string { return string(s.Payment) + "/" + string(s.Fulfillment) }

// Terminal reports whether nothing remains to be done: the payment failed or was
// released or refunded, or the charge is settled/completed, which may yet be refunded.
func (s State) Terminal() bool { return s == paidAndDone || slices.Contains(finalPayments, s.Payment) }

// checkMove validates each axis by itself. Staying put is always legal.
func checkMove(from, to State) error {
	if err := invalid(
		checkOneOf("From.Payment", from.Payment, paymentStates), checkOneOf("From.Fulfillment", from.Fulfillment, fulfillmentStates),
		checkOneOf("To.Payment", to.Payment, paymentStates), checkOneOf("To.Fulfillment", to.Fulfillment, fulfillmentStates),
	); err != nil {
		return err
	}
	switch {
	case from.Payment != to.Payment && !slices.Contains(paymentRules[from.Payment].next, to.Payment):
		return fmt.Errorf("%w: payment cannot move from %s to %s", ErrInvalidTransition, from.Payment, to.Payment)
	case from.Fulfillment != to.Fulfillment && !slices.Contains(fulfillmentMoves[from.Fulfillment], to.Fulfillment):
		return fmt.Errorf("%w: fulfillment cannot move from %s to %s", ErrInvalidTransition, from.Fulfillment, to.Fulfillment)
	}
	return nil
}

// mayHoldAgain reports whether a move can take a charge from consumed back to
// reserved. No other move adds to the sum of an authorization's totals.
func mayHoldAgain(from, to PaymentState) bool {
	return paymentRules[from].whileRefunding == consumed && paymentRules[to].toward == reserved
}

// isAlwaysReserved reports whether a payment counts as reserved whatever is pending.
func isAlwaysReserved(p PaymentState) bool {
	return paymentRules[p].toward == reserved && paymentRules[p].whileRefunding == reserved
}

// oneOfSQL is a condition. It avoids IN, for which SQLite builds a table each time a statement runs.
func oneOfSQL[T ~string](column string, values []T) string {
	terms := make([]string, len(values))
	for i, value := range values {
		terms[i] = fmt.Sprintf("%s = '%s'", column, value)
	}
	return "(" + strings.Join(terms, " OR ") + ")"
}

// countsSQL is the condition that a charge with this payment and pending operation counts toward t.
func countsSQL(t total, payment, pending string) string {
	var terms []string
	for _, p := range paymentStates {
		rule := paymentRules[p]
		is := fmt.Sprintf("%s = '%s'", payment, p)
		switch {
		case rule.toward == t && rule.whileRefunding == t:
			terms = append(terms, is)
		case rule.toward == t:
			terms = append(terms, fmt.Sprintf("%s AND coalesce(%s, '') <> '%s'", is, pending, OperationRefund))
		case rule.whileRefunding == t:
			terms = append(terms, fmt.Sprintf("%s AND coalesce(%s, '') = '%s'", is, pending, OperationRefund))
		}
	}
	return "(" + strings.Join(terms, " OR ") + ")"
}

// Whether a charge c counts as reserved, or as consumed.
var (
	isReservedSQL = countsSQL(reserved, "c.payment", "c.pending")
	isConsumedSQL = countsSQL(consumed, "c.payment", "c.pending")
)

// notTerminalSQL must be the same in the index and in the query, or SQLite does not use the index.
var notTerminalSQL = fmt.Sprintf("NOT (%s OR payment = '%s' AND fulfillment = '%s')",
	oneOfSQL("payment", finalPayments), paidAndDone.Payment, paidAndDone.Fulfillment)
