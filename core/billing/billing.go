package billing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/daybook/daybook/core"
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

	// Logger hears of failures that no call returns: a provider that has yet to
	// hear of a release, and the clean-up after a panic. Default: nothing is logged.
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

// resume takes up a stored charge.
func (b *Biller) resume(ctx context.Context, charge ledger.Charge) (*payment, error) {
	authorization, err := b.ledger.GetAuthorization(confirmed(ctx), charge.AuthorizationID)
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

func (b *Biller) warn(ctx context.Context, chargeID string, err error) {
	if err != nil {
		b.logger.WarnContext(ctx, "daybook: ending a paid call", "charge", chargeID, "error", err)
	}
}

// confirmed is for every read of the ledger. What a Biller reads, it tells a client
// or a provider, so it must not be something that a failover could still lose.
func confirmed(ctx context.Context) context.Context { return core.WithConfirmedReads(ctx) }
