//go:build js

package main

import (
	"context"
	"encoding/json"
	"errors"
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
	restoredFrom int64 // the version that this one brought back, or 0
}

// drawing is one sprite's history. It changes only after the store has acknowledged a write.
type drawing struct {
	store     *events.Store
	revisions []revision
	tags      []events.Tag
}

// load reads the history. If that fails, it returns the part that could be read.
func load(ctx context.Context, store *events.Store) (drawing, error) {
	d := drawing{store: store}
	for e, err := range store.Scan(ctx, events.ListOptions{AssetID: assetID}) {
		if err != nil {
			return d, err
		}
		if err := d.apply(e); err != nil {
			return d, fmt.Errorf("version %d: %w", e.Version, err)
		}
	}
	tags, err := store.ListTags(ctx, assetID)
	d.tags = tags
	return d, err
}

// reload reads the history again. If that fails, the drawing stays as it was.
func (d *drawing) reload(ctx context.Context) error {
	stored, err := load(ctx, d.store)
	if err != nil {
		return err
	}
	*d = stored
	return nil
}

func (d *drawing) find(version int64) (revision, bool) {
	i := slices.IndexFunc(d.revisions, func(r revision) bool { return r.version == version })
	if i < 0 {
		return revision{}, false
	}
	return d.revisions[i], true
}

func (d *drawing) tagNames() map[int64][]string {
	names := map[int64][]string{}
	for _, tag := range d.tags {
		names[tag.Version] = append(names[tag.Version], tag.Name)
	}
	return names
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
		if !st.isValid() {
			return errors.New("the stroke has an unknown paint or pixel")
		}
		next.sprite, next.summary = d.latest().sprite.with(st), st.String()
	case checkpointType:
		var saved checkpoint
		if err := json.Unmarshal(e.Data, &saved); err != nil {
			return err
		}
		if !saved.Sprite.isValid() {
			return errors.New("the checkpoint has an unknown paint")
		}
		next.sprite, next.summary = saved.Sprite, "Checkpoint"
		next.isCheckpoint, next.restoredFrom = true, saved.RestoredFrom
		if saved.RestoredFrom != 0 {
			next.summary = fmt.Sprint("Restored v", saved.RestoredFrom)
		}
	default:
		return fmt.Errorf("unknown type %q", e.Type)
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
func (d *drawing) restore(ctx context.Context, old revision) error {
	return d.record(ctx, checkpointType, checkpoint{Sprite: old.sprite, RestoredFrom: old.version})
}

// tagLatest names the picture as it is now. A tag keeps one event from
// compaction, and a stroke means nothing alone, so it goes on a checkpoint.
func (d *drawing) tagLatest(ctx context.Context, name string) error {
	// A name that will be refused must not leave a checkpoint behind. Nobody can
	// take the name after this check, since only one tab has the database open.
	_, err := d.store.GetTag(ctx, assetID, name)
	if err == nil {
		return &events.TagConflictError{AssetID: assetID, Name: name}
	}
	if !errors.Is(err, events.ErrNotFound) {
		return err
	}
	if err := d.checkpoint(ctx); err != nil {
		return err
	}
	return d.tag(ctx, name, d.latest().version)
}

func (d *drawing) tag(ctx context.Context, name string, version int64) error {
	tag, err := d.store.CreateTag(ctx, events.TagInput{AssetID: assetID, Name: name, Version: version, Actor: artist})
	if err != nil {
		return err
	}
	d.tags = append(d.tags, tag)
	return nil
}

func (d *drawing) untag(ctx context.Context, name string) error {
	if _, err := d.store.DeleteTag(ctx, assetID, name); err != nil {
		return err
	}
	d.tags = slices.DeleteFunc(d.tags, func(tag events.Tag) bool { return tag.Name == name })
	return nil
}

// removable returns the versions that compact would remove: those before the newest checkpoint that have no tag.
func (d *drawing) removable() []int64 {
	tagNames := d.tagNames()
	var versions []int64
	beforeCheckpoint := 0
	for _, r := range d.revisions {
		if r.isCheckpoint {
			beforeCheckpoint = len(versions)
		}
		if len(tagNames[r.version]) == 0 {
			versions = append(versions, r.version)
		}
	}
	return versions[:beforeCheckpoint]
}

// setAside returns those of versions that a restore replaced. Their work may be in no later picture.
func (d *drawing) setAside(versions []int64) []int64 {
	var replaced []int64
	for _, r := range d.revisions {
		if r.restoredFrom != 0 && slices.Contains(versions, r.version-1) {
			replaced = append(replaced, r.version-1)
		}
	}
	return replaced
}

func (d *drawing) compact(ctx context.Context) (removed int, err error) {
	report, err := d.store.Compact(ctx, events.CompactOptions{CheckpointTypes: []string{checkpointType}, AssetID: assetID})
	if err != nil {
		return 0, err
	}
	return int(report.Removed), d.reload(ctx)
}
