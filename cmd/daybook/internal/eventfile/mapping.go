package eventfile

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

var (
	// fields are those of an event that a rule can fill, beside metadata.KEY. Every record must have the first four, if a rule asks for them.
	fields = []string{
		"assetType", "assetId", "eventType", "createdAt", "eventData", "idempotencyKey", "expectedVersion",
		"actor", "actor.type", "actor.id", "actor.source", "metadata",
	}
	requiredFields = fields[:4]
)

// rule says where one field of an event comes from.
type rule struct {
	field    string
	source   string         // a column or a dotted path
	constant jsontext.Value // or else this JSON string
	implied  bool           // no flag names the field, so its source is its own name
	required bool           // a table must have its source
	found    bool           // some record has had it
}

func isOptional(field string) bool { return !slices.Contains(requiredFields, field) }

func (r rule) notFound(what string, present []string) error {
	const most = 40
	list := fmt.Sprintf("%.60q", present[:min(len(present), most)])
	if r.implied {
		return fmt.Errorf("%s is missing; take it from a %s with --map %s=NAME, or give it with --set %s=VALUE (there are %s)",
			r.field, what, r.field, r.field, list)
	}
	return fmt.Errorf("there is no %s %.60q for --map %s (there are %s)", what, r.source, r.field, list)
}

// mapping rewrites another system's record as an event. A field that no flag
// names is taken from a member of its own name. What no rule takes is the payload.
type mapping struct {
	rules      []rule
	keepsTimes bool
	notes      *notes
}

func newMapping(opts Options, n *notes) (*mapping, error) {
	m := &mapping{notes: n}
	for _, text := range opts.Map {
		if err := m.add("--map", text); err != nil {
			return nil, err
		}
	}
	for _, text := range opts.Set {
		if err := m.add("--set", text); err != nil {
			return nil, err
		}
	}
	m.keepsTimes = opts.KeepTimes || m.fills("createdAt")

	var implied []rule
	for _, field := range fields {
		whole, _, _ := strings.Cut(field, ".")
		if m.fills(whole) || field == "createdAt" && !m.keepsTimes {
			continue
		}
		implied = append(implied, rule{field: field, source: field, implied: true, required: !isOptional(field)})
	}
	m.rules = append(m.rules, implied...)
	return m, nil
}

func (m *mapping) add(flag, text string) error {
	field, value, _ := strings.Cut(text, "=")
	key, isMetadata := strings.CutPrefix(field, "metadata.")
	switch {
	case value == "" || !utf8.ValidString(text):
		return fmt.Errorf("%s %.60q must be a field, an equals sign and some text, such as assetType=order", flag, text)
	case !slices.Contains(fields, field) && (!isMetadata || key == ""):
		return fmt.Errorf("%s: an event has no field %.60q (it has %s and metadata.KEY)", flag, field, strings.Join(fields, ", "))
	}
	for _, r := range m.rules {
		overlaps := r.field == field || r.field == "actor" && strings.HasPrefix(field, "actor.") || field == "actor" && strings.HasPrefix(r.field, "actor.")
		if overlaps {
			return fmt.Errorf("%s: %s is given twice", flag, field)
		}
	}
	if flag == "--set" {
		m.rules = append(m.rules, rule{field: field, constant: quote(value)})
	} else {
		m.rules = append(m.rules, rule{field: field, source: value, required: true})
	}
	return nil
}

// fills reports whether a flag gives a field, or for the actor a part of it. Keys are added to metadata, so they do not count.
func (m *mapping) fills(field string) bool {
	return slices.ContainsFunc(m.rules, func(r rule) bool {
		return !r.implied && (r.field == field || field == "actor" && strings.HasPrefix(r.field, "actor."))
	})
}

// needed returns the rules whose source a table must have.
func (m *mapping) needed() []rule {
	return slices.DeleteFunc(slices.Clone(m.rules), func(r rule) bool { return !r.required })
}

// rewrite returns the record as an event in Daybook's own JSON.
func (m *mapping) rewrite(rec record) ([]byte, error) {
	members := rec.cells
	if rec.object != nil {
		var err error
		members, err = membersOf(rec.object)
		if err != nil {
			return nil, err
		}
	}
	hasOwnShape := slices.ContainsFunc(members, func(m member) bool { return m.name == "eventData" })
	var e draft
	rest := slices.Clone(members)
	for i, r := range m.rules {
		value, err := r.valueIn(members, hasOwnShape)
		if err != nil {
			return nil, err
		}
		if value == nil {
			continue
		}
		m.rules[i].found = true
		if r.field == "assetId" || r.field == "eventType" {
			m.notePadding(value)
		}
		if err := e.set(r, value, rec.object == nil || r.constant != nil); err != nil {
			return nil, err
		}
		if r.constant == nil {
			rest = without(rest, r.source)
		}
	}
	if !e.hasData {
		e.add("eventData", appendObject(nil, rest))
	} else if err := m.leaveOut(rest, &e); err != nil {
		return nil, err
	}
	return e.json(), nil
}

