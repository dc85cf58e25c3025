package workload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/daybook/daybook/core/events"
)

// Unless a workload says otherwise, payloads have SmallPayload bytes, and are spread over Streams streams.
const (
	SmallPayload = 200
	Streams      = 1024
)

// AssetIDs names the streams.
var AssetIDs = func() []string {
	ids := make([]string, Streams)
	for i := range ids {
		ids[i] = fmt.Sprintf("order-%06d", i)
	}
	return ids
}()

// Traffic is the appends that every contender of a workload is given.
type Traffic struct {
	Workers      int
	PayloadBytes int // 0 means SmallPayload
	PerCall      int // events in one call; 0 means 1
	OneStream    bool
	Versions     bool // each append expects its stream's version
	Keys         bool // each append has a new idempotency key

	// TenthRefused gives every tenth append of each worker a wrong version. It needs Versions.
	TenthRefused bool
}

// StoreFunc stores events durably, in one transaction.
type StoreFunc func(ctx context.Context, batch []events.Input) error

// Payload is a JSON object of exactly size bytes, with the quotes that real ones have and text that does not compress away.
func Payload(size int) json.RawMessage {
	var text strings.Builder
	text.WriteString(`{"sku":"A-1042","quantity":3,"price":"19.90","note":"`)
	for x := uint64(1); text.Len() < size; {
		x = x*6364136223846793005 + 1442695040888963407
		text.WriteString(strconv.FormatUint(x>>16, 36))
	}
	return json.RawMessage(text.String()[:size-2] + `"}`)
}

// DataOf returns the payload of an input that a Traffic made.
func DataOf(in *events.Input) json.RawMessage {
	data, _ := in.Data.(json.RawMessage)
	return data
}

// Inputs returns a function that makes a worker's nth event. Each worker takes
// turns among streams of its own, so it knows their versions. All share one payload.
func (t Traffic) Inputs() func(worker, n int) events.Input {
	var data any = Payload(max(t.PayloadBytes, SmallPayload))
	own := Streams / t.Workers
	return func(worker, n int) events.Input {
		refusedBefore, refused := t.refusals(worker, n)
		stored := n - refusedBefore
		in := events.Input{AssetType: "order", AssetID: AssetIDs[0], Type: "order.changed", Data: data, Actor: events.User("user-17")}
		if !t.OneStream {
			in.AssetID = AssetIDs[worker*own+stored%own]
		}
		if t.Versions {
			in.ExpectedVersion = new(int64(stored / own))
		}
		if refused {
			*in.ExpectedVersion++
		}
		if t.Keys {
			in.IdempotencyKey = "request-" + strconv.Itoa(n)
		}
		return in
	}
}

// refusals says how many of a worker's appends before its nth were to be refused, and whether that
// one is. Workers are out of step with each other, so that nearly every group holds a refusal.
func (t Traffic) refusals(worker, n int) (before int, this bool) {
	if !t.TenthRefused {
		return 0, false
	}
	shifted := n + worker%10
	return shifted / 10, shifted%10 == 9
}

// Load turns a way of storing events into the traffic's closed loop. A refusal that was due counts as an operation.
func (t Traffic) Load(store StoreFunc) *Load {
	input := t.Inputs()
	perCall := max(t.PerCall, 1)
	batches := make([][]events.Input, t.Workers)
	return &Load{Workers: t.Workers, Items: perCall, Do: func(ctx context.Context, worker, n int) error {
		batch := batches[worker][:0]
		for i := range perCall {
			batch = append(batch, input(worker, n*perCall+i))
		}
		batches[worker] = batch
		err := store(ctx, batch)
		if _, refused := t.refusals(worker, n); refused {
			return expectConflict(err)
		}
		return err
	}}
}

func expectConflict(err error) error {
	if err == nil {
		return errors.New("an append with a wrong version was stored")
	}
	if _, isConflict := errors.AsType[*events.VersionConflictError](err); isConflict {
		return nil
	}
	return err
}
