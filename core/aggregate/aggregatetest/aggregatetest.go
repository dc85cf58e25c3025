// Package aggregatetest tests an aggregate's decisions without a database:
//
//	aggregatetest.Given(t, apply, opened, deposited(10)).
//		When(withdraw(4)).
//		Then(withdrawn(4))
//
// Payloads pass through JSON, as they do in a store.
package aggregatetest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook/core/aggregate/internal/preview"
	"github.com/daybook/daybook/core/events"
)

// createdAt is the time of each event that has no At, so that a test always sees the same.
var createdAt = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// Scenario is an aggregate with a past.
type Scenario[S any] struct {
	t     testing.TB
	apply func(S, events.Event) (S, error)
	past  []events.Input
}

// Given starts a test of an aggregate that has had these events. Their IDs and
// versions count from 1, and those without an At were created at the start of 2000.
func Given[S any](t testing.TB, apply func(S, events.Event) (S, error), past ...events.Input) Scenario[S] {
	t.Helper()
	return Scenario[S]{t, apply, past}
}

// When runs a command on the scenario, which stays as it was. It fails the test if Apply refuses an event.
func (s Scenario[S]) When(decide func(S) ([]events.Input, error)) Outcome[S] {
	s.t.Helper()
	decided, err := decide(s.stateAfter(nil))
	if err != nil {
		decided = nil
	}
	return Outcome[S]{t: s.t, decided: decided, err: err, state: s.stateAfter(decided)}
}

func (s Scenario[S]) stateAfter(more []events.Input) S {
	s.t.Helper()
	all, err := preview.Events(append(s.past[:len(s.past):len(s.past)], more...), 0, createdAt)
	if err != nil {
		s.t.Fatal(err)
	}
	var state S
	for _, e := range all {
		e.ID = e.Version
		state, err = s.apply(state, e)
		if err != nil {
			s.t.Fatalf("applying version %d, of type %q: %v", e.Version, e.Type, err)
		}
	}
	return state
}

// Outcome is what a command has decided. Each of its methods fails the test unless that is as it says.
type Outcome[S any] struct {
	t       testing.TB
	decided []events.Input
	err     error
	state   S
}

// Then wants these events, or for none a command that succeeds without any. It compares
// types and data, and the Actor, Metadata and At of those wanted events that have them.
func (o Outcome[S]) Then(want ...events.Input) Outcome[S] {
	o.t.Helper()
	if o.err != nil {
		o.t.Fatalf("the command failed: %v", o.err)
	}
	var got, wanted strings.Builder
	for i, in := range o.decided {
		var pattern events.Input
		if i < len(want) {
			pattern = want[i]
		}
		got.WriteString(o.show(in, pattern))
	}
	for _, in := range want {
		wanted.WriteString(o.show(in, in))
	}
	if got.String() != wanted.String() {
		o.t.Fatalf("the command decided on %d events:%s\nwant %d:%s", len(o.decided), &got, len(want), &wanted)
	}
	return o
}

// show writes an event on a line, with its keys in order, and with the optional fields that pattern has.
func (o Outcome[S]) show(in, pattern events.Input) string {
	o.t.Helper()
	data, err := canonical(in.Data)
	if err != nil {
		o.t.Fatalf("the data of an event of type %q: %v", in.Type, err)
	}
	line := fmt.Sprintf("\n\t%q %s", in.Type, data)
	if pattern.Actor != (events.Actor{}) {
		line += fmt.Sprintf(" by %s %q", in.Actor.Type, in.Actor.ID+in.Actor.Source)
	}
	if pattern.Metadata != nil {
		line += fmt.Sprintf(" with %q", in.Metadata)
	}
	if !pattern.At.IsZero() {
		line += " at " + in.At.UTC().Format(time.RFC3339Nano)
	}
	return line
}

func canonical(data any) ([]byte, error) {
	encoded, err := json.Marshal(data)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

// ThenError wants the command to be refused with an error that matches want.
func (o Outcome[S]) ThenError(want error) {
	o.t.Helper()
	if o.err == nil || !errors.Is(o.err, want) {
		o.t.Fatalf("the command gave the error %v, want %v", o.err, want)
	}
}

// ThenState wants the command to succeed, and to leave a state that is deeply equal to want.
func (o Outcome[S]) ThenState(want S) Outcome[S] {
	o.t.Helper()
	if o.err != nil {
		o.t.Fatalf("the command failed: %v", o.err)
	}
	if !reflect.DeepEqual(o.state, want) {
		o.t.Fatalf("the state is %+v, want %+v", o.state, want)
	}
	return o
}
