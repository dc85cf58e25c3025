package aggregate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/daybook/daybook/core/events"
)

// trySnapshot appends the state at h's version, unless another writer gets there first.
// The command has succeeded whatever happens here, and the next one tries again.
func (r *Repository[S]) trySnapshot(ctx context.Context, h history, state S) {
	// Through a pointer, encoding/json also finds the methods that need one.
	encoded, err := json.Marshal(&state)
	if err != nil {
		return
	}
	var decoded S
	if json.Unmarshal(encoded, &decoded) != nil || r.shape.dynamic && !reflect.DeepEqual(decoded, state) {
		return
	}
	_, _ = r.store.Append(ctx, events.Input{
		AssetType: r.opts.AssetType, AssetID: h.assetID, ExpectedVersion: &h.version,
		Type: events.SnapshotType, Data: events.Snapshot{Shape: r.shape.name, State: encoded}, Actor: events.System("daybook"),
	})
}

// shape tells the snapshots of one form of the state from those of another.
type shape struct {
	// name is stored in each snapshot, so the way that it is worked out must never change.
	name string

	// dynamic says that only its value can tell whether a state survives JSON, so each
	// snapshot must be checked. An int in an any, for one, comes back as a float64.
	dynamic bool
}

// shapeOf also returns an error if encoding/json would lose part of such a state.
//
// The name is a digest of the fields' JSON names and kinds. So renaming or moving
// a Go type, or reordering its fields, does not change it.
func shapeOf(state reflect.Type, version int) (shape, error) {
	var d describer
	digest := sha256.Sum256([]byte(d.describe(state, "state")))
	return shape{name: fmt.Sprintf("%d-%x", version, digest[:8]), dynamic: d.dynamic}, d.lossy
}

// describer walks a type as encoding/json does.
type describer struct {
	open    []reflect.Type // those being described, from the outside in
	dynamic bool
	lossy   error
}

func (d *describer) lose(path, reason string) string {
	if d.lossy == nil {
		d.lossy = fmt.Errorf("%s %s", path, reason)
	}
	return "lost"
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

func hasEncoder(t reflect.Type) bool {
	return implements[json.Marshaler](t) || implements[encoding.TextMarshaler](t)
}

func embedsEncoder(field reflect.StructField) bool {
	return field.Anonymous && (hasEncoder(field.Type) || field.Type.Kind() == reflect.Pointer && hasEncoder(field.Type.Elem()))
}

func (d *describer) describe(t reflect.Type, path string) string {
	if depth := slices.Index(d.open, t); depth >= 0 {
		return fmt.Sprint("cycle", depth)
	}
	d.open = append(d.open, t)
	defer func() { d.open = d.open[:len(d.open)-1] }()

	encodesItself := hasEncoder(t)
	decodesItself := implements[json.Unmarshaler](t) || implements[encoding.TextUnmarshaler](t)
	switch {
	case encodesItself && decodesItself:
		// The methods may be those of an embedded field, which know nothing of the others.
		d.dynamic = d.dynamic || t.Kind() == reflect.Struct && slices.ContainsFunc(slices.Collect(t.Fields()), embedsEncoder)
		return "custom"
	case encodesItself:
		return d.lose(path, "has a method that encodes it, and none that decodes it")
	}

	switch t.Kind() {
	case reflect.Struct:
		return d.describeFields(t, path)
	case reflect.Pointer:
		return "*" + d.describe(t.Elem(), path)
	case reflect.Slice:
		return "[]" + d.describe(t.Elem(), path+"[]")
	case reflect.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), d.describe(t.Elem(), path+"[]"))
	case reflect.Map:
		if _, err := json.Marshal(reflect.MakeMap(t).Interface()); err != nil {
			return d.lose(path, "has keys that JSON cannot hold")
		}
		// A map's values have no address, so encoding/json cannot call a method that needs one.
		if hasEncoder(t.Elem()) && !t.Elem().Implements(reflect.TypeFor[json.Marshaler]()) && !t.Elem().Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
			return d.lose(path, "has values that can be encoded only through a pointer")
		}
		return "map[" + d.describe(t.Key(), path+"'s key") + "]" + d.describe(t.Elem(), path+"[]")
	case reflect.Interface:
		if t.NumMethod() > 0 {
			return d.lose(path, "is an interface, whose type JSON does not keep")
		}
		d.dynamic = true
		return "any"
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return d.lose(path, "is a "+t.Kind().String())
	default:
		return t.Kind().String()
	}
}

func (d *describer) describeFields(t reflect.Type, path string) string {
	names := jsonNames(t, 0)
	slices.Sort(names)
	for i := 1; i < len(names); i++ {
		if names[i] == names[i-1] {
			d.lose(path, fmt.Sprintf("has two fields with the JSON name %q", names[i]))
		}
	}

	var fields []string
	for field := range t.Fields() {
		fieldPath, tag := path+"."+field.Name, field.Tag.Get("json")
		name, options, _ := strings.Cut(tag, ",")
		// The exported fields of an embedded struct are encoded as the outer one's.
		inlined := field.Anonymous && name == "" && field.Type.Kind() == reflect.Struct
		switch {
		case field.Name == "_":
			continue
		case tag == "-":
			d.lose(fieldPath, `is tagged json:"-"`)
		case !field.IsExported() && !inlined:
			d.lose(fieldPath, "is not exported")
		case name == "" && !inlined:
			name = field.Name
		}
		// An empty map would come back as nil, which Apply cannot write to.
		if field.Type.Kind() == reflect.Map && slices.Contains(strings.Split(options, ","), "omitempty") {
			d.dynamic = true
		}
		quoted := slices.Contains(strings.Split(options, ","), "string")
		fields = append(fields, fmt.Sprintf("%q %t %s", name, quoted, d.describe(field.Type, fieldPath)))
	}
	slices.Sort(fields)
	return "{" + strings.Join(fields, ";") + "}"
}

// jsonNames returns the names of a struct's fields, with those of the structs that it embeds.
func jsonNames(t reflect.Type, depth int) []string {
	const maxDepth = 8 // A struct can embed a pointer to itself.
	var names []string
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		embedded := field.Type
		if embedded.Kind() == reflect.Pointer {
			embedded = embedded.Elem()
		}
		switch {
		case field.Anonymous && name == "" && embedded.Kind() == reflect.Struct && depth < maxDepth:
			names = append(names, jsonNames(embedded, depth+1)...)
		case field.IsExported():
			names = append(names, cmp.Or(name, field.Name))
		}
	}
	return names
}
