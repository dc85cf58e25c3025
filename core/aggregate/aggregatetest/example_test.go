package aggregatetest_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/daybook/daybook/core/aggregate/aggregatetest"
	"github.com/daybook/daybook/core/events"
)

// printingT stands in for a test's *testing.T, and prints its failures.
type printingT struct{ testing.TB }

func (printingT) Helper() {}

func (printingT) Fatalf(format string, args ...any) { fmt.Printf(format+"\n", args...) }

// A seat can be booked once. The last line expects the wrong thing, and so fails.
func ExampleGiven() {
	var t testing.TB = printingT{}

	errTaken := errors.New("the seat is taken")
	booked := events.Input{Type: "booked", Data: struct{}{}, Actor: events.User("u-1")}
	apply := func(bool, events.Event) (taken bool, err error) { return true, nil }
	book := func(taken bool) ([]events.Input, error) {
		if taken {
			return nil, errTaken
		}
		return []events.Input{booked}, nil
	}

	aggregatetest.Given(t, apply).When(book).Then(booked).ThenState(true)
	aggregatetest.Given(t, apply, booked).When(book).ThenError(errTaken)
	aggregatetest.Given(t, apply).When(book).ThenState(false)
	// Output: the state is true, want false
}
