package events

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/transfer"
)

// The records below are format 1 of an export, and must never change.
//
// The log follows the ledger, and its events come last: what may change under
// an export is read before the longest part, which may not.
var exportLayout = &transfer.Layout{
	Name:     "events",
	Title:    "event log",
	Position: 2,
	Schema:   tables,
	Head:     "event_log",
	Tables:   []*transfer.Table{headRecords, consumerRecords, tagRecords, keyRecords, eventRecords},
	Joins:    []*transfer.Table{keyedContent},
	Rules:    logRules,
	Pin:      pinLog,
}

var (
	actorTypeField = transfer.OneOf("actor_type", "actorType", userActor, systemActor)
	actorNameField = transfer.Name("actor_name", "actorName")
	metadataField  = transfer.JSON("metadata", "metadata").Optional()
)

func ordinal(_ transfer.Row, n int64) int64 { return n }

var headRecords = &transfer.Table{
	Record: "log", From: "{event_log}", KeyWidth: 1, Pinned: true, Counters: true,
	Columns: []transfer.Column{
		transfer.Local("id", ordinal),
		transfer.Count("last_id", "lastId", 0),
		transfer.Count("removed", "removed", 0),
	},
	Label: func(transfer.Row) string { return headLabel },
}

var consumerRecords = &transfer.Table{
	Record: "consumer", From: "{event_consumers}", KeyWidth: 1, Pinned: true,
	Columns: []transfer.Column{
		transfer.Name("name", "name"),
		transfer.Count("after_id", "afterId", 0),
		transfer.Time("updated_at", "updatedAt"),
		transfer.Local("generation", importedGeneration),
	},
	Warning: "consumers' cursors were imported, but not the tables that their handlers write: copy those as they stood at these cursors, or reset the consumers",
}

var tagRecords = &transfer.Table{
	Record: "tag", From: "{event_tags}", KeyWidth: 1,
	Columns: []transfer.Column{
		transfer.Local("id", ordinal),
		transfer.Name("asset_id", "assetId"),
		transfer.Name("name", "name"),
		transfer.Count("version", "eventVersion", 1),
		transfer.Time("created_at", "createdAt"),
		actorTypeField, actorNameField,
		transfer.Text("message", "message", func(field, value string) error { return check.Text(field, value, check.MaxTextBytes) }),
	},
	Label: func(r transfer.Row) string { return assetLabel("tag", r.Text("asset_id"), r.Text("name")) },
}

var digestPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

var keyRecords = &transfer.Table{
	Record: "key", From: "{event_keys}", KeyWidth: 2, Pinned: true,
	Columns: []transfer.Column{
		transfer.Name("asset_id", "assetId"),
		transfer.Name("idempotency_key", "idempotencyKey"),
		transfer.Text("digest", "digest", func(field, value string) error {
			if !digestPattern.MatchString(value) {
				return fmt.Errorf("%s is not a SHA-256 in lowercase hex", field)
			}
			return nil
		}),
		transfer.Count("event_id", "eventId", 1),
		transfer.Count("version", "eventVersion", 1),
		transfer.Time("created_at", "createdAt"),
		actorTypeField, actorNameField, metadataField,
	},
	Label: keyLabel,
	Check: checkStoredMetadata,
}

var eventRecords = &transfer.Table{
	Record: "event", From: "{events}", KeyWidth: 1, Pinned: true,
	Columns: []transfer.Column{
		transfer.Count("id", "eventId", 1),
		transfer.Count("version", "eventVersion", 1),
		transfer.Name("asset_type", "assetType"),
		transfer.Name("asset_id", "assetId"),
		transfer.Name("event_type", "eventType"),
		transfer.Time("created_at", "createdAt"),
		actorTypeField, actorNameField,
		metadataField.WeighedBy(""), // size includes it
		transfer.JSON("data", "eventData").WeighedBy(weightOfContent),
		transfer.Local("size", func(r transfer.Row, _ int64) int64 { return contentSize(r) }),
	},
	Check: func(r transfer.Row) error {
		if r.Int("version") > r.Int("id") {
			return fmt.Errorf("its version, %d, is beyond its ID", r.Int("version"))
		}
		return checkStoredMetadata(r)
	},
	Audit: func(r transfer.Row) error {
		if r.Int("size") != contentSize(r) {
			return fmt.Errorf("its size is recorded as %d, but its data and metadata have %d bytes", r.Int("size"), contentSize(r))
		}
		return nil
	},
}

// weightOfContent cannot overflow a sum, whatever has been done to the column.
const weightOfContent = "CASE WHEN size BETWEEN 0 AND 100000000 THEN size ELSE 0 END"

func contentSize(r transfer.Row) int64 { return int64(len(r.Text("data")) + len(r.Text("metadata"))) }

func checkStoredMetadata(r transfer.Row) error {
	if !r.Has("metadata") {
		return nil
	}
	var metadata map[string]string
	if err := json.Unmarshal([]byte(r.Text("metadata")), &metadata); err != nil || len(metadata) == 0 {
		return errors.New("metadata is not an object with one or more strings")
	}
	return new(draft).setMetadata(metadata)
}

// pinLog reads the head and the cursors together. Events and keys up to the head
// are never changed or added to, so it is enough that an export finds them all.
func pinLog(ctx context.Context, s transfer.Store) (map[*transfer.Table]transfer.View, error) {
	values, err := s.Query(ctx, `
		SELECT h.id AS head, h.last_id, h.removed, (SELECT count(*) FROM {event_keys}) AS keys_held, `+consumerRecords.Selection()+`
		FROM {event_log} AS h LEFT JOIN {event_consumers} AS t ON 1 = 1 WHERE h.id = 1 ORDER BY t.name`, nil)
	if err != nil {
		return nil, err
	}
	if len(values) == 0 {
		return nil, fmt.Errorf("%w: %s: %s", transfer.ErrDamaged, headLabel, headMissing)
	}
	var head transfer.Row
	var keys int64
	consumers, err := row.All(values, func(r *row.Reader) transfer.Row {
		head, keys = headRecords.Read(r), r.Int()
		return consumerRecords.Read(r)
	})
	if err != nil {
		return nil, err
	}
	lastID := head.Int("last_id")
	views := map[*transfer.Table]transfer.View{
		keyRecords: {
			Count: keys,
			Holds: func(r transfer.Row) bool { return r.Int("event_id") <= lastID },
			Loss:  "idempotency keys were purged or erased",
		},
		eventRecords: {
			Count: lastID - head.Int("removed"),
			Holds: func(r transfer.Row) bool { return r.Int("id") <= lastID },
			Last:  func(r transfer.Row) bool { return r.Int("id") >= lastID },
			Loss:  "events were compacted or erased",
		},
	}
	if lastID != 0 {
		views[headRecords] = transfer.View{Rows: []transfer.Row{head}}
	}
	if consumers[0].Has("name") {
		views[consumerRecords] = transfer.View{Rows: consumers}
	}
	return views, nil
}
