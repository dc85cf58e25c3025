package workload

import (
	"context"
	"fmt"
	"time"

	"github.com/daybook/daybook/core/ledger"
)

// ChargesOnGrants compares reserve-and-settle on one authorization without grants, with three,
// and with three after so many have been used up.
func ChargesOnGrants(workers, usedUp int) Workload {
	with := func(live, usedUp int) Trial {
		return InScratch(func(ctx context.Context, s *Scratch, b Budget) (Sample, error) {
			l, err := openLedger(ctx, s, 1)
			if err != nil {
				return Sample{}, err
			}
			charge, err := chargeInLedger(ctx, s, l)
			if err != nil {
				return Sample{}, err
			}
			if err := useUpGrants(ctx, l, usedUp); err != nil {
				return Sample{}, err
			}
			if err := addLiveGrants(ctx, l, live); err != nil {
				return Sample{}, err
			}
			measured, err := s.MeasureWrites(ctx, charge.load("charge", workers, 1), b)
			if err != nil || live == 0 {
				return measured, err
			}
			return measured, checkDrawn(ctx, l)
		})
	}
	return Workload{
		Name: fmt.Sprint("grants/", workers), Title: fmt.Sprint("Reserve and settle on grants, ", workers, " at a time"), MaxRounds: 3,
		Contenders: []Contender{
			{Name: "no grants", Trial: with(0, 0)},
			{Name: "three grants", Trial: with(3, 0)},
			{Name: "three, after " + FormatCount(float64(usedUp)) + " used up", Trial: with(3, usedUp)},
		},
	}
}

func dollars(micros int64) ledger.Money { return ledger.Money{Currency: "USD", Micros: micros} }

// useUpGrants gives the authorization grants of a micro each, and one charge that takes them all.
func useUpGrants(ctx context.Context, l *ledger.Ledger, count int) error {
	if count == 0 {
		return nil
	}
	granting := Load{Workers: min(count, 100), Do: func(ctx context.Context, worker, n int) error {
		_, _, err := l.Grant(ctx, ledger.GrantInput{ID: fmt.Sprint("old-", worker, "-", n), AuthorizationID: AssetIDs[0], Amount: dollars(1)})
		return err
	}}
	if _, err := granting.Spend(ctx, Budget{Operations: int64(count)}); err != nil {
		return err
	}
	_, err := l.CreateCharge(ctx, ledger.ChargeInput{
		ID: "old", AuthorizationID: AssetIDs[0], RequestID: "old", Resource: "/search", Payer: AssetIDs[0],
		Flow: ledger.FlowAuthorization, Fulfillment: ledger.FulfillmentRunning, Amount: dollars(int64(count)),
	})
	return err
}

// addLiveGrants gives the authorization grants that no trial can use up.
func addLiveGrants(ctx context.Context, l *ledger.Ledger, count int) error {
	for i := range count {
		_, _, err := l.Grant(ctx, ledger.GrantInput{
			ID: fmt.Sprint("live-", i), AuthorizationID: AssetIDs[0],
			Amount: dollars(limitMicros), ExpiresAt: time.Now().AddDate(0, 1+i, 0),
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// checkDrawn shows that the charges did the work: all that the authorization has spent came from its grants.
func checkDrawn(ctx context.Context, l *ledger.Ledger) error {
	var used int64
	for g, err := range l.Grants(ctx, AssetIDs[0]) {
		if err != nil {
			return err
		}
		used += g.Used.Micros
	}
	a, err := l.GetAuthorization(ctx, AssetIDs[0])
	if err == nil && used != a.Reserved.Micros+a.Consumed.Micros {
		err = fmt.Errorf("%d micros are used of the grants, but %v is reserved and %v consumed", used, a.Reserved, a.Consumed)
	}
	return err
}
