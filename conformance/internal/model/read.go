package model

import (
	"context"
	"slices"
	"strings"

	"github.com/daybook/daybook/core/events"
)

// find returns the newest event that matches, or nil.
func (s *State) find(matches func(*events.Event) bool) *events.Event {
	for _, e := range slices.Backward(s.events) {
		if matches(e) {
			return e
		}
	}
	return nil
}

func (s *State) filter(matches func(*events.Event) bool) (found []events.Event) {
	for _, e := range s.events {
		if matches(e) {
			found = append(found, *e)
		}
	}
	return found
}

func (s *State) newest(assetID string) *events.Event {
	return s.find(func(e *events.Event) bool { return e.AssetID == assetID })
}

func (s *State) version(assetID string) int64 {
	if e := s.newest(assetID); e != nil {
		return e.Version
	}
	return 0
}

// checkpoints returns the version of the newest checkpoint for each asset ID and asset type that has one. "" is every asset.
func checkpoints(log []*events.Event, assetID string, types []string) map[pair]int64 {
	newest := map[pair]int64{}
	for _, e := range log {
		if selects(e, assetID, "") && slices.Contains(types, e.Type) {
			newest[typedAsset(e)] = max(newest[typedAsset(e)], e.Version)
		}
	}
	return newest
}

func typedAsset(e *events.Event) pair { return pair{e.AssetID, e.AssetType} }

func selects(e *events.Event, assetID, typePrefix string) bool {
	return (assetID == "" || e.AssetID == assetID) && strings.HasPrefix(e.Type, typePrefix)
}

// LastID is events.Store.LastID.
func (s *State) LastID(context.Context) (int64, error) { return s.lastID, nil }

// Version is events.Store.Version.
func (s *State) Version(_ context.Context, assetID string) (int64, error) {
	if !areNames(assetID) {
		return 0, events.ErrInvalidInput
	}
	return s.version(assetID), nil
}

// Get is events.Store.Get.
func (s *State) Get(_ context.Context, assetID string, version int64) (events.Event, error) {
	if !areNames(assetID) || version < 0 {
		return events.Event{}, events.ErrInvalidInput
	}
	if e := s.find(func(e *events.Event) bool { return e.AssetID == assetID && e.Version == version }); e != nil {
		return *e, nil
	}
	return events.Event{}, events.ErrNotFound
}

// List is events.Store.List.
func (s *State) List(_ context.Context, assetID string, afterVersion int64) ([]events.Event, error) {
	if !areNames(assetID) || afterVersion < 0 {
		return nil, events.ErrInvalidInput
	}
	return s.filter(func(e *events.Event) bool { return e.AssetID == assetID && e.Version > afterVersion }), nil
}

// ListAll is events.Store.ListAll.
func (s *State) ListAll(_ context.Context, o events.ListOptions) ([]events.Event, error) {
	if !areOptionalNames(o.AssetID, o.TypePrefix) || !isFilter(o.Filter) || o.AfterID < 0 || o.BeforeID < 0 || o.Limit < 0 {
		return nil, events.ErrInvalidInput
	}
	found := s.filter(func(e *events.Event) bool {
		return selects(e, o.AssetID, o.TypePrefix) && Passes(e, o.Filter) && e.ID > o.AfterID && (o.BeforeID == 0 || e.ID < o.BeforeID)
	})
	if o.NewestFirst {
		slices.Reverse(found)
	}
	if o.Limit > 0 && len(found) > o.Limit {
		found = found[:o.Limit]
	}
	return found, nil
}

// ListFromCheckpoints is events.Store.ListFromCheckpoints.
func (s *State) ListFromCheckpoints(_ context.Context, o events.CheckpointOptions) ([]events.Event, error) {
	if !areOptionalNames(o.AssetID, o.TypePrefix, o.AssetType) || !areNames(o.CheckpointTypes...) || !isFilter(o.Filter) {
		return nil, events.ErrInvalidInput
	}
	from := checkpoints(s.events, o.AssetID, o.CheckpointTypes)
	return s.filter(func(e *events.Event) bool {
		return selects(e, o.AssetID, o.TypePrefix) && Passes(e, o.Filter) &&
			e.Version >= from[typedAsset(e)] && (o.AssetType == "" || e.AssetType == o.AssetType)
	}), nil
}
