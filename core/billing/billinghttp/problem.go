package billinghttp

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/ledger"
)

// Problem (used as a pointer) is a refusal, sent as application/problem+json.
// It is an error for the functions in [Options] to return, and a handler that sends itself.
type Problem struct {
	Status   int    `json:"status"`           // default: 400
	Code     string `json:"code"`             // for programs, such as a [billing.Code]
	Detail   string `json:"detail,omitempty"` // for people
	ChargeID string `json:"chargeId,omitempty"`
}

func (p *Problem) Error() string { return "billinghttp: " + p.Code + ": " + p.Detail }

// ServeHTTP sends the problem, with its status's name as the title.
func (p *Problem) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	body := struct {
		Title string `json:"title"`
		Problem
	}{Problem: *p}
	body.Status = cmp.Or(p.Status, http.StatusBadRequest)
	body.Title = http.StatusText(body.Status)

	w.Header().Set("Content-Type", "application/problem+json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(body.Status)
	_ = json.NewEncoder(w).Encode(body) // The client may have gone.
}

// details are all that a client hears of a code. An error's own message may quote the provider.
var details = map[billing.Code]string{
	billing.CodeInvalidRequest:            "An Idempotency-Key is 1 to 255 visible ASCII characters.",
	billing.CodePaymentRequired:           "The request has no valid means of payment.",
	billing.CodeInsufficientAuthorization: "The price is more than is available.",
	billing.CodeAuthorizationExpired:      "The means of payment has expired.",
	billing.CodeAuthorizationRevoked:      "The means of payment has been revoked.",
	billing.CodeSettlementRejected:        "The payment was declined.",
	billing.CodeSpendCapExceeded:          "The price would pass the spending cap.",
	billing.CodeProofAlreadyUsed:          "The means of payment has been used.",
	billing.CodeAlreadyPaid:               "A request with this Idempotency-Key was paid for, and there is no response to replay.",
	billing.CodeRequestInProgress:         "An earlier request has not ended. Retry later.",
	billing.CodeIdempotencyKeyReused:      "The Idempotency-Key was used for another request, or has failed too often.",
	billing.CodePaymentOutcomeUnknown:     "The payment may have been made. Retry later with the same Idempotency-Key.",
}

func invalidRequest(detail string) *Problem {
	return &Problem{Status: http.StatusBadRequest, Code: string(billing.CodeInvalidRequest), Detail: detail}
}

func problemWithCode(code billing.Code, charge *ledger.Charge) *Problem {
	p := &Problem{Status: code.HTTPStatus(), Code: string(code), Detail: details[code]}
	// A reused key's charge is another request's, and may be that of another policy's account.
	if charge != nil && code != billing.CodeIdempotencyKeyReused {
		p.ChargeID = charge.ID
	}
	return p
}

func problemFor(err error) *Problem {
	own, isProblem := errors.AsType[*Problem](err)
	refusal, isRefusal := errors.AsType[*billing.PaymentError](err)
	switch {
	case errors.Is(err, billing.ErrUnrecorded):
		return problemWithCode(billing.CodePaymentOutcomeUnknown, nil)
	case isProblem:
		return own
	case isRefusal:
		return problemWithCode(refusal.Code, refusal.Charge)
	case errors.Is(err, core.ErrOutcomeUnknown):
		return problemWithCode(billing.CodePaymentOutcomeUnknown, nil)
	case errors.Is(err, ledger.ErrCurrencyMismatch):
		return &Problem{Status: http.StatusPaymentRequired, Code: "currency_mismatch", Detail: "The means of payment is in another currency than the price."}
	case errors.Is(err, errResponseTooLarge):
		return &Problem{Status: http.StatusInternalServerError, Code: "response_too_large", Detail: "The response was too large to send, and is not charged for."}
	}
	return &Problem{Status: http.StatusInternalServerError, Code: "internal_error"}
}
