package eventfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

var defaultActor = jsontext.Value(`{"type":"system","source":"daybook append"}`)

// draft is the members of an event that is being put together.
type draft struct {
	members, actor, metadata []member
	hasData                  bool
}

func (d *draft) add(name string, value jsontext.Value) {
	d.members = append(d.members, newMember(name, value))
}

// set gives a field its value. isText says that the value is a cell or a flag, where JSON can only come as a string.
func (d *draft) set(r rule, value jsontext.Value, isText bool) error {
	isEmpty := value.Kind() == 'n' || string(value) == `""`
	switch {
	case isEmpty && !isOptional(r.field):
		return fmt.Errorf("%.60q is empty, and is needed as %s", r.source, r.field)
	case isEmpty && r.field != "eventData":
		return nil
	}
	holdsJSON := r.field == "eventData" || r.field == "metadata" || r.field == "actor" && bytes.HasPrefix(value, []byte(`"{`))
	if isText && holdsJSON {
		value = jsontext.Value(strings.TrimSpace(textOf(value)))
		if !json.Valid(value) {
			return fmt.Errorf("%s must be JSON, not %.30q", r.field, []byte(value))
		}
	}

	whole, part, _ := strings.Cut(r.field, ".")
	switch {
	case r.field == "eventData":
		d.hasData = true
		d.add(r.field, value)
	case r.field == "expectedVersion" && value.Kind() == '"':
		version, err := strconv.ParseInt(strings.TrimSpace(textOf(value)), 10, 64)
		if err != nil {
			return fmt.Errorf("expectedVersion must be a whole number below 2^63, not %.30s", value)
		}
		d.add(r.field, strconv.AppendInt(nil, version, 10))
	case r.field == "expectedVersion":
		d.add(r.field, value)
	case r.field == "metadata":
		return addMembers(&d.metadata, r.field, value)
	case r.field == "actor" && value.Kind() == '{':
		return addMembers(&d.actor, r.field, value)
	case r.field == "actor":
		d.actor = append(d.actor, newMember("id", asString(value)))
	case whole == "actor":
		d.actor = append(d.actor, newMember(part, asString(value)))
	case whole == "metadata":
		d.metadata = append(d.metadata, newMember(part, asString(value)))
	default:
		d.add(r.field, asString(value))
	}
	return nil
}

func addMembers(to *[]member, field string, object jsontext.Value) error {
	if object.Kind() != '{' {
		return fmt.Errorf("%s must be an object, not %.30s", field, object)
	}
	members, err := membersOf(object)
	*to = append(*to, members...)
	return err
}

// asString quotes a number or a Boolean as it is written. The parser refuses an object or an array.
func asString(value jsontext.Value) jsontext.Value {
	if strings.ContainsRune("0tf", rune(value.Kind())) {
		return quote(string(value))
	}
	return value
}

func (d *draft) json() []byte {
	d.add("actor", d.actorJSON())
	if len(d.metadata) > 0 {
		d.add("metadata", appendObject(nil, d.metadata))
	}
	return appendObject(nil, d.members)
}

// actorJSON makes a user of an ID, and a system of a source.
func (d *draft) actorJSON() jsontext.Value {
	has := func(name string) bool {
		return slices.ContainsFunc(d.actor, func(m member) bool { return m.name == name })
	}
	switch {
	case len(d.actor) == 0:
		return defaultActor
	case has("type"):
	case has("source"):
		d.actor = append(d.actor, newMember("type", quote("system")))
	default:
		d.actor = append(d.actor, newMember("type", quote("user")))
	}
	return appendObject(nil, d.actor)
}
