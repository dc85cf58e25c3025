package model

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/daybook/daybook/core/events"
)

func (s *State) tagIndex(assetID, name string) int {
	return slices.IndexFunc(s.tags, func(t events.Tag) bool { return t.AssetID == assetID && t.Name == name })
}

// CreateTag is events.Store.CreateTag.
func (s *State) CreateTag(ctx context.Context, in events.TagInput) (events.Tag, error) {
	if !areNames(in.AssetID, in.Name) || in.Version < 0 || !isText(in.Message, maxText) || !isActor(in.Actor) {
		return events.Tag{}, events.ErrInvalidInput
	}
	if _, err := s.Get(ctx, in.AssetID, in.Version); err != nil {
		return events.Tag{}, &events.UnknownEventError{AssetID: in.AssetID, Version: in.Version}
	}
	if s.tagIndex(in.AssetID, in.Name) >= 0 {
		return events.Tag{}, &events.TagConflictError{AssetID: in.AssetID, Name: in.Name}
	}
	tag := events.Tag{AssetID: in.AssetID, Name: in.Name, Message: in.Message, Version: in.Version, Actor: in.Actor, CreatedAt: stored(s.Now)}
	s.tags = append(s.tags, tag)
	return tag, nil
}

// GetTag is events.Store.GetTag.
func (s *State) GetTag(_ context.Context, assetID, name string) (events.Tag, error) {
	if !areNames(assetID, name) {
		return events.Tag{}, events.ErrInvalidInput
	}
	if i := s.tagIndex(assetID, name); i >= 0 {
		return s.tags[i], nil
	}
	return events.Tag{}, events.ErrNotFound
}

// ListTags is events.Store.ListTags.
func (s *State) ListTags(_ context.Context, assetID string) ([]events.Tag, error) {
	if !areOptionalNames(assetID) {
		return nil, events.ErrInvalidInput
	}
	return slices.DeleteFunc(slices.Clone(s.tags), func(t events.Tag) bool { return assetID != "" && t.AssetID != assetID }), nil
}

// DeleteTag is events.Store.DeleteTag.
func (s *State) DeleteTag(_ context.Context, assetID, name string) (bool, error) {
	if !areNames(assetID, name) {
		return false, events.ErrInvalidInput
	}
	i := s.tagIndex(assetID, name)
	if i >= 0 {
		s.tags = slices.Delete(s.tags, i, i+1)
	}
	return i >= 0, nil
}

type consumer struct {
	afterID    int64
	updatedAt  time.Time
	conditions string // empty until it has run
	filtered   bool   // they include a Filter
}

// Consumers is events.Store.Consumers.
func (s *State) Consumers(context.Context) (all []events.Consumer, _ error) {
	for _, name := range slices.Sorted(maps.Keys(s.consumers)) {
		c := s.consumers[name]
		all = append(all, events.Consumer{Name: name, AfterID: c.afterID, Lag: s.lastID - c.afterID, UpdatedAt: c.updatedAt})
	}
	return all, nil
}

// ResetConsumer is events.Store.ResetConsumer.
func (s *State) ResetConsumer(_ context.Context, name string, afterID int64) error {
	switch {
	case !areNames(name) || afterID < 0:
		return events.ErrInvalidInput
	case afterID > s.lastID:
		return events.ErrNotFound
	}
	s.forgetWorker(name)
	s.consumers[name] = consumer{afterID: afterID, updatedAt: stored(s.Now)}
	return nil
}

// DeleteConsumer is events.Store.DeleteConsumer.
func (s *State) DeleteConsumer(_ context.Context, name string) (bool, error) {
	if !areNames(name) {
		return false, events.ErrInvalidInput
	}
	_, existed := s.consumers[name]
	delete(s.consumers, name)
	s.forgetWorker(name)
	return existed, nil
}

