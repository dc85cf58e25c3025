package ledger

import (
	"fmt"

	"github.com/daybook/daybook/core/internal/engine"
)

// A verdict is the word by which the SQL says what became of a write. These are no refusals.
const (
	verdictWritten  = "written"
	verdictRepeated = "repeated" // the change was made before

	// After these, the write is planned again.
	verdictWrongLock  = "wrong_lock"  // the charge is not under the authorization that was locked
	verdictHasTerms   = "has_terms"   // the statements left out grants and revocation, and may not
	verdictPassedOver = "passed_over" // the charge has to be judged apart from the rest of its list
)

// refusals gives the error for each other verdict: a [RefusedError] with a status, or else one of a class.
var refusals = map[string]struct {
	status      Status
	showsCharge bool
	class       error
	detail      string // %s stands for the record
}{
	"exists":       {status: StatusExists, showsCharge: true},
	"conflict":     {status: StatusConflict, showsCharge: true},
	"missing":      {status: StatusMissing},
	"expired":      {status: StatusExpired},
	"revoked":      {status: StatusRevoked},
	"busy":         {status: StatusBusy},
	"insufficient": {status: StatusInsufficient},

	"refunding":       {status: StatusBusy, showsCharge: true, detail: "%s has a partial refund pending"},
	"other_owner":     {status: StatusExists, detail: "%s belongs to another authorization"},
	"other_amount":    {status: StatusExists, showsCharge: true, detail: "%s is for another amount"},
	"other_outcome":   {status: StatusConflict, showsCharge: true, detail: "%s has ended otherwise"},
	"not_found":       {class: ErrNotFound, detail: "%s"},
	"uncapped":        {class: ErrInvalidInput, detail: "%s is for an uncapped authorization, which has no limit to add to"},
	"single_use":      {class: ErrInvalidInput, detail: "%s is for a single-use authorization; only a reusable one takes grants"},
	"negative":        {class: ErrInvalidAmount, detail: "the amount of %s is negative"},
	"overflow":        {class: ErrInvalidAmount, detail: "the amount of %s would take its authorization's totals above 2^63-1 micros"},
	"above_hold":      {class: ErrInvalidAmount, detail: "the amount of %s is above its hold"},
	"below_hold":      {class: ErrInvalidAmount, detail: "the hold of %s cannot be lowered"},
	"above_consumed":  {class: ErrInvalidAmount, detail: "the amount of %s cannot rise once it is consumed"},
	"above_paid":      {class: ErrInvalidAmount, detail: "%s, with the charge's other refunds, is more than was paid"},
	"held_currency":   {class: ErrCurrencyMismatch, detail: "the amount of %s is not in the currency that its authorization holds"},
	"charge_currency": {class: ErrCurrencyMismatch, detail: "the amount of %s is not in the currency of its hold"},
}

// subject is the record that a write is about.
type subject struct {
	kind, id string // as a message names it

	// Each is set if the write has one and knows it.
	chargeID, authorizationID string
}

// refuse returns the error for a verdict. stored is the subject's charge, if there is one.
func (l *Ledger) refuse(verdict string, about subject, stored *Charge) error {
	switch verdict {
	case verdictHasTerms:
		l.hints.noteTerms(about.authorizationID, true)
		return engine.ErrResolveAgain
	case verdictWrongLock, verdictPassedOver:
		return engine.ErrResolveAgain
	}

	r, known := refusals[verdict]
	record := fmt.Sprintf("%s %q", about.kind, about.id)
	switch {
	case !known:
		return fmt.Errorf("%w: %s got the unknown verdict %.40q", ErrInconsistent, record, verdict)
	case r.class != nil:
		return fmt.Errorf("%w: %s", r.class, fmt.Sprintf(r.detail, record))
	}
	refused := &RefusedError{Status: r.status}
	if r.showsCharge {
		refused.Charge = stored
	}
	if r.detail == "" {
		return refused
	}
	return fmt.Errorf("%w: %s", refused, fmt.Sprintf(r.detail, record))
}
