package events

import (
	"fmt"
	"slices"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/driver"
)

// appendMerger plans all of a store's appends in a group together. They are
// concurrent, so any order among them is as good as another.
type appendMerger Store

// Merge implements engine.Merger.
func (m *appendMerger) Merge(w *engine.Write, items []engine.Item) {
	s := (*Store)(m)
	var plain, conditional []*call
	for _, item := range items {
		c, _ := item.(*call)
		if c.conditional {
			conditional = append(conditional, c)
		} else {
			plain = append(plain, c)
		}
	}
	if len(plain) > 0 {
		w.StartsWithLock()
		decode := func(results []driver.Rows) error { return s.acceptAll(plain, results) }
		w.Add(decode, s.storeStatements(draftsOf(plain))...)
	}
	if len(conditional) > 0 {
		s.planConditional(w, conditional)
	}
}

// round is calls that one statement can judge, because none of them can change
// the verdict on a later one. Calls that collide go in successive rounds of the
// same transaction, so the second is judged after the first has been stored.
type round struct {
	calls  []*call
	bytes  int
	assets map[string]bool
	keys   map[assetKey]bool
}

// assetKey is an idempotency key, which is scoped to its asset.
type assetKey struct{ assetID, key string }

// affects reports whether storing the round could change the verdict on d.
func (r *round) affects(d *draft) bool {
	return d.hasExpectation() && r.assets[d.event.AssetID] ||
		d.hasKey() && r.keys[assetKey{d.event.AssetID, d.key}]
}

func (r *round) add(c *call) {
	r.calls = append(r.calls, c)
	r.bytes += c.listBytes
	for _, d := range c.drafts {
		r.assets[d.event.AssetID] = true
		r.keys[assetKey{d.event.AssetID, d.key}] = true
	}
}

// reset empties the round, and keeps the room of its maps.
func (r *round) reset() {
	r.calls, r.bytes = nil, 0
	clear(r.assets)
	clear(r.keys)
}

// splitIntoRounds puts each call in the first round that has room for it, and does not affect it.
func splitIntoRounds(calls []*call, maxBytes int) [][]*call {
	var rounds [][]*call
	r := round{assets: make(map[string]bool, len(calls)), keys: make(map[assetKey]bool, len(calls))}
	for len(calls) > 1 {
		r.reset()
		var later []*call
		for _, c := range calls {
			fits := len(r.calls) == 0 || r.bytes+c.listBytes <= maxBytes
			if fits && !slices.ContainsFunc(c.drafts, r.affects) {
				r.add(c)
			} else {
				later = append(later, c)
			}
		}
		rounds = append(rounds, r.calls)
		calls = later
	}
	if len(calls) == 1 {
		rounds = append(rounds, calls)
	}
	return rounds
}

// settleRound gives each call of a round its refusals, or else its positions.
// refusals are numbered by their place in the round's list.
func (s *Store) settleRound(calls []*call, refusals []refusal, positions []position) error {
	slices.SortFunc(refusals, byInput)
	accepted := make([]*call, 0, len(calls))
	start := 0
	for _, c := range calls {
		end := start + len(c.drafts)
		for len(refusals) > 0 && start <= refusals[0].input && refusals[0].input < end {
			refusals[0].input -= start
			c.refusals = append(c.refusals, refusals[0])
			refusals = refusals[1:]
		}
		start = end

		if len(c.refusals) == 0 {
			accepted = append(accepted, c)
		} else {
			s.announceOwnReplay(c, c.refusals)
		}
	}
	if len(refusals) > 0 {
		return fmt.Errorf("input %d of %d was refused", refusals[0].input, start)
	}
	return s.accept(accepted, positions)
}

func draftsOf(calls []*call) []*draft {
	drafts := make([]*draft, 0, countDrafts(calls))
	for _, c := range calls {
		drafts = append(drafts, c.drafts...)
	}
	return drafts
}

func countDrafts(calls []*call) (count int) {
	for _, c := range calls {
		count += len(c.drafts)
	}
	return count
}
