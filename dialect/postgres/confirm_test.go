package postgres_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/billing/billingtest"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

const awaitingStandby = `FROM pg_stat_activity WHERE wait_event = 'SyncRep'`

// service is one process's stores.
type service struct {
	db     *core.DB
	log    *events.Store
	books  *ledger.Ledger
	rail   *billingtest.Rail
	biller *billing.Biller
}

func newService(t *testing.T, url string, clock func() time.Time) service {
	t.Helper()
	s := service{db: openDB(t, url, core.Options{}), rail: &billingtest.Rail{}}
	var err error
	s.log, err = events.Open(t.Context(), s.db, events.Options{})
	ok(t, err)
	s.books, err = ledger.Open(t.Context(), s.db, ledger.Options{Clock: clock})
	ok(t, err)
	s.biller, err = billing.New(s.books, billing.Options{Rails: map[string]billing.Rail{"card": s.rail}})
	ok(t, err)
	return s
}

func errorOf[T any](_ T, err error) error { return err }

// The server's standby never answers. What a session with synchronous_commit=local writes
// there is in the state that a cancelled commit leaves: visible, and not replicated.
func TestNoAnswerSaysStoredBeforeTheStandbyHasIt(t *testing.T) {
	server := pgtest.Local(t, pgtest.Options{Settings: []string{"synchronous_standby_names=absent"}})
	hasty := newService(t, server.URL+"&synchronous_commit=local", time.Now)
	careful := newService(t, server.URL, func() time.Time { return time.Now().Add(24 * time.Hour) })
	admin := open(t, server.URL)

	cent := ledger.Money{Currency: "USD", Micros: 10_000}
	keyed := input("a")
	keyed.IdempotencyKey = "k"
	authorization := ledger.AuthorizationInput{ID: "a", Rail: "card", Payer: "p", Kind: ledger.KindReusable, Limit: &ledger.Money{Currency: "USD", Micros: 1e9}}
	charge := ledger.ChargeInput{
		ID: "c", AuthorizationID: "a", RequestID: "r", Resource: "/", Payer: "p",
		Flow: ledger.FlowAuthorization, Fulfillment: ledger.FulfillmentRunning, Amount: cent,
	}
	request := billing.Request{
		Proof:    billing.Proof{Rail: "card", ID: "mandate", Payer: "p", Kind: ledger.KindReusable, Uncapped: true},
		Resource: "/", Price: cent, IdempotencyKey: "k", Hash: "h",
	}
	work := func(context.Context, *billing.Work) error { return nil }

	// Each is run first without waiting for the standby, and then again.
	for _, c := range []struct {
		name string
		call func(context.Context, service) error
	}{
		{"a keyed append", func(ctx context.Context, s service) error { return errorOf(s.log.Append(ctx, keyed)) }},
		{"a keyed commit", func(ctx context.Context, s service) error { return errorOf(s.db.Commit(ctx, s.log.StageAppend(keyed))) }},
		{"a lookup by key", func(ctx context.Context, s service) error { return errorOf(s.log.GetByKey(ctx, "a", "k")) }},
		{"an authorization", func(ctx context.Context, s service) error {
			_, _, err := s.books.OpenAuthorization(ctx, authorization)
			return err
		}},
		{"a staged authorization", func(ctx context.Context, s service) error {
			return errorOf(s.db.Commit(ctx, s.books.StageOpenAuthorization(authorization)))
		}},
		{"a charge", func(ctx context.Context, s service) error { return errorOf(s.books.CreateCharge(ctx, charge)) }},
		{"a staged charge", func(ctx context.Context, s service) error {
			staged := charge
			staged.ID = "staged"
			return errorOf(s.db.Commit(ctx, s.books.StageCreateCharge(staged)))
		}},
		{"a grant", func(ctx context.Context, s service) error {
			_, _, err := s.books.Grant(ctx, ledger.GrantInput{ID: "g", AuthorizationID: "a", Amount: cent})
			return err
		}},
		{"a claim", func(ctx context.Context, s service) error {
			return errorOf(s.books.Claim(ctx, "nonce", "n", time.Now().Add(48*time.Hour)))
		}},
		{"a paid call", func(ctx context.Context, s service) error { return errorOf(s.biller.Serve(ctx, request, work)) }},
		{"a reconciliation", func(ctx context.Context, s service) error {
			if s.db == hasty.db {
				return nil
			}
			return errorOf(s.biller.Reconcile(ctx, billing.ReconcileOptions{}))
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			ok(t, c.call(t.Context(), hasty))
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			answer := make(chan error, 1)
			go func() { answer <- c.call(ctx, careful) }()

			for value(t, admin, `SELECT count(*) `+awaitingStandby) == int64(0) {
				select {
				case err := <-answer:
					t.Fatalf("it did not wait for the standby, and answered %v", err)
				case <-time.After(5 * time.Millisecond):
				}
			}
			cancel()
			err := receive(t, answer)
			var refused *ledger.RefusedError
			if !errors.Is(err, context.Canceled) || errors.As(err, &refused) {
				t.Errorf("got %v", err)
			}
			await(t, admin, `SELECT count(pg_terminate_backend(pid)) = 0 `+awaitingStandby)
		})
	}
	if calls := careful.rail.Calls(); len(calls) > 0 {
		t.Errorf("the provider was told: %v", calls)
	}
}

// Followers that have caught up share their reads, but one whose reads are confirmed must not.
func TestAConfirmedFollowerWaitsForTheStandbyAndHoldsUpNoOther(t *testing.T) {
	server := pgtest.Local(t, pgtest.Options{})
	store, admin := openStore(t, server.URL), open(t, server.URL)
	hasty := openStore(t, server.URL+"&synchronous_commit=local")
	confirmed := followUnder(core.WithConfirmedReads(t.Context()), t, store, 0)
	ordinary := follow(t, store, 0)
	first := appendOne(t, hasty)
	want(t, "without a standby, the confirmed follower's event", receive(t, confirmed), first)
	want(t, "the ordinary follower's first event", receive(t, ordinary), first)

	value(t, admin, "ALTER SYSTEM SET synchronous_standby_names = 'absent'")
	value(t, admin, "SELECT pg_reload_conf()")
	awaitSynchronousCommits(t, server.URL, admin)
	unreplicated := appendOne(t, hasty)
	want(t, "the ordinary follower's next event", receive(t, ordinary), unreplicated)
	await(t, admin, "SELECT count(*) > 0 "+awaitingStandby)
	want(t, "events that the confirmed follower got meanwhile", len(confirmed), 0)

	value(t, admin, "ALTER SYSTEM RESET synchronous_standby_names")
	value(t, admin, "SELECT pg_reload_conf()")
	want(t, "once the wait is over, the confirmed follower's event", receive(t, confirmed), unreplicated)
}

// awaitSynchronousCommits returns once a commit waits for the standby, which begins a little after a reload.
func awaitSynchronousCommits(t *testing.T, url string, admin driver.Executor) {
	t.Helper()
	// Other sessions may be waiting too, so the probe is picked out by its text.
	const probe = "SELECT pg_logical_emit_message(true, 'probe', '')"
	const cancelProbe = "SELECT count(pg_cancel_backend(pid)) > 0 " + awaitingStandby + " AND query LIKE '%probe%'"
	for waited := false; !waited; {
		ended := make(chan error, 1)
		go func() { ended <- pgtest.Exec(t.Context(), url, probe) }()
		for !waited && len(ended) == 0 {
			waited = value(t, admin, cancelProbe) == true
		}
		ok(t, receive(t, ended))
	}
}
