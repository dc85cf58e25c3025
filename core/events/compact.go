package events

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/driver"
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
// The survivors keep their IDs and versions.
//
// It works in short steps, so appends go on meanwhile. If it fails, it has
// removed only what it was allowed to, the report says how much, and a rerun finishes.
func (s *Store) Compact(ctx context.Context, opts CompactOptions) (CompactReport, error) {
	if err := s.admit(opts.problems()...); err != nil {
		return CompactReport{}, err
	}
	types, err := s.bindCheckpointTypes(opts.CheckpointTypes)
	if err != nil || len(opts.CheckpointTypes) == 0 {
		return CompactReport{}, err
	}
	c := &compaction{store: s, opts: opts, kept: map[string][]int64{}}
	for _, p := range opts.Keep {
		c.kept[p.AssetID] = append(c.kept[p.AssetID], p.Version)
	}
	if err := c.run(ctx, types); err != nil {
		return c.report, err
	}

	// Even if nothing was removed: an earlier run may have stopped short of this.
	if reclaim := s.engine.Dialect().Reclaim; reclaim != nil && !opts.DryRun && !opts.SkipReclaim && !s.engine.InTx() {
		if err := reclaim(ctx, s.engine, []string{s.prefix.Name("events")}); err != nil {
			return c.report, fmt.Errorf("events: the compaction is done, but reclaiming its space failed: %w", err)
		}
	}
	return c.report, nil
}

type compaction struct {
	store  *Store
	opts   CompactOptions
	kept   map[string][]int64
	report CompactReport
}

func (c *compaction) run(ctx context.Context, types checkpointTypes) error {
	s := c.store
	h, err := s.readHead(ctx)
	if err != nil {
		return err
	}
	var consumers []Consumer
	if !c.opts.IgnoreConsumers {
		if consumers, err = s.Consumers(ctx); err != nil {
			return err
		}
	}
	passed := h.lastID // by every consumer
	for _, consumer := range consumers {
		passed = min(passed, consumer.AfterID)
	}

	var newestHeld int64
	for streams, err := range s.streams(ctx, c.opts.AssetID, types, passed, h.lastID) {
		if err != nil {
			return err
		}
		var removable, held []span
		for _, st := range streams {
			if st.checkpoint > 0 {
				c.report.Assets++
				removable = c.appendUnkept(removable, span{st.assetID, st.oldest, min(st.checkpoint-1, st.newest)})
				held = c.appendUnkept(held, span{st.assetID, max(st.oldest, st.newest+1), st.checkpoint - 1})
			}
		}
		if err := c.remove(ctx, removable); err != nil {
			return err
		}
		newest, err := c.newestUntagged(ctx, held)
		if err != nil {
			return err
		}
		newestHeld = max(newestHeld, newest)
	}
	for _, consumer := range consumers {
		if consumer.AfterID < newestHeld {
			c.report.HeldBy = append(c.report.HeldBy, consumer.Name)
		}
	}
	return nil
}

// appendUnkept appends what is left of sp once the kept versions are cut out.
func (c *compaction) appendUnkept(spans []span, sp span) []span {
	kept := c.kept[sp.assetID]
	slices.Sort(kept)
	for _, version := range kept {
		if sp.low <= version && version <= sp.high {
			if sp.low < version {
				spans = append(spans, span{sp.assetID, sp.low, version - 1})
			}
			sp.low = version + 1
		}
	}
	if sp.low <= sp.high {
		spans = append(spans, sp)
	}
	return spans
}

const untagged = `NOT EXISTS (SELECT 1 FROM {event_tags} AS t WHERE t.asset_id = e.asset_id AND t.version = e.version)`

// removableSQL selects the IDs of up to a number of events in a list of spans.
// Every step runs it under the log's lock, so a tag or consumer that has
// appeared since the spans were read still protects its events.
func (c *compaction) removableSQL() string {
	sql := `SELECT e.id FROM (` + c.store.selectSpans() + `) AS spans CROSS JOIN {events} AS e WHERE ` + inSpan + ` AND ` + untagged
	if !c.opts.IgnoreConsumers {
		sql += ` AND e.id + 0 <= coalesce((SELECT min(after_id) FROM {event_consumers}), 9223372036854775807)`
	}
	return sql + ` LIMIT CAST(? AS BIGINT)`
}

func (c *compaction) remove(ctx context.Context, spans []span) error {
	s := c.store
	step := int64(s.engine.Dialect().StepRows)
	for lot := range s.lots(spans, step, span.width) {
		list := s.bindSpans(lot)
		for more := true; more; {
			var removed int64
			var err error
			if c.opts.DryRun {
				removed, err = queryOne(ctx, s, (*row.Reader).Int,
					`SELECT count(*) AS removable FROM (`+c.removableSQL()+`) AS removable`, append(list, int64(math.MaxInt64))...)
			} else {
				removed, err = c.step(ctx, append(list, step))
			}
			if err != nil {
				return err
			}
			c.report.Removed += removed
			if c.opts.Progress != nil {
				c.opts.Progress(c.report)
			}
			// Only a span too wide to share a lot can outlast a step.
			more = !c.opts.DryRun && removed == step && lot[0].width() > step
		}
	}
	return nil
}

func (c *compaction) step(ctx context.Context, args []any) (int64, error) {
	s := c.store
	w := s.newLogWrite()
	removed := new(int64)
	w.Add(countRemoved(removed), s.removal(c.removableSQL(), args...)...)
	if err := s.run(ctx, w); err != nil {
		return 0, err
	}
	return *removed, nil
}

// removal deletes the events whose IDs a query selects, and adds their number to the head, which moves the epoch.
func (s *Store) removal(selectIDs string, args ...any) []driver.Statement {
	return []driver.Statement{
		s.statement(`SELECT removed FROM {event_log}`),
		s.statement(`UPDATE {event_log} SET removed = removed + (SELECT count(*) FROM (`+selectIDs+`) AS doomed) RETURNING removed`, args...),
		s.statement(`DELETE FROM {events} WHERE id IN (`+selectIDs+`)`, args...),
	}
}

// countRemoved decodes a removal.
func countRemoved(count *int64) func([]driver.Rows) error {
	return func(results []driver.Rows) error {
		before, after := row.Only(results[0].Values), row.Only(results[1].Values)
		*count = after.Int() - before.Int()
		return errors.Join(before.Err(), after.Err())
	}
}

// newestUntagged returns the highest ID in spans that no tag protects, or 0.
func (c *compaction) newestUntagged(ctx context.Context, spans []span) (int64, error) {
	s := c.store
	var newest int64
	for lot := range s.lots(spans, maxPageRows, func(span) int64 { return 1 }) {
		id, err := queryOne(ctx, s, (*row.Reader).Int, `
			SELECT coalesce(max((SELECT e.id FROM {events} AS e WHERE `+inSpan+` AND `+untagged+` ORDER BY e.version DESC LIMIT 1)), 0) AS newest
			FROM (`+s.selectSpans()+`) AS spans`, s.bindSpans(lot)...)
		if err != nil {
			return 0, err
		}
		newest = max(newest, id)
	}
	return newest, nil
}
