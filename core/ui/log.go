package ui

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/query"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
)

const (
	pageRows = 50
	// maxPageBytes ends a page of large events early, since each is read whole.
	maxPageBytes = 16 << 20
	// searchWindow is how many IDs one page searches with a filter that no index serves.
	searchWindow = 20_000

	excerptBytes = 160
	minLivePause = time.Second
)

// eventRow is an event in a list. It has only the start of its payload.
type eventRow struct {
	events.Event
	Excerpt string
}

// readPage returns the newest events that opts select, and reports whether there may be older ones.
func readPage(ctx context.Context, store *events.Store, opts events.ListOptions) (rows []eventRow, more bool, err error) {
	opts.NewestFirst, opts.Limit = true, pageRows+1
	bytes := 0
	for e, err := range store.Scan(ctx, opts) {
		if err != nil || len(rows) == pageRows || bytes > maxPageBytes {
			return rows, true, err
		}
		bytes += len(e.Data)
		start := excerpt(e.Data, excerptBytes)
		e.Data = nil
		rows = append(rows, eventRow{e, start})
	}
	return rows, false, nil
}

type eventsPage struct {
	Query    url.Values
	Filtered bool
	Rows     []eventRow

	ThroughID  int64 // the newest ID that was looked at
	SearchedID int64 // if not 0, the search stopped short, after this ID

	Live                              bool
	PauseMillis                       int64
	Newest, Older, Whole, LiveOrPause string // links, each of which may be empty
}

func (h *handler) events(ctx context.Context, q url.Values) (string, any, error) {
	opts, err := listOptionsIn(q)
	if err != nil {
		return "", nil, err
	}
	store, err := h.openLog(ctx)
	if err != nil {
		return "", nil, err
	}
	lastID, err := store.LastID(ctx)
	if err != nil {
		return "", nil, err
	}

	p := eventsPage{Query: q, Filtered: slices.ContainsFunc(filterParameters, func(name string) bool { return q.Get(name) != "" })}
	p.ThroughID = lastID
	if opts.BeforeID > 0 {
		p.ThroughID = min(lastID, opts.BeforeID-1)
		p.Newest = link("events", q, "before", "", "live", "")
	}
	opts.BeforeID = p.ThroughID + 1
	if p.Filtered && opts.AssetID == "" && q.Get("whole") == "" && p.ThroughID-searchWindow > opts.AfterID {
		p.SearchedID = p.ThroughID - searchWindow
		opts.AfterID = p.SearchedID
	}
	var more bool
	p.Rows, more, err = readPage(ctx, store, opts)
	if err != nil {
		return "", nil, err
	}

	older := func(beforeID int64) string {
		return link("events", q, "before", strconv.FormatInt(beforeID, 10), "live", "")
	}
	switch {
	case more:
		p.Older, p.SearchedID = older(p.Rows[len(p.Rows)-1].ID), 0
	case p.SearchedID > 0:
		p.Older, p.Whole = older(p.SearchedID+1), link("events", q, "whole", "1", "live", "")
	}
	p.Live = q.Get("live") != "" && p.Newest == ""
	p.PauseMillis = max(minLivePause, h.db.Dialect().PollInterval).Milliseconds()
	p.LiveOrPause = link("events", q, "live", "1", "before", "")
	if p.Live {
		p.LiveOrPause = link("events", q, "live", "")
	}
	return "Events", p, nil
}

var filterParameters = []string{"asset", "assetPrefix", "assetType", "type", "actor", "metadata", "since", "until"}

func listOptionsIn(q url.Values) (opts events.ListOptions, err error) {
	f := &events.Filter{AssetPrefix: q.Get("assetPrefix")}
	opts = events.ListOptions{AssetID: q.Get("asset"), TypePrefix: q.Get("type"), Filter: f}
	if assetType := q.Get("assetType"); assetType != "" {
		f.AssetTypes = []string{assetType}
	}
	if actor := q.Get("actor"); actor != "" {
		f.Actor = new(events.User(strings.TrimPrefix(actor, "user:")))
		if source, isSystem := strings.CutPrefix(actor, "system:"); isSystem {
			f.Actor = new(events.System(source))
		}
	}
	if pair := q.Get("metadata"); pair != "" {
		key, value, found := strings.Cut(pair, "=")
		if !found {
			return opts, badRequest("metadata must be KEY=VALUE, not %.40q", pair)
		}
		f.Metadata = map[string]string{key: value}
	}

	var errs [4]error
	f.Since, errs[0] = timeIn(q, "since")
	f.Until, errs[1] = timeIn(q, "until")
	opts.AfterID, errs[2] = numberIn(q, "after")
	opts.BeforeID, errs[3] = numberIn(q, "before")
	return opts, cmp.Or(errs[:]...)
}

