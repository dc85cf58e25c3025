package sqlite_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
)

func authorize(ctx context.Context, l *ledger.Ledger, id string, kind ledger.Kind, micros int64) error {
	_, _, err := l.OpenAuthorization(ctx, ledger.AuthorizationInput{ID: id, Rail: "card", Payer: "p", Kind: kind, Limit: &ledger.Money{Currency: "USD", Micros: micros}})
	return err
}

func hold(ctx context.Context, l *ledger.Ledger, id, authorizationID string) (ledger.Result, error) {
	return l.CreateCharge(ctx, ledger.ChargeInput{
		ID: id, AuthorizationID: authorizationID, RequestID: "r", Resource: "/r", Payer: "p",
		Flow: ledger.FlowAuthorization, Fulfillment: ledger.FulfillmentRunning, Amount: ledger.Money{Currency: "USD", Micros: 5},
	})
}

const chargesEach = 25

// chargeShared makes concurrent charges of three kinds, and prints how each ended.
func chargeShared(ctx context.Context, db *core.DB, name string) error {
	l, err := ledger.Open(ctx, db, ledger.Options{})
	if err != nil {
		return err
	}
	if err := errors.Join(
		authorize(ctx, l, "single", ledger.KindSingle, 1000), authorize(ctx, l, "twenty", ledger.KindReusable, 100), authorize(ctx, l, "same-id", ledger.KindReusable, 1000),
	); err != nil {
		return err
	}
	var charging sync.WaitGroup
	for i := range 3 * chargesEach {
		charging.Go(func() {
			authorizationID, id := []string{"single", "twenty", "same-id"}[i%3], fmt.Sprint(name, "/", i)
			if authorizationID == "same-id" {
				id = "same"
			}
			_, err := hold(ctx, l, id, authorizationID)
			if refused, ok := errors.AsType[*ledger.RefusedError](err); ok {
				fmt.Println(authorizationID, refused.Status)
			} else {
				fmt.Println(authorizationID, err)
			}
		})
	}
	charging.Wait()
	return nil
}

func TestHundredChargesFromFourProcesses(t *testing.T) {
	path, payers := tempPath(t), make([]process, 4)
	for i := range payers {
		payers[i] = startProcess(t, "payer", path, strconv.Itoa(i))
	}
	for _, p := range payers {
		must(t, p.begin())
	}
	outcomes := map[string]int{}
	for _, p := range payers {
		for p.output.Scan() {
			outcomes[p.output.Text()]++
		}
		must(t, p.Wait())
	}
	equal(t, "outcomes", outcomes, map[string]int{
		"single <nil>": 1, "single busy": 99, "twenty <nil>": 20, "twenty insufficient": 80, "same-id <nil>": 1, "same-id exists": 99,
	})
	equal(t, "micros reserved", execute(t, open(t, path), "SELECT id, reserved_micros FROM daybook_authorizations ORDER BY id"),
		[][]any{{"same-id", int64(5)}, {"single", int64(5)}, {"twenty", int64(100)}})
}

// pacedPlanner holds each batch until a test lets it go, so that writes form a group.
type pacedPlanner struct {
	*planner
	pause *sync.Mutex
}

func (p pacedPlanner) AwaitTurn(context.Context) error {
	p.pause.Lock()
	defer p.pause.Unlock()
	return nil
}

var _ driver.Pacer = pacedPlanner{}

func TestLedgerPlansUseIndexes(t *testing.T) {
	conn := pacedPlanner{&planner{Conn: open(t, "")}, new(sync.Mutex)}
	ctx, db := t.Context(), core.New(conn, sqlite.Dialect(), core.Options{})
	defer db.Close()
	l, err := ledger.Open(ctx, db, ledger.Options{})
	must(t, err)

	var plans strings.Builder
	wholeTable := regexp.MustCompile(`(?m)^(SCAN (daybook_\w+|[acdgrt])\b|SEARCH [acdgrt] USING AUTOMATIC).*`)
	conn.see = func(sql, plan string) {
		plans.WriteString(plan)
		if step := wholeTable.FindString(plan); step != "" {
			t.Errorf("%s\nin the plan\n%sof %s", step, plan, sql)
		}
	}
	must(t, authorize(ctx, l, "a", ledger.KindReusable, 1e9))
	plans.Reset()
	reserveAndRelease := func(id string) {
		held, err := hold(ctx, l, id, "a")
		if err == nil {
			to := ledger.State{Payment: ledger.PaymentReleased, Fulfillment: ledger.FulfillmentFailed}
			_, err = l.TransitionCharge(ctx, ledger.Transition{ChargeID: id, From: held.Charge.State, To: to})
		}
		if err != nil {
			t.Error(err)
		}
	}
	reserveAndRelease("alone")
	for round := 0; !t.Failed() && !strings.Contains(plans.String(), "json_each"); round++ {
		var group sync.WaitGroup
		conn.pause.Lock()
		for i := range 4 {
			group.Go(func() { reserveAndRelease(fmt.Sprint(round, i)) })
		}
		time.AfterFunc(10*time.Millisecond, conn.pause.Unlock)
		group.Wait()
	}
	// A charge reads none of its authorization's other charges.
	if strings.Contains(plans.String(), "daybook_charges_auth") {
		t.Errorf("a write went through an authorization's charges:\n%s", &plans)
	}

	for _, err := range l.PendingCharges(ctx, time.Now()) {
		must(t, err)
	}
	must(t, errors.Join(
		errorOf(l.History(ctx, "alone")), errorOf(l.SpendSince(ctx, "p", time.Now())), errorOf(l.Claim(ctx, "s", "k", time.Now())), errorOf(l.PurgeClaims(ctx)),
	))
	for _, index := range []string{"daybook_charges_pending_idx", "daybook_charges_payer_created_idx", "daybook_claims_expires_idx"} {
		if !strings.Contains(plans.String(), index) {
			t.Errorf("no plan uses %s", index)
		}
	}

	// A charge finds its grants among the usable ones alone.
	_, _, err = l.Grant(ctx, ledger.GrantInput{ID: "g", AuthorizationID: "a", Amount: ledger.Money{Currency: "USD", Micros: 7}})
	must(t, err)
	plans.Reset()
	reserveAndRelease("granted")
	if !strings.Contains(plans.String(), "daybook_ledger_grants_usable_idx") || strings.Contains(plans.String(), "_created_idx") {
		t.Errorf("a charge on grants has the plans:\n%s", &plans)
	}

	for q, index := range map[ledger.ChargeQuery]string{
		{}: "daybook_charges_created_idx", {Payer: "p"}: "daybook_charges_payer_created_idx",
		{AuthorizationID: "a"}: "daybook_charges_auth_created_idx", {Payer: "p", AuthorizationID: "a"}: "daybook_charges_auth_created_idx",
	} {
		plans.Reset()
		for _, err := range l.Charges(ctx, q) {
			must(t, err)
		}
		if !strings.Contains(plans.String(), index) || strings.Contains(plans.String(), "TEMP B-TREE") {
			t.Errorf("the statement %+v has the plan:\n%s", q, &plans)
		}
	}
}
