package events

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"sync"

	"github.com/daybook/daybook/core/internal/check"
)

// Schema maps event types to Go types; see [Define]. A store opened with it
// rejects other event types and mismatched payloads. The zero value is empty.
type Schema struct {
	mu    sync.Mutex
	types payloadTypes
}

// Definition is an event type whose payload is a T.
type Definition[T any] struct{ eventType string }

// Define adds an event type to a schema, for the stores opened afterwards. It
// is meant for package variables, and panics if the name is invalid or taken.
func Define[T any](schema *Schema, eventType string) Definition[T] {
	if err := invalid(check.Name("event type", eventType)); err != nil {
		panic(err)
	}
	schema.mu.Lock()
	defer schema.mu.Unlock()
	if _, taken := schema.types[eventType]; taken {
		panic(fmt.Sprintf("events: the event type %q is defined twice", eventType))
	}
	if schema.types == nil {
		schema.types = payloadTypes{}
	}
	schema.types[eventType] = reflect.TypeFor[T]()
	return Definition[T]{eventType}
}

// Type returns the event type's name.
func (d Definition[T]) Type() string { return d.eventType }

// Input returns an event of this type to append, its payload checked by the compiler.
func (d Definition[T]) Input(assetType, assetID string, data T, actor Actor) Input {
	return Input{AssetType: assetType, AssetID: assetID, Type: d.eventType, Data: data, Actor: actor}
}

// Decode returns an event's payload. It fails if the event is of another type
// or its data does not fit T, as may happen to one that predates the schema.
// Fields that T lacks are ignored, so that payloads can gain fields.
func (d Definition[T]) Decode(e Event) (T, error) {
	var data, none T
	if e.Type != d.eventType {
		return none, fmt.Errorf("events: event %d is of type %q, not %q", e.ID, e.Type, d.eventType)
	}
	if err := cmp.Or(checkNull(e.Data, reflect.TypeFor[T]()), json.Unmarshal(e.Data, &data)); err != nil {
		return none, fmt.Errorf("events: decoding event %d of type %q: %w", e.ID, e.Type, err)
	}
	return data, nil
}

// payloadTypes accepts everything when it is nil.
type payloadTypes map[string]reflect.Type

func (s *Schema) snapshot() payloadTypes {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	types := payloadTypes{}
	maps.Copy(types, s.types)
	return types
}

// check accepts the defined type, a pointer to it, and raw JSON that decodes into it with nothing left over.
func (types payloadTypes) check(eventType string, data any) error {
	if types == nil {
		return nil
	}
	want, ok := types[eventType]
	if !ok {
		return fmt.Errorf("the event type %q is not in the schema", eventType)
	}
	got := reflect.TypeOf(data)
	if got.AssignableTo(want) || got == reflect.PointerTo(want) && !reflect.ValueOf(data).IsNil() {
		return nil
	}
	raw, ok := data.(json.RawMessage)
	if !ok {
		return fmt.Errorf("data is a %v, but the schema says that %q holds a %v", got, eventType, want)
	}
	if err := cmp.Or(checkNull(raw, want), decodeStrictly(raw, reflect.New(want).Interface())); err != nil {
		return fmt.Errorf("data does not fit %v, which the schema says that %q holds: %w", want, eventType, err)
	}
	return nil
}

// checkNull refuses null for a type that has none. encoding/json decodes it into anything, by doing nothing.
func checkNull(raw json.RawMessage, want reflect.Type) error {
	if string(bytes.TrimSpace(raw)) != "null" {
		return nil
	}
	if zero, err := json.Marshal(reflect.New(want).Interface()); err != nil || string(zero) != "null" {
		return errors.New("the data is null")
	}
	return nil
}