// CatchUp is events.Store.CatchUp, for a handler that succeeds. It hands over one page.
func (s *State) CatchUp(ctx context.Context, name string, handler events.Handler, o events.ConsumeOptions) (int64, error) {
	c, existed := s.consumers[name]
	page := s.filter(func(e *events.Event) bool { return e.ID > c.afterID && reachesConsumer(e, o) })
	if !areNames(name) || !areOptionalNames(o.AssetID, o.TypePrefix) || !isFilter(o.Filter) || o.PageSize < 0 {
		return 0, events.ErrInvalidInput
	}
	filtered := conditionsOf(events.ConsumeOptions{Filter: o.Filter}) != conditionsOf(events.ConsumeOptions{})
	if c.conditions != "" && c.conditions != conditionsOf(o) && (c.filtered || filtered) {
		return 0, events.ErrFilterChanged
	}
	c.conditions, c.filtered = conditionsOf(o), filtered
	if !existed || c.afterID < s.lastID {
		c.afterID, c.updatedAt = s.lastID, stored(s.Now)
	}
	s.consumers[name] = c
	_, err := handler(ctx, page)
	return int64(len(page)), err
}

// Compact is events.Store.Compact.
func (s *State) Compact(_ context.Context, o events.CompactOptions) (events.CompactReport, error) {
	badPosition := func(p events.Position) bool { return !areNames(p.AssetID) || p.Version < 0 }
	if o.AllAssets != (o.AssetID == "") || !areOptionalNames(o.AssetID) || !areNames(o.CheckpointTypes...) || slices.ContainsFunc(o.Keep, badPosition) {
		return events.CompactReport{}, events.ErrInvalidInput
	}
	removable, report := s.planCompaction(o, s.events)
	if !o.DryRun {
		s.remove(removable)
	}
	return report, nil
}

// PartlyCompacted returns the states that a compaction of one asset can leave when it races
// with other writes, by the number of events that it removed. For each asset
// type, it may have missed the newest checkpoint, and so have stopped short.
// It may also have found a checkpoint that another compaction has removed since.
func (s *State) PartlyCompacted(o events.CompactOptions) map[int64][]*State {
	removable, _ := s.planCompaction(o, slices.Concat(s.events, s.justCompacted))
	byType := map[string][]*events.Event{}
	for _, e := range removable {
		byType[e.AssetType] = append(byType[e.AssetType], e)
	}
	choices := [][]*events.Event{nil}
	for _, ofType := range byType {
		for _, others := range slices.Clone(choices) {
			for n := range ofType {
				choices = append(choices, slices.Concat(others, ofType[:n+1]))
			}
		}
	}
	states := map[int64][]*State{0: {s}}
	for _, removed := range choices[1:] {
		next := s.Clone()
		next.remove(removed)
		next.justCompacted = slices.Concat(s.justCompacted, removed)
		slices.SortFunc(next.justCompacted, func(a, b *events.Event) int { return cmp.Compare(a.ID, b.ID) })
		count := int64(len(removed))
		states[count] = append(states[count], next)
	}
	return states
}

// AtRest returns the state once no compaction is under way.
func (s *State) AtRest() *State {
	if len(s.justCompacted) == 0 {
		return s
	}
	next := s.Clone()
	next.justCompacted = nil
	return next
}

func (s *State) remove(doomed []*events.Event) {
	s.events = slices.DeleteFunc(s.events, func(e *events.Event) bool { return slices.Contains(doomed, e) })
}

// planCompaction takes its checkpoints from the events that were searched.
func (s *State) planCompaction(o events.CompactOptions, searched []*events.Event) (removable []*events.Event, report events.CompactReport) {
	newest := checkpoints(searched, o.AssetID, o.CheckpointTypes)
	holders := map[string]bool{}
	for _, e := range s.events {
		tagged := slices.ContainsFunc(s.tags, func(t events.Tag) bool { return t.AssetID == e.AssetID && t.Version == e.Version })
		if e.Version >= newest[typedAsset(e)] || tagged || s.awaitsWorker(e) || slices.Contains(o.Keep, events.Position{AssetID: e.AssetID, Version: e.Version}) {
			continue
		}
		held := false
		for name, c := range s.consumers {
			if c.afterID < e.ID && !o.IgnoreConsumers {
				holders[name], held = true, true
			}
		}
		if !held {
			removable = append(removable, e)
		}
	}
	assets := map[string]bool{}
	for asset := range newest {
		assets[asset.scope] = true
	}
	return removable, events.CompactReport{
		Removed: int64(len(removable)), Assets: int64(len(assets)), HeldBy: slices.Sorted(maps.Keys(holders)),
	}
}
