package model

import (
	"context"

	"github.com/daybook/daybook/core/events"
)

// Expectation is StageExpectNone if it has a Filter, and otherwise StageExpect.
type Expectation struct {
	AssetID string
	Version int64

	Filter  *events.Filter
	AfterID int64
}

func (s *State) expect(x Expectation) error {
	if x.Filter != nil {
		return s.expectNone(x.Filter, x.AfterID)
	}
	if !areNames(x.AssetID) || x.Version < 0 {
		return events.ErrInvalidInput
	}
	if s.version(x.AssetID) != x.Version {
		return &events.VersionConflictError{AssetID: x.AssetID, Expected: x.Version, Actual: s.version(x.AssetID)}
	}
	return nil
}

func (s *State) expectNone(f *events.Filter, afterID int64) error {
	if !isFilter(f) || afterID < 0 {
		return events.ErrInvalidInput
	}
	if s.find(func(e *events.Event) bool { return e.ID > afterID && Passes(e, f) }) != nil {
		return events.ErrConflict
	}
	return nil
}

// GetByKey is events.Store.GetByKey.
func (s *State) GetByKey(_ context.Context, assetID, key string) (events.Event, error) {
	if !areNames(assetID, key) {
		return events.Event{}, events.ErrInvalidInput
	}
	original := s.keys[pair{assetID, key}]
	if original == nil {
		return events.Event{}, events.ErrNotFound
	}
	e := *original
	if s.find(func(held *events.Event) bool { return held.ID == e.ID }) == nil {
		e.AssetType, e.Type, e.Data = "", "", nil
	}
	return e, nil
}
