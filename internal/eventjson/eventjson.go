// Package eventjson reads an event to be appended from JSON, for events.Input
// and for the command line.
//
// It alters no text. encoding/json turns invalid UTF-8 and half a surrogate pair
// into U+FFFD, which would make different names equal; here both are refused.
// The payload is exempt: any valid JSON passes byte for byte.
package eventjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Event has the fields of an events.Input, which have not been checked yet.
type Event struct {
	AssetType, AssetID, Type string
	Data                     json.RawMessage
	Actor                    Actor
	ExpectedVersion          *int64
	IdempotencyKey           string
	Metadata                 map[string]string

	// The fields that a log assigns are not checked, so that an event that was read can be appended.
	HasPosition bool            // the JSON had eventId or eventVersion
	CreatedAt   json.RawMessage // or nil
}

// Actor converts to an events.Actor.
type Actor struct{ Type, ID, Source string }

var (
	requiredFields = []string{"assetType", "assetId", "eventType", "eventData", "actor"}
	eventFields    = slices.Concat(requiredFields,
		[]string{"metadata", "expectedVersion", "idempotencyKey", "eventId", "eventVersion", "createdAt"})
	actorFields = []string{"type", "id", "source"}
)

// ErrCutShort says that the text ends before its JSON does.
var ErrCutShort = errors.New("the JSON is cut short")

// Parser reads events, one at a time. It refuses an unknown field, and an event without eventData.
type Parser struct {
	// Strict also refuses what encoding/json lets pass: a field that is repeated,
	// missing or in the wrong case, and null as a value in metadata.
	Strict bool

	decoder jsontext.Decoder
	event   Event
}

