package ledger

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// Refunds that succeeded are already taken off the charge's amount, so only the pending ones are counted here.
var beginningRefund = newAmendment("begin a refund", `
		SELECT c.authorization_id, CASE
			WHEN c.id IS NULL THEN 'conflict'
			WHEN c.authorization_id <> :locked THEN 'wrong_lock'
			WHEN c.currency <> :currency THEN 'charge_currency'
			WHEN r.amount_micros = input.micros THEN 'repeated'
			WHEN r.key IS NOT NULL THEN 'other_amount'
			WHEN c.payment <> 'settled' THEN 'conflict'
			WHEN input.micros > c.amount_micros - (
				SELECT coalesce(sum(CASE WHEN p.state = 'pending' THEN p.amount_micros END), 0) FROM {ledger_refunds} AS p WHERE p.charge_id = c.id
			) THEN 'above_paid'
		END AS verdict
		FROM (SELECT CAST(:micros AS BIGINT) AS micros) AS input
		LEFT JOIN {charges} AS c ON c.id = :charge
		LEFT JOIN {ledger_refunds} AS r ON r.charge_id = :charge AND r.key = :key`)

var insertRefundSQL = catalog.Add("begin a refund: insert", `
	INSERT INTO {ledger_refunds} (charge_id, key, amount_micros, state, created_at, updated_at)
	SELECT :charge, :key, CAST(:micros AS BIGINT), 'pending', CAST(:at AS BIGINT), CAST(:at AS BIGINT)
	FROM (`+amendedSQL+`) AS amended`)

var finishingRefund = newAmendment("finish a refund", `
		SELECT c.authorization_id, CASE
			WHEN c.id IS NULL THEN 'not_found'
			WHEN c.authorization_id <> :locked THEN 'wrong_lock'
			WHEN r.key IS NULL THEN 'not_found'
			WHEN r.state <> 'pending' THEN CASE WHEN input.state = r.state OR input.state = 'pending' THEN 'repeated' ELSE 'other_outcome' END
			WHEN input.state = 'pending' AND (input.reference IS NULL OR input.reference = r.reference) THEN 'repeated'
			-- Only code that knows nothing of partial refunds can have moved the charge meanwhile.
			WHEN input.state = 'succeeded' AND (c.payment <> 'settled' OR c.amount_micros < r.amount_micros) THEN 'conflict'
		END AS verdict
		FROM (SELECT CAST(:state AS TEXT) AS state, CAST(:reference AS TEXT) AS reference) AS input
		LEFT JOIN {charges} AS c ON c.id = :charge
		LEFT JOIN {ledger_refunds} AS r ON r.charge_id = :charge AND r.key = :key`)

var updateRefundSQL = catalog.Add("finish a refund: update", `
	UPDATE {ledger_refunds} SET state = :state, reference = coalesce(:reference, reference), updated_at = CAST(:at AS BIGINT)
		{if succeeded} , charge_version = (SELECT version + 1 FROM {charges} WHERE id = :charge) {end}
	WHERE charge_id = :charge AND key = :key AND EXISTS (`+amendedSQL+`)`)

var deductRefundSQL = catalog.Add("finish a refund: take it off the charge", `
	UPDATE {charges} AS c SET
		write_token = CAST(:token AS BIGINT),
		reserved_change = 0,
		consumed_change = -r.amount_micros,
		unreleased_change = 0,
		version = c.version + 1,
		updated_at = r.updated_at,
		amount_micros = c.amount_micros - r.amount_micros,
		payment = CASE WHEN c.amount_micros = r.amount_micros THEN 'refunded' ELSE c.payment END
	FROM {ledger_refunds} AS r
	WHERE c.id = :charge AND r.charge_id = :charge AND r.key = :key AND EXISTS (`+amendedSQL+`)`)

const refundColumns = `r.charge_id, r.key, c.currency, CAST(r.amount_micros AS TEXT) AS amount_text,
		r.state, r.reference, r.created_at, r.updated_at`

var refundsSQL = catalog.Add("refunds", `
	SELECT `+refundColumns+`
	FROM {ledger_refunds} AS r CROSS JOIN {charges} AS c
	WHERE r.charge_id = :charge AND c.id = r.charge_id {if key} AND r.key = :key {end}
	ORDER BY r.created_at, r.key`)

var pendingRefundsSQL = catalog.Add("pending refunds", `
	SELECT `+refundColumns+`
	FROM {ledger_refunds} AS r CROSS JOIN {charges} AS c
	WHERE r.state = 'pending' AND c.id = r.charge_id
		AND (r.updated_at, r.charge_id, r.key) < (CAST(:at AS BIGINT), :charge, :key)
	ORDER BY r.updated_at DESC, r.charge_id DESC, r.key DESC LIMIT CAST(:limit AS BIGINT)`)

