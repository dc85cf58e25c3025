//go:build js

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/daybook/daybook/core/events"
)

const (
	assetID        = "sprite-1"
	strokeType     = "sprite.stroked"
	checkpointType = "sprite.saved"
)

var artist = events.User("artist")

// checkpoint holds the whole picture, so the events before it are no longer needed.
type checkpoint struct {
	Sprite       sprite `json:"sprite"`
	RestoredFrom int64  `json:"restoredFrom,omitempty"`
}

// revision is the picture as one event left it.
type revision struct {
	version      int64
	sprite       sprite
	summary      string
	isCheckpoint bool
}

// drawing is one sprite's history. It changes only after the store has acknowledged a write.
type drawing struct {
	store     *events.Store
	revisions []revision
	tags      []events.Tag
}

func (d *drawing) load(ctx context.Context) error {
	d.revisions = nil
	for e, err := range d.store.Scan(ctx, events.ListOptions{AssetID: assetID}) {
		if err == nil {
			err = d.apply(e)
		}
		if err != nil {
			return err
		}
	}
	var err error
	d.tags, err = d.store.ListTags(ctx, assetID)
	return err
}

func (d *drawing) latest() revision {
	if len(d.revisions) == 0 {
		return revision{}
	}
	return d.revisions[len(d.revisions)-1]
}

func (d *drawing) apply(e events.Event) error {
	next := revision{version: e.Version}
	switch e.Type {
	case strokeType:
		var st stroke
		if err := json.Unmarshal(e.Data, &st); err != nil {
			return err
		}
		next.sprite, next.summary = d.latest().sprite.with(st), st.String()
	case checkpointType:
		var saved checkpoint
		if err := json.Unmarshal(e.Data, &saved); err != nil {
			return err
		}
		next.sprite, next.summary, next.isCheckpoint = saved.Sprite, "Checkpoint", true
		if saved.RestoredFrom != 0 {
			next.summary = fmt.Sprint("Restored v", saved.RestoredFrom)
		}
	default:
		return fmt.Errorf("version %d has the unknown type %q", e.Version, e.Type)
	}
	d.revisions = append(d.revisions, next)
	return nil
}

func (d *drawing) record(ctx context.Context, eventType string, data any) error {
	e, err := d.store.Append(ctx, events.Input{
		AssetType: "sprite", AssetID: assetID, Type: eventType, Data: data,
		Actor: artist, ExpectedVersion: new(d.latest().version),
	})
	if err != nil {
		return err
	}
	return d.apply(e)
}

func (d *drawing) checkpoint(ctx context.Context) error {
	if d.latest().isCheckpoint {
		return nil
	}
	return d.record(ctx, checkpointType, checkpoint{Sprite: d.latest().sprite})
}

// restore goes back by going forward: the history keeps what came between.
func (d *drawing) restore(ctx context.Context, version int64) error {
	i := slices.IndexFunc(d.revisions, func(r revision) bool { return r.version == version })
	if i < 0 {
		return fmt.Errorf("version %d has been compacted", version)
	}
	return d.record(ctx, checkpointType, checkpoint{Sprite: d.revisions[i].sprite, RestoredFrom: version})
}

// tag names the picture as it is now. A tag keeps one event from compaction,
// and a stroke means nothing alone, so it goes on a checkpoint.
func (d *drawing) tag(ctx context.Context, name string) error {
	if err := d.checkpoint(ctx); err != nil {
		return err
	}
	tag, err := d.store.CreateTag(ctx, events.TagInput{AssetID: assetID, Name: name, Version: d.latest().version, Actor: artist})
	if err == nil {
		d.tags = append(d.tags, tag)
	}
	return err
}

func (d *drawing) untag(ctx context.Context, name string) error {
	_, err := d.store.DeleteTag(ctx, assetID, name)
	if err == nil {
		d.tags = slices.DeleteFunc(d.tags, func(tag events.Tag) bool { return tag.Name == name })
	}
	return err
}

func (d *drawing) compact(ctx context.Context) (removed int, err error) {
	report, err := d.store.Compact(ctx, events.CompactOptions{CheckpointTypes: []string{checkpointType}, AssetID: assetID})
	if err != nil {
		return 0, err
	}
	return int(report.Removed), d.load(ctx)
}