func (m *mapping) notePadding(name jsontext.Value) {
	if bytes.HasPrefix(name, []byte(`" `)) || bytes.HasSuffix(name, []byte(` "`)) {
		m.notes.addf("Some names start or end with space, which was kept, such as %.60q.", textOf(name))
	}
}

// checkAllFound is for after the last record. A path that none of them had is more likely misspelt than optional.
func (m *mapping) checkAllFound() error {
	hadRecords := slices.ContainsFunc(m.rules, func(r rule) bool { return r.found })
	for _, r := range m.needed() {
		if hadRecords && !r.found {
			return fmt.Errorf("no record has %.60q, for --map %s", r.source, r.field)
		}
	}
	return nil
}

// valueIn returns nil if the rule does not apply to the record.
func (r rule) valueIn(members []member, hasOwnShape bool) (jsontext.Value, error) {
	if r.constant != nil {
		return r.constant, nil
	}
	value, err := lookUp(members, r.source, !r.implied)
	switch {
	case err != nil:
		return nil, err
	case value == nil && r.required && (!isOptional(r.field) || r.field == "eventData"):
		names := make([]string, len(members))
		for i, m := range members {
			names[i] = m.name
		}
		return nil, r.notFound("field", names)
	case value == nil || !r.implied || hasOwnShape:
		return value, nil
	// Other systems use these two names for things of their own, which belong in the payload.
	case r.field == "metadata", r.field == "actor" && value.Kind() == '{' && !isOwnActor(value):
		return nil, nil
	}
	return value, nil
}

func isOwnActor(object jsontext.Value) bool {
	members, _ := membersOf(object)
	isKind := func(m member) bool {
		return m.name == "type" && (string(m.value) == `"user"` || string(m.value) == `"system"`)
	}
	return len(members) == 2 && slices.ContainsFunc(members, isKind) &&
		slices.ContainsFunc(members, func(m member) bool { return m.name == "id" || m.name == "source" })
}

// leaveOut deals with what no rule has taken, in a record whose payload is one field.
func (m *mapping) leaveOut(rest []member, e *draft) error {
	for _, left := range rest {
		switch {
		case left.name == "eventId" || left.name == "eventVersion" || left.name == "createdAt" && !m.keepsTimes:
			e.add(left.name, left.value) // The parser passes over these.
		case slices.Contains(fields, left.name):
			// A flag has replaced it.
		case m.fills("eventData"):
			m.notes.addf("Since a flag gives eventData, what is not mapped was left out, such as %.60q.", left.name)
		default:
			return fmt.Errorf("it has eventData, so there is no place for %.60q; map that, as to metadata.KEY, or leave it out with --map eventData=eventData", left.name)
		}
	}
	return nil
}

// lookUp returns the value of the member called path, or else, if nested is set, the one that its dots lead to. It may be nil.
func lookUp(members []member, path string, nested bool) (value jsontext.Value, err error) {
	for _, m := range members {
		if m.name != path {
			continue
		}
		if value != nil {
			return nil, fmt.Errorf("%.60s is given twice", path)
		}
		value = m.value
	}
	if value != nil || !nested {
		return value, nil
	}
	for _, m := range members {
		inner, below := m.descend(path)
		value, err = lookUp(inner, below, true)
		if value != nil || err != nil {
			break
		}
	}
	return value, err
}

// descend returns the members of m's object, and the rest of path, if path leads into it.
func (m member) descend(path string) (inner []member, below string) {
	if m.value.Kind() != '{' || !strings.HasPrefix(path, m.name+".") {
		return nil, ""
	}
	inner, _ = membersOf(m.value) // It has been read once already.
	return inner, path[len(m.name)+1:]
}

// without removes what lookUp finds, and any object that this leaves empty. It changes members.
func without(members []member, path string) []member {
	if i := slices.IndexFunc(members, func(m member) bool { return m.name == path }); i >= 0 {
		return slices.Delete(members, i, i+1)
	}
	for i, m := range members {
		inner, below := m.descend(path)
		if found, _ := lookUp(inner, below, true); found == nil {
			continue
		}
		inner = without(inner, below)
		if len(inner) == 0 {
			return slices.Delete(members, i, i+1)
		}
		members[i].value = appendObject(nil, inner)
		break
	}
	return members
}