type eventPage struct {
	events.Event
	Payload  string
	Cut      bool
	Size     int64
	Previous int64 // the ID before its own
}

func (h *handler) event(ctx context.Context, q url.Values) (string, any, error) {
	id, err := numberIn(q, "id")
	if err != nil {
		return "", nil, err
	}
	store, err := h.openLog(ctx)
	if err != nil {
		return "", nil, err
	}
	lastID, err := store.LastID(ctx)
	if err != nil {
		return "", nil, err
	}
	if id < 1 || id > lastID {
		return "", nil, &problem{http.StatusNotFound, "No such event", fmt.Sprintf("IDs start at 1, and the log ends at %d. Choose one under Events.", lastID)}
	}
	found, err := store.ListAll(ctx, events.ListOptions{AfterID: id - 1, BeforeID: id + 1})
	if err != nil {
		return "", nil, err
	}
	if len(found) == 0 {
		return "", nil, &problem{http.StatusNotFound, "That event is gone", "Compaction or erasing has removed it. A backup from before then may still hold it."}
	}
	p := eventPage{Event: found[0], Size: int64(len(found[0].Data)), Previous: id - 1}
	p.Payload, p.Cut = showPayload(p.Data)
	return fmt.Sprint("Event ", id), p, nil
}

type assetPage struct {
	AssetID       string
	Entries       []timelineEntry
	Newest, Older string // links, each of which may be empty
}

type timelineEntry struct {
	eventRow
	Tags       []tagRow
	Checkpoint bool

	// GoneFrom and GoneTo are the missing versions just before the event, or 0. Erased says that it is their tombstone.
	GoneFrom, GoneTo int64
	Erased           bool
}

type tagRow struct {
	Version       int64
	Name, Message string
}

// maxTags bounds those of one page.
const maxTags = 500

var (
	tagsSQL = catalog.Add("the tags of some versions", `
		SELECT version, name, substr(message, 1, 200) AS message FROM {event_tags}
		WHERE asset_id = :asset AND version BETWEEN CAST(:oldest AS BIGINT) AND CAST(:newest AS BIGINT)
		ORDER BY version DESC, name LIMIT CAST(:limit AS BIGINT)`)

	previousVersionSQL = catalog.Add("the stored version before another", `
		SELECT coalesce((
			SELECT version FROM {events} WHERE asset_id = :asset AND version < CAST(:oldest AS BIGINT) ORDER BY version DESC LIMIT 1), 0) AS version`)
)

func (h *handler) asset(ctx context.Context, q url.Values) (string, any, error) {
	p := assetPage{AssetID: q.Get("id")}
	if err := check.Name("the asset's ID", p.AssetID); err != nil {
		return "", nil, badRequest("%v", err)
	}
	beforeID, err := numberIn(q, "before")
	if err != nil {
		return "", nil, err
	}
	store, err := h.openLog(ctx)
	if err != nil {
		return "", nil, err
	}
	rows, more, err := readPage(ctx, store, events.ListOptions{AssetID: p.AssetID, BeforeID: beforeID})
	if err != nil {
		return "", nil, err
	}
	if beforeID > 0 {
		p.Newest = link("asset", q, "before", "")
	}
	if more {
		p.Older = link("asset", q, "before", strconv.FormatInt(rows[len(rows)-1].ID, 10))
	}
	if len(rows) > 0 {
		p.Entries, err = h.timeline(ctx, rows)
	}
	return "Asset " + p.AssetID, p, err
}

// timeline adds the tags, checkpoints and gaps to some of an asset's events, which come newest first.
func (h *handler) timeline(ctx context.Context, rows []eventRow) ([]timelineEntry, error) {
	args := sqltext.Args{"asset": rows[0].AssetID, "newest": rows[0].Version, "oldest": rows[len(rows)-1].Version, "limit": maxTags}
	tags, err := query.All(ctx, h.source, tagsSQL, args, func(r *row.Reader) tagRow { return tagRow{r.Int(), r.Text(), r.Text()} })
	if err != nil {
		return nil, err
	}
	var previous int64
	if err := query.One(ctx, h.source, previousVersionSQL, args, func(r *row.Reader) { previous = r.Int() }); err != nil {
		return nil, err
	}

	entries := make([]timelineEntry, len(rows))
	for i, e := range slices.Backward(rows) {
		entry := timelineEntry{eventRow: e, Checkpoint: slices.Contains(h.opts.CheckpointTypes, e.Type), Erased: e.Type == events.TombstoneType}
		entry.Tags = slices.DeleteFunc(slices.Clone(tags), func(t tagRow) bool { return t.Version != e.Version })
		if e.Version > previous+1 {
			entry.GoneFrom, entry.GoneTo = previous+1, e.Version-1
		}
		entries[i], previous = entry, e.Version
	}
	return entries, nil
}
