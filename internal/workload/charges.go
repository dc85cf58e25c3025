package workload

import (
	"context"
	"fmt"
	"time"

	"github.com/daybook/daybook/core/ledger"
)

// Each charge takes three durable writes: reserve, record the intent to settle, and record the settlement.
const (
	chargeMicros = 10_000
	limitMicros  = 1 << 60
)

// chargeFunc reserves and settles one charge.
type chargeFunc func(ctx context.Context, chargeID, authorizationID string) error

func (charge chargeFunc) load(series string, workers, authorizations int) *Load {
	return &Load{Workers: workers, Do: func(ctx context.Context, worker, n int) error {
		return charge(ctx, fmt.Sprintf("%s-%08d-%03d", series, n, worker), AssetIDs[(n*workers+worker)%authorizations])
	}}
}

// ChargesAtScale compares an authorization that already has many charges with one that has a hundredth of them.
func ChargesAtScale(size, workers int) Workload {
	after := func(size int) Contender {
		return Contender{Name: FormatCount(float64(size)) + " charges", Trial: InScratch(func(ctx context.Context, s *Scratch, b Budget) (Sample, error) {
			l, err := openLedger(ctx, s, 1)
			if err != nil {
				return Sample{}, err
			}
			charge, err := chargeInLedger(ctx, s, l)
			if err != nil {
				return Sample{}, err
			}
			if _, err := charge.load("before", min(size, 250), 1).Spend(ctx, Budget{Operations: int64(size)}); err != nil {
				return Sample{}, err
			}
			return charge.load("charge", workers, 1).Measure(ctx, b)
		})}
	}
	return Workload{Name: fmt.Sprint("scale/charge/", workers), Title: "Reserve and settle on one authorization", MaxRounds: 3, Contenders: []Contender{after(max(size/100, 1)), after(max(size, 2))}}
}

// Charges spreads reserve-and-settle over a number of authorizations.
func Charges(name, title string, workers, authorizations int) Workload {
	with := func(open func(context.Context, *Scratch, *ledger.Ledger) (chargeFunc, error)) Trial {
		return InScratch(func(ctx context.Context, s *Scratch, b Budget) (Sample, error) {
			l, err := openLedger(ctx, s, authorizations)
			if err != nil {
				return Sample{}, err
			}
			charge, err := open(ctx, s, l)
			if err != nil {
				return Sample{}, err
			}
			charges := charge.load("charge", workers, authorizations)
			measured, err := s.MeasureWrites(ctx, charges, b)
			if err != nil {
				return Sample{}, err
			}
			return measured, checkConsumed(ctx, l, charges.calls, authorizations)
		})
	}
	return Workload{Name: name, Title: title, Contenders: []Contender{
		{Name: "conventional transactions", On: []Family{SQLiteFile, Postgres}, Trial: with(chargeConventionally)},
		{Name: Daybook.Name, Trial: with(chargeInLedger)},
	}}
}

func openLedger(ctx context.Context, s *Scratch, authorizations int) (*ledger.Ledger, error) {
	l, err := s.OpenLedger(ctx)
	if err != nil {
		return nil, err
	}
	opening := Load{Workers: authorizations, Do: func(ctx context.Context, worker, _ int) error {
		_, _, err := l.OpenAuthorization(ctx, ledger.AuthorizationInput{
			ID: AssetIDs[worker], Rail: "card", Payer: AssetIDs[worker], Kind: ledger.KindReusable,
			Limit: &ledger.Money{Currency: "USD", Micros: limitMicros},
		})
		return err
	}}
	_, err = opening.Spend(ctx, Budget{})
	return l, err
}

// checkConsumed shows that a contender did the work: the first authorization has paid for its share of the calls.
func checkConsumed(ctx context.Context, l *ledger.Ledger, calls []int, authorizations int) error {
	var want int64
	for worker, made := range calls {
		for n := range made {
			if (n*len(calls)+worker)%authorizations == 0 {
				want += chargeMicros
			}
		}
	}
	a, err := l.GetAuthorization(ctx, AssetIDs[0])
	if err == nil && (a.Consumed.Micros != want || a.Reserved.Micros != 0) {
		err = fmt.Errorf("%v is consumed and %v reserved; want %d micros and none", a.Consumed, a.Reserved, want)
	}
	return err
}

