package model

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/daybook/daybook/core/events"
)

// Append is events.Store.Append.
func (s *State) Append(ctx context.Context, in events.Input) (events.Event, error) {
	added, err := s.AppendAll(ctx, []events.Input{in})
	if err != nil {
		return events.Event{}, err
	}
	return added[0], nil
}

// AppendAll is events.Store.AppendAll.
func (s *State) AppendAll(_ context.Context, inputs []events.Input) ([]events.Event, error) {
	if !areInputs(inputs) {
		return nil, events.ErrInvalidInput
	}
	if slices.ContainsFunc(inputs, s.hasSeenKey) {
		return s.replay(inputs)
	}
	newest := map[string]int64{}
	for _, in := range inputs {
		if _, met := newest[in.AssetID]; !met {
			newest[in.AssetID] = s.version(in.AssetID)
		}
		if want := in.ExpectedVersion; want != nil && *want != newest[in.AssetID] {
			return nil, &events.VersionConflictError{AssetID: in.AssetID, Expected: *want, Actual: newest[in.AssetID]}
		}
		newest[in.AssetID]++
	}
	var added []events.Event
	for _, in := range inputs {
		added = append(added, *s.add(in))
	}
	return added, nil
}

func (s *State) add(in events.Input) *events.Event {
	s.lastID++
	e := &events.Event{
		ID: s.lastID, Version: s.version(in.AssetID) + 1, CreatedAt: stored(s.Now),
		AssetType: in.AssetType, AssetID: in.AssetID, Type: in.Type, Actor: in.Actor,
	}
	if !in.At.IsZero() {
		e.CreatedAt = stored(in.At)
	}
	e.Data, _ = encode(in.Data)
	if len(in.Metadata) > 0 {
		e.Metadata = maps.Clone(in.Metadata)
	}
	s.events = append(s.events, e)
	if in.IdempotencyKey != "" {
		s.keys[keyOf(in)] = e
	}
	return e
}

func keyOf(in events.Input) pair { return pair{in.AssetID, in.IdempotencyKey} }

func (s *State) hasSeenKey(in events.Input) bool { return s.keys[keyOf(in)] != nil }

// replay answers a call of which some key was seen. An input without a key
// stands for the event at its distance from the first that has one.
func (s *State) replay(inputs []events.Input) ([]events.Event, error) {
	anchor := slices.IndexFunc(inputs, s.hasSeenKey)
	var originals []events.Event
	for i, in := range inputs {
		original := s.keys[keyOf(in)]
		if in.IdempotencyKey == "" {
			original = s.find(func(e *events.Event) bool { return e.ID == s.keys[keyOf(inputs[anchor])].ID+int64(i-anchor) })
		}
		data, _ := encode(in.Data)
		if original == nil || original.AssetID != in.AssetID || original.AssetType != in.AssetType ||
			original.Type != in.Type || !bytes.Equal(original.Data, data) {
			return nil, events.ErrKeyReused
		}
		originals = append(originals, *original)
	}
	return originals, nil
}

func areInputs(inputs []events.Input) bool {
	given := map[pair]bool{}
	for _, in := range inputs {
		if !isInput(in) || in.IdempotencyKey != "" && given[keyOf(in)] {
			return false
		}
		given[keyOf(in)] = true
	}
	return true
}

func isInput(in events.Input) bool {
	metadataBytes := 0
	for key, value := range in.Metadata {
		if metadataBytes += len(key) + len(value); !isText(key, maxText) || !isText(value, maxText) {
			return false
		}
	}
	_, encodes := encode(in.Data)
	return in.Data != nil && encodes && metadataBytes <= maxText && isActor(in.Actor) &&
		areNames(in.AssetType, in.AssetID, in.Type) && areOptionalNames(in.IdempotencyKey) &&
		(in.ExpectedVersion == nil || *in.ExpectedVersion >= 0)
}

func isActor(a events.Actor) bool {
	return a == events.Actor{Type: "user", ID: a.ID} && areNames(a.ID) ||
		a == events.Actor{Type: "system", Source: a.Source} && areNames(a.Source)
}

// Erase is events.Store.Erase.
func (s *State) Erase(_ context.Context, assetID string, actor events.Actor) (events.EraseReport, error) {
	if !areNames(assetID) || !isActor(actor) {
		return events.EraseReport{}, events.ErrInvalidInput
	}
	newest := s.newest(assetID)
	if newest == nil {
		return events.EraseReport{}, events.ErrNotFound
	}
	var metadata map[string]string
	if s.find(func(e *events.Event) bool {
		return e.AssetID == assetID && (e.AssetType != newest.AssetType || standsForSeveralTypes(e))
	}) != nil {
		metadata = map[string]string{"severalAssetTypes": "true"}
	}
	tombstone := s.add(events.Input{
		AssetType: newest.AssetType, AssetID: assetID, Type: "daybook.erased", Data: json.RawMessage("{}"), Actor: actor, Metadata: metadata,
	})
	before := len(s.events)
	s.events = slices.DeleteFunc(s.events, func(e *events.Event) bool { return e.AssetID == assetID && e != tombstone })
	s.tags = slices.DeleteFunc(s.tags, func(t events.Tag) bool { return t.AssetID == assetID })
	maps.DeleteFunc(s.keys, func(key pair, _ *events.Event) bool { return key.scope == assetID })
	return events.EraseReport{Removed: int64(before - len(s.events)), Tombstone: *tombstone}, nil
}

// PurgeKeys is events.Store.PurgeKeys.
func (s *State) PurgeKeys(_ context.Context, before time.Time) (int64, error) {
	had := len(s.keys)
	maps.DeleteFunc(s.keys, func(_ pair, e *events.Event) bool { return e.CreatedAt.Before(stored(before)) })
	return int64(had - len(s.keys)), nil
}
