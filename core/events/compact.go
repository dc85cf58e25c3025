package events

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
)

// Position names one event by its asset and version.
type Position struct {
	AssetID string
	Version int64
}

// CompactOptions says what [Store.Compact] may remove.
type CompactOptions struct {
	// CheckpointTypes are the event types that hold an asset's whole state. With none, nothing is removed.
	CheckpointTypes []string

	AssetID   string // exactly one of AssetID
	AllAssets bool   // and AllAssets

	Keep        []Position // events to spare, as if they were tagged
	SkipReclaim bool       // leave the freed space to the database
	DryRun      bool       // report, but remove nothing

	// IgnoreConsumers also removes events that a named consumer has not reached. It will never see them.
	IgnoreConsumers bool

	// Progress, if set, is called after each step with the report so far.
	Progress func(CompactReport)
}

// CompactReport says what a compaction did, or in a dry run would do.
type CompactReport struct {
	// Removed counts events. Assets counts the assets in scope that hold a
	// checkpoint, whether or not they lost anything.
	Removed, Assets int64

	// HeldBy names, in order, the consumers that have yet to pass an event that would otherwise have gone.
	HeldBy []string
}

func (o *CompactOptions) problems() []error {
	problems := []error{check.OptionalName("asset ID", o.AssetID)}
	if (o.AssetID != "") == o.AllAssets {
		problems = append(problems, errors.New("set exactly one of AssetID and AllAssets"))
	}
	for _, p := range o.Keep {
		if err := errors.Join(check.Name("the asset ID of a kept position", p.AssetID), check.NotNegative("the version of a kept position", p.Version)); err != nil {
			return append(problems, err)
		}
	}
	return problems
}

// Compact removes what lies before each asset's newest checkpoint, except
// events that are tagged, named in Keep, or not yet passed by a named consumer.
// A worker's parked event stays too, with the later events of its asset.
// A checkpoint stands only for events of its own asset type. The survivors keep
// their IDs and versions.
//
// It works in short steps, and rests between them while others append. If it fails, it
// has removed only what it was allowed to, the report says how much, and a rerun finishes.
func (s *Store) Compact(ctx context.Context, opts CompactOptions) (_ CompactReport, err error) {
	ctx, observed := s.observe(ctx, "events.Compact")
	defer observed.End(&err)

	if err := s.admit(opts.problems()...); err != nil {
		return CompactReport{}, err
	}
	types, err := s.checkpointList(opts.CheckpointTypes)
	if err != nil || len(opts.CheckpointTypes) == 0 {
		return CompactReport{}, err
	}
	c := &compaction{store: s, opts: opts, types: types, kept: map[Position]bool{}}
	for _, p := range opts.Keep {
		c.kept[p] = true
	}
	if err := c.run(ctx); err != nil {
		return c.report, err
	}

	// Even if nothing was removed: an earlier run may have stopped short of this.
	reclaim := s.engine.Dialect().Reclaim
	if reclaim != nil && !opts.DryRun && !opts.SkipReclaim && !s.engine.InTx() {
		if err := reclaim(ctx, &c.throttle, []string{s.prefix.Name("events")}); err != nil {
			return c.report, fmt.Errorf("events: the compaction is done, but reclaiming its space failed: %w", err)
		}
	}
	return c.report, nil
}

const (
	// windowVersions bounds the events that one statement of the search looks at.
	windowVersions = 8192
	// maxCandidates is how many IDs are gathered, and sorted, before they are deleted.
	maxCandidates = 500_000
)

// compaction is one run of Compact. It has two halves, and each looks at an event once.
//
// The search takes no lock. It walks each stream backwards from its newest
// checkpoint, and gathers the IDs of the events that a checkpoint stands for.
// That never stops being true of an event, so the list cannot go stale.
//
// The steps in compact_steps.go then delete those events in ID order, which is
// their order on disk, under the log's lock. Tags and consumers can appear at
// any time, so it is the steps that have the last word on them.
type compaction struct {
	store    *Store
	opts     CompactOptions
	types    *sqltext.List
	kept     map[Position]bool
	throttle throttle

	hasConsumers bool
	passedID     int64   // every consumer had passed it when the run began
	newestHeld   int64   // the highest ID that only a consumer keeps
	candidates   []int64 // the IDs found and not yet deleted
	report       CompactReport
}

func (c *compaction) run(ctx context.Context) error {
	s := c.store
	lastID, err := s.LastID(ctx)
	if err != nil {
		return err
	}
	// The search asks only whether the workers' tables have been seen.
	if _, err := s.migrations.Has(ctx, s.engine, workersMigration); err != nil {
		return fmt.Errorf("events: %w", err)
	}
	var consumers []Consumer
	if !c.opts.IgnoreConsumers {
		consumers, err = s.Consumers(ctx)
		if err != nil {
			return err
		}
	}
	c.throttle = throttle{store: s, lastID: lastID}
	c.hasConsumers = len(consumers) > 0
	c.passedID = lastID
	for _, consumer := range consumers {
		c.passedID = min(c.passedID, consumer.AfterID)
	}

	args := sqltext.Args{"asset": c.opts.AssetID, "types": c.types, "through_id": lastID}
	for streams, err := range assetPages(ctx, s, streamsSQL, args, readStream) {
		if err != nil {
			return err
		}
		if err := c.searchStreams(ctx, streams); err != nil {
			return err
		}
	}
	if err := c.deleteCandidates(ctx); err != nil {
		return err
	}
	for _, consumer := range consumers {
		if consumer.AfterID < c.newestHeld {
			c.report.HeldBy = append(c.report.HeldBy, consumer.Name)
		}
	}
	return nil
}

