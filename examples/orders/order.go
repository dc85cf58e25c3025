package main

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/daybook/daybook/core/events"
)

// The events of an order.
type (
	Placed struct {
		Customer string `json:"customer"`
		Cents    int64  `json:"cents"`
	}
	Paid      struct{}
	Shipped   struct{}
	Delivered struct{}
	Cancelled struct{}
)

var (
	schema    events.Schema
	placed    = events.Define[Placed](&schema, "order.placed")
	paid      = events.Define[Paid](&schema, "order.paid")
	shipped   = events.Define[Shipped](&schema, "order.shipped")
	delivered = events.Define[Delivered](&schema, "order.delivered")
	cancelled = events.Define[Cancelled](&schema, "order.cancelled")

	// statusAfter is the status to which each type of event brings an order.
	statusAfter = map[string]string{
		placed.Type(): "placed", paid.Type(): "paid", shipped.Type(): "shipped", delivered.Type(): "delivered", cancelled.Type(): "cancelled",
	}
)

// Order is the aggregate. Its Status is empty until it is placed.
type Order struct {
	Customer string `json:"customer"`
	Cents    int64  `json:"cents"`
	Status   string `json:"status"`
}

func apply(o Order, e events.Event) (Order, error) {
	payload, err := schema.Decode(e)
	if p, is := payload.(Placed); is {
		o.Customer, o.Cents = p.Customer, p.Cents
	}
	o.Status = statusAfter[e.Type]
	return o, err
}

var (
	errBadRequest = errors.New("bad request")
	errNoOrder    = errors.New("no such order")
	errNotAllowed = errors.New("not allowed")
)

// A command decides on an order's next events.
type command = func(Order) ([]events.Input, error)

// shop causes every event. A real service would name the user.
var shop = events.System("shop")

func place(p Placed) command {
	return func(o Order) ([]events.Input, error) {
		switch {
		case !isCustomerName(p.Customer) || p.Cents <= 0:
			return nil, fmt.Errorf("%w: an order needs a customer of 1 to 64 letters, digits and dashes, and cents above 0", errBadRequest)
		case o.Status != "":
			return nil, fmt.Errorf("%w: the order has been placed already", errNotAllowed)
		}
		return []events.Input{placed.Input("", "", p, shop)}, nil
	}
}

var isCustomerName = regexp.MustCompile(`^[\pL\pN-]{1,64}$`).MatchString

// steps are the commands for an order that has been placed.
var steps = map[string]command{
	"pay":     step("placed", paid.Input("", "", Paid{}, shop)),
	"cancel":  step("placed", cancelled.Input("", "", Cancelled{}, shop)),
	"ship":    step("paid", shipped.Input("", "", Shipped{}, shop)),
	"deliver": step("shipped", delivered.Input("", "", Delivered{}, shop)),
}

func step(from string, event events.Input) command {
	return func(o Order) ([]events.Input, error) {
		switch o.Status {
		case from:
			return []events.Input{event}, nil
		case "":
			return nil, errNoOrder
		}
		return nil, fmt.Errorf("%w: the order is %s, not %s", errNotAllowed, o.Status, from)
	}
}
