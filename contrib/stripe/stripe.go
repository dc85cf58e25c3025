// Package stripe is a [billing.Rail] for Stripe's PaymentIntents with manual capture.
//
// The application creates a PaymentIntent with capture_method=manual, and the customer
// confirms it, which holds the money on a card. [Rail.Verify] turns that into a
// single-use proof. Billing then captures it, or cancels it if the work fails.
//
// Stripe may forget an idempotency key after 24 hours, and until then it replays the
// first reply, even a 500. So the rail does not rest on keys alone. It marks each capture
// and refund in its metadata, and when a reply is not a success, it reads what Stripe has.
package stripe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"time"

	stripego "github.com/stripe/stripe-go/v85"

	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/ledger"
)

// The metadata that the rail sets. It is stored at Stripe, and must never change.
const (
	chargeMark = "daybook_charge" // on a PaymentIntent: the ID of the charge that captured it
	keyMark    = "daybook_key"    // on a refund: the key of the call that made it
)

// Rail moves money through Stripe. It is safe for concurrent use.
type Rail struct {
	name   string
	client *stripego.Client
}

var _ interface {
	billing.Rail
	billing.AmountRounder
	billing.CaptureReporter
	billing.ProofSpender
	billing.PartRefunder
} = (*Rail)(nil)

// New returns a Rail on client. name is the one that it has in [billing.Options].
func New(name string, client *stripego.Client) (*Rail, error) {
	switch {
	case name == "":
		return nil, fmt.Errorf("stripe: %w: the rail's name is empty", ledger.ErrInvalidInput)
	case client == nil:
		return nil, fmt.Errorf("stripe: %w: the client is nil", ledger.ErrInvalidInput)
	}
	return &Rail{name: name, client: client}, nil
}

// proofData is all that the ledger keeps of a PaymentIntent.
type proofData struct {
	PaymentIntent string `json:"paymentIntent"`
}

// The pattern keeps a client's text out of the request's path, and a client secret out of errors.
var intentIDPattern = regexp.MustCompile(`^pi_[A-Za-z0-9]{1,250}$`)

// Verify returns the proof for a PaymentIntent of a Stripe customer, whom the caller has
// authenticated. The customer is the proof's payer, and what can be captured is its limit.
//
// One that is unknown, another customer's, not confirmed or not for manual capture is
// [billing.CodePaymentRequired]. One that has been captured or cancelled gives a
// proof that is Spent, so that a retry can still get its answer.
func (r *Rail) Verify(ctx context.Context, paymentIntentID, customerID string) (billing.Proof, error) {
	refuse := func(reason string) (billing.Proof, error) {
		return billing.Proof{}, &billing.PaymentError{Code: billing.CodePaymentRequired, Err: errors.New("the PaymentIntent " + reason)}
	}
	if !intentIDPattern.MatchString(paymentIntentID) {
		return refuse("has a malformed ID")
	}
	params := &stripego.PaymentIntentRetrieveParams{Expand: []*string{new("latest_charge")}}
	intent, err := r.client.V1PaymentIntents.Retrieve(ctx, paymentIntentID, params)
	switch {
	case statusOf(err) == http.StatusNotFound:
		return refuse("is unknown")
	case err != nil:
		return billing.Proof{}, describe("reading the PaymentIntent", err)
	case intent.Customer == nil || intent.Customer.ID != customerID:
		return refuse("is not this customer's")
	case intent.CaptureMethod != stripego.PaymentIntentCaptureMethodManual:
		return refuse("is not for manual capture")
	}

	spent := ended(intent)
	if !spent && intent.Status != stripego.PaymentIntentStatusRequiresCapture {
		return refuse("has the status " + string(intent.Status))
	}
	limit, err := toMoney(intent.AmountCapturable, intent.Currency)
	if err != nil {
		return refuse("cannot be used: " + err.Error())
	}
	return billing.Proof{
		Rail: r.name, ID: paymentIntentID, Payer: customerID, Kind: ledger.KindSingle,
		Limit: &limit, ExpiresAt: holdExpiry(intent), Data: proofData{paymentIntentID}, Spent: spent,
	}, nil
}

// holdExpiry returns when the card's hold runs out, or the zero time if Stripe does not say.
func holdExpiry(intent *stripego.PaymentIntent) time.Time {
	if intent.LatestCharge == nil || intent.LatestCharge.PaymentMethodDetails == nil {
		return time.Time{}
	}
	card := intent.LatestCharge.PaymentMethodDetails.Card
	if card == nil || card.CaptureBefore == 0 {
		return time.Time{}
	}
	return time.Unix(card.CaptureBefore, 0)
}

// ReleaseSpends implements [billing.ProofSpender]: a cancelled PaymentIntent can pay for nothing.
func (*Rail) ReleaseSpends(ledger.Authorization) bool { return true }

// Redact implements [billing.Rail]. The data holds only an ID, which a refund needs.
func (*Rail) Redact(json.RawMessage) json.RawMessage { return nil }

// intentOf returns the ID of the PaymentIntent that a call is about.
func intentOf(call billing.Call) (string, error) {
	var data proofData
	err := json.Unmarshal(call.Authorization.Data, &data)
	if err != nil || !intentIDPattern.MatchString(data.PaymentIntent) {
		return "", fmt.Errorf("stripe: authorization %q names no PaymentIntent; its proof must come from Verify", call.Authorization.ID)
	}
	return data.PaymentIntent, nil
}

func (r *Rail) retrieve(ctx context.Context, id string) (*stripego.PaymentIntent, error) {
	intent, err := r.client.V1PaymentIntents.Retrieve(ctx, id, nil)
	return intent, describe("reading the PaymentIntent", err)
}
