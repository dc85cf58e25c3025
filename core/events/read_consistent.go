package events

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
)

// Each page is a snapshot of its own, yet a call that returns a slice must give one
// state of what it selects. So it reads again if events were removed meanwhile. It
// asks only about its own events, or it would never end beside a steady compaction of others.

var errRemovedMeanwhile = errors.New("events were removed during a long read")

// list returns one state of a selection.
func (s *Store) list(ctx context.Context, sel selection) ([]Event, error) {
	switch {
	case !sel.newestFirst:
		return s.listOldestFirst(ctx, sel)
	case sel.limit > 0:
		return s.listNewest(ctx, sel)
	}
	sel.newestFirst = false
	events, err := s.listOldestFirst(ctx, sel)
	slices.Reverse(events)
	return events, err
}

// listNewest returns the newest events of a selection, up to its limit.
func (s *Store) listNewest(ctx context.Context, sel selection) ([]Event, error) {
	epoch := s.seenEpoch.Load()
	p := s.newPager(sel)
	events, err := p.next(ctx)
	// One statement is one snapshot, and is nearly always enough.
	if err != nil || p.done && sel.isZero() {
		return events, err
	}
	events, err = p.all(ctx, events)
	if err != nil {
		return nil, err
	}
	h, err := s.readHead(ctx)
	if err != nil {
		return nil, err
	}
	if h.epoch == epoch {
		return events, nil
	}

	// Going backwards, a read cannot tell whether it has missed what was removed ahead
	// of it. So it goes forwards again from where it ended.
	forwards := sel
	forwards.newestFirst, forwards.limit = false, 0
	if len(events) == sel.limit {
		forwards.afterID = events[len(events)-1].ID - 1
	}
	events, err = s.listOldestFirst(ctx, forwards)
	if err != nil {
		return nil, err
	}
	if len(events) < sel.limit && forwards.afterID != sel.afterID {
		// Some of them are gone, and older ones take their place.
		return s.listNewest(ctx, sel)
	}
	slices.Reverse(events)
	return events[:min(len(events), sel.limit)], nil
}

// listOldestFirst returns the state that its last statement saw. No event can
// appear behind the pager, so the earlier pages belong to that state if their events still exist.
func (s *Store) listOldestFirst(ctx context.Context, sel selection) ([]Event, error) {
	retry := s.engine.NewRetry()
	for {
		epoch := s.seenEpoch.Load()
		var earlier, last []Event
		for p := s.newPager(sel); !p.done; {
			earlier = append(earlier, last...)
			var err error
			last, err = p.next(ctx)
			if err != nil {
				return nil, err
			}
		}
		if len(earlier) == 0 {
			return last, nil
		}

		intact, err := s.stillExist(ctx, earlier, epoch)
		if err != nil {
			return nil, err
		}
		if intact {
			return append(earlier, last...), nil
		}
		if err := retry.Pause(ctx, errRemovedMeanwhile); err != nil {
			return nil, fmt.Errorf("events: %w", err)
		}
	}
}

// maxCountedIDs bounds one list of countExistingSQL.
const maxCountedIDs = 10_000

var countExistingSQL = catalog.Add("count the events that exist", `
	SELECT count(*) AS existing FROM :wanted(id BIGINT) AS wanted CROSS JOIN {events} AS e WHERE e.id = wanted.id`)

// stillExist reports whether none of the events has been removed. The log had reached epoch before they were read.
func (s *Store) stillExist(ctx context.Context, events []Event, epoch int64) (bool, error) {
	h, err := s.readHead(ctx)
	if err != nil || h.epoch == epoch {
		return err == nil, err
	}
	ids := make([]int64, len(events))
	for i := range events {
		ids[i] = events[i].ID
	}
	return s.allExist(ctx, ids)
}

func (s *Store) allExist(ctx context.Context, ids []int64) (bool, error) {
	for chunk := range slices.Chunk(ids, maxCountedIDs) {
		existing, err := selectOne(ctx, s, countExistingSQL, sqltext.Args{"wanted": sqltext.ListOf("id", chunk)}, (*row.Reader).Int)
		if err != nil || existing != int64(len(chunk)) {
			return false, err
		}
	}
	return true, nil
}
