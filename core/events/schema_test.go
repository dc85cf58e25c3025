package events_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/daybook/daybook/core/events"
)

type (
	priceInCents struct{ Cents int }
	priceInEuros struct{ Euros int }
	renamed      struct{ Name string }
)

func stored(eventType, data string) events.Event {
	return events.Event{ID: 7, Type: eventType, Data: json.RawMessage(data)}
}

func TestDecodeUpcastsAlongAChain(t *testing.T) {
	var schema events.Schema
	cents := events.Define[priceInCents](&schema, "priced.v3")
	euros := events.Upcast(cents, "priced.v2", func(p priceInEuros) (priceInCents, error) { return priceInCents{100 * p.Euros}, nil })
	events.Upcast(euros, "priced", func(text string) (priceInEuros, error) {
		n, err := strconv.Atoi(text)
		return priceInEuros{n}, err
	})
	events.Upcast(events.Define[renamed](&schema, "renamed"), "renamed", func(either struct{ Name, Title string }) (renamed, error) {
		return renamed{cmp.Or(either.Name, either.Title)}, nil
	})
	events.Define[*renamed](&schema, "optional")

	for _, c := range []struct {
		event events.Event
		want  any
	}{
		{stored("priced.v3", `{"Cents":5,"Later":1}`), priceInCents{5}},
		{stored("priced.v2", `{"Euros":2}`), priceInCents{200}},
		{stored("priced", `"3"`), priceInCents{300}},
		{stored("renamed", `{"Title":"old"}`), renamed{"old"}},
		{stored("renamed", `{"Name":"new"}`), renamed{"new"}},
		{stored("optional", `null`), (*renamed)(nil)},
		{stored(events.TombstoneType, `{}`), events.Tombstone{}},
		{stored(events.SnapshotType, `{"shape":"s","state":1}`), events.Snapshot{Shape: "s", State: json.RawMessage("1")}},
	} {
		if got, err := schema.Decode(c.event); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s %s gave %#v and error %v, want %#v", c.event.Type, c.event.Data, got, err, c.want)
		}
	}

	if got, err := euros.Decode(stored("priced", `"3"`)); err != nil || got.Euros != 3 {
		t.Errorf("the middle of the chain gave %v and error %v, want 3 euros", got, err)
	}
	if _, err := euros.Decode(stored("priced.v3", `{}`)); err == nil {
		t.Error("a newer event was decoded as an older shape")
	}
	if _, err := (events.Definition[int]{}).Decode(stored("priced", `1`)); err == nil {
		t.Error("the zero Definition decoded an event")
	}
	if _, err := schema.Decode(stored("other", `1`)); !errors.Is(err, events.ErrUnknownType) {
		t.Errorf("got error %v, want ErrUnknownType", err)
	}
	if _, err := cents.Decode(stored("priced", `"three"`)); !errors.Is(err, strconv.ErrSyntax) || !strings.Contains(err.Error(), "event 7") {
		t.Errorf("got error %v, want the upcast's own, naming the event", err)
	}
	for _, data := range []string{`null`, `[]`} {
		if _, err := schema.Decode(stored("priced.v2", data)); err == nil {
			t.Errorf("%s was decoded as a struct", data)
		}
	}

	// Old shapes can still be written, as they must be while old code reads the log.
	r := newReadRig(t)
	s, err := events.Open(t.Context(), r.db, events.Options{Schema: &schema})
	r.ok(err)
	r.add(s, 1, euros.Input("thing", "a", priceInEuros{1}, events.User("u1")))
	r.add(s, 1, events.Input{AssetType: "thing", AssetID: "a", Type: "renamed", Data: renamed{"x"}, Actor: events.User("u1")})
}

func TestUpcastPanicsOnAMistake(t *testing.T) {
	var schema events.Schema
	same := func(n int) (int, error) { return n, nil }
	current := events.Define[int](&schema, "current")
	old := events.Upcast(current, "old", same)
	for name, mistake := range map[string]func(){
		"a type that is taken": func() { events.Upcast(current, "old", same) },
		"a circle":             func() { events.Upcast(old, "current", same) },
		"no name":              func() { events.Upcast(current, "", same) },
		"no function":          func() { events.Upcast[int](current, "older", nil) },
		"no definition":        func() { events.Upcast(events.Definition[int]{}, "older", same) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("it did not panic")
				}
			}()
			mistake()
		})
	}
}