// RefundState says how far a partial refund has come.
type RefundState string

// The states of a partial refund. Only a pending one can change.
const (
	RefundPending   RefundState = "pending"   // the provider is being asked, or has yet to say
	RefundSucceeded RefundState = "succeeded" // the money was returned
	RefundRejected  RefundState = "rejected"  // it was not, and the charge stays paid
)

var refundStates = []RefundState{RefundPending, RefundSucceeded, RefundRejected}

// Refund is the return of a part of what a charge paid.
type Refund struct {
	ChargeID  string      `json:"chargeId"`
	Key       string      `json:"key"`
	Amount    Money       `json:"amount"`
	State     RefundState `json:"state"`
	Reference string      `json:"reference,omitempty"` // the provider's
	CreatedAt time.Time   `json:"createdAt"`
	UpdatedAt time.Time   `json:"updatedAt"`
}

func readRefund(r *row.Reader) Refund {
	return Refund{
		ChargeID: r.Text(), Key: r.Text(), Amount: Money{r.Text(), r.Int()}, State: readOneOf(r, refundStates),
		Reference: r.OptionalText(), CreatedAt: r.Time(), UpdatedAt: r.Time(),
	}
}

// RefundInput is a partial refund to begin.
type RefundInput struct {
	ChargeID string
	Key      string // unique among the charge's refunds
	Amount   Money
	At       time.Time // zero: now
}

// RefundOutcome is what the provider has said of a partial refund.
type RefundOutcome struct {
	ChargeID, Key string
	State         RefundState // RefundPending only records the reference
	Reference     string      // "" keeps the stored one
	At            time.Time   // zero: now
}

// RefundResult is a refund and its charge after a write.
type RefundResult struct {
	Refund  Refund
	Charge  Charge
	Changed bool // false for a repeat
}

// BeginRefund records a pending refund of a part of a settled charge. Call it
// before asking the provider, and [Ledger.FinishRefund] with the answer.
//
// If the charge has a refund of that key and amount, it comes back untouched, in
// whatever state. Otherwise the first of these that applies is the error, each
// status as a [*RefusedError]:
//
//   - [ErrInvalidAmount]: the amount is not above zero
//   - conflict: the charge is unknown
//   - [ErrCurrencyMismatch]: the amount is not in the charge's currency
//   - exists: the key is known, with another amount
//   - conflict: the charge's payment is not settled
//   - [ErrInvalidAmount]: with the refunds that are pending or succeeded, it is more than was paid
//
// The first partial refund raises the ledger to format 2.
func (l *Ledger) BeginRefund(ctx context.Context, in RefundInput) (_ RefundResult, err error) {
	ctx, observed := l.observe(ctx, "ledger.BeginRefund")
	defer observed.End(&err)

	return l.beginRefund(in).run(ctx, l)
}

// StageBeginRefund returns a BeginRefund as a part of a [core.DB.Commit], which any refusal aborts. A repeat is no refusal.
func (l *Ledger) StageBeginRefund(in RefundInput) *core.Staged[RefundResult] {
	return l.beginRefund(in).stage(l)
}

func (in *RefundInput) check() error {
	err := invalid(check.Name("ChargeID", in.ChargeID), check.Name("Key", in.Key), check.Name("Amount.Currency", in.Amount.Currency), checkTime("At", in.At))
	if err == nil && in.Amount.Micros <= 0 {
		return fmt.Errorf("%w: the amount of refund %q is %d micros, and must be above zero", ErrInvalidAmount, in.Key, in.Amount.Micros)
	}
	return err
}

func refundNeeds(chargeID string) needs {
	return needs{chargeID: chargeID, feature: "a partial refund"}
}

func (l *Ledger) beginRefund(in RefundInput) write[RefundResult] {
	return write[RefundResult]{invalid: in.check(), needs: refundNeeds(in.ChargeID), plan: func(a *attempt, result *RefundResult) {
		about := subject{kind: "refund", id: in.Key, chargeID: in.ChargeID, authorizationID: a.authorizationID}
		args := a.chargeArgs(in.ChargeID, l.millis(in.At))
		args["key"] = in.Key
		args["currency"], args["micros"] = in.Amount.Currency, in.Amount.Micros
		outcome := beginningRefund.begin(a, about, args)
		a.Add(nil, l.bind(insertRefundSQL, args))
		a.emitForRefund(in.ChargeID, "refund.pending", args)
		a.readBackRefund(about, args, outcome, result)
	}}
}

