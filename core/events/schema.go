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
	mu     sync.RWMutex
	types  payloadTypes      // what may be appended
	shapes map[string]*shape // what the stored data of each event type is read as
}

// Definition is an event type whose payload is a T.
type Definition[T any] struct {
	eventType string
	shape     *shape
}

// Define adds an event type to a schema, for the stores opened afterwards. It
// is meant for package variables, and panics if the name is invalid or taken.
func Define[T any](schema *Schema, eventType string) Definition[T] {
	sh := &shape{schema: schema, goType: reflect.TypeFor[T]()}
	schema.add(eventType, sh)
	return Definition[T]{eventType, sh}
}

// add makes sh the shape in which an event type is read. It may take the place only of the shape that it is upcast to.
func (s *Schema) add(eventType string, sh *shape) {
	if err := invalid(check.Name("event type", eventType)); err != nil {
		panic(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	earlier, taken := s.shapes[eventType]
	if taken && earlier != sh.next {
		panic(fmt.Sprintf("events: the event type %q is defined twice", eventType))
	}
	if s.shapes == nil {
		s.types, s.shapes = payloadTypes{}, map[string]*shape{}
	}
	s.shapes[eventType] = sh
	if !taken {
		s.types[eventType] = sh.goType
	}
}

// Type returns the event type's name.
func (d Definition[T]) Type() string { return d.eventType }

// Input returns an event of this type to append, its payload checked by the compiler.
func (d Definition[T]) Input(assetType, assetID string, data T, actor Actor) Input {
	return Input{AssetType: assetType, AssetID: assetID, Type: d.eventType, Data: data, Actor: actor}
}

// payloadTypes accepts everything when it is nil.
type payloadTypes map[string]reflect.Type

func (s *Schema) snapshot() payloadTypes {
	if s == nil {
		return nil
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	types := payloadTypes{SnapshotType: reflect.TypeFor[Snapshot]()}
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
