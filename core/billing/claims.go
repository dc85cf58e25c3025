package billing

import (
	"context"
	"time"

	"github.com/daybook/daybook/core"
)

// The scopes of the claims that billing keeps. They are stored, and must never change.
const (
	// scopeUntold has a claim for each release that its rail has not answered. The key is the charge's ID.
	scopeUntold = "daybook.billing.untold"
	// scopeHold has a claim for each charge with a deadline of its own, which is the claim's expiry.
	scopeHold = "daybook.billing.hold"
	// scopeSpent has a claim for each settlement or proof that can pay for nothing more.
	scopeSpent = "daybook.billing.spent"
)

// forever is the expiry of a claim that no purge may remove.
var forever = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// stageDeadline makes a charge's hold last for d from now. It raises the ledger's format,
// because a reconciler that knows only format 1 would ignore the deadline and end live work.
func (b *Biller) stageDeadline(chargeID string, d time.Duration) []core.Write {
	return []core.Write{
		b.ledger.StageRenewClaim(scopeHold, chargeID, b.ledger.Now().Add(d)),
		b.ledger.StageRaiseFormat("a hold's own deadline"),
	}
}

// commit writes all of writes or none, and goes on if the caller hangs up.
func (b *Biller) commit(ctx context.Context, writes ...core.Write) error {
	ctx, cancel := b.detach(ctx)
	defer cancel()
	_, err := b.ledger.DB().Commit(ctx, writes...)
	return err
}