func (c *compaction) searchStreams(ctx context.Context, streams []stream) error {
	var spans []span
	for _, st := range streams {
		if st.checkpoint > 0 {
			c.report.Assets++
		}
		if st.checkpoint > st.oldest {
			spans = append(spans, span{st.assetID, st.oldest, st.checkpoint})
		}
	}
	for chunk := range c.store.chunkSpans(spans, windowVersions) {
		if err := c.searchChunk(ctx, chunk); err != nil {
			return err
		}
	}
	return nil
}

// searchChunk takes one window for several short spans, and as many as it needs for a long one.
func (c *compaction) searchChunk(ctx context.Context, chunk []span) error {
	checkpointed := map[typedAsset]bool{}
	for {
		window, err := c.readWindow(ctx, chunk)
		if err != nil {
			return err
		}
		for _, e := range window {
			asset := typedAsset{e.AssetID, e.assetType}
			if checkpointed[asset] {
				c.consider(e)
			} else if e.isCheckpoint {
				checkpointed[asset] = true
			}
		}
		if c.opts.DryRun {
			c.showProgress()
		} else if len(c.candidates) >= maxCandidates {
			if err := c.deleteCandidates(ctx); err != nil {
				return err
			}
		}

		if len(window) == 0 || chunk[0].width() <= windowVersions {
			return nil
		}
		chunk[0].high = window[len(window)-1].Version - 1
		if chunk[0].width() <= 0 {
			return nil
		}
	}
}

// consider takes an event that a checkpoint stands for.
func (c *compaction) consider(e outline) {
	switch {
	case c.kept[e.Position]:
	case e.id > c.passedID:
		if !e.isProtected {
			c.newestHeld = max(c.newestHeld, e.id)
		}
	case !c.opts.DryRun:
		c.candidates = append(c.candidates, e.id)
	case !e.isProtected:
		c.report.Removed++
	}
}

func (c *compaction) showProgress() {
	if c.opts.Progress != nil {
		c.opts.Progress(c.report)
	}
}

// outline is what the search needs to know of an event.
type outline struct {
	Position
	id                        int64
	assetType                 string
	isCheckpoint, isProtected bool
}

// isProtected is a condition on {events} AS c. With EXISTS, PostgreSQL might read all tags for each statement.
const isProtected = `(SELECT 1 FROM {event_tags} AS t WHERE t.asset_id = c.asset_id AND t.version = c.version LIMIT 1) IS NOT NULL
	{if workers} OR ` + isInBacklog + ` {end}`

// A window is a range of versions, not a LIMIT, so its cost does not depend on
// the plan: with a LIMIT, PostgreSQL may read and sort the whole stream each
// time. It starts at a stored event, and so jumps over what is gone already.
//
// PostgreSQL expects few rows to pass "version + 0 = version". Expecting a ninth of the
// stream, it would compile each window's statement, which takes longer than running it.
var windowSQL = catalog.Add("compact: search a window", `
	WITH windows AS MATERIALIZED (
		SELECT asset_id, n, (
			SELECT e.version FROM {events} AS e WHERE e.asset_id = spans.asset_id AND e.version <= spans.high
			ORDER BY e.version DESC LIMIT 1) AS top
		FROM :spans(asset_id TEXT, n BIGINT, high BIGINT) AS spans
	)
	SELECT windows.n, c.version, c.id, c.asset_type,
		CASE WHEN `+isCheckpoint+` THEN 1 ELSE 0 END AS is_checkpoint,
		{if protection} CASE WHEN `+isProtected+` THEN 1 ELSE 0 END {else} 0 {end} AS is_protected
	FROM windows CROSS JOIN {events} AS c
	WHERE c.asset_id = windows.asset_id AND c.version <= windows.top AND c.version > windows.top - CAST(:versions AS BIGINT)
		AND c.version + 0 = c.version`)

// readWindow returns the newest events of each span, from the newest to the oldest.
func (c *compaction) readWindow(ctx context.Context, chunk []span) ([]outline, error) {
	args := sqltext.Args{"spans": spanList(chunk), "types": c.types, "versions": windowVersions, "workers": c.store.migrations.Seen(workersMigration)}
	// The steps ask this for themselves, so the search needs it only for the report.
	args["protection"] = c.opts.DryRun || c.hasConsumers
	window, err := selectAll(ctx, c.store, windowSQL, args, func(r *row.Reader) outline {
		assetID := chunk[r.Index(len(chunk))].assetID
		return outline{Position: Position{assetID, r.Int()}, id: r.Int(), assetType: r.Text(), isCheckpoint: r.Int() == 1, isProtected: r.Int() == 1}
	})
	slices.SortFunc(window, func(a, b outline) int { return cmp.Compare(b.id, a.id) })
	return window, err
}
