package main

import (
	"testing"

	"github.com/daybook/daybook/core/aggregate/aggregatetest"
)

func TestDecisions(t *testing.T) {
	order := Placed{Customer: "c-1", Cents: 4200}
	wasPlaced, wasPaid := placed.Input("", "", order, shop), paid.Input("", "", Paid{}, shop)

	aggregatetest.Given(t, apply).When(place(order)).Then(wasPlaced)
	aggregatetest.Given(t, apply).When(place(Placed{Customer: "c-1"})).ThenError(errBadRequest)
	aggregatetest.Given(t, apply).When(steps["pay"]).ThenError(errNoOrder)
	aggregatetest.Given(t, apply, wasPlaced).When(place(order)).ThenError(errNotAllowed)
	aggregatetest.Given(t, apply, wasPlaced).When(steps["ship"]).ThenError(errNotAllowed)
	aggregatetest.Given(t, apply, wasPlaced).When(steps["pay"]).Then(wasPaid).ThenState(Order{Customer: "c-1", Cents: 4200, Status: "paid"})
	aggregatetest.Given(t, apply, wasPlaced, wasPaid).When(steps["cancel"]).ThenError(errNotAllowed)
}
