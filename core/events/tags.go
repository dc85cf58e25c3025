package events

import (
	"context"
	"fmt"
	"time"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/row"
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

// CreateTag tags a stored event. It returns a [*UnknownEventError] if there is
// no such event, or else a [*TagConflictError] if the asset has a tag of that name.
func (s *Store) CreateTag(ctx context.Context, in TagInput) (Tag, error) {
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

	const target = `FROM {events} WHERE asset_id = ? AND version = CAST(? AS BIGINT)`
	var exists, created bool
	w := s.newLogWrite()
	w.Add(func(results []driver.Rows) error {
		exists, created = len(results[0].Values) > 0, len(results[1].Values) > 0
		return nil
	},
		s.statement(`SELECT id `+target, in.AssetID, in.Version),
		s.statement(`
			INSERT INTO {event_tags} (id, `+tagColumns+`)
			SELECT (SELECT coalesce(max(id), 0) + 1 FROM {event_tags}),
				asset_id, CAST(? AS TEXT), CAST(? AS TEXT), version, CAST(? AS TEXT), CAST(? AS TEXT), CAST(? AS BIGINT)
			`+target+`
			ON CONFLICT (asset_id, name) DO NOTHING
			RETURNING id`,
			in.Name, in.Message, in.Actor.Type, in.Actor.name(), tag.CreatedAt.UnixMilli(), in.AssetID, in.Version),
	)
	switch err := s.run(ctx, w); {
	case err != nil:
		return Tag{}, err
	case !exists:
		return Tag{}, &UnknownEventError{AssetID: in.AssetID, Version: in.Version}
	case !created:
		return Tag{}, &TagConflictError{AssetID: in.AssetID, Name: in.Name}
	}
	return tag, nil
}

// GetTag returns a tag, or [ErrNotFound].
func (s *Store) GetTag(ctx context.Context, assetID, name string) (Tag, error) {
	if err := s.admit(check.Name("asset ID", assetID), check.Name("tag name", name)); err != nil {
		return Tag{}, err
	}
	found, err := queryAll(ctx, s, readTag, `SELECT `+tagColumns+` FROM {event_tags} WHERE asset_id = ? AND name = ?`, assetID, name)
	if err != nil {
		return Tag{}, err
	}
	if len(found) == 0 {
		return Tag{}, fmt.Errorf("%w: asset %q has no tag %q", ErrNotFound, assetID, name)
	}
	return found[0], nil
}

// ListTags returns an asset's tags, or for "" every asset's, in the order of their creation.
func (s *Store) ListTags(ctx context.Context, assetID string) ([]Tag, error) {
	if err := s.admit(check.OptionalName("asset ID", assetID)); err != nil {
		return nil, err
	}
	var lastID int64
	readNext := func(r *row.Reader) Tag {
		lastID = r.Int()
		return readTag(r)
	}
	filter, filterArgs := "", []any{}
	if assetID != "" {
		filter, filterArgs = "asset_id = ? AND ", []any{assetID}
	}
	for tags := []Tag{}; ; {
		page, err := queryAll(ctx, s, readNext,
			`SELECT id, `+tagColumns+` FROM {event_tags} WHERE `+filter+`id > CAST(? AS BIGINT) ORDER BY id LIMIT CAST(? AS BIGINT)`,
			append(filterArgs, lastID, int64(tagPageRows))...)
		if err != nil {
			return nil, err
		}
		if tags = append(tags, page...); len(page) < tagPageRows {
			return tags, nil
		}
	}
}

// DeleteTag reports whether the tag existed. Its event stays until the next compaction.
func (s *Store) DeleteTag(ctx context.Context, assetID, name string) (bool, error) {
	if err := s.admit(check.Name("asset ID", assetID), check.Name("tag name", name)); err != nil {
		return false, err
	}
	changed, err := s.change(ctx, s.newLogWrite(), `DELETE FROM {event_tags} WHERE asset_id = ? AND name = ? RETURNING id`, assetID, name)
	return changed > 0, err
}
