package conformance_test

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook/conformance/internal/paytrial"
	"github.com/daybook/daybook/driver"
)

// tryBillingOn runs the billing trial with seed after seed, and returns the first failure.
func tryBillingOn(t *testing.T, conn driver.Conn, dialect driver.Dialect, first, seeds uint64) (total paytrial.Tally, err error) {
	for seed := first; seed < first+seeds; seed++ {
		database := paytrial.Database{Conn: conn, Dialect: dialect, Prefix: newPrefix()}
		tally, err := paytrial.Run(t.Context(), []paytrial.Database{database, database}, seed, 30)
		if err != nil {
			return total, err
		}
		total.Add(tally)
	}
	return total, nil
}

// forgetfulConn takes away what billing knows of the payments that have been used.
type forgetfulConn struct{ driver.Conn }

func (c forgetfulConn) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	if strings.Contains(s.SQL, "c.settlement_reference IS NULL AND") {
		return driver.Rows{}, nil
	}
	return c.Conn.Execute(ctx, s)
}

func (c forgetfulConn) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	batch = slices.Clone(batch)
	for i, s := range batch {
		batch[i].Args = slices.Clone(s.Args)
		for j, arg := range s.Args {
			if arg == "daybook.billing.spent" {
				batch[i].Args[j] = rand.Text()
			}
		}
	}
	return c.Conn.Transact(ctx, batch)
}

func TestBillingTrialFindsACallServedOnReturnedMoney(t *testing.T) {
	conn, dialect := connect(t, "memory:")
	for seed := range uint64(20) {
		_, err := tryBillingOn(t, forgetfulConn{conn}, dialect, seed, 1)
		if err != nil && strings.Contains(err.Error(), "returned all") {
			return
		}
	}
	t.Fatal("no trial found a settled charge whose money was returned")
}

func TestLedgerAndProviderAgree(t *testing.T) {
	tally := soakBilling(t, "memory:", 1, 5)
	if min(tally.Served, tally.Faults, tally.GrantsUsed, tally.PartRefunds, tally.Revocations) == 0 {
		t.Error("the trials left something untried")
	}
}

func soakBilling(t *testing.T, url string, first, seeds uint64) paytrial.Tally {
	conn, dialect := connect(t, url)
	tally, err := tryBillingOn(t, conn, dialect, first, seeds)
	passed(t, err)
	t.Logf("billing: %+v", tally)
	return tally
}
