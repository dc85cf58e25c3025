package conformance

import (
	"encoding/json"
	"math"
	"strings"
	"time"

	"github.com/daybook/daybook/core/ledger"
)

func init() {
	topic("authorizations",
		testCase{"stores every field and opens an ID once", opensOnce},
		testCase{"refuses bad input and accepts a zero limit or a past expiry", judgesAuthorizationInput},
		testCase{"replaces data whole and ignores an unknown ID", replacesData},
		testCase{"keeps awkward IDs apart", keepsAwkwardIDsApart},
		testCase{"reports rows that it cannot have written", reportsUndecodableRows},
	)
}

func opensOnce(t *fixture) {
	b := t.books()
	const data = `{"z":1.50,"a":[12345678901234567890,"<\u0000"]}`
	in := ledger.AuthorizationInput{
		ID: "a", Rail: "card", Payer: "p1", QuoteID: "q", Kind: ledger.KindSingle, Limit: new(eur(mostMicros)),
		ExpiresAt: later(9), At: later(1).Add(999 * time.Microsecond).In(time.FixedZone("", 3600)), Data: json.RawMessage(data),
	}
	want := ledger.Authorization{
		ID: "a", Rail: "card", Payer: "p1", QuoteID: "q", Kind: ledger.KindSingle, Limit: new(eur(mostMicros)), Reserved: eur(0), Consumed: eur(0),
		Data: json.RawMessage(data), ExpiresAt: later(9), CreatedAt: later(1), UpdatedAt: later(1),
	}
	for i, in := range []ledger.AuthorizationInput{in, uncapped("a")} {
		got, created, err := b.OpenAuthorization(t.ctx, in)
		t.ok(err)
		equal(t, "created", created, i == 0)
		equal(t, "authorization", got, want)
		equal(t, "time zone", got.CreatedAt.Location().String(), "UTC")
	}
	equal(t, "authorization as read", b.authorization("a"), want)
	equal(t, "uncapped authorization", b.open(uncapped("b")), ledger.Authorization{
		ID: "b", Rail: "card", Payer: "p1", Kind: ledger.KindReusable, Reserved: usd(0), Consumed: usd(0),
		Data: json.RawMessage("null"), CreatedAt: sampleTime, UpdatedAt: sampleTime,
	})
	t.wantErr(errorOf(b.GetAuthorization(t.ctx, "A")), ledger.ErrNotFound)
}

func judgesAuthorizationInput(t *fixture) {
	b := t.books()
	expired := capped("known", usd(0))
	expired.ExpiresAt = later(-1)
	b.open(expired)
	_, _, err := b.OpenAuthorization(t.ctx, capped("known", usd(-1)))
	t.wantErr(err, ledger.ErrInvalidAmount)

	for _, c := range []struct {
		field string
		spoil func(*ledger.AuthorizationInput)
	}{
		{"ID", func(in *ledger.AuthorizationInput) { in.ID = "" }},
		{"Rail", func(in *ledger.AuthorizationInput) { in.Rail = "a\x00" }},
		{"Payer", func(in *ledger.AuthorizationInput) { in.Payer = strings.Repeat("p", 1025) }},
		{"QuoteID", func(in *ledger.AuthorizationInput) { in.QuoteID = "\xff" }},
		{"Kind", func(in *ledger.AuthorizationInput) { in.Kind = "" }},
		{"Uncapped", func(in *ledger.AuthorizationInput) { in.Limit = nil }},
		{"Uncapped", func(in *ledger.AuthorizationInput) { in.Uncapped = true }},
		{"Currency", func(in *ledger.AuthorizationInput) { in.Limit.Currency = "" }},
		{"Data", func(in *ledger.AuthorizationInput) { in.Data = math.NaN() }},
		{"Data", func(in *ledger.AuthorizationInput) {
			in.Data = json.RawMessage(strings.Repeat("[", 501) + strings.Repeat("]", 501))
		}},
	} {
		in := capped("new", usd(1))
		c.spoil(&in)
		_, _, err := b.OpenAuthorization(t.ctx, in)
		t.wantNaming(err, ledger.ErrInvalidInput, c.field)
	}
	equal(t, "authorizations", t.queryInt("SELECT count(*) AS n FROM {p}authorizations"), 1)
}

func replacesData(t *fixture) {
	b := t.books()
	in := uncapped("a")
	in.Data = map[string]int{"secret": 1, "kept": 2}
	want := b.open(in)
	b.wait(time.Millisecond)
	for _, data := range []string{`{"kept":3}`, "null"} {
		t.ok(b.ReplaceAuthorizationData(t.ctx, "a", json.RawMessage(data)))
		want.Data, want.UpdatedAt = json.RawMessage(data), later(1)
		equal(t, "authorization", b.authorization("a"), want)
	}
	t.ok(b.ReplaceAuthorizationData(t.ctx, "unknown", 1))
	t.wantErr(errorOf(b.GetAuthorization(t.ctx, "unknown")), ledger.ErrNotFound)

	// With a transition, the data is replaced only if the charge moves.
	redact := moving(b.hold(charge("c", "a", usd(1))), "settling")
	redact.AuthorizationData = "first"
	b.move(redact)
	redact.AuthorizationData = "second"
	t.wantRefused(b.tryMove(redact), ledger.StatusConflict)
	equal(t, "data", string(b.authorization("a").Data), `"first"`)
}

func keepsAwkwardIDsApart(t *fixture) {
	b := t.books()
	results := make([]ledger.Result, len(awkwardTexts))
	// At once, so that the texts also travel in lists.
	equal(t, "outcomes", t.tally(atOnce(len(awkwardTexts), func(i int) error {
		text := awkwardTexts[i]
		amount := ledger.Money{Currency: text, Micros: int64(i)}
		if _, _, err := b.OpenAuthorization(t.ctx, singleUse(capped(text, amount))); err != nil {
			return err
		}
		held, err := b.CreateCharge(t.ctx, charge(text, text, amount))
		if err != nil {
			return err
		}
		settle := moving(held.Charge, "settling")
		settle.ResultRef = text
		results[i], err = b.TransitionCharge(t.ctx, settle)
		return err
	})), map[ledger.Status]int{"": len(awkwardTexts)})
	for i, r := range results {
		text := awkwardTexts[i]
		equal(t, "texts", []string{r.Charge.ID, r.Charge.ResultRef, r.Authorization.ID}, []string{text, text, text})
		equal(t, "reserved", r.Authorization.Reserved, ledger.Money{Currency: text, Micros: int64(i)})
	}
}

func reportsUndecodableRows(t *fixture) {
	b := t.books()
	b.open(uncapped("a"))
	damage := t.statement("UPDATE {p}authorizations SET data = '{oops'")
	// Where the table checks its JSON, the damage cannot be done.
	if _, err := t.db.Execute(t.ctx, damage); t.Dialect.Types.ValidJSON != "" {
		t.wantDefinite(err)
		return
	}
	t.wantErr(errorOf(b.GetAuthorization(t.ctx, "a")), ledger.ErrInconsistent)
}
