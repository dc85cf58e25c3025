package ledger

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/driver"
)

// offline returns a ledger that can plan and decode, and has no database.
func offline(t *testing.T) *Ledger {
	t.Helper()
	l, err := newLedger(core.New(nil, driver.Postgres(), core.Options{}), Options{})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func usd(micros int64) Money { return Money{"USD", micros} }

func creation(id, authorizationID string, amount Money, at int64) *step {
	in := ChargeInput{ID: id, AuthorizationID: authorizationID, Amount: amount, Fulfillment: FulfillmentRunning}
	s := in.step(at)
	s.attempt, s.result = &attempt{}, &Result{}
	return s
}

func transition(id string, from, to PaymentState) *step {
	m := move{Transition: Transition{ChargeID: id, From: State{Payment: from}, To: State{Payment: to}}}
	s := m.step(nil, 0)
	s.attempt, s.result = &attempt{}, &Result{}
	return s
}

func TestStepsShareAListOnlyIfOneStatementCanDecideThem(t *testing.T) {
	retried := creation("r", "a", usd(1), 0)
	retried.attempt.retried = true
	release := func(id string) *step { return transition(id, PaymentReserved, PaymentReleased) }
	for _, c := range []struct {
		name  string
		steps []*step
		want  string
	}{
		{"two kinds", []*step{creation("1", "a", usd(1), 0), release("2"), creation("3", "b", usd(1), 0), release("4")}, "1 3 | 2 4"},
		{"one charge twice", []*step{release("1"), release("1"), release("2")}, "1 2 | 1"},
		{"two currencies", []*step{creation("1", "a", usd(1), 0), creation("2", "a", Money{"EUR", 1}, 0), creation("3", "b", Money{"EUR", 1}, 0)}, "1 3 | 2"},
		{"a sum past 2^63-1", []*step{creation("1", "a", usd(math.MaxInt64), 0), creation("2", "a", usd(-1), 0), creation("3", "a", usd(1), 0)}, "1 2 | 3"},
		{"a hold taken up again", []*step{release("1"), transition("2", PaymentRefundPending, PaymentUnknown), release("3")}, "1 3 | 2"},
		{"a second attempt", []*step{retried, creation("1", "a", usd(1), 0)}, "r | 1"},
		{"too many bytes", []*step{creation("1", "a", usd(1), 0), creation("2", strings.Repeat("b", 1000), usd(1), 0), creation("3", "a", usd(1), 0)}, "1 3 | 2"},
	} {
		var lists []string
		for rest := c.steps; len(rest) > 0; {
			var list []*step
			list, rest = nextList(rest, 1000)
			var ids []string
			for _, s := range list {
				ids = append(ids, s.chargeID)
			}
			lists = append(lists, strings.Join(ids, " "))
		}
		got := strings.Join(lists, " | ")
		if got != c.want {
			t.Errorf("%s: got the lists %s, want %s", c.name, got, c.want)
		}
	}
}

func TestOnlyChangedSharesTouchGrants(t *testing.T) {
	l := offline(t)
	for _, c := range []struct {
		terms, drawing, sameShare bool
		want                      int
	}{{false, true, false, 0}, {true, true, false, 3}, {true, false, false, 2}, {true, false, true, 0}} {
		statements := l.effects(map[string]any{"input": stampOf("c", 1), "terms": c.terms, "drawing": c.drawing, "same_share": c.sameShare})
		onGrants := slices.DeleteFunc(statements, func(s driver.Statement) bool { return !strings.Contains(s.SQL, "ledger_draws") })
		if len(onGrants) != c.want {
			t.Errorf("%+v: got %d statements on draws", c, len(onGrants))
		}
	}
}

// totalsRow is what updateTotalsSQL returns for the authorization "a".
func totalsRow(reserved string) []any {
	return []any{"a", "card", "p", nil, "reusable", "USD", "10", "USD", reserved, "USD", "0", "null", nil, int64(0), int64(2), nil}
}

func TestDecodingGivesEachChargeItsOwnTotals(t *testing.T) {
	l := offline(t)
	late, early, large, guessed := creation("late", "a", usd(3), 2), creation("early", "a", usd(4), 1), creation("large", "a", usd(9), 1), creation("x", "b", usd(1), 1)
	err := l.decodeList([]*step{late, early, large, guessed}, [][]any{totalsRow("8")}, [][]any{{"large", "insufficient", nil}, {"x", "has_terms", nil}})
	if err != nil {
		t.Fatal(err)
	}
	got := []Money{early.result.Authorization.Reserved, late.result.Authorization.Reserved}
	if diff := cmp.Diff([]Money{usd(5), usd(8)}, got); diff != "" {
		t.Errorf("reserved after each charge (-want +got):\n%s", diff)
	}
	if !early.result.Authorization.UpdatedAt.Equal(time.UnixMilli(1)) || early.result.Authorization.Limit == late.result.Authorization.Limit {
		t.Errorf("the two results share a time or a limit: %+v", early.result.Authorization)
	}
	refused, ok := errors.AsType[*RefusedError](large.attempt.refusal)
	if !ok || refused.Status != StatusInsufficient {
		t.Errorf("got the refusal %v, want insufficient", large.attempt.refusal)
	}
	if !errors.Is(guessed.attempt.refusal, engine.ErrResolveAgain) || !l.hints.mayHaveTerms("b") {
		t.Errorf("a wrong guess gave %v, or was not corrected", guessed.attempt.refusal)
	}
	if l.hints.authorizationOf.get("late") != "a" {
		t.Error("the new charge's authorization was not remembered")
	}
}

func TestDecodingRefusesAReplyThatMakesNoSense(t *testing.T) {
	for name, c := range map[string]struct {
		step            *step
		totals, reports [][]any
	}{
		"no totals for a new charge": {creation("c", "a", usd(1), 0), nil, nil},
		"no report of a transition":  {transition("c", PaymentReserved, PaymentReleased), nil, nil},
		"a short row":                {creation("c", "a", usd(1), 0), [][]any{totalsRow("1")[:5]}, nil},
		"a total that is no number":  {creation("c", "a", usd(1), 0), [][]any{totalsRow("1.5")}, nil},
	} {
		err := offline(t).decodeList([]*step{c.step}, c.totals, c.reports)
		if !errors.Is(err, row.ErrUndecodable) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
