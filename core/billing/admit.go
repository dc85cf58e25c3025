package billing

import (
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/core/ledger"
)

// maxAttempts is how many charges one idempotency key can have.
const maxAttempts = 20

var refusalCodes = map[ledger.Status]Code{
	ledger.StatusBusy:         CodeProofAlreadyUsed,
	ledger.StatusInsufficient: CodeInsufficientAuthorization,
	ledger.StatusExpired:      CodeAuthorizationExpired,
}

// admit takes a request as far as a charge that holds its price.
func (b *Biller) admit(ctx context.Context, r *Request) (*payment, error) {
	if err := r.normalize(); err != nil {
		return nil, err
	}
	proof := &r.Proof
	rail, ok := b.rails[proof.Rail]
	if !ok {
		return nil, invalidf("%s", noRail(proof.Rail))
	}
	for _, require := range r.Requirements {
		if err := require(ctx, b.ledger, *r); err != nil {
			return nil, err
		}
	}
	authorization, _, err := b.ledger.OpenAuthorization(ctx, ledger.AuthorizationInput{
		ID: AuthorizationID(proof.Rail, proof.ID), Rail: proof.Rail, Payer: proof.Payer, QuoteID: proof.QuoteID,
		Kind: proof.Kind, Limit: proof.Limit, Uncapped: proof.Uncapped, ExpiresAt: proof.ExpiresAt, Data: proof.Data,
	})
	if err != nil {
		return nil, err
	}
	held, err := b.reserve(ctx, r, authorization.ID)
	if err != nil {
		return nil, err
	}
	return &payment{biller: b, rail: rail, charge: held.Charge, authorization: held.Authorization}, nil
}

// reserve creates the request's charge. With a key, that is the first attempt that has not been used.
func (b *Biller) reserve(ctx context.Context, r *Request, authorizationID string) (ledger.Result, error) {
	in := ledger.ChargeInput{
		ID: unkeyedChargeID(authorizationID, r.ID), AuthorizationID: authorizationID, RequestID: r.ID, Resource: r.Resource,
		Payer: r.Proof.Payer, RequestHash: r.Hash, Flow: r.Flow, Amount: r.Price, Fulfillment: ledger.FulfillmentRunning,
	}
	if r.Flow == ledger.FlowUpfront || r.Hold != nil {
		in.Fulfillment = ledger.FulfillmentPending
	}
	for attempt := range maxAttempts {
		if r.IdempotencyKey != "" {
			in.ID = keyedChargeID(in.Payer, r.IdempotencyKey, attempt)
		}
		held, err := b.create(ctx, in)
		refused, ok := errors.AsType[*ledger.RefusedError](err)
		switch {
		case !ok:
			return held, err
		case refusalCodes[refused.Status] != "":
			return held, &PaymentError{Code: refusalCodes[refused.Status]}
		case refused.Status != ledger.StatusExists || r.IdempotencyKey == "":
			return held, fmt.Errorf("%w: request %q could not be charged: %w", ledger.ErrInconsistent, r.ID, err)
		}
		if code := answerToRetry(refused.Charge, r.Hash); code != "" {
			return held, &PaymentError{Code: code, Charge: refused.Charge}
		}
	}
	return ledger.Result{}, &PaymentError{Code: CodeIdempotencyKeyReused, Err: fmt.Errorf("all %d attempts are used", maxAttempts)}
}

func (b *Biller) create(ctx context.Context, in ledger.ChargeInput) (ledger.Result, error) {
	if err := ctx.Err(); err != nil {
		return ledger.Result{}, err
	}
	ctx, cancel := b.detach(ctx)
	defer cancel()
	return b.ledger.CreateCharge(ctx, in)
}

// answerToRetry judges a request by an earlier charge with its key. It returns "" if the next attempt may be tried.
func answerToRetry(earlier *ledger.Charge, hash string) Code {
	switch payment, work := earlier.State.Payment, earlier.State.Fulfillment; {
	case earlier.RequestHash != hash:
		return CodeIdempotencyKeyReused
	case payment == ledger.PaymentReleased || payment == ledger.PaymentRefunded:
		return ""
	case payment == ledger.PaymentFailed:
		return CodeSettlementRejected
	case payment == ledger.PaymentUnknown:
		return CodePaymentOutcomeUnknown
	case payment == ledger.PaymentSettled && (work == ledger.FulfillmentCompleted || work == ledger.FulfillmentFailed):
		return CodeAlreadyPaid
	}
	return CodeRequestInProgress
}
