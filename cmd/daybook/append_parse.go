package main

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/daybook/daybook/core/events"
)

var (
	requiredFields = []string{"assetType", "assetId", "eventType", "eventData", "actor"}
	inputFields    = slices.Concat(requiredFields, []string{"metadata", "expectedVersion", "idempotencyKey"})
	// assignedFields are passed over, so that the output of list can be appended.
	assignedFields = []string{"eventId", "eventVersion", "createdAt"}
	actorFields    = []string{"type", "id", "source"}
)

// lineParser reads one event from a line. Unlike encoding/json, it refuses a
// field that is repeated, in the wrong case, or holds half a surrogate pair.
// The payload is exempt: any valid JSON passes byte for byte, as in the library.
type lineParser struct {
	decoder jsontext.Decoder
	seen    []string
}

func (p *lineParser) parse(text []byte) (events.Input, error) {
	var in events.Input
	switch {
	case bytes.IndexByte(text, 0) >= 0:
		return in, errors.New("it holds a NUL byte; the input must be UTF-8, or UTF-16 with a byte order mark")
	case !utf8.Valid(text):
		return in, errors.New("it is not valid UTF-8; save the input as UTF-8")
	case !bytes.HasPrefix(bytes.TrimLeft(text, jsonSpace), []byte("{")):
		return in, fmt.Errorf("it begins %.20q, and is not a JSON object; write one event on each line, with no array around them", text)
	}
	p.decoder.Reset(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if err := p.readObject(&in); err != nil {
		return in, explainSyntax(text, err)
	}
	if rest := bytes.TrimLeft(text[p.decoder.InputOffset():], jsonSpace); len(rest) > 0 {
		return in, fmt.Errorf("%.20q follows the event; write one event on each line, ended by LF or CRLF", rest)
	}
	for _, name := range requiredFields {
		if !slices.Contains(p.seen, name) {
			return in, fmt.Errorf("%s is missing", name)
		}
	}
	return in, nil
}

// sawAssigned says whether the last line had a field that the log assigns.
func (p *lineParser) sawAssigned() bool {
	return slices.ContainsFunc(p.seen, func(name string) bool { return slices.Contains(assignedFields, name) })
}

func (p *lineParser) readObject(in *events.Input) error {
	p.seen = p.seen[:0]
	if _, err := p.decoder.ReadToken(); err != nil {
		return err
	}
	for {
		token, err := p.decoder.ReadToken()
		if err != nil || token.Kind() == '}' {
			return err
		}
		name := token.String()
		if slices.Contains(p.seen, name) {
			return fmt.Errorf("%s is given twice", name)
		}
		p.seen = append(p.seen, name)
		value, err := p.decoder.ReadValue()
		if err != nil {
			return err
		}
		if err := setField(in, name, value); err != nil {
			return err
		}
	}
}

func setField(in *events.Input, name string, value jsontext.Value) error {
	switch name {
	case "assetType":
		return decodeField(name, value, &in.AssetType)
	case "assetId":
		return decodeField(name, value, &in.AssetID)
	case "eventType":
		return decodeField(name, value, &in.Type)
	case "eventData":
		in.Data = stdjson.RawMessage(value.Clone())
		return nil
	case "actor":
		return decodeField(name, value, &in.Actor)
	case "metadata":
		return decodeMetadata(value, &in.Metadata)
	case "expectedVersion":
		return decodeField(name, value, &in.ExpectedVersion)
	case "idempotencyKey":
		return decodeField(name, value, &in.IdempotencyKey)
	}
	if slices.Contains(assignedFields, name) {
		return nil
	}
	return unknownField(name, "", inputFields)
}

// decodeMetadata refuses a null value, which would otherwise become "".
func decodeMetadata(value jsontext.Value, into *map[string]string) error {
	var pairs map[string]*string
	if err := decodeField("metadata", value, &pairs); err != nil {
		return err
	}
	*into = make(map[string]string, len(pairs))
	for key, text := range pairs {
		if text == nil {
			return fmt.Errorf("metadata.%.60s must be a string, not null", key)
		}
		(*into)[key] = *text
	}
	return nil
}

// decodeField words its errors without Go's types.
func decodeField(name string, value jsontext.Value, into any) error {
	err := json.Unmarshal(value, into, json.RejectUnknownMembers(true))
	if err == nil {
		return nil
	}
	path := func(pointer jsontext.Pointer) string {
		return fmt.Sprintf("%.60s", strings.Join(slices.AppendSeq([]string{name}, pointer.Tokens()), "."))
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(err, jsontext.ErrDuplicateName) {
			return fmt.Errorf("%s is given twice", path(syntax.JSONPointer))
		}
		return fmt.Errorf("%s is not valid Unicode: it holds half of a surrogate pair", path(syntax.JSONPointer))
	}
	mismatch, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return fmt.Errorf("%s: %w", name, err)
	case errors.Is(err, json.ErrUnknownName):
		return unknownField(mismatch.JSONPointer.LastToken(), " in "+name, actorFields)
	case mismatch.GoType.Kind() == reflect.String:
		return fmt.Errorf("%s must be a string, in quotes", path(mismatch.JSONPointer))
	case mismatch.GoType.Kind() == reflect.Int64:
		return fmt.Errorf("%s must be a whole number below 2^63, not %.30s", name, value)
	}
	return fmt.Errorf("%s must be an object, not %.30s", name, value)
}

func unknownField(name, place string, known []string) error {
	plain := strings.NewReplacer("_", "", "-", "", " ", "").Replace(name)
	if i := slices.IndexFunc(known, func(field string) bool { return strings.EqualFold(field, plain) }); i >= 0 {
		return fmt.Errorf("unknown field %.60q%s (did you mean %q?)", name, place, known[i])
	}
	return fmt.Errorf("unknown field %.60q%s (the fields are %s)", name, place, strings.Join(known, ", "))
}

func explainSyntax(text []byte, err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the JSON is cut short; each event must be whole, on one line")
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("invalid JSON at column %d: %w", utf8.RuneCount(text[:syntax.ByteOffset])+1, syntax.Err)
	}
	return err
}
