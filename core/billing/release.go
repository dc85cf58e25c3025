package billing

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/ledger"
)

// lateSuffix ends the key of a claim in scopeUntold that is for a hold placed after its charge was released.
const lateSuffix = ":late"

func (p *payment) release(ctx context.Context, work ledger.FulfillmentState) error {
	return p.endUnpaid(ctx, to(ledger.PaymentReleased, work))
}

// endUnpaid makes a move after which the charge can never be settled, and tells the
// rail. The ledger frees its own hold at once, whether or not the rail answers. The
// claim that is committed with the move reminds a reconciler until the rail has.
func (p *payment) endUnpaid(ctx context.Context, t ledger.Transition) error {
	reminder := p.biller.ledger.StageRenewClaim(scopeUntold, p.charge.ID, forever)
	if err := p.move(ctx, t, reminder); err != nil {
		return err
	}
	p.releaseErr = p.tell(ctx, p.charge.ID)
	return nil
}

// tellAgain is for a Request.Hold that may have ended after a reconciler had released
// its charge and told the rail. The reminder has a key of its own, because that
// reconciler may be about to drop the other.
func (p *payment) tellAgain(ctx context.Context) {
	key := p.charge.ID + lateSuffix
	remindErr := p.biller.commit(ctx, p.biller.ledger.StageRenewClaim(scopeUntold, key, forever))
	if err := p.tell(ctx, key); err != nil {
		p.releaseErr = errors.Join(err, remindErr)
	}
}

// tell calls the rail's Release, and drops the reminder with the given key if there is an answer.
func (p *payment) tell(ctx context.Context, reminder string) error {
	_, err := ask(ctx, p, "release", func(ctx context.Context, call Call) (struct{}, error) {
		return struct{}{}, p.rail.Release(ctx, call)
	})
	if err != nil {
		err = fmt.Errorf("billing: telling the provider of the release: %w", err)
	}
	if !p.answered(err) {
		return err
	}

	writes := []core.Write{p.biller.ledger.StageDropClaim(scopeUntold, reminder)}
	// Most released proofs may be presented again, and keep their data.
	spent := p.charge.State.Payment == ledger.PaymentFailed || p.releaseSpends()
	if spent && p.authorization.Kind == ledger.KindSingle {
		redacted := p.rail.Redact(slices.Clone(p.authorization.Data))
		if redacted != nil {
			writes = append(writes, p.biller.ledger.StageReplaceAuthorizationData(p.authorization.ID, redacted))
		}
	}
	return errors.Join(err, p.biller.commit(ctx, writes...))
}

// answered reports whether a call of Release that ended with err need not be repeated.
// A rejection is an answer too, unless it leaves the provider with the payer's money.
func (p *payment) answered(err error) bool {
	return err == nil || errors.Is(err, ErrRejected) && p.charge.Settlement == nil
}

func (p *payment) releaseSpends() bool {
	spender, ok := p.rail.(ProofSpender)
	return ok && spender.ReleaseSpends(p.authorization)
}