func chargeInLedger(_ context.Context, _ *Scratch, l *ledger.Ledger) (chargeFunc, error) {
	return func(ctx context.Context, chargeID, authorizationID string) error {
		held, err := l.CreateCharge(ctx, ledger.ChargeInput{
			ID: chargeID, AuthorizationID: authorizationID, RequestID: chargeID, Resource: "/search", Payer: authorizationID,
			Flow: ledger.FlowAuthorization, Fulfillment: ledger.FulfillmentRunning, Amount: ledger.Money{Currency: "USD", Micros: chargeMicros},
		})
		if err != nil {
			return err
		}
		settling := ledger.State{Payment: ledger.PaymentSettling, Fulfillment: ledger.FulfillmentCompleted}
		if _, err := l.TransitionCharge(ctx, ledger.Transition{
			ChargeID: chargeID, From: held.Charge.State, To: settling, Pending: new(ledger.OperationSettle),
		}); err != nil {
			return err
		}
		_, err = l.TransitionCharge(ctx, ledger.Transition{
			ChargeID: chargeID, From: settling, To: ledger.State{Payment: ledger.PaymentSettled, Fulfillment: ledger.FulfillmentCompleted},
			Settlement: &ledger.Settlement{Reference: chargeID}, Pending: new(ledger.Operation("")),
		})
		return err
	}, nil
}

// The conventional way, on the ledger's own tables: lock, decide in Go, write.
// It leaves the authorization alone in the step that does not change its totals.
const (
	selectRoomSQL    = `SELECT limit_micros - reserved_micros - consumed_micros FROM {}authorizations WHERE id = $1 FOR UPDATE`
	selectVersionSQL = `SELECT version FROM {}charges WHERE id = $1 FOR UPDATE`
	insertChargeSQL  = `
		INSERT INTO {}charges (id, authorization_id, reserved_micros, amount_micros, created_at, updated_at,
			version, currency, payment, fulfillment, flow, payer, request_id, resource)
		VALUES ($1, $2, $3, $3, $4, $4, 1, 'USD', 'reserved', 'running', 'authorization', $2, $1, '/search')`
	markSettlingSQL = `
		UPDATE {}charges SET updated_at = $1, version = 2, payment = 'settling', fulfillment = 'completed', pending = 'settle' WHERE id = $2`
	markSettledSQL = `
		UPDATE {}charges SET updated_at = $1, version = 3, payment = 'settled', pending = NULL,
			settlement_reference = $2, settlement_details = 'null' WHERE id = $2`
	recordHistorySQL = `
		INSERT INTO {}charge_transitions (charge_id, version, amount_micros, at, payment, fulfillment, pending)
		SELECT id, version, amount_micros, updated_at, payment, fulfillment, pending FROM {}charges WHERE id = $1`
	reserveSQL = `UPDATE {}authorizations SET reserved_micros = reserved_micros + $1, unreleased = unreleased + 1, updated_at = $2 WHERE id = $3`
	consumeSQL = `
		UPDATE {}authorizations SET reserved_micros = reserved_micros - $1, consumed_micros = consumed_micros + $1, updated_at = $2 WHERE id = $3`
)

func chargeConventionally(ctx context.Context, s *Scratch, _ *ledger.Ledger) (chargeFunc, error) {
	transact, err := s.OpenTransactions(ctx)
	step := func(ctx context.Context, lock, id string, allowed func(int64) bool, writes ...Command) error {
		return transact(ctx, func(run RunFunc) error {
			found, err := run(Command{lock, []any{id}})
			if err == nil && !allowed(found) {
				err = fmt.Errorf("%s was refused", id)
			}
			for _, write := range writes {
				if err == nil {
					_, err = run(write)
				}
			}
			return err
		})
	}
	return func(ctx context.Context, chargeID, authorizationID string) error {
		now, micros := time.Now().UnixMilli(), int64(chargeMicros)
		record := Command{recordHistorySQL, []any{chargeID}}
		if err := step(ctx, selectRoomSQL, authorizationID, func(room int64) bool { return room >= micros },
			Command{insertChargeSQL, []any{chargeID, authorizationID, micros, now}}, record,
			Command{reserveSQL, []any{micros, now, authorizationID}}); err != nil {
			return err
		}
		if err := step(ctx, selectVersionSQL, chargeID, func(version int64) bool { return version == 1 },
			Command{markSettlingSQL, []any{now, chargeID}}, record); err != nil {
			return err
		}
		return step(ctx, selectVersionSQL, chargeID, func(version int64) bool { return version == 2 },
			Command{markSettledSQL, []any{now, chargeID}}, record, Command{consumeSQL, []any{micros, now, authorizationID}})
	}, err
}

// SpreadCharges is [Charges] where callers seldom meet on an authorization.
func SpreadCharges() Workload {
	return Charges("charge/64/spread", "Reserve and settle, 64 goroutines", 64, Streams)
}
