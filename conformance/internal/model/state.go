// Package model is the event log and the payment ledger as plain Go values: what
// every backend must appear to be. It takes only types and error values from the
// core, and states each rule again in the most direct way, so that the two
// check each other. Nothing in it is safe for concurrent use.
package model

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
)

// State is both stores. Its methods have the stores' own signatures. What its
// pointers refer to never changes, so clones share it.
type State struct {
	// Now is what the stores' clock says.
	Now time.Time

	lastID    int64
	events    []*events.Event        // in ID order
	keys      map[pair]*events.Event // by asset and idempotency key
	tags      []events.Tag           // in order of creation
	consumers map[string]consumer
	setbacks  map[pair]setback // by worker and asset

	// justCompacted holds what racing compactions have removed, in ID order. See PartlyCompacted.
	justCompacted []*events.Event

	authorizations map[string]*ledger.Authorization
	charges        map[string]*charge
	claims         map[pair]time.Time      // by scope and key
	grants         map[string]ledger.Grant // with nothing used
	revoked        map[string]time.Time    // by authorization
}

type pair struct{ scope, name string }

// New returns empty stores.
func New(now time.Time) *State {
	return &State{
		Now: now, keys: map[pair]*events.Event{}, consumers: map[string]consumer{}, setbacks: map[pair]setback{},
		authorizations: map[string]*ledger.Authorization{}, charges: map[string]*charge{}, claims: map[pair]time.Time{},
		grants: map[string]ledger.Grant{}, revoked: map[string]time.Time{},
	}
}

// Clone returns a State that changes apart from s.
func (s *State) Clone() *State {
	c := *s
	c.events, c.tags = slices.Clone(s.events), slices.Clone(s.tags)
	c.keys, c.consumers = maps.Clone(s.keys), maps.Clone(s.consumers)
	c.authorizations, c.charges, c.claims = maps.Clone(s.authorizations), maps.Clone(s.charges), maps.Clone(s.claims)
	c.grants, c.revoked = maps.Clone(s.grants), maps.Clone(s.revoked)
	c.setbacks = maps.Clone(s.setbacks)
	return &c
}

// Equal reports whether the two hold the same records.
func (s *State) Equal(o *State) bool {
	return s.lastID == o.lastID && slices.Equal(s.tags, o.tags) &&
		maps.Equal(s.consumers, o.consumers) && maps.Equal(s.setbacks, o.setbacks) && maps.Equal(s.claims, o.claims) &&
		maps.Equal(s.grants, o.grants) && maps.Equal(s.revoked, o.revoked) &&
		slices.EqualFunc(s.justCompacted, o.justCompacted, same) &&
		slices.EqualFunc(s.events, o.events, same) && maps.EqualFunc(s.keys, o.keys, same) &&
		maps.EqualFunc(s.authorizations, o.authorizations, same) && maps.EqualFunc(s.charges, o.charges, same)
}

func same[T any](a, b *T) bool { return a == b || reflect.DeepEqual(a, b) }

// stored returns a time as the stores keep it.
func stored(t time.Time) time.Time { return t.Truncate(time.Millisecond).UTC() }

const (
	maxName  = 1024
	maxText  = 64 << 10
	maxJSON  = 16 << 20
	maxDepth = 500
)

func isText(text string, limit int) bool {
	return len(text) <= limit && utf8.ValidString(text) && !strings.Contains(text, "\x00")
}

func areNames(names ...string) bool { return !slices.Contains(names, "") && areOptionalNames(names...) }

func areOptionalNames(names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !isText(name, maxName) })
}

// encode returns a payload as it is read back, if it is acceptable.
func encode(value any) (json.RawMessage, bool) {
	if _, isBytes := value.([]byte); isBytes {
		return nil, false
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(value) != nil {
		return nil, false
	}
	text := bytes.TrimSpace(out.Bytes())
	return text, len(text) <= maxJSON && utf8.Valid(text) && isShallow(text)
}

// isShallow spares short text the parsing, since each level takes two brackets.
func isShallow(text []byte) bool { return len(text) <= 2*maxDepth || depth(text) <= maxDepth }

func depth(text []byte) (deepest int) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	for level := 0; ; {
		switch token, err := decoder.Token(); {
		case err != nil:
			return deepest
		case token == json.Delim('[') || token == json.Delim('{'):
			level++
			deepest = max(deepest, level)
		case token == json.Delim(']') || token == json.Delim('}'):
			level--
		}
	}
}
