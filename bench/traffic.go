package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/daybook/daybook/core/events"
)

// Appends are spread over about this many streams, unless a workload says otherwise.
const streams = 1024

var assetIDs = func() []string {
	ids := make([]string, streams)
	for i := range ids {
		ids[i] = fmt.Sprintf("order-%06d", i)
	}
	return ids
}()

// traffic is the appends that every contender of a workload is given.
type traffic struct {
	Workers      int
	PayloadBytes int
	PerCall      int // events in one call; 0 means 1
	OneStream    bool
	Versions     bool // each append expects its stream's version
	Keys         bool // each append has a new idempotency key
}

// payload is a JSON object of exactly size bytes, with the quotes that real ones have and text that does not compress away.
func payload(size int) json.RawMessage {
	var text strings.Builder
	text.WriteString(`{"sku":"A-1042","quantity":3,"price":"19.90","note":"`)
	for x := uint64(1); text.Len() < size; {
		x = x*6364136223846793005 + 1442695040888963407
		text.WriteString(strconv.FormatUint(x>>16, 36))
	}
	return json.RawMessage(text.String()[:size-2] + `"}`)
}

// inputs returns a function that makes a worker's nth event. Each worker takes
// turns among streams of its own, so it knows their versions.
func (t traffic) inputs() func(worker, n int) events.Input {
	var data any = payload(t.PayloadBytes)
	own := streams / t.Workers
	return func(worker, n int) events.Input {
		in := events.Input{AssetType: "order", AssetID: assetIDs[0], Type: "order.changed", Data: data, Actor: events.User("user-17")}
		if !t.OneStream {
			in.AssetID = assetIDs[worker*own+n%own]
		}
		if t.Versions {
			in.ExpectedVersion = new(int64(n / own))
		}
		if t.Keys {
			in.IdempotencyKey = "request-" + strconv.Itoa(n)
		}
		return in
	}
}

func (t traffic) perCall() int { return max(t.PerCall, 1) }

// load turns a way of storing events into the traffic's closed loop.
func (t traffic) load(store storeFunc) *load {
	input, perCall := t.inputs(), t.perCall()
	batches := make([][]events.Input, t.Workers)
	return &load{workers: t.Workers, items: perCall, do: func(ctx context.Context, worker, n int) error {
		batch := batches[worker][:0]
		for i := range perCall {
			batch = append(batch, input(worker, n*perCall+i))
		}
		batches[worker] = batch
		return store(ctx, batch)
	}}
}

// storeFunc stores events durably, in one transaction.
type storeFunc func(ctx context.Context, batch []events.Input) error
