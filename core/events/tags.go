package events

import (
	"context"
	"fmt"
	"time"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// TagInput is a tag to create. Message is optional, and may hold 64 KiB.
type TagInput struct {
	AssetID, Name, Message string
	Version                int64
	Actor                  Actor
}

// Tag names one event and protects it from compaction. It never moves.
type Tag struct {
	AssetID   string    `json:"assetId"`
	Name      string    `json:"name"`
	Message   string    `json:"message,omitempty"`
	Version   int64     `json:"eventVersion"`
	Actor     Actor     `json:"actor"`
	CreatedAt time.Time `json:"createdAt"`
}

const (
	tagColumns  = "asset_id, name, message, version, actor_type, actor_name, created_at"
	tagPageRows = 256 // of up to 64 KiB each
)

func readTag(r *row.Reader) Tag {
	return Tag{AssetID: r.Text(), Name: r.Text(), Message: r.Text(), Version: r.Int(), Actor: readActor(r), CreatedAt: r.Time()}
}

// Both run under the log's lock, so the event cannot be removed between them, and no
// other tag can take the ID. A refusal raises no error: one of them gives no row.
var (
	tagTargetSQL = catalog.Add("tags: find the event", `
		SELECT id FROM {events} WHERE asset_id = :asset AND version = CAST(:version AS BIGINT)`)

	createTagSQL = catalog.Add("tags: create", `
		INSERT INTO {event_tags} (id, `+tagColumns+`)
		SELECT (SELECT coalesce(max(id), 0) + 1 FROM {event_tags}), asset_id, CAST(:name AS TEXT), CAST(:message AS TEXT), version,
			CAST(:actor_type AS TEXT), CAST(:actor_name AS TEXT), CAST(:now AS BIGINT)
		FROM {events} WHERE asset_id = :asset AND version = CAST(:version AS BIGINT)
		ON CONFLICT (asset_id, name) DO NOTHING
		RETURNING id`)
)

// CreateTag tags a stored event. It returns a [*UnknownEventError] if there is
// no such event, or else a [*TagConflictError] if the asset has a tag of that name.
func (s *Store) CreateTag(ctx context.Context, in TagInput) (_ Tag, err error) {
	ctx, observed := s.observe(ctx, "events.CreateTag")
	defer observed.End(&err)

	if err := s.admit(
		check.Name("tag name", in.Name),
		check.Name("asset ID", in.AssetID),
		check.NotNegative("version", in.Version),
		check.Text("tag message", in.Message, check.MaxTextBytes),
		in.Actor.check(),
	); err != nil {
		return Tag{}, err
	}
	tag := Tag{AssetID: in.AssetID, Name: in.Name, Message: in.Message, Version: in.Version, Actor: in.Actor, CreatedAt: s.now()}

	args := sqltext.Args{
		"asset": in.AssetID, "version": in.Version, "name": in.Name, "message": in.Message,
		"actor_type": in.Actor.Type, "actor_name": in.Actor.name(), "now": tag.CreatedAt.UnixMilli(),
	}
	var exists, created bool
	w := s.newLogWrite()
	w.Add(func(results []driver.Rows) error {
		exists, created = len(results[0].Values) > 0, len(results[1].Values) > 0
		return nil
	}, s.bind(tagTargetSQL, args), s.bind(createTagSQL, args))
	err = s.run(ctx, w)
	switch {
	case err != nil:
		return Tag{}, err
	case !exists:
		return Tag{}, &UnknownEventError{AssetID: in.AssetID, Version: in.Version}
	case !created:
		return Tag{}, &TagConflictError{AssetID: in.AssetID, Name: in.Name}
	}
	return tag, nil
}

var getTagSQL = catalog.Add("tags: get", `SELECT `+tagColumns+` FROM {event_tags} WHERE asset_id = :asset AND name = :name`)

// GetTag returns a tag, or [ErrNotFound].
func (s *Store) GetTag(ctx context.Context, assetID, name string) (_ Tag, err error) {
	ctx, observed := s.observe(ctx, "events.GetTag")
	defer observed.End(&err)

	if err := s.admit(check.Name("asset ID", assetID), check.Name("tag name", name)); err != nil {
		return Tag{}, err
	}
	found, err := selectAll(ctx, s, getTagSQL, sqltext.Args{"asset": assetID, "name": name}, readTag)
	if err != nil {
		return Tag{}, err
	}
	if len(found) == 0 {
		return Tag{}, fmt.Errorf("%w: asset %q has no tag %q", ErrNotFound, assetID, name)
	}
	return found[0], nil
}

var listTagsSQL = catalog.Add("tags: list", `
	SELECT id, `+tagColumns+` FROM {event_tags}
	WHERE {if asset} asset_id = :asset AND {end} id > CAST(:after_id AS BIGINT)
	ORDER BY id LIMIT CAST(:limit AS BIGINT)`)

// ListTags returns an asset's tags, or for "" every asset's, in the order of their creation.
func (s *Store) ListTags(ctx context.Context, assetID string) (_ []Tag, err error) {
	ctx, observed := s.observe(ctx, "events.ListTags")
	defer observed.End(&err)

	if err := s.admit(check.OptionalName("asset ID", assetID)); err != nil {
		return nil, err
	}
	var lastID int64
	readNext := func(r *row.Reader) Tag {
		lastID = r.Int()
		return readTag(r)
	}
	tags := []Tag{}
	for {
		page, err := selectAll(ctx, s, listTagsSQL, sqltext.Args{"asset": assetID, "after_id": lastID, "limit": tagPageRows}, readNext)
		if err != nil {
			return nil, err
		}
		tags = append(tags, page...)
		if len(page) < tagPageRows {
			return tags, nil
		}
	}
}

var deleteTagSQL = catalog.Add("tags: delete", `DELETE FROM {event_tags} WHERE asset_id = :asset AND name = :name RETURNING id`)

// DeleteTag reports whether the tag existed. Its event stays until the next compaction.
func (s *Store) DeleteTag(ctx context.Context, assetID, name string) (_ bool, err error) {
	ctx, observed := s.observe(ctx, "events.DeleteTag")
	defer observed.End(&err)

	if err := s.admit(check.Name("asset ID", assetID), check.Name("tag name", name)); err != nil {
		return false, err
	}
	changed, err := s.changeRows(ctx, s.newLogWrite(), deleteTagSQL, sqltext.Args{"asset": assetID, "name": name})
	return changed > 0, err
}
