package ui

import (
	"cmp"
	"context"
	"net/url"
	"strconv"
	"time"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/query"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/core/ledger"
)

// What a rail stores may be a credential, so an authorization's data and a
// settlement's details are dropped here, before any template could show them.

const (
	pageAuthorizations = 10
	maxGrants          = 50
)

type unfinishedPage struct {
	Charges []chargeRow
	More    bool
}

// chargeRow is a charge in a list.
type chargeRow struct {
	ID, Payer, Resource string
	Amount              ledger.Money
	State               ledger.State
	CreatedAt           time.Time
}

func (h *handler) unfinished(ctx context.Context, _ url.Values) (string, any, error) {
	l, err := h.openLedger(ctx)
	if err != nil {
		return "", nil, err
	}
	// The writers' clocks may be ahead of this one.
	charges, more, err := take(l.PendingCharges(ctx, time.Now().AddDate(100, 0, 0)), pageRows)
	p := unfinishedPage{More: more}
	for _, c := range charges {
		p.Charges = append(p.Charges, chargeRow{c.ID, c.Payer, c.Resource, c.Amount, c.State, c.CreatedAt})
	}
	return "Ledger", p, err
}

type payerPage struct {
	Authorizations []authorizationCard
	Charges        []chargeRow

	MoreAuthorizations, OlderCharges string // links, each of which may be empty
}

type authorizationCard struct {
	ledger.Authorization
	Available  ledger.Money
	RevokedAt  time.Time
	Grants     []ledger.Grant
	MoreGrants bool
}

var (
	// No index has the payers of authorizations, so this may read their whole table.
	authorizationsSQL = catalog.Add("a payer's authorizations", `
		SELECT id FROM {authorizations} WHERE payer = :payer AND id > :after ORDER BY id LIMIT CAST(:limit AS BIGINT)`)

	chargesSQL = catalog.Add("a payer's newest charges", `
		SELECT id, payer, resource, currency, CAST(amount_micros AS TEXT) AS amount, payment, fulfillment, created_at FROM {charges}
		WHERE payer = :payer
			{if before_id} AND created_at <= CAST(:before AS BIGINT) AND (created_at < CAST(:before AS BIGINT) OR id < :before_id) {end}
		ORDER BY created_at DESC, id DESC LIMIT CAST(:limit AS BIGINT)`)
)

func (h *handler) payer(ctx context.Context, q url.Values) (string, any, error) {
	payer := q.Get("id")
	err := cmp.Or(check.Name("the payer", payer), check.OptionalName("after", q.Get("after")), check.OptionalName("beforeId", q.Get("beforeId")))
	if err != nil {
		return "", nil, badRequest("%v", err)
	}
	before, err := numberIn(q, "before")
	if err != nil {
		return "", nil, err
	}
	l, err := h.openLedger(ctx)
	if err != nil {
		return "", nil, err
	}

	var p payerPage
	args := sqltext.Args{"payer": payer, "after": q.Get("after"), "limit": pageAuthorizations + 1}
	ids, err := query.All(ctx, h.source, authorizationsSQL, args, (*row.Reader).Text)
	if err != nil {
		return "", nil, err
	}
	if len(ids) > pageAuthorizations {
		ids = ids[:pageAuthorizations]
		p.MoreAuthorizations = link("payer", q, "after", ids[len(ids)-1])
	}
	for _, id := range ids {
		card, err := readCard(ctx, l, id)
		if err != nil {
			return "", nil, err
		}
		p.Authorizations = append(p.Authorizations, card)
	}

	args = sqltext.Args{"payer": payer, "before": before, "before_id": q.Get("beforeId"), "limit": pageRows + 1}
	p.Charges, err = query.All(ctx, h.source, chargesSQL, args, readChargeRow)
	if len(p.Charges) > pageRows {
		p.Charges = p.Charges[:pageRows]
		last := p.Charges[pageRows-1]
		p.OlderCharges = link("payer", q, "before", strconv.FormatInt(last.CreatedAt.UnixMilli(), 10), "beforeId", last.ID)
	}
	return "Payer " + payer, p, err
}

func readChargeRow(r *row.Reader) chargeRow {
	return chargeRow{
		ID: r.Text(), Payer: r.Text(), Resource: r.Text(), Amount: ledger.Money{Currency: r.Text(), Micros: r.Int()},
		State: ledger.State{Payment: ledger.PaymentState(r.Text()), Fulfillment: ledger.FulfillmentState(r.Text())}, CreatedAt: r.Time(),
	}
}

func readCard(ctx context.Context, l *ledger.Ledger, id string) (card authorizationCard, err error) {
	card.Authorization, err = l.GetAuthorization(ctx, id)
	if err != nil {
		return card, err
	}
	card.Data = nil
	card.Available, err = l.Available(ctx, id)
	if err != nil {
		return card, err
	}
	card.RevokedAt, err = l.RevokedAt(ctx, id)
	if err != nil {
		return card, err
	}
	card.Grants, card.MoreGrants, err = take(l.Grants(ctx, id), maxGrants)
	return card, err
}

func (h *handler) authorization(ctx context.Context, q url.Values) (string, any, error) {
	l, err := h.openLedger(ctx)
	if err != nil {
		return "", nil, err
	}
	card, err := readCard(ctx, l, q.Get("id"))
	return "Authorization " + card.ID, card, err
}

type chargePage struct {
	ledger.Charge
	History []ledger.HistoryEntry
	Refunds []ledger.Refund
}

func (h *handler) charge(ctx context.Context, q url.Values) (string, any, error) {
	l, err := h.openLedger(ctx)
	if err != nil {
		return "", nil, err
	}
	var p chargePage
	p.Charge, err = l.GetCharge(ctx, q.Get("id"))
	if err != nil {
		return "", nil, err
	}
	if p.Settlement != nil {
		p.Settlement.Details = nil
	}
	p.History, err = l.History(ctx, p.ID)
	if err != nil {
		return "", nil, err
	}
	p.Refunds, err = l.Refunds(ctx, p.ID)
	return "Charge " + p.ID, p, err
}
