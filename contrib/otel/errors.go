package daybookotel

import (
	"context"
	"errors"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/driver"
)

const (
	conflictError       = "conflict"
	unknownOutcomeError = "outcome_unknown"
)

// errorTypes are tried in order, since one error can match several.
var errorTypes = []struct {
	err  error
	name string
}{
	{core.ErrOutcomeUnknown, unknownOutcomeError},
	{events.ErrConflict, conflictError},
	{billing.ErrTransitionConflict, conflictError},
	{events.ErrKeyReused, "key_reused"},
	{events.ErrNotFound, "not_found"},
	{ledger.ErrNotFound, "not_found"},
	{events.ErrInvalidInput, "invalid_input"},
	{ledger.ErrInvalidInput, "invalid_input"},
	{core.ErrInvalidStatement, "invalid_input"},
	{core.ErrNeedsMigration, "needs_migration"},
	{core.ErrClosed, "closed"},
	{context.DeadlineExceeded, "timeout"},
	{context.Canceled, "canceled"},
	{driver.ErrUnavailable, "unavailable"},
	{driver.ErrRetryable, "transient"},
}

// errorType returns the value of error.type, or "" for nil. It never quotes the error, which may name people.
func errorType(err error) string {
	if err == nil {
		return ""
	}
	for _, known := range errorTypes {
		if errors.Is(err, known.err) {
			return known.name
		}
	}
	var refused *ledger.RefusedError
	var unpaid *billing.PaymentError
	if errors.As(err, &refused) || errors.As(err, &unpaid) {
		return "refused"
	}
	return semconv.ErrorTypeOther.Value.AsString()
}
