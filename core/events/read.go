package events

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/Masterminds/squirrel"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/row"
)

// ListOptions selects events. The zero value selects all, oldest first.
type ListOptions struct {
	AssetID           string // "": every asset
	AfterID, BeforeID int64  // both exclusive; 0: no bound
	TypePrefix        string // literal and case-sensitive
	Limit             int    // 0: no limit
	NewestFirst       bool   // applies before Limit, so the last ID read is the next page's BeforeID
}

func (o ListOptions) problems() []error {
	return []error{
		check.OptionalName("asset ID", o.AssetID),
		check.OptionalName("type prefix", o.TypePrefix),
		check.NotNegative("AfterID", o.AfterID),
		check.NotNegative("BeforeID", o.BeforeID),
		check.NotNegative("limit", int64(o.Limit)),
	}
}

// admit returns ErrClosed, or else the first of errs that is not nil as invalid input.
func (s *Store) admit(errs ...error) error {
	if err := s.checkOpen(); err != nil {
		return err
	}
	return invalid(errs...)
}

// Get returns one version of one asset, or [ErrNotFound] if it was never written or is gone.
func (s *Store) Get(ctx context.Context, assetID string, version int64) (Event, error) {
	if err := s.admit(check.Name("asset ID", assetID), check.NotNegative("version", version)); err != nil {
		return Event{}, err
	}
	found, err := queryAll(ctx, s, readEvent,
		`SELECT `+eventColumns+` FROM {events} AS e WHERE e.asset_id = ? AND e.version = CAST(? AS BIGINT)`,
		shareOfPage(1), shareOfPage(1), assetID, version)
	if err != nil {
		return Event{}, err
	}
	if len(found) == 0 {
		return Event{}, fmt.Errorf("%w: asset %q has no version %d", ErrNotFound, assetID, version)
	}
	return found[0], nil
}

// Version returns an asset's newest version, or 0 if it has no events.
func (s *Store) Version(ctx context.Context, assetID string) (int64, error) {
	if err := s.admit(check.Name("asset ID", assetID)); err != nil {
		return 0, err
	}
	return queryOne(ctx, s, (*row.Reader).Int,
		`SELECT coalesce((SELECT version FROM {events} WHERE asset_id = ? ORDER BY version DESC LIMIT 1), 0) AS version`, assetID)
}

// List returns an asset's events after a version, in order. An unknown asset has none.
func (s *Store) List(ctx context.Context, assetID string, afterVersion int64) ([]Event, error) {
	if err := s.admit(check.Name("asset ID", assetID), check.NotNegative("version", afterVersion)); err != nil {
		return nil, err
	}
	return s.listPages(ctx, ListOptions{AssetID: assetID}, afterVersion)
}

// ListAll returns the selected events in ID order. For more than fits in memory, use [Store.Scan].
func (s *Store) ListAll(ctx context.Context, opts ListOptions) ([]Event, error) {
	if err := s.admit(opts.problems()...); err != nil {
		return nil, err
	}
	return s.listPages(ctx, opts, 0)
}

// pagerAfter reads what opts selects beyond a version of its asset.
func (s *Store) pagerAfter(opts ListOptions, version int64) *pager {
	if version == 0 {
		return s.newPager(opts, nil)
	}
	return s.newPager(opts, squirrel.Expr("e.version > CAST(? AS BIGINT)", version))
}

func (s *Store) listPages(ctx context.Context, opts ListOptions, afterVersion int64) ([]Event, error) {
	// One page is one snapshot, and needs no look at the head.
	epoch, p := s.seenEpoch.Load(), s.pagerAfter(opts, afterVersion)
	first, err := p.next(ctx)
	if err != nil || p.done {
		return first, err
	}
	return s.consistently(ctx, func(h head) ([]Event, error) {
		// The epoch only grows, so the first page stands if it still has a value that it had before that.
		if first == nil || h.epoch != epoch {
			return s.pagerAfter(opts, afterVersion).all(ctx, []Event{})
		}
		events := first
		first = nil
		return p.all(ctx, events)
	})
}

// consistently repeats read until no event was removed while it ran.
func (s *Store) consistently(ctx context.Context, read func(before head) ([]Event, error)) ([]Event, error) {
	for retry := s.engine.NewRetry(); ; {
		before, err := s.readHead(ctx)
		if err != nil {
			return nil, err
		}
		events, err := read(before)
		if err != nil {
			return nil, err
		}
		after, err := s.readHead(ctx)
		if err != nil {
			return nil, err
		}
		if after.epoch == before.epoch {
			return events, nil
		}
		if err := retry.Pause(ctx, errRemovedMeanwhile); err != nil {
			return nil, fmt.Errorf("events: %w", err)
		}
	}
}

var errRemovedMeanwhile = errors.New("events were removed during a long read")

type head struct{ lastID, epoch int64 }

func (s *Store) readHead(ctx context.Context) (head, error) {
	h, err := queryOne(ctx, s, func(r *row.Reader) head { return head{r.Int(), r.Int()} }, `SELECT last_id, removed FROM {event_log}`)
	// A transaction's own removals may yet be rolled back.
	if err == nil && !s.engine.InTx() {
		s.seenEpoch.Store(h.epoch)
	}
	return h, err
}

// LastID returns the ID of the newest event, or 0 if there is none. To follow only what comes next, start there.
func (s *Store) LastID(ctx context.Context) (int64, error) {
	h, err := s.readHead(ctx)
	return h.lastID, err
}

// Scan is ListAll in pages, in bounded memory. It yields the events that still
// exist when it gets there, and the loop's body may use the store. An error ends it.
func (s *Store) Scan(ctx context.Context, opts ListOptions) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		err := s.admit(opts.problems()...)
		for p := s.newPager(opts, nil); err == nil && !p.done; {
			var page [][]any
			page, err = p.nextRows(ctx)
			// Decoding as it goes spares a slice of events for each page.
			for i := 0; err == nil && i < len(page); i++ {
				r := row.Read(page[i])
				e := readEvent(&r)
				if err = cmp.Or(s.checkOpen(), ctx.Err(), r.Err()); err == nil && !yield(e, nil) {
					return
				}
			}
		}
		if err != nil {
			yield(Event{}, err)
		}
	}
}
