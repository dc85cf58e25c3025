package paytrial

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/ledger"
)

const railName = "provider"

var outcomeErrors = map[string]error{
	rejected:   billing.ErrRejected,
	pending:    billing.ErrRefundPending,
	unanswered: errors.New("the provider did not answer"),
}

// rail is the World's provider as a [billing.Rail].
type rail struct{ send func(Message) Reply }

func (r rail) call(kind string, call billing.Call, amount ledger.Money) (Reply, error) {
	m := Message{
		Kind: kind, Key: call.Key, ChargeID: call.Charge.ID, Micros: amount.Micros,
		Completed: call.Charge.State.Fulfillment == ledger.FulfillmentCompleted,
	}
	if call.Charge.Settlement != nil {
		m.Reference = call.Charge.Settlement.Reference
	}
	reply := r.send(m)
	return reply, outcomeErrors[reply.Outcome]
}

func (r rail) Settle(_ context.Context, call billing.Call) (ledger.Settlement, error) {
	reply, err := r.call(msgSettle, call, call.Charge.Amount)
	return ledger.Settlement{Reference: reply.Reference}, err
}

func (rail) CanRefund() bool { return true }

func (r rail) Refund(_ context.Context, call billing.Call) (string, error) {
	reply, err := r.call(msgRefund, call, call.Charge.Amount)
	return reply.Reference, err
}

func (r rail) RefundPart(_ context.Context, call billing.RefundCall) (string, error) {
	reply, err := r.call(msgRefundPart, call.Call, call.Amount)
	return reply.Reference, err
}

func (r rail) Release(_ context.Context, call billing.Call) error {
	_, err := r.call(msgRelease, call, ledger.Money{})
	return err
}

func (r rail) Lookup(_ context.Context, call billing.Call) (billing.Finding, error) {
	reply, err := r.call(msgLookup, call, ledger.Money{})
	switch {
	case reply.Reference == "":
		return billing.Finding{Status: billing.FoundNone}, err
	case reply.Refunded:
		return billing.Finding{Status: billing.FoundRefunded}, err
	}
	return billing.Finding{Status: billing.FoundSettled, Settlement: ledger.Settlement{Reference: reply.Reference}}, err
}

func (rail) Redact(json.RawMessage) json.RawMessage { return nil }
