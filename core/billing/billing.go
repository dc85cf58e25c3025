// Package billing charges for calls. It holds a price in a [ledger.Ledger],
// runs the paid handler, and moves the money through a payment provider's [Rail].
//
// Each intent is stored before the provider hears of it. So wherever a request
// is cut off, [Biller.Reconcile] can finish it, and money moves at most once.
//
// Verifying a payment, and the protocol that carries it, are the caller's job.
package billing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/daybook/daybook/core/ledger"
)

const defaultTimeout = 30 * time.Second

// Options configures a Biller.
type Options struct {
	// Rails are the providers, by the name that a [Proof] gives. A name is stored
	// with each authorization, so it must stay for as long as its charges do.
	Rails map[string]Rail

	// Timeout bounds each call to a rail and each write of a charge. These go on
	// when the caller's context ends, so that a client who hangs up leaves
	// nothing half done. Default: 30 seconds.
	Timeout time.Duration

	// Logger hears of failures that no call returns: a provider that could not
	// be told of a release, and the clean-up after a panic. Default: nothing is logged.
	Logger *slog.Logger
}

// Biller serves paid calls. It is safe for concurrent use, needs no closing,
// and any number of billers and processes may share a ledger.
type Biller struct {
	ledger  *ledger.Ledger
	rails   map[string]Rail
	timeout time.Duration
	logger  *slog.Logger
}

// New returns a Biller on l, which must not be bound to a transaction: an
// intent has to be durable before the provider is called.
func New(l *ledger.Ledger, opts Options) (*Biller, error) {
	switch {
	case l == nil:
		return nil, invalidf("the ledger is nil")
	case len(opts.Rails) == 0:
		return nil, invalidf("Rails is empty")
	case opts.Timeout < 0:
		return nil, invalidf("Timeout is negative")
	}
	for name, rail := range opts.Rails {
		if rail == nil {
			return nil, invalidf("the rail %q is nil", name)
		}
	}
	return &Biller{l, maps.Clone(opts.Rails), cmp.Or(opts.Timeout, defaultTimeout), cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))}, nil
}

// Refund returns all of a settled charge's money, and gives the charge as it
// then stands. It may be repeated: a refund under way is asked for again, and
// one that is done is left alone. Any other charge is [ledger.ErrInvalidTransition].
func (b *Biller) Refund(ctx context.Context, chargeID string) (ledger.Charge, error) {
	charge, err := b.ledger.GetCharge(ctx, chargeID)
	if err != nil || charge.State.Payment == ledger.PaymentRefunded {
		return charge, err
	}
	if charge.State.Payment != ledger.PaymentSettled && charge.Pending != ledger.OperationRefund {
		return charge, fmt.Errorf("%w: charge %q is %s, so there is nothing to refund", ledger.ErrInvalidTransition, chargeID, charge.State)
	}
	p, err := b.resume(ctx, charge)
	if err != nil {
		return charge, err
	}
	err = p.refund(ctx, nil)
	return p.charge, err
}

// resume takes up a stored charge.
func (b *Biller) resume(ctx context.Context, charge ledger.Charge) (*payment, error) {
	authorization, err := b.ledger.GetAuthorization(ctx, charge.AuthorizationID)
	if err != nil {
		return nil, err
	}
	rail, ok := b.rails[authorization.Rail]
	if !ok {
		return nil, errors.New("billing: " + noRail(authorization.Rail))
	}
	return &payment{biller: b, rail: rail, charge: charge, authorization: authorization}, nil
}

func noRail(name string) string { return fmt.Sprintf("there is no rail %.60q in Options.Rails", name) }

// detach returns the context for a step that must not be abandoned halfway.
func (b *Biller) detach(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), b.timeout)
}
