package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/daybook/daybook/core/ledger"
)

const (
	statementPayers = 10  // each with one authorization
	statementPage   = 100 // charges that one operation reads
)

// fillChargesSQL stores so many settled charges, ten milliseconds apart from 1970 on. Through
// the ledger a million would take minutes; a statement reads neither history nor totals.
const fillChargesSQL = `
	WITH RECURSIVE numbers (n) AS (SELECT CAST(%d AS BIGINT) UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < %d)
	INSERT INTO {}charges (id, authorization_id, payer, created_at, updated_at, reserved_micros, amount_micros,
		version, currency, payment, fulfillment, flow, request_id, resource)
	SELECT 'charge-' || n, 'payer-' || (n %% %[3]d), 'payer-' || (n %% %[3]d), 10 * n, 10 * n, 10000, 10000,
		3, 'USD', 'settled', 'completed', 'authorization', 'request-' || n, '/search'
	FROM numbers`

// StatementsAtScale compares a page of a statement among many charges with the same among a tenth of them.
// An operation reads a page by payer, one by authorization and one by period alone, each from a random time.
func StatementsAtScale(size int) Workload {
	among := func(size int) Contender {
		size = max(size, 2*statementPayers*statementPage)
		return Contender{
			Name: FormatCount(float64(size)) + " charges", On: []Family{SQLiteFile, Postgres},
			Trial: InScratch(func(ctx context.Context, s *Scratch, b Budget) (Sample, error) {
				l, err := fillCharges(ctx, s, size)
				if err != nil {
					return Sample{}, err
				}
				reading := Load{Workers: 1, Items: 3, Do: func(ctx context.Context, _, _ int) error {
					since := time.UnixMilli(10 * int64(rand.N(size-statementPayers*statementPage)))
					payer := fmt.Sprint("payer-", rand.N(statementPayers))
					return errors.Join(
						readStatementPage(ctx, l, ledger.ChargeQuery{Since: since, Payer: payer}),
						readStatementPage(ctx, l, ledger.ChargeQuery{Since: since, AuthorizationID: payer}),
						readStatementPage(ctx, l, ledger.ChargeQuery{Since: since}))
				}}
				return reading.Measure(ctx, b)
			}),
		}
	}
	larger := max(size, 4*statementPayers*statementPage)
	return Workload{Name: "scale/statement", Title: "A page of a statement", MaxRounds: 3, Contenders: []Contender{among(size / 10), among(larger)}}
}

func fillCharges(ctx context.Context, s *Scratch, size int) (*ledger.Ledger, error) {
	const perCommit = 50_000
	l, err := s.OpenLedger(ctx)
	if err != nil {
		return nil, err
	}
	for i := range statementPayers {
		payer := fmt.Sprint("payer-", i)
		_, _, err := l.OpenAuthorization(ctx, ledger.AuthorizationInput{ID: payer, Rail: "card", Payer: payer, Kind: ledger.KindReusable, Uncapped: true})
		if err != nil {
			return nil, err
		}
	}
	for from := 0; from < size; from += perCommit {
		if err := s.Execute(ctx, fmt.Sprintf(fillChargesSQL, from, min(from+perCommit, size), statementPayers)); err != nil {
			return nil, err
		}
	}
	if s.Family() == Postgres {
		// Otherwise autovacuum does this in the middle of the trial.
		err = s.Execute(ctx, "VACUUM (ANALYZE) {}charges")
	}
	return l, err
}

func readStatementPage(ctx context.Context, l *ledger.Ledger, q ledger.ChargeQuery) error {
	read := 0
	for _, err := range l.Charges(ctx, q) {
		read++
		if err != nil || read == statementPage {
			return err
		}
	}
	return fmt.Errorf("the statement %+v has %d charges, want %d", q, read, statementPage)
}