// Parse reads the object that text begins with, and returns what follows it. The event shares no memory with text.
func (p *Parser) Parse(text []byte) (e Event, rest []byte, err error) {
	if !utf8.Valid(text) {
		return Event{}, nil, errors.New("the JSON is not valid UTF-8")
	}
	// These two are left to readObject and unquote, which spare the payload.
	p.decoder.Reset(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	p.event = Event{}
	seen, err := p.readObject("", eventFields, p.readField)
	if err != nil {
		return Event{}, nil, ExplainSyntax(text, err)
	}
	for _, name := range requiredFields {
		if !slices.Contains(seen, name) && (p.Strict || name == "eventData") {
			return Event{}, nil, fmt.Errorf("%s is missing", name)
		}
	}
	return p.event, text[p.decoder.InputOffset():], nil
}

func (p *Parser) readField(name string) error {
	e := &p.event
	switch name {
	case "assetType":
		return p.readString(name, &e.AssetType)
	case "assetId":
		return p.readString(name, &e.AssetID)
	case "eventType":
		return p.readString(name, &e.Type)
	case "idempotencyKey":
		return p.readString(name, &e.IdempotencyKey)
	case "expectedVersion":
		return p.readExpectedVersion()
	case "actor":
		_, err := p.readObject(name, actorFields, p.readActorField)
		return err
	case "metadata":
		return p.readMetadata()
	case "eventData":
		value, err := p.decoder.ReadValue()
		e.Data = json.RawMessage(value.Clone())
		return err
	case "createdAt":
		value, err := p.decoder.ReadValue()
		e.CreatedAt = json.RawMessage(value.Clone())
		return err
	}
	e.HasPosition = true
	return p.decoder.SkipValue()
}

func (p *Parser) readActorField(name string) error {
	switch name {
	case "type":
		return p.readString("actor.type", &p.event.Actor.Type)
	case "id":
		return p.readString("actor.id", &p.event.Actor.ID)
	}
	return p.readString("actor.source", &p.event.Actor.Source)
}

func (p *Parser) readMetadata() error {
	if p.decoder.PeekKind() == 'n' {
		p.event.Metadata = nil
	} else if p.event.Metadata == nil {
		p.event.Metadata = map[string]string{}
	}
	return p.readMembers("metadata", func(key string) error {
		path := fmt.Sprintf("metadata.%.60s", key)
		_, repeated := p.event.Metadata[key]
		switch {
		case p.Strict && repeated:
			return fmt.Errorf("%s is given twice", path)
		case p.Strict && p.decoder.PeekKind() == 'n':
			return fmt.Errorf("%s must be a string, not null", path)
		}
		var value string
		err := p.readString(path, &value)
		p.event.Metadata[key] = value
		return err
	})
}

func (p *Parser) readExpectedVersion() error {
	value, err := p.decoder.ReadValue()
	if err != nil || value.Kind() == 'n' {
		p.event.ExpectedVersion = nil
		return err
	}
	version, err := strconv.ParseInt(string(value), 10, 64)
	if err != nil {
		return fmt.Errorf("expectedVersion must be a whole number below 2^63, not %.30s", value)
	}
	p.event.ExpectedVersion = &version
	return nil
}

// readObject reads an object that has only the known fields, and returns those that it had.
// The event itself has no path.
func (p *Parser) readObject(path string, known []string, readField func(name string) error) (seen []string, err error) {
	seen = make([]string, 0, len(known))
	err = p.readMembers(path, func(given string) error {
		position := slices.IndexFunc(known, func(name string) bool {
			return name == given || !p.Strict && strings.EqualFold(name, given)
		})
		if position < 0 {
			return unknownField(given, path, known)
		}
		name := known[position]
		switch {
		case !slices.Contains(seen, name):
			seen = append(seen, name)
		case p.Strict:
			return fmt.Errorf("%s is given twice", strings.TrimPrefix(path+"."+name, "."))
		}
		return readField(name)
	})
	return seen, err
}

// readMembers calls readValue after each name of an object. A null has none.
func (p *Parser) readMembers(path string, readValue func(name string) error) error {
	if path == "" {
		path = "the event"
	}
	if p.decoder.PeekKind() != '{' {
		value, err := p.decoder.ReadValue()
		if err != nil || value.Kind() == 'n' {
			return err
		}
		return fmt.Errorf("%s must be an object, not %.30s", path, value)
	}
	if _, err := p.decoder.ReadToken(); err != nil {
		return err
	}
	for p.decoder.PeekKind() != '}' {
		quoted, err := p.decoder.ReadValue()
		if err != nil {
			return err
		}
		name, ok := unquote(quoted)
		if !ok {
			return halfAPair("a name in " + path)
		}
		if err := readValue(name); err != nil {
			return err
		}
	}
	_, err := p.decoder.ReadToken()
	return err
}

// readString leaves into as it is for a null.
func (p *Parser) readString(path string, into *string) error {
	value, err := p.decoder.ReadValue()
	if err != nil || value.Kind() == 'n' {
		return err
	}
	if value.Kind() != '"' {
		return fmt.Errorf("%s must be a string, in quotes", path)
	}
	text, ok := unquote(value)
	if !ok {
		return halfAPair(path)
	}
	*into = text
	return nil
}

// unquote takes a JSON string in UTF-8, which can only fail for half a surrogate pair.
func unquote(quoted jsontext.Value) (text string, ok bool) {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return string(quoted[1 : len(quoted)-1]), true
	}
	unquoted, err := jsontext.AppendUnquote(nil, quoted)
	return string(unquoted), err == nil
}

func halfAPair(path string) error {
	return fmt.Errorf(`%s is not valid Unicode: it holds half of a surrogate pair, such as a lone \ud83d`, path)
}

func unknownField(name, path string, known []string) error {
	unknown := fmt.Sprintf("unknown field %.60q", name)
	if path != "" {
		unknown += " in " + path
	}
	plain := strings.NewReplacer("_", "", "-", "", " ", "").Replace(name)
	for _, field := range known {
		if strings.EqualFold(field, plain) {
			return fmt.Errorf("%s (did you mean %q?)", unknown, field)
		}
	}
	return fmt.Errorf("%s (the fields are %s)", unknown, strings.Join(known, ", "))
}

// ExplainSyntax words the error of a jsontext.Decoder that was reading text. Any other, or nil, is returned as it is.
func ExplainSyntax(text []byte, err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return ErrCutShort
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("invalid JSON at column %d: %w", utf8.RuneCount(text[:syntax.ByteOffset])+1, syntax.Err)
	}
	return err
}
