package billing_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/billing"
	"github.com/daybook/daybook/core/billing/billingtest"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// shop is a ledger in memory and a provider, on a clock that moves only when the test moves it.
type shop struct {
	*billing.Biller
	t       *testing.T
	conn    driver.Conn
	ledger  *ledger.Ledger
	rail    *billingtest.Rail
	elapsed *atomic.Int64
}

func newShop(t *testing.T) shop {
	t.Helper()
	conn, err := sqlite.Open(t.Context(), "", sqlite.Options{})
	ok(t, err)
	t.Cleanup(func() { ok(t, conn.Close()) })
	s := shop{t: t, conn: conn, rail: &billingtest.Rail{}, elapsed: new(atomic.Int64)}
	s.ledger = s.ledgerOn(conn)
	s.Biller = s.billerOn(s.ledger, s.rail)
	return s
}

func (s shop) ledgerOn(conn driver.Conn) *ledger.Ledger {
	s.t.Helper()
	db := core.New(conn, sqlite.Dialect(), core.Options{})
	s.t.Cleanup(func() { ok(s.t, db.Close()) })
	l, err := ledger.Open(s.t.Context(), db, ledger.Options{Clock: func() time.Time { return time.Unix(1e9, s.elapsed.Load()) }})
	ok(s.t, err)
	return l
}

func (s shop) billerOn(l *ledger.Ledger, rail billing.Rail) *billing.Biller {
	s.t.Helper()
	b, err := billing.New(l, billing.Options{Rails: map[string]billing.Rail{"card": rail, "policy:trial": rail}})
	ok(s.t, err)
	return b
}

func (s shop) wait(d time.Duration) { s.elapsed.Add(int64(d)) }

func usd(micros int64) ledger.Money { return ledger.Money{Currency: "USD", Micros: micros} }

// request costs 10 of the 100 micros that its proof allows.
func request(changes ...func(*billing.Request)) billing.Request {
	r := billing.Request{
		Proof:    billing.Proof{Rail: "card", ID: "proof", Payer: "p1", Kind: ledger.KindReusable, Limit: new(usd(100)), Data: "signed"},
		Resource: "/work", Price: usd(10),
	}
	for _, change := range changes {
		change(&r)
	}
	return r
}

func upfront(r *billing.Request)   { r.Flow = ledger.FlowUpfront }
func variable(r *billing.Request)  { r.Variable = true }
func singleUse(r *billing.Request) { r.Proof.Kind = ledger.KindSingle }
func keyed(r *billing.Request) {
	r.IdempotencyKey, r.Hash = "key", billing.HashCustom("POST", "/work", "")
}

var errWork = errors.New("the work failed")

func succeeding(context.Context, *billing.Work) error { return nil }
func failing(context.Context, *billing.Work) error    { return errWork }

// completing marks the work done, and then returns then.
func completing(c billing.Completion, then error) billing.Handler {
	return func(ctx context.Context, w *billing.Work) error { return errors.Join(w.Complete(ctx, c), then) }
}

// outcome describes a charge and all the money that has moved, as "settled/completed settle:10".
func (s shop) outcome(c ledger.Charge) string {
	words := []string{"none"}
	if c.ID != "" {
		stored, err := s.ledger.GetCharge(s.t.Context(), c.ID)
		ok(s.t, err)
		if words[0] = stored.State.String(); stored.Pending != "" {
			words[0] += "+" + string(stored.Pending)
		}
	}
	for _, m := range s.rail.Movements() {
		words = append(words, fmt.Sprintf("%s:%d", m.Operation, m.Amount.Micros))
	}
	return strings.Join(words, " ")
}

// reconcile runs once every charge is old enough.
func (s shop) reconcile() billing.Report {
	s.t.Helper()
	s.wait(time.Hour)
	report, err := s.Reconcile(s.t.Context(), billing.ReconcileOptions{})
	ok(s.t, err)
	return report
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// wantErr takes a sentinel, nil, or the error of a code.
func wantErr(t *testing.T, err, want error) {
	t.Helper()
	if wanted, isCode := errors.AsType[*billing.PaymentError](want); isCode {
		if got, is := errors.AsType[*billing.PaymentError](err); is && got.Code == wanted.Code {
			return
		}
	}
	if !errors.Is(err, want) {
		t.Errorf("got error %v, want %v", err, want)
	}
}

func code(c billing.Code) error { return &billing.PaymentError{Code: c} }

func errorOf[T any](_ T, err error) error { return err }
