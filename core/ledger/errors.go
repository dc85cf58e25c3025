package ledger

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/row"
)

var (
	// ErrNotFound matches a request for an authorization, charge or refund that does not exist.
	ErrNotFound = errors.New("ledger: not found")

	// ErrInvalidInput matches input that was refused before the database was touched,
	// and a grant to an authorization that takes none. The message names the cause.
	ErrInvalidInput = errors.New("ledger: invalid input")

	// ErrInvalidAmount matches an amount that is malformed, negative or above
	// what its charge allows, and a sum above 2^63-1 micros.
	ErrInvalidAmount = errors.New("ledger: invalid amount")

	// ErrCurrencyMismatch matches an amount in another currency than its authorization or charge holds.
	ErrCurrencyMismatch = errors.New("ledger: currency mismatch")

	// ErrInvalidTransition matches a move that the state machine does not have.
	ErrInvalidTransition = errors.New("ledger: invalid transition")

	// ErrInconsistent matches stored records that the ledger cannot have written.
	ErrInconsistent = errors.New("ledger: inconsistent records")
)

// Status is the reason for a refusal.
type Status string

// The reasons for a refusal.
const (
	StatusExists       Status = "exists"       // the ID or key, or a staged claim, is taken
	StatusMissing      Status = "missing"      // there is no such authorization
	StatusExpired      Status = "expired"      // the authorization has expired
	StatusRevoked      Status = "revoked"      // the authorization is revoked
	StatusBusy         Status = "busy"         // the single-use authorization has a charge that is not released, or the charge a pending refund
	StatusInsufficient Status = "insufficient" // the amount does not fit the limit and the grants
	StatusConflict     Status = "conflict"     // the charge is unknown, or not as the transition expects
)

var statusMeanings = map[Status]string{
	StatusExists:       "it is already stored",
	StatusMissing:      "there is no such authorization",
	StatusExpired:      "the authorization has expired",
	StatusRevoked:      "the authorization is revoked",
	StatusBusy:         "the single-use authorization is taken",
	StatusInsufficient: "the amount does not fit the authorization's limit",
	StatusConflict:     "there is no such charge",
}

// RefusedError (returned as a pointer) says that a write was valid but not
// allowed, and wrote nothing. It is an error so that a caller who checks only
// err != nil never serves an unpaid request.
type RefusedError struct {
	Status Status
	Charge *Charge // for exists and conflict, where there is one
}

func (e *RefusedError) Error() string {
	c := e.Charge
	if c != nil {
		return fmt.Sprintf("ledger: %s: charge %q is %s at version %d", e.Status, c.ID, c.State, c.Version)
	}
	return fmt.Sprintf("ledger: %s: %s", e.Status, statusMeanings[e.Status])
}

// invalid marks the first of errs that is not nil as invalid input.
func invalid(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return fmt.Errorf("%w: %w", ErrInvalidInput, err)
		}
	}
	return nil
}

// ownError gives an error of the engine or of decoding its place in this package.
func ownError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, row.ErrUndecodable):
		return fmt.Errorf("%w: %w", ErrInconsistent, err)
	case errors.Is(err, core.ErrTooLarge):
		return invalid(err)
	}
	return fmt.Errorf("ledger: %w", err)
}

func checkOneOf[T ~string](field string, value T, allowed []T) error {
	if !slices.Contains(allowed, value) {
		return fmt.Errorf("%s is %.40q, not one of %q", field, value, allowed)
	}
	return nil
}

// The times that RFC 3339 can write. As milliseconds, every backend holds them exactly.
var (
	firstTime = time.Time{}
	endOfTime = time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)
)

func checkTime(field string, t time.Time) error {
	if t.Before(firstTime) || !t.Before(endOfTime) {
		return fmt.Errorf("%s is outside the years 1 to 9999", field)
	}
	return nil
}
