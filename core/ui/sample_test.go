package ui_test

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/core/ui"
	"github.com/daybook/daybook/core/worker"
	_ "github.com/daybook/daybook/dialect/postgres"
	_ "github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
)

const (
	// awkward is in every kind of text of the sample. It would leave an attribute, add an element, and reverse what follows.
	awkward = `../"'><img src=x>&a=b` + "\u202e"
	// awkwardShown is how a page must show it.
	awkwardShown = `../"'><img src=x>&a=b\u202e`

	railSecret = "sk_only_the_rail_knows"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func openDB(t *testing.T, url string) *core.DB {
	t.Helper()
	db, err := core.Open(t.Context(), url, core.Options{})
	ok(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

func openLog(t *testing.T, db *core.DB) *events.Store {
	t.Helper()
	store, err := events.Open(t.Context(), db, events.Options{})
	ok(t, err)
	t.Cleanup(func() { store.Close() })
	return store
}

func input(assetID, eventType string) events.Input {
	return events.Input{AssetType: "doc", AssetID: assetID, Type: eventType, Data: map[string]int{"n": 1}, Actor: events.User("u1")}
}

// fillLog gives the IDs 1 to 5 to the asset doc, of which 2 is tagged and 5 a
// checkpoint, and the rest are compacted. 6 is awkward, and 7 to 66 are of the asset long.
func fillLog(t *testing.T, db *core.DB) *events.Store {
	ctx, store := t.Context(), openLog(t, db)
	edit := input("doc", "edited")
	in := []events.Input{edit, edit, edit, edit, input("doc", "saved"), {
		AssetType: awkward, AssetID: awkward, Type: awkward, Data: awkward, Actor: events.System(awkward), Metadata: map[string]string{awkward: awkward},
	}}
	for day := range 60 {
		tick := input("long", "ticked")
		tick.At = time.Date(2026, 1, 1+day, 0, 0, 0, 0, time.UTC)
		in = append(in, tick)
	}
	ok(t, errors.Join(
		errorOf(store.AppendAll(ctx, in)),
		errorOf(store.CreateTag(ctx, events.TagInput{AssetID: "doc", Name: awkward, Message: awkward, Version: 2, Actor: events.User("u1")})),
		errorOf(store.Compact(ctx, events.CompactOptions{AllAssets: true, CheckpointTypes: []string{"saved"}})),
	))

	failure := errors.New("failed: " + awkward)
	err := store.Consume(ctx, "projection "+awkward, func(context.Context, []events.Event) ([]driver.Statement, error) {
		return nil, failure
	}, events.ConsumeOptions{AssetID: awkward})
	if !errors.Is(err, failure) {
		t.Fatal(err)
	}

	working, stop := context.WithCancel(ctx)
	defer stop()
	stopped := make(chan error, 1)
	go func() {
		opts := worker.Options{MaxAttempts: 1, Filter: &events.Filter{Types: []string{awkward}}}
		stopped <- worker.Run(working, store, "webhooks", func(context.Context, events.Event) error { return errors.New("gave up: " + awkward) }, opts)
	}()
	for {
		parked, err := worker.Parked(ctx, store, "webhooks")
		ok(t, err)
		if len(parked) > 0 {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	stop()
	<-stopped
	return store
}

// fillLedger gives an awkward payer the authorization budget, with a grant, a settled charge paid, and an unfinished one.
func fillLedger(t *testing.T, db *core.DB) *ledger.Ledger {
	ctx := t.Context()
	l, err := ledger.Open(ctx, db, ledger.Options{})
	ok(t, err)
	usd := func(dollars int64) ledger.Money { return ledger.Money{Currency: "USD", Micros: dollars * 1e6} }
	_, _, err = l.OpenAuthorization(ctx, ledger.AuthorizationInput{
		ID: "budget", Rail: awkward, Payer: awkward, Kind: ledger.KindReusable, Limit: new(usd(100)), Data: railSecret,
	})
	ok(t, err)
	_, _, err = l.Grant(ctx, ledger.GrantInput{ID: "top-up", AuthorizationID: "budget", Amount: usd(25)})
	ok(t, err)
	ok(t, errors.Join(charge(ctx, l, "paid"), charge(ctx, l, awkward)))
	reserved := ledger.State{Payment: ledger.PaymentReserved, Fulfillment: ledger.FulfillmentRunning}
	settling := ledger.State{Payment: ledger.PaymentSettling, Fulfillment: ledger.FulfillmentCompleted}
	settled := ledger.State{Payment: ledger.PaymentSettled, Fulfillment: ledger.FulfillmentCompleted}
	ok(t, errors.Join(
		errorOf(l.TransitionCharge(ctx, ledger.Transition{ChargeID: "paid", From: reserved, To: settling})),
		errorOf(l.TransitionCharge(ctx, ledger.Transition{
			ChargeID: "paid", From: settling, To: settled, Settlement: &ledger.Settlement{Reference: "tx1", Details: []byte(`"` + railSecret + `"`)},
		})),
		errorOf(l.BeginRefund(ctx, ledger.RefundInput{ChargeID: "paid", Key: "goodwill", Amount: ledger.Money{Currency: "USD", Micros: 250_000}})),
	))
	return l
}

func charge(ctx context.Context, l *ledger.Ledger, id string) error {
	return errorOf(l.CreateCharge(ctx, ledger.ChargeInput{
		ID: id, AuthorizationID: "budget", RequestID: awkward, Resource: awkward, Payer: awkward,
		Flow: ledger.FlowAuthorization, Amount: ledger.Money{Currency: "USD", Micros: 1e6}, Fulfillment: ledger.FulfillmentRunning,
	}))
}

// sampleViews has a URL for each view, and some of the text that it shows of the sample.
var sampleViews = map[string][]string{
	"":                           {"63 events stored", "3 compacted or erased", "2 of 2 consumers need attention", "Events over time", awkwardShown},
	"events":                     {"ticked", "2026-03-01 00:00:00", "Older"},
	"events?before=7":            {awkwardShown, "system:" + awkwardShown, "Newest"},
	"events?type=nothing":        {"No event matches"},
	"event?id=6":                 {"Metadata", awkwardShown},
	"asset?id=doc":               {"v5 saved checkpoint", "Versions 3 to 4 were compacted away", "tag: " + awkwardShown, "Version 1 was compacted away"},
	"asset?id=unknown":           {"has no events"},
	"consumers":                  {"failed: " + awkwardShown, "On event 6", "gave up: " + awkwardShown},
	"ledger":                     {awkwardShown, "reserved"},
	"payer?id=" + escapedAwkward: {"Available 123", "top-up", "paid"},
	"authorization?id=budget":    {"Available 123", "top-up"},
	"charge?id=paid":             {"settling", "tx1", "goodwill"},
}

var escapedAwkward = url.QueryEscape(awkward)

func newHandler(t *testing.T, db *core.DB, opts ui.Options) http.Handler {
	t.Helper()
	opts.CheckpointTypes = []string{"saved"}
	if opts.Timeout == 0 {
		opts.Timeout = time.Minute
	}
	handler, err := ui.New(db, opts)
	ok(t, err)
	return handler
}

// wantText ignores how the text is spaced.
func wantText(t *testing.T, view, text string, phrases ...string) {
	t.Helper()
	text = strings.Join(strings.Fields(text), " ")
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("/%s lacks %q in: %.1500s", view, phrase, text)
		}
	}
	if strings.Contains(text, railSecret) {
		t.Errorf("/%s shows a rail's data", view)
	}
}
