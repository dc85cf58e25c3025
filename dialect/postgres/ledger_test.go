package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/dialect/postgres"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

func TestLedgerRefusalsLeaveNoErrorInTheServersLog(t *testing.T) {
	ctx, server := t.Context(), pgtest.Local(t, pgtest.Options{})
	db := openDB(t, server.URL, core.Options{})
	store, err := events.Open(ctx, db, events.Options{})
	ok(t, err)
	books, err := ledger.Open(ctx, db, ledger.Options{Events: store})
	ok(t, err)
	ok(t, openBudget(ctx, books, 10))
	ok(t, errorOf(books.CreateCharge(ctx, charge("held", 4))))
	ok(t, errorOf(books.Claim(ctx, "s", "k", time.Now().Add(time.Hour))))

	euro, dollars := ledger.Money{Currency: "EUR", Micros: 1}, ledger.Money{Currency: "USD", Micros: 20}
	reserved := ledger.State{Payment: ledger.PaymentReserved, Fulfillment: ledger.FulfillmentRunning}
	grant := ledger.GrantInput{ID: "g", AuthorizationID: "budget", Amount: euro}
	raise := ledger.RaiseInput{ChargeID: "held", To: dollars}
	refund := ledger.RefundInput{ChargeID: "held", Key: "k", Amount: dollars}
	outcome := ledger.RefundOutcome{ChargeID: "held", Key: "k", State: ledger.RefundSucceeded}
	move := ledger.Transition{ChargeID: "held", From: reserved, To: reserved, Amount: &dollars}

	_, _, grantErr := books.Grant(ctx, grant)
	refusals := []error{
		grantErr, books.Revoke(ctx, "unknown"), errorOf(books.RaiseHold(ctx, raise)), errorOf(books.TransitionCharge(ctx, move)),
		errorOf(books.BeginRefund(ctx, refund)), errorOf(books.FinishRefund(ctx, outcome)),
		errorOf(books.CreateCharge(ctx, charge("held", 1))), errorOf(books.CreateCharge(ctx, charge("large", 7))),
	}
	// Each is followed by all the later ones, whose statements run before the rollback.
	parts := []core.Write{
		books.StageCreateCharge(charge("held", 1)), books.StageCreateCharge(charge("large", 7)), books.StageTransitionCharge(move),
		books.StageGrant(grant), books.StageRevoke("unknown"), books.StageRaiseHold(raise),
		books.StageBeginRefund(refund), books.StageFinishRefund(outcome), books.StageClaim("s", "k", time.Now()),
	}
	for i := range parts {
		refusals = append(refusals, errorOf(db.Commit(ctx, parts[i:]...)))
	}
	for i, err := range refusals {
		want(t, fmt.Sprintf("write %d was refused by the ledger (%v)", i, err), err != nil && strings.HasPrefix(err.Error(), "ledger: "), true)
	}

	wantCode(t, pgtest.Exec(ctx, server.URL, "SELECT 1/0"), "22012")
	log, err := server.Log()
	ok(t, err)
	want(t, "errors in the log, of which one is the division", strings.Count(log, "ERROR:"), 1)
}

func TestAnOlderSnapshotCannotMissARevocation(t *testing.T) {
	ctx, url := t.Context(), newSchema(t)
	books, err := ledger.Open(ctx, openDB(t, url, core.Options{}), ledger.Options{})
	ok(t, err)
	ok(t, openBudget(ctx, books, 10))
	tx, err := newPool(t, url).BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	ok(t, err)
	defer func() { ok(t, tx.Rollback(context.Background())) }()
	inTx := books.WithTx(postgres.Tx(tx))
	ok(t, errorOf(inTx.Available(ctx, "budget")))

	ok(t, books.Revoke(ctx, "budget"))
	wantCode(t, errorOf(inTx.CreateCharge(ctx, charge("c", 1))), "40001")
}

// The locks come from a table that all of the server's sessions share.
func TestACommitTakesBoundedLocks(t *testing.T) {
	ctx, db := t.Context(), openDB(t, newSchema(t), core.Options{})
	books, err := ledger.Open(ctx, db, ledger.Options{})
	ok(t, err)
	claims := make([]core.Write, 20_000)
	for i := range claims {
		claims[i] = books.StageClaim("nonce", fmt.Sprint(i), time.Now().Add(time.Hour))
	}
	_, err = db.Commit(ctx, claims...)
	if !errors.Is(err, core.ErrTooLarge) || !strings.Contains(err.Error(), "4096") {
		t.Fatalf("got %v, want a refusal that names the limit", err)
	}
	ok(t, errorOf(db.Commit(ctx, claims[:1000]...)))
	want(t, "claims", value(t, db, "SELECT count(*) FROM daybook_claims"), int64(1000))
}
