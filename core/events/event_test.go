package events_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAnEventsJSONIsAnInput(t *testing.T) {
	e := events.Event{
		ID: 7, Version: 2, AssetType: "doc", AssetID: "\ufffd", Type: "edited", Data: json.RawMessage(`{"b":9007199254740993,"a":"\ud800"}`),
		Actor: events.System("ci"), CreatedAt: time.Now(), Metadata: map[string]string{"k": "v"},
	}
	want := events.Input{AssetType: e.AssetType, AssetID: e.AssetID, Type: e.Type, Data: e.Data, Actor: e.Actor, Metadata: e.Metadata}
	got := events.Input{IdempotencyKey: "from an earlier line"}
	if err := json.Unmarshal(must(json.Marshal(e)), &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestInputJSONKeepsNullAndZero(t *testing.T) {
	want := events.Input{AssetID: "\ufffd\U0001F4D2", Data: json.RawMessage("null"), ExpectedVersion: new(int64(0)), IdempotencyKey: "k"}
	var got events.Input
	err := json.Unmarshal([]byte(`{"assetId":"\uFFFD\ud83d\udcd2","eventData":null,"expectedVersion":0,"idempotencyKey":"k"}`), &got)
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestInputJSONDropsAndChangesNothing(t *testing.T) {
	for text, want := range map[string]string{
		`{}`:                                        "eventData is missing",
		`null`:                                      "eventData is missing",
		`{"eventData":1,"expectedVerison":1}`:       "expectedVerison",
		`{"eventData":1,"actor":{"name":"a"}}`:      `"name"`,
		`{"eventData":1,"expectedVersion":1.5}`:     "expectedVersion",
		`{"eventData":1,"metadata":{"k":1}}`:        "metadata",
		`{"eventData":1,"assetId":"\ud83d"}`:        "surrogate",
		`{"eventData":1,"metadata":{"k":"\udcd2"}}`: "surrogate",
		"{\"eventData\":1,\"assetId\":\"\xff\"}":    "UTF-8",

		// A real U+FFFD elsewhere is no excuse.
		`{"eventData":1,"assetId":"\ud800\ufffd"}`:                  "surrogate",
		"{\"eventData\":\"\ufffd\",\"actor\":{\"id\":\"\\ud800\"}}": "actor.id",
		`{"eventData":"\ufffd","metadata":{"\ud800":""}}`:           "a name in metadata",
	} {
		if err := json.Unmarshal([]byte(text), new(events.Input)); !errors.Is(err, events.ErrInvalidInput) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", text, err, want)
		}
	}
}

func TestDefinePanicsOnABadOrTakenName(t *testing.T) {
	var schema events.Schema
	events.Define[int](&schema, "taken")
	for _, name := range []string{"", "taken"} {
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("%q was defined", name)
				}
			}()
			events.Define[string](&schema, name)
		}()
	}
}

func TestNullDecodesOnlyIntoATypeThatHasOne(t *testing.T) {
	null := events.Event{Type: "x", Data: json.RawMessage("null")}
	if _, err := events.Define[struct{ N int }](new(events.Schema), "x").Decode(null); err == nil {
		t.Error("null was decoded as a struct")
	}
	if _, err := events.Define[[]int](new(events.Schema), "x").Decode(null); err != nil {
		t.Error(err)
	}
}

func TestAListenersPanicIsLogged(t *testing.T) {
	var logged bytes.Buffer
	db := must(core.Open(t.Context(), "memory:", core.Options{Logger: slog.New(slog.NewTextHandler(&logged, nil))}))
	defer db.Close()
	store := must(events.Open(t.Context(), db, events.Options{}))
	must(store.Subscribe(func(events.Event) { panic("out of ink") }, events.SubscribeOptions{}))
	must(store.Append(t.Context(), edit("readme", "typed")))
	if !strings.Contains(logged.String(), "out of ink") {
		t.Errorf("the log says %q", &logged)
	}
}
