package billing

import (
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/ledger"
)

var refusalCodes = map[ledger.Status]Code{
	ledger.StatusBusy:         CodeProofAlreadyUsed,
	ledger.StatusInsufficient: CodeInsufficientAuthorization,
	ledger.StatusExpired:      CodeAuthorizationExpired,
	ledger.StatusRevoked:      CodeAuthorizationRevoked,
}

// admit takes a request as far as a charge that holds its price.
func (b *Biller) admit(ctx context.Context, r *Request) (*payment, error) {
	if err := r.normalize(); err != nil {
		return nil, err
	}
	rail, ok := b.rails[r.Proof.Rail]
	if !ok {
		return nil, invalidf("%s", noRail(r.Proof.Rail))
	}
	if r.Proof.Settlement == nil {
		price, err := round(rail, r.Price)
		if err != nil {
			return nil, err
		}
		r.Price = price
	}

	// A key's answer comes before any requirement, which might refuse a retry or spend its
	// nonce. Without requirements there is no need to look: creating attempt 0 finds out.
	keyed, attempt := r.IdempotencyKey != "", 0
	if keyed && len(r.Requirements) > 0 {
		next, err := b.nextAttempt(ctx, r)
		if err != nil {
			return nil, err
		}
		attempt = next
	}
	p := &payment{biller: b, rail: rail, hasDeadline: r.HoldFor > 0}
	if err := p.authorize(ctx, r); err != nil {
		if keyed {
			// What refused the request may be the charge of a twin that has just overtaken it.
			_, lookupErr := b.nextAttempt(ctx, r)
			answer, known := errors.AsType[*PaymentError](lookupErr)
			if known {
				return nil, answer
			}
		}
		return nil, err
	}
	held, err := p.reserve(ctx, r, attempt)
	if err != nil {
		return nil, err
	}
	p.charge, p.authorization = held.Charge, held.Authorization
	return p, nil
}

// authorize runs the requirements, and opens the proof's authorization or checks the one that it has.
func (p *payment) authorize(ctx context.Context, r *Request) error {
	b := p.biller
	if r.Proof.Spent {
		return errSpent()
	}
	paid := r.Proof.Paid
	if paid != nil {
		if paid.Currency != r.Price.Currency || paid.Micros < r.Price.Micros {
			return &PaymentError{Code: CodeInsufficientAuthorization, Err: fmt.Errorf("%s was paid, and the price is %s", *paid, r.Price)}
		}
		// The charge holds all that moved, so that a refund returns all of it.
		r.Price = *paid
	}
	for _, require := range r.Requirements {
		if err := require(ctx, b.ledger, *r); err != nil {
			return err
		}
	}
	proof := &r.Proof
	authorization, created, err := b.ledger.OpenAuthorization(ctx, ledger.AuthorizationInput{
		ID: AuthorizationID(proof.Rail, proof.ID), Rail: proof.Rail, Payer: proof.Payer, QuoteID: proof.QuoteID,
		Kind: proof.Kind, Limit: proof.Limit, Uncapped: proof.Uncapped, ExpiresAt: proof.ExpiresAt, Data: proof.Data,
	})
	p.authorization = authorization
	switch {
	case err != nil || created:
		return err
	case authorization.Payer != proof.Payer:
		return &PaymentError{Code: CodeProofAlreadyUsed, Err: errors.New("the proof belongs to another payer")}
	case proof.Settlement != nil:
		return b.checkUnused(ctx, r)
	}
	return nil
}

// reserve creates the request's charge. With a key, that is the given attempt, or the first later one that is free.
func (p *payment) reserve(ctx context.Context, r *Request, attempt int) (ledger.Result, error) {
	authorizationID := p.authorization.ID
	in := ledger.ChargeInput{
		ID: unkeyedChargeID(authorizationID, r.ID), AuthorizationID: authorizationID, RequestID: r.ID, Resource: r.Resource,
		Payer: r.Proof.Payer, RequestHash: r.Hash, Flow: r.Flow, Amount: r.Price, Fulfillment: ledger.FulfillmentRunning,
	}
	if r.Flow == ledger.FlowUpfront || r.Hold != nil {
		in.Fulfillment = ledger.FulfillmentPending
	}
	for {
		if r.IdempotencyKey != "" {
			in.ID = r.attemptID(attempt)
		}
		held, err := p.create(ctx, r, in)
		refused, ok := errors.AsType[*ledger.RefusedError](err)
		switch {
		case !ok:
			return held, err
		case refusalCodes[refused.Status] != "":
			return held, &PaymentError{Code: refusalCodes[refused.Status]}
		case refused.Status != ledger.StatusExists || r.IdempotencyKey == "":
			return held, fmt.Errorf("%w: request %q could not be charged: %w", ledger.ErrInconsistent, r.ID, err)
		}
		code := answerToRetry(refused.Charge, r.Hash)
		if code != "" {
			return held, &PaymentError{Code: code, Charge: refused.Charge}
		}
		attempt, err = p.biller.nextAttempt(ctx, r)
		if err != nil {
			return held, err
		}
	}
}

// create stores a charge, and in the same commit the claims that must never be apart from it.
func (p *payment) create(ctx context.Context, r *Request, in ledger.ChargeInput) (ledger.Result, error) {
	b := p.biller
	if err := ctx.Err(); err != nil {
		return ledger.Result{}, err
	}
	ctx, cancel := b.detach(ctx)
	defer cancel()
	if r.Proof.Settlement == nil && r.HoldFor == 0 && !p.releaseSpends() {
		return b.ledger.CreateCharge(ctx, in)
	}

	last := b.ledger.StageCreateCharge(in)
	writes := []core.Write{last}
	if r.Proof.Settlement != nil {
		// From its first moment the charge says which money is its own.
		state := ledger.State{Payment: ledger.PaymentReserved, Fulfillment: in.Fulfillment}
		last = b.ledger.StageTransitionCharge(ledger.Transition{ChargeID: in.ID, From: state, To: state, Settlement: r.Proof.Settlement})
		key := settlementKey(in.AuthorizationID, r.Proof.Settlement.Reference)
		writes = append(writes, last, b.ledger.StageClaim(scopeSpent, key, forever))
	}
	if p.releaseSpends() {
		writes = append(writes, b.ledger.StageClaim(scopeSpent, in.AuthorizationID, forever))
	}
	if r.HoldFor > 0 {
		writes = append(writes, b.stageDeadline(in.ID, r.HoldFor)...)
	}
	_, err := b.ledger.DB().Commit(ctx, writes...)

	refused, ok := errors.AsType[*ledger.RefusedError](err)
	if !ok || refused.Status != ledger.StatusExists || refused.Charge != nil {
		return last.Result(), err
	}
	// Either a claim is taken, or the ID is and its charge could not be read.
	taken, err := b.ledger.GetCharge(confirmed(ctx), in.ID)
	switch {
	case errors.Is(err, ledger.ErrNotFound):
		return ledger.Result{}, errSpent()
	case err != nil:
		return ledger.Result{}, err
	}
	return ledger.Result{}, &ledger.RefusedError{Status: ledger.StatusExists, Charge: &taken}
}
