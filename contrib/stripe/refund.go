package stripe

import (
	"cmp"
	"context"
	"fmt"

	stripego "github.com/stripe/stripe-go/v85"

	"github.com/daybook/daybook/core/billing"
)

// CanRefund implements [billing.Rail].
func (*Rail) CanRefund() bool { return true }

// Refund implements [billing.Rail]. It returns all that has not been returned yet.
func (r *Rail) Refund(ctx context.Context, call billing.Call) (reference string, err error) {
	id, err := intentOf(call)
	if err != nil {
		return "", rejected(err)
	}
	return r.refund(ctx, refundRequest{intentID: id, key: call.Key})
}

// RefundPart implements [billing.PartRefunder].
func (r *Rail) RefundPart(ctx context.Context, call billing.RefundCall) (reference string, err error) {
	id, err := intentOf(call.Call)
	if err != nil {
		return "", rejected(err)
	}
	amount, err := toUnits(call.Amount)
	if err != nil {
		return "", rejected(err)
	}
	return r.refund(ctx, refundRequest{intentID: id, key: call.Key, amount: &amount})
}

type refundRequest struct {
	intentID, key string
	amount        *int64 // nil: the rest
}

func (r *Rail) refund(ctx context.Context, request refundRequest) (reference string, err error) {
	// Looking first is what makes a retry safe once Stripe has forgotten the key.
	// It also gives the refund's status as it is now, and not as it was first replied.
	earlier, err := r.findRefund(ctx, request)
	if err != nil {
		return "", err
	}
	if earlier != nil {
		return outcomeOf(earlier)
	}

	params := &stripego.RefundCreateParams{PaymentIntent: &request.intentID, Amount: request.amount, Metadata: map[string]string{keyMark: request.key}}
	params.SetIdempotencyKey(request.key)
	refund, createErr := r.client.V1Refunds.Create(ctx, params)
	if createErr == nil {
		return outcomeOf(refund)
	}
	if !isRefusal(createErr) {
		return "", describe("refunding", createErr)
	}
	// Another call may have made the refund since the look above.
	earlier, err = r.findRefund(ctx, request)
	switch {
	case err != nil:
		return "", err
	case earlier != nil:
		return outcomeOf(earlier)
	}
	return "", rejected(describe("refunding", createErr))
}

// findRefund returns the refund that answers a request, or nil. If the request is for the rest
// and nothing is left, that is the last one to succeed, even if a person made it.
func (r *Rail) findRefund(ctx context.Context, request refundRequest) (*stripego.Refund, error) {
	refunds, err := r.listRefunds(ctx, request.intentID)
	if err != nil || len(refunds) == 0 {
		return nil, err
	}
	if request.amount == nil {
		intent, err := r.retrieve(ctx, request.intentID)
		if err != nil {
			return nil, err
		}
		last := lastOfFullRefund(intent, refunds)
		if last != nil {
			return last, nil
		}
	}
	for _, refund := range refunds {
		if refund.Metadata[keyMark] == request.key {
			return refund, nil
		}
	}
	return nil, nil
}

// listRefunds returns a PaymentIntent's refunds, the newest first.
func (r *Rail) listRefunds(ctx context.Context, intentID string) ([]*stripego.Refund, error) {
	params := &stripego.RefundListParams{PaymentIntent: &intentID}
	params.Limit = new(int64(100))
	var refunds []*stripego.Refund
	for refund, err := range r.client.V1Refunds.List(ctx, params).All(ctx) {
		if err != nil {
			return nil, describe("listing refunds", err)
		}
		refunds = append(refunds, refund)
	}
	return refunds, nil
}

// lastOfFullRefund returns the newest refund that succeeded, if those that did have returned everything. Otherwise it returns nil.
func lastOfFullRefund(intent *stripego.PaymentIntent, refunds []*stripego.Refund) *stripego.Refund {
	var newest *stripego.Refund
	var returned int64
	for _, refund := range refunds {
		if refund.Status == stripego.RefundStatusSucceeded {
			newest = cmp.Or(newest, refund)
			returned += refund.Amount
		}
	}
	if returned < intent.AmountReceived {
		return nil
	}
	return newest
}

func outcomeOf(refund *stripego.Refund) (reference string, err error) {
	switch refund.Status {
	case stripego.RefundStatusSucceeded:
		return refund.ID, nil
	case stripego.RefundStatusFailed, stripego.RefundStatusCanceled:
		return refund.ID, rejected(fmt.Errorf("stripe: refund %s has the status %s (%s)", refund.ID, refund.Status, refund.FailureReason))
	}
	return refund.ID, fmt.Errorf("%w: stripe: refund %s has the status %s", billing.ErrRefundPending, refund.ID, refund.Status)
}
