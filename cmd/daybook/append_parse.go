package main

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/internal/eventjson"
)

// parseLine reads the event on a line of JSON Lines into l.
func parseLine(parser *eventjson.Parser, text []byte, l *line) error {
	if err := checkLooksLikeAnEvent(text); err != nil {
		return err
	}
	e, rest, err := parser.Parse(text)
	if errors.Is(err, eventjson.ErrCutShort) {
		return fmt.Errorf("%w; each event must be whole, on one line (for indented JSON: jq -c . FILE | daybook append)", err)
	}
	if err != nil {
		return err
	}
	if len(rest) > 0 {
		return fmt.Errorf("%.20q follows the event; write one event on each line, ended by LF or CRLF", bytes.TrimLeft(rest, jsonSpace))
	}
	l.Input = events.Input{
		AssetType: e.AssetType, AssetID: e.AssetID, Type: e.Type, Data: e.Data, Actor: events.Actor(e.Actor),
		ExpectedVersion: e.ExpectedVersion, IdempotencyKey: e.IdempotencyKey, Metadata: e.Metadata,
	}
	l.assigned = e.HasAssigned
	return nil
}

// checkLooksLikeAnEvent names the kinds of file that get given in place of JSON Lines.
func checkLooksLikeAnEvent(text []byte) error {
	if err := checkNotPacked(text, "append"); err != nil {
		return err
	}
	start := bytes.TrimLeft(text, jsonSpace)
	switch {
	case bytes.IndexByte(text, 0) >= 0:
		return errors.New("it holds a NUL byte; the input must be UTF-8, or UTF-16 with a byte order mark")
	case !utf8.Valid(text):
		return errors.New("it is not valid UTF-8; save the input as UTF-8")
	case bytes.HasPrefix(start, []byte(`{"format":"daybook`)):
		return errors.New("it begins an export, which daybook import reads")
	case bytes.HasPrefix(start, []byte("[")):
		return errors.New("it begins an array, and is not a JSON object; write one event on each line: jq -c '.[]' FILE | daybook append")
	case !bytes.HasPrefix(start, []byte("{")):
		return fmt.Errorf("it begins %.20q, and is not a JSON object; write one event on each line", text)
	}
	return nil
}
