package stripe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	stripego "github.com/stripe/stripe-go/v85"

	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/ledger"
)

// settlementDetails is what the ledger keeps of a capture.
type settlementDetails struct {
	AmountReceived int64             `json:"amountReceived"` // in the currency's smallest unit
	Currency       stripego.Currency `json:"currency"`
}

func settlementOf(intent *stripego.PaymentIntent) (ledger.Settlement, error) {
	details, err := json.Marshal(settlementDetails{intent.AmountReceived, intent.Currency})
	return ledger.Settlement{Reference: intent.ID, Details: details}, err
}

// Captured implements [billing.CaptureReporter], with what Stripe says that it received.
func (*Rail) Captured(settlement ledger.Settlement) (ledger.Money, bool) {
	var details settlementDetails
	if err := json.Unmarshal(settlement.Details, &details); err != nil {
		return ledger.Money{}, false
	}
	received, err := toMoney(details.AmountReceived, details.Currency)
	return received, err == nil
}

// capturedFor reports whether a PaymentIntent's money was taken for a charge.
// A capture without a mark, as from Stripe's dashboard, counts for the charge that has the proof.
func capturedFor(intent *stripego.PaymentIntent, chargeID string) bool {
	mark := intent.Metadata[chargeMark]
	return intent.Status == stripego.PaymentIntentStatusSucceeded && (mark == chargeID || mark == "")
}

// ended reports whether a PaymentIntent can no longer be captured.
func ended(intent *stripego.PaymentIntent) bool {
	return intent.Status == stripego.PaymentIntentStatusSucceeded || intent.Status == stripego.PaymentIntentStatusCanceled
}

// Settle implements [billing.Rail]. It captures the charge's amount, which frees the rest of the hold.
func (r *Rail) Settle(ctx context.Context, call billing.Call) (ledger.Settlement, error) {
	id, err := intentOf(call)
	if err != nil {
		return ledger.Settlement{}, rejected(err)
	}
	amount, err := toUnits(call.Charge.Amount)
	if err != nil {
		return ledger.Settlement{}, rejected(err)
	}
	params := &stripego.PaymentIntentCaptureParams{AmountToCapture: &amount, Metadata: map[string]string{chargeMark: call.Charge.ID}}
	params.SetIdempotencyKey(call.Key)
	intent, err := r.client.V1PaymentIntents.Capture(ctx, id, params)
	refused := isRefusal(err)
	captureErr := describe("capturing", err)
	if captureErr != nil {
		// This call or an earlier one may have captured it all the same.
		intent, err = r.retrieve(ctx, id)
		if err != nil {
			return ledger.Settlement{}, errors.Join(captureErr, err)
		}
	}

	notCaptured := errors.Join(captureErr, fmt.Errorf("stripe: the PaymentIntent is %s, and not captured for this charge", intent.Status))
	switch {
	case capturedFor(intent, call.Charge.ID):
		return settlementOf(intent)
	case ended(intent), refused && intent.Status != stripego.PaymentIntentStatusProcessing:
		return ledger.Settlement{}, rejected(notCaptured)
	}
	return ledger.Settlement{}, notCaptured
}

// Release implements [billing.Rail]. It cancels the PaymentIntent, which frees the hold on the card.
func (r *Rail) Release(ctx context.Context, call billing.Call) error {
	id, err := intentOf(call)
	if err != nil {
		return rejected(err)
	}
	// Cancelling twice is harmless. With the call's key, Stripe would replay a failure for a day.
	_, err = r.client.V1PaymentIntents.Cancel(ctx, id, &stripego.PaymentIntentCancelParams{})
	if err == nil {
		return nil
	}
	cancelErr := describe("cancelling", err)
	intent, err := r.retrieve(ctx, id)
	switch {
	case err != nil:
		return errors.Join(cancelErr, err)
	case intent.Status == stripego.PaymentIntentStatusCanceled:
		return nil
	case intent.Status != stripego.PaymentIntentStatusSucceeded:
		return cancelErr
	case intent.Metadata[chargeMark] != call.Charge.ID:
		return rejected(errors.New("stripe: the PaymentIntent was captured by something else"))
	}

	// The charge's own capture arrived after it was given up, so the money goes back.
	_, err = r.refund(ctx, refundRequest{intentID: id, key: call.Key})
	if errors.Is(err, billing.ErrRejected) {
		// The money is still owed, so this must not pass for an answer.
		return errors.New(err.Error())
	}
	return err
}

// Lookup implements [billing.Rail].
func (r *Rail) Lookup(ctx context.Context, call billing.Call) (billing.Finding, error) {
	id, err := intentOf(call)
	if err != nil {
		return billing.Finding{}, err
	}
	intent, err := r.retrieve(ctx, id)
	switch {
	case err != nil:
		return billing.Finding{}, err
	case intent.Status == stripego.PaymentIntentStatusProcessing:
		return billing.Finding{}, errors.New("stripe: the PaymentIntent is still processing")
	case !capturedFor(intent, call.Charge.ID):
		// If a capture is yet on its way, Settle or Release comes next, and finds it.
		return billing.Finding{Status: billing.FoundNone}, nil
	}

	refunds, err := r.listRefunds(ctx, id)
	if err != nil {
		return billing.Finding{}, err
	}
	last := lastOfFullRefund(intent, refunds)
	if last != nil {
		return billing.Finding{Status: billing.FoundRefunded, RefundReference: last.ID}, nil
	}
	settlement, err := settlementOf(intent)
	return billing.Finding{Status: billing.FoundSettled, Settlement: settlement}, err
}
