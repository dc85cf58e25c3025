package main

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"time"

	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/billing/billinghttp"
	"github.com/daybook/daybook/core/ledger"
)

// support is the one caller who may refund.
const support = "support"

var customerPattern = regexp.MustCompile(`^[\w-]{1,64}$`)

// authenticate stands in for checking an API key.
func authenticate(r *http.Request) (customer string, err error) {
	customer = r.Header.Get("Payment")
	if !customerPattern.MatchString(customer) {
		return "", &billinghttp.Problem{Status: http.StatusPaymentRequired, Code: "payment_required", Detail: "Name a customer in the Payment header."}
	}
	return customer, nil
}

func startOfMonth(t time.Time) time.Time {
	return time.Date(t.Year(), t.Month(), 1, 0, 0, 0, 0, time.UTC)
}

// openAccount returns the ID of the customer's authorization, which has this month's allowance.
// Its own limit is zero, so all that it can spend is grants. Both writes are safe to repeat.
func (a *api) openAccount(ctx context.Context, customer string) (string, error) {
	id := billing.AuthorizationID(balanceRail, customer)
	month := startOfMonth(a.books.Now())
	_, err := a.books.DB().Commit(ctx,
		a.books.StageOpenAuthorization(ledger.AuthorizationInput{
			ID: id, Rail: balanceRail, Payer: customer, Kind: ledger.KindReusable, Limit: &ledger.Money{Currency: currency},
		}),
		a.books.StageGrant(ledger.GrantInput{
			ID: "allowance/" + customer + month.Format("/2006-01"), AuthorizationID: id, Amount: allowance, ExpiresAt: month.AddDate(0, 1, 0),
		}),
	)
	return id, err
}

func (a *api) balanceProof(r *http.Request) (billing.Proof, error) {
	customer, err := authenticate(r)
	if err != nil {
		return billing.Proof{}, err
	}
	_, err = a.openAccount(r.Context(), customer)
	return billing.Proof{Rail: balanceRail, ID: customer, Payer: customer, Kind: ledger.KindReusable, Limit: &ledger.Money{Currency: currency}}, err
}

// cardProof stands in for verifying a card payment, as the Stripe rail does.
func cardProof(r *http.Request) (billing.Proof, error) {
	customer, err := authenticate(r)
	return billing.Proof{Rail: cardRail, ID: "card/" + customer, Payer: customer, Kind: ledger.KindReusable, Uncapped: true}, err
}

// amountIn reads the form's amount, in dollars.
func amountIn(r *http.Request) (ledger.Money, error) {
	const most = 1_000_000_000 // micros
	amount, err := ledger.ParseMoney(r.FormValue("amount") + " " + currency)
	if err != nil || amount.Micros == 0 || amount.Micros > most {
		return amount, &billinghttp.Problem{Code: "invalid_amount", Detail: "The amount must be above 0 and at most 1000, such as 2.50."}
	}
	return amount, nil
}

// payFirst takes the money before the credit is granted. If granting then fails, the money is refunded.
func payFirst(_ *http.Request, request *billing.Request) error {
	request.Flow = ledger.FlowUpfront
	return nil
}

// topUp grants what the card has paid, in the commit that completes the card's charge.
func (a *api) topUp(w http.ResponseWriter, r *http.Request) error {
	call := billinghttp.FromContext(r.Context())
	paid := call.Charge()
	account, err := a.openAccount(r.Context(), paid.Payer)
	if err != nil {
		return err
	}
	call.AddWrites(a.books.StageGrant(ledger.GrantInput{ID: "top-up/" + paid.ID, AuthorizationID: account, Amount: paid.Amount}))
	return send(w, http.StatusCreated, map[string]string{"added": paid.Amount.String(), "chargeId": paid.ID})
}

// refund gives part of a call's price back to the balance that paid it.
func (a *api) refund(w http.ResponseWriter, r *http.Request) error {
	if r.Header.Get("Payment") != support {
		return &billinghttp.Problem{Status: http.StatusForbidden, Code: "forbidden", Detail: "Only support may refund."}
	}
	amount, err := amountIn(r)
	if err != nil {
		return err
	}
	charge, err := a.books.GetCharge(r.Context(), r.PathValue("id"))
	// Refunding a top-up would leave the customer with its credit.
	isTopUp := err == nil && charge.AuthorizationID != billing.AuthorizationID(balanceRail, charge.Payer)
	if isTopUp || errors.Is(err, ledger.ErrNotFound) || errors.Is(err, ledger.ErrInvalidInput) {
		return &billinghttp.Problem{Status: http.StatusNotFound, Code: "unknown_charge", Detail: "No call has that charge."}
	}
	if err != nil {
		return err
	}

	charge, err = a.biller.RefundPart(r.Context(), billing.RefundInput{ChargeID: charge.ID, Key: r.Header.Get("Idempotency-Key"), Amount: amount})
	_, refused := errors.AsType[*ledger.RefusedError](err)
	switch {
	case errors.Is(err, ledger.ErrInvalidInput):
		return &billinghttp.Problem{Code: "invalid_request", Detail: "A refund needs an Idempotency-Key."}
	case refused || errors.Is(err, ledger.ErrInvalidAmount) || errors.Is(err, ledger.ErrInvalidTransition):
		return &billinghttp.Problem{Status: http.StatusConflict, Code: "refund_refused", Detail: err.Error()}
	case err != nil:
		return err
	}
	return send(w, http.StatusOK, map[string]string{"stillPaid": charge.Amount.String()})
}

type statement struct {
	Available string          `json:"available"`
	Calls     []statementCall `json:"calls"`
	Days      []statementDay  `json:"days"`
}

type statementCall struct {
	ChargeID string    `json:"chargeId"`
	At       time.Time `json:"at"`
	Paid     string    `json:"paid"` // less refunds
}

type statementDay struct {
	Day      string `json:"day"`
	Charged  string `json:"charged"`
	Refunded string `json:"refunded"`
}

// statement sends the customer's balance, and this month's calls with their totals by day.
func (a *api) statement(w http.ResponseWriter, r *http.Request) error {
	ctx := r.Context()
	customer, err := authenticate(r)
	if err != nil {
		return err
	}
	account, err := a.openAccount(ctx, customer)
	if err != nil {
		return err
	}
	available, err := a.books.Available(ctx, account)
	if err != nil {
		return err
	}
	s := statement{Available: available.String(), Calls: []statementCall{}, Days: []statementDay{}}

	thisMonth := ledger.ChargeQuery{AuthorizationID: account, Since: startOfMonth(a.books.Now())}
	for charge, err := range a.books.Charges(ctx, thisMonth) {
		if err != nil {
			return err
		}
		if charge.State.Payment == ledger.PaymentSettled {
			s.Calls = append(s.Calls, statementCall{charge.ID, charge.CreatedAt, charge.Amount.String()})
		}
	}
	days, err := a.books.DailyTotals(ctx, thisMonth)
	if err != nil {
		return err
	}
	for _, d := range days {
		s.Days = append(s.Days, statementDay{d.Day.Format(time.DateOnly), d.Charged.String(), d.Refunded.String()})
	}
	return send(w, http.StatusOK, s)
}
