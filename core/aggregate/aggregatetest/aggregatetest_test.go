package aggregatetest_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/daybook/daybook/core/aggregate/aggregatetest"
	"github.com/daybook/daybook/core/events"
)

// recorder keeps the failure of a test that is meant to fail.
type recorder struct {
	testing.TB
	failure string
}

func (r *recorder) Fatal(args ...any) { r.Fatalf("%s", fmt.Sprint(args...)) }

func (r *recorder) Fatalf(format string, args ...any) {
	r.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

var errRefused = errors.New("refused")

func count(n int, e events.Event) (int, error) {
	if e.Type == "unknown" {
		return 0, errRefused
	}
	return n + 1, nil
}

func TestAnOutcomeFailsUnlessItIsAsWanted(t *testing.T) {
	type outcome = aggregatetest.Outcome[int]
	event := func(eventType, data string) events.Input {
		return events.Input{Type: eventType, Data: json.RawMessage(data)}
	}
	by := func(user string, in events.Input) events.Input {
		in.Actor = events.User(user)
		return in
	}
	added := event("added", `{"a":1,"b":9007199254740993}`)
	for _, c := range []struct {
		decided events.Input
		err     error
		check   func(outcome)
		failure string // "": it passes
	}{
		{by("u", added), nil, func(o outcome) { o.Then(event("added", `{"b":9007199254740993, "a":1}`)).ThenState(2) }, ""},
		{added, errRefused, func(o outcome) { o.ThenError(errRefused) }, ""},
		{added, nil, func(o outcome) { o.Then(event("added", `{"a":1,"b":9007199254740992}`)) }, "9007199254740992"},
		{added, nil, func(o outcome) { o.Then() }, "want 0"},
		{added, nil, func(o outcome) { o.Then(added, added) }, "want 2"},
		{by("u", added), nil, func(o outcome) { o.Then(by("v", added)) }, `by user "v"`},
		{added, nil, func(o outcome) { o.ThenState(1) }, "the state is 2"},
		{added, nil, func(o outcome) { o.ThenError(errRefused) }, "want refused"},
		{added, errRefused, func(o outcome) { o.Then() }, "the command failed"},
		{event("unknown", "1"), nil, func(outcome) {}, "applying version 2"},
	} {
		r := &recorder{TB: t}
		var running sync.WaitGroup
		running.Go(func() {
			c.check(aggregatetest.Given(r, count, added).When(func(int) ([]events.Input, error) { return []events.Input{c.decided}, c.err }))
		})
		running.Wait()
		if !strings.Contains(r.failure, c.failure) || c.failure == "" && r.failure != "" {
			t.Errorf("got the failure %q, want %q", r.failure, c.failure)
		}
	}
}
