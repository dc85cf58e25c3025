package events

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
)

// ErrUnknownType matches an event that [Schema.Decode] has no Go type for, such as one from newer code.
var ErrUnknownType = errors.New("events: unknown event type")

// SnapshotType is the type of the checkpoints that package aggregate appends. Every Schema accepts it.
const SnapshotType = "daybook.snapshot"

// Snapshot is the payload of an event of [SnapshotType].
type Snapshot struct {
	Shape string          `json:"shape"` // tells which code can read State
	State json.RawMessage `json:"state"`
}

// Tombstone is the payload of an event of [TombstoneType].
type Tombstone struct{}

// shape is a Go type that a payload is read as. Upcasts join shapes into chains, from old to new.
type shape struct {
	schema *Schema
	goType reflect.Type

	// convert turns a pointer to this shape's type into a pointer to next's. Both are nil for the newest shape.
	convert func(any) (any, error)
	next    *shape
}

// ownShapes are those of the events that Daybook itself appends.
var ownShapes = map[string]*shape{
	SnapshotType:  {goType: reflect.TypeFor[Snapshot]()},
	TombstoneType: {goType: reflect.TypeFor[Tombstone]()},
}

// Upcast adds an older shape of a payload to the schema of to. When an event of
// oldType is decoded, its data is read as an Old and then converted. What is
// stored never changes. To add a shape that is older still, upcast it to the result.
//
// oldType is either another event type, which a store with the schema accepts
// too, or that of to. Then convert gets every event of the type, old or new, so
// Old must have the fields of both.
//
// Like [Define], it is meant for package variables, and panics on a mistake.
func Upcast[Old, New any](to Definition[New], oldType string, convert func(Old) (New, error)) Definition[Old] {
	if to.shape == nil || convert == nil {
		panic(fmt.Sprintf("events: upcasting %q needs a Definition from Define, and a function", oldType))
	}
	sh := &shape{schema: to.shape.schema, goType: reflect.TypeFor[Old](), next: to.shape, convert: func(old any) (any, error) {
		converted, err := convert(*old.(*Old)) //nolint:forcetypeassert // It is of the shape's type.
		return &converted, err
	}}
	sh.schema.add(oldType, sh)
	return Definition[Old]{oldType, sh}
}

// Decode returns the payload of any event of the schema, for a type switch. It is
// a value of the type given to [Define], after any upcasts, or a [Tombstone] or
// a [Snapshot]. Any other event is [ErrUnknownType].
func (s *Schema) Decode(e Event) (any, error) {
	stored := cmp.Or(s.shapeOf(e.Type), ownShapes[e.Type])
	if stored == nil {
		return nil, fmt.Errorf("%w: event %d is of type %q, which is not in the schema", ErrUnknownType, e.ID, e.Type)
	}
	pointer, err := stored.decode(e, nil)
	if err != nil {
		return nil, err
	}
	return reflect.ValueOf(pointer).Elem().Interface(), nil
}

// Decode returns an event's payload. It fails if the event is of another type
// that is not upcast to this one, or if its data does not fit, as may happen to one
// that predates the schema. Fields that T lacks are ignored, so that payloads can gain fields.
func (d Definition[T]) Decode(e Event) (T, error) {
	var none T
	var stored *shape
	if d.shape != nil {
		stored = d.shape.schema.shapeOf(e.Type)
	}
	if !stored.leadsTo(d.shape) {
		return none, fmt.Errorf("events: event %d is of type %q, not %q", e.ID, e.Type, d.eventType)
	}
	pointer, err := stored.decode(e, d.shape)
	if err != nil {
		return none, err
	}
	return *pointer.(*T), nil //nolint:forcetypeassert // It is of the shape's type.
}

func (s *Schema) shapeOf(eventType string) *shape {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.shapes[eventType]
}

func (sh *shape) leadsTo(target *shape) bool {
	for ; sh != nil; sh = sh.next {
		if sh == target {
			return true
		}
	}
	return false
}

// decode reads an event in this shape, and upcasts it as far as target, or for nil to the end. It returns a pointer.
func (sh *shape) decode(e Event, target *shape) (any, error) {
	pointer := reflect.New(sh.goType).Interface()
	err := cmp.Or(checkNull(e.Data, sh.goType), json.Unmarshal(e.Data, pointer))
	if err != nil {
		return nil, fmt.Errorf("events: decoding event %d of type %q: %w", e.ID, e.Type, err)
	}
	for ; sh != target && sh.next != nil; sh = sh.next {
		pointer, err = sh.convert(pointer)
		if err != nil {
			return nil, fmt.Errorf("events: upcasting event %d of type %q to %v: %w", e.ID, e.Type, sh.next.goType, err)
		}
	}
	return pointer, nil
}
