package billinghttp

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/ledger"
)

type callKey struct{}

// Call is a wrapped handler's view of its charge. The middleware completes the
// work when the handler returns. It is safe for concurrent use.
type Call struct {
	work *billing.Work

	mu     sync.Mutex
	amount *ledger.Money
	writes []core.Write
}

// FromContext returns the Call of a wrapped handler's request, or nil for any other context.
func FromContext(ctx context.Context) *Call {
	call, _ := ctx.Value(callKey{}).(*Call)
	return call
}

// Charge returns the charge as it stands.
func (c *Call) Charge() ledger.Charge { return c.work.Charge() }

// Extend is [billing.Work.Extend].
func (c *Call) Extend(ctx context.Context, d time.Duration) error { return c.work.Extend(ctx, d) }

// Raise is [billing.Work.Raise].
func (c *Call) Raise(ctx context.Context, ceiling ledger.Money) error {
	return c.work.Raise(ctx, ceiling)
}

// SetAmount says what a variable price came to. The handler of such a price must call it.
func (c *Call) SetAmount(amount ledger.Money) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.amount = &amount
}

// AddWrites adds to the commit that completes the work, as in [billing.Work.CompleteWith].
// If a write is refused, the client gets a 500 in place of the response, and pays nothing.
func (c *Call) AddWrites(writes ...core.Write) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writes = append(c.writes, writes...)
}

func (c *Call) completion() (billing.Completion, []core.Write) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return billing.Completion{Amount: c.amount}, slices.Clone(c.writes)
}
