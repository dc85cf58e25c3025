package aggregate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/daybook/daybook/core/events"
)

// history is all that it takes to build an aggregate's state at a version.
type history struct {
	assetID  string
	version  int64
	snapshot json.RawMessage // the state to start from; nil for the zero value
	events   []events.Event  // those for Apply, in order

	otherShape bool // the snapshot needs UpcastSnapshot
}

// collector builds a history from a stream's events, newest first.
type collector struct {
	history
	assetType, shape string

	oldest   int64 // the version of the last event taken
	complete bool  // it has reached a snapshot that it can use, a tombstone, or the first event

	// lastResort starts at the newest snapshot of another shape, if it has passed one.
	lastResort *history
}

func (r *Repository[S]) newCollector(assetID string) *collector {
	return &collector{history: history{assetID: assetID}, assetType: r.opts.AssetType, shape: r.shape.name}
}

// take reports whether it wants the event before e. It does not once the history is complete, or has a hole.
func (c *collector) take(e events.Event) (more bool) {
	if c.version == 0 {
		c.version = e.Version
	} else if e.Version != c.oldest-1 {
		return false
	}
	c.oldest = e.Version

	switch {
	case e.Type == events.TombstoneType && e.Metadata[events.TombstoneOnlyKey] == "":
		// It stands for the whole stream, and has the asset type of the last event, whichever that was.
		c.complete = true
	case e.AssetType != c.assetType:
		// Another writer has used this asset ID for something else.
	case e.Type == events.TombstoneType:
		c.complete = true
	case e.Type == events.SnapshotType:
		c.takeSnapshot(e)
	default:
		c.events = append(c.events, e)
	}
	c.complete = c.complete || e.Version == 1
	return !c.complete
}

func (c *collector) takeSnapshot(e events.Event) {
	var snapshot events.Snapshot
	switch err := json.Unmarshal(e.Data, &snapshot); {
	case err != nil || snapshot.State == nil:
		// Something else has written this event, and it stands for nothing.
	case snapshot.Shape == c.shape:
		c.snapshot, c.complete = snapshot.State, true
	case c.lastResort == nil:
		c.lastResort = &history{assetID: c.assetID, version: c.version, snapshot: snapshot.State, otherShape: true, events: slices.Clone(c.events)}
		slices.Reverse(c.lastResort.events)
	}
}

// result returns the history, or ErrHistoryGone.
func (c *collector) result() (history, error) {
	if c.version == 0 || c.complete {
		slices.Reverse(c.events)
		return c.history, nil
	}
	cause := "no snapshot stands for it"
	if c.lastResort != nil {
		cause = "its snapshot is of another shape of the state; set UpcastSnapshot to read that"
	}
	return history{}, fmt.Errorf("%w: version %d of %q has been removed, and %s", ErrHistoryGone, c.oldest-1, c.assetID, cause)
}

// read returns an aggregate's present history. The stream is known to have reached minVersion.
func (r *Repository[S]) read(ctx context.Context, assetID string, minVersion int64) (history, error) {
	tail, err := r.store.ListFromCheckpoints(ctx, events.CheckpointOptions{
		AssetID: assetID, AssetType: r.opts.AssetType, CheckpointTypes: []string{events.SnapshotType},
	})
	if err != nil {
		return history{}, err
	}
	c := r.newCollector(assetID)
	for _, e := range slices.Backward(tail) {
		if !c.take(e) {
			break
		}
	}
	h, err := c.result()
	if err == nil && h.version >= minVersion {
		return h, nil
	}

	// The newest snapshot is of another shape, or the stream holds events of another asset type.
	for {
		version, err := r.store.Version(ctx, assetID)
		if err != nil {
			return history{}, err
		}
		h, readErr := r.readBackwards(ctx, assetID, 0)
		if !errors.Is(readErr, ErrHistoryGone) {
			return h, readErr
		}
		// A hole is final unless a snapshot or tombstone that stands for it has come meanwhile.
		newest, err := r.store.Version(ctx, assetID)
		if err != nil {
			return history{}, err
		}
		if newest == version {
			return history{}, readErr
		}
	}
}

// readBackwards returns the history before an event ID, or for 0 the present one, however far back it starts.
func (r *Repository[S]) readBackwards(ctx context.Context, assetID string, beforeID int64) (history, error) {
	c := r.newCollector(assetID)
	for e, err := range r.store.Scan(ctx, events.ListOptions{AssetID: assetID, BeforeID: beforeID, NewestFirst: true}) {
		if err != nil {
			return history{}, err
		}
		if !c.take(e) {
			break
		}
	}
	if !c.complete && c.lastResort != nil && r.opts.UpcastSnapshot != nil {
		return *c.lastResort, nil
	}
	return c.result()
}

// replay builds a state that shares no map or slice with any other.
func (r *Repository[S]) replay(h history) (S, error) {
	var state, none S
	var err error
	switch {
	case h.otherShape:
		state, err = r.opts.UpcastSnapshot(slices.Clone(h.snapshot))
	case h.snapshot != nil:
		err = json.Unmarshal(h.snapshot, &state)
	}
	if err != nil {
		return none, fmt.Errorf("aggregate: decoding the snapshot of %q: %w", h.assetID, err)
	}
	return r.apply(state, h.events)
}

func (r *Repository[S]) apply(state S, all []events.Event) (S, error) {
	for _, e := range all {
		var err error
		state, err = r.opts.Apply(state, e)
		if err != nil {
			var none S
			return none, fmt.Errorf("aggregate: applying version %d of %q, of type %q: %w", e.Version, e.AssetID, e.Type, err)
		}
	}
	return state, nil
}
