package engine

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/daybook/daybook/driver"
)

// Retry spaces out the attempts at one piece of work. It costs nothing until the first failure.
type Retry struct {
	engine   *Engine
	pauses   *backoff.ExponentialBackOff
	deadline time.Time
}

// NewRetry returns a Retry that has seen no failure.
func (e *Engine) NewRetry() Retry { return Retry{engine: e} }

// Expired reports whether the retry timeout has passed since the first pause.
// Inside the caller's transaction nothing is retried.
func (r *Retry) Expired() bool {
	return r.engine.inTx || r.engine.options.RetryTimeout < 0 || r.pauses != nil && time.Now().After(r.deadline)
}

// Pause waits before the next attempt. It fails when ctx ends or the engine closes.
func (r *Retry) Pause(ctx context.Context, cause error) error {
	if r.pauses == nil {
		r.pauses = backoff.NewExponentialBackOff()
		r.pauses.InitialInterval, r.pauses.Multiplier, r.pauses.MaxInterval = 5*time.Millisecond, 2, time.Second
		r.deadline = time.Now().Add(r.engine.options.RetryTimeout)
	}
	pause := r.pauses.NextBackOff()
	r.engine.Logger().DebugContext(ctx, "daybook: trying again", "after", pause, "cause", cause)
	if r.engine.options.Observer != nil {
		r.engine.options.Observer.ObserveRetry(ctx, cause)
	}
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	case <-r.engine.Closing():
	}
	return r.engine.admit(ctx)
}

// again pauses and reports whether another attempt is due.
func (r *Retry) again(ctx context.Context, cause error) bool {
	return !r.Expired() && ctx.Err() == nil && r.Pause(ctx, cause) == nil
}

// retrying repeats attempt while that is safe and may help.
func retrying[T any](ctx context.Context, e *Engine, readOnly bool, attempt func() (T, error)) (T, error) {
	var none T
	if err := e.admit(ctx); err != nil {
		return none, err
	}
	for retry := e.NewRetry(); ; {
		result, err := attempt()
		switch {
		case err == nil:
			return result, nil
		case errors.Is(err, driver.ErrRetryable) && (readOnly || wroteNothing(err)) && retry.again(ctx, err):
		case readOnly:
			return none, withContext(ctx, err)
		default:
			return none, writeError(ctx, err)
		}
	}
}