// FinishRefund records the provider's answer to a pending refund.
//
// One that succeeded is taken off the charge's Amount, as a new version of the
// charge, and goes back to the limit or the grants that it came from. If nothing
// is left, the charge's payment becomes refunded. One that was rejected leaves
// the charge as it is, and its amount can be refunded under another key.
//
// Once a refund has ended, the same state or pending changes nothing, and the
// other is refused as conflict. An unknown refund is [ErrNotFound].
func (l *Ledger) FinishRefund(ctx context.Context, in RefundOutcome) (_ RefundResult, err error) {
	ctx, observed := l.observe(ctx, "ledger.FinishRefund")
	defer observed.End(&err)

	return l.finishRefund(in).run(ctx, l)
}

// StageFinishRefund returns a FinishRefund as a part of a [core.DB.Commit], which any refusal aborts. A repeat is no refusal.
func (l *Ledger) StageFinishRefund(in RefundOutcome) *core.Staged[RefundResult] {
	return l.finishRefund(in).stage(l)
}

var finishedRefundEvents = map[RefundState]string{
	RefundPending: "refund.updated", RefundSucceeded: "refund.succeeded", RefundRejected: "refund.rejected",
}

func (l *Ledger) finishRefund(in RefundOutcome) write[RefundResult] {
	inputErr := invalid(
		check.Name("ChargeID", in.ChargeID), check.Name("Key", in.Key), checkOneOf("State", in.State, refundStates),
		check.OptionalName("Reference", in.Reference), checkTime("At", in.At),
	)
	return write[RefundResult]{invalid: inputErr, needs: refundNeeds(in.ChargeID), plan: func(a *attempt, result *RefundResult) {
		about := subject{kind: "refund", id: in.Key, chargeID: in.ChargeID, authorizationID: a.authorizationID}
		args := a.chargeArgs(in.ChargeID, l.millis(in.At))
		args["key"] = in.Key
		args["state"], args["reference"] = string(in.State), row.NullIfEmpty(in.Reference)
		args["succeeded"] = in.State == RefundSucceeded
		outcome := finishingRefund.begin(a, about, args)
		a.Add(nil, l.bind(updateRefundSQL, args))
		if in.State == RefundSucceeded {
			a.Add(nil, l.bind(deductRefundSQL, args))
			a.Add(nil, l.effects(args)...)
		}
		a.emitForRefund(in.ChargeID, finishedRefundEvents[in.State], args)
		a.readBackRefund(about, args, outcome, result)
	}}
}

// readBackRefund adds the last statements of a write to a refund.
func (a *attempt) readBackRefund(about subject, args sqltext.Args, outcome *amended, result *RefundResult) {
	a.Add(func(results []driver.Rows) error {
		charge, err := readOptionalCharge(results[0])
		if err != nil || outcome.refused(a, about, charge) {
			return err
		}
		// Without a charge there is no row here either, and that is the error.
		r := row.Only(results[1].Values)
		refund := readRefund(&r)
		if r.Err() == nil {
			*result = RefundResult{Refund: refund, Charge: *charge, Changed: outcome.changed}
		}
		return r.Err()
	}, a.ledger.bind(getChargeSQL, args), a.ledger.bind(refundsSQL, args))
}

// Refunds returns a charge's partial refunds, the oldest first, then by key. An unknown charge has none.
func (l *Ledger) Refunds(ctx context.Context, chargeID string) (_ []Refund, err error) {
	ctx, observed := l.observe(ctx, "ledger.Refunds")
	defer observed.End(&err)

	if err := invalid(check.Name("the charge ID", chargeID)); err != nil {
		return nil, err
	}
	migrated, err := l.findFormat2Tables(ctx)
	if !migrated {
		return nil, err
	}
	return selectAll(ctx, l, readRefund, refundsSQL, sqltext.Args{"charge": chargeID})
}

// PendingRefunds yields the partial refunds that are pending and were last updated
// strictly before a time, the latest first. It reads in pages, so the loop may
// write to the ledger. An error is yielded last.
func (l *Ledger) PendingRefunds(ctx context.Context, before time.Time) iter.Seq2[Refund, error] {
	first := sqltext.Args{"at": boundMillis(before), "charge": "", "key": ""}
	return ifMigrated(ctx, l, paged(ctx, l, readRefund, pendingRefundsSQL, first, func(args sqltext.Args, last Refund) {
		args["at"], args["charge"], args["key"] = last.UpdatedAt.UnixMilli(), last.ChargeID, last.Key
	}))
}
