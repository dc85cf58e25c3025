package events

import (
	"cmp"
	"context"
	"fmt"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
)

// ListOptions selects events. The zero value selects all, oldest first.
type ListOptions struct {
	AssetID           string  // "": every asset
	AfterID, BeforeID int64   // both exclusive; 0: no bound
	TypePrefix        string  // literal and case-sensitive
	Limit             int     // 0: no limit
	NewestFirst       bool    // applies before Limit, so the last ID read is the next page's BeforeID
	Filter            *Filter // nil: no further condition
}

func (o ListOptions) selection() (selection, error) {
	f, err := newFilter(o.AssetID, o.TypePrefix, o.Filter)
	err = cmp.Or(err,
		check.NotNegative("AfterID", o.AfterID),
		check.NotNegative("BeforeID", o.BeforeID),
		check.NotNegative("limit", int64(o.Limit)))
	return selection{filter: f, idRange: idRange{o.AfterID, o.BeforeID}, limit: o.Limit, newestFirst: o.NewestFirst}, err
}

// admit returns ErrClosed, or else the first of errs that is not nil as invalid input.
func (s *Store) admit(errs ...error) error {
	if err := s.checkOpen(); err != nil {
		return err
	}
	return invalid(errs...)
}

var getSQL = catalog.Add("get", `
	SELECT `+pageColumns+`
	FROM {events} AS e WHERE e.asset_id = :assetID AND e.version = CAST(:version AS BIGINT)`)

// Get returns one version of one asset, or [ErrNotFound] if it was never written or is gone.
func (s *Store) Get(ctx context.Context, assetID string, version int64) (_ Event, err error) {
	ctx, observed := s.observe(ctx, "events.Get")
	defer observed.End(&err)

	if err := s.admit(check.Name("asset ID", assetID), check.NotNegative("version", version)); err != nil {
		return Event{}, err
	}
	found, err := selectAll(ctx, s, getSQL, sqltext.Args{"assetID": assetID, "version": version, "share": shareOfPage(1)}, readEvent)
	if err != nil {
		return Event{}, err
	}
	if len(found) == 0 {
		return Event{}, fmt.Errorf("%w: asset %q has no version %d", ErrNotFound, assetID, version)
	}
	return found[0], nil
}

var versionSQL = catalog.Add("version", `
	SELECT `+newestVersion(":assetID")+` AS version`)

// Version returns an asset's newest version, or 0 if it has no events.
func (s *Store) Version(ctx context.Context, assetID string) (_ int64, err error) {
	ctx, observed := s.observe(ctx, "events.Version")
	defer observed.End(&err)

	if err := s.admit(check.Name("asset ID", assetID)); err != nil {
		return 0, err
	}
	return selectOne(ctx, s, versionSQL, sqltext.Args{"assetID": assetID}, (*row.Reader).Int)
}

// List returns an asset's events after a version, in order. An unknown asset has none.
func (s *Store) List(ctx context.Context, assetID string, afterVersion int64) (_ []Event, err error) {
	ctx, observed := s.observe(ctx, "events.List")
	defer observed.End(&err)

	if err := s.admit(check.Name("asset ID", assetID), check.NotNegative("version", afterVersion)); err != nil {
		return nil, err
	}
	return s.list(ctx, selection{filter: filter{assetID: assetID}, afterVersion: afterVersion})
}

// ListAll returns the selected events in ID order. For more than fits in memory, use [Store.Scan].
func (s *Store) ListAll(ctx context.Context, opts ListOptions) (_ []Event, err error) {
	ctx, observed := s.observe(ctx, "events.ListAll")
	defer observed.End(&err)

	sel, err := opts.selection()
	if err := s.admit(err); err != nil {
		return nil, err
	}
	return s.list(ctx, sel)
}

// head is the log's newest ID, and the number of events ever removed from it.
// That number only grows, so while it stays the same, so do all earlier events.
type head struct{ lastID, epoch int64 }

var readHeadSQL = catalog.Add("read the head", `SELECT last_id, removed FROM {event_log}`)

func (s *Store) readHead(ctx context.Context) (head, error) {
	h, err := selectOne(ctx, s, readHeadSQL, nil, func(r *row.Reader) head { return head{r.Int(), r.Int()} })
	// A transaction's own removals may yet be rolled back.
	if err == nil && !s.engine.InTx() {
		s.seenEpoch.Store(h.epoch)
	}
	return h, err
}

// LastID returns the ID of the newest event, or 0 if there is none. To follow only what comes next, start there.
func (s *Store) LastID(ctx context.Context) (_ int64, err error) {
	ctx, observed := s.observe(ctx, "events.LastID")
	defer observed.End(&err)

	h, err := s.readHead(ctx)
	return h.lastID, err
}

func selectAll[T any](ctx context.Context, s *Store, query *sqltext.Template, args sqltext.Args, decode func(*row.Reader) T) ([]T, error) {
	rows, err := s.selectRows(ctx, query, args)
	if err != nil {
		return nil, err
	}
	return decodeAll(rows, decode)
}

// selectOne is for a query that always gives one row.
func selectOne[T any](ctx context.Context, s *Store, query *sqltext.Template, args sqltext.Args, decode func(*row.Reader) T) (T, error) {
	return onlyRow(selectAll(ctx, s, query, args, decode))
}

func onlyRow[T any](all []T, err error) (T, error) {
	var none T
	if err != nil {
		return none, err
	}
	if len(all) != 1 {
		return none, fmt.Errorf("events: %w: got %d rows, want 1", row.ErrUndecodable, len(all))
	}
	return all[0], nil
}

func decodeAll[T any](rows [][]any, decode func(*row.Reader) T) ([]T, error) {
	decoded, err := row.All(rows, decode)
	if err != nil {
		return nil, fmt.Errorf("events: %w", err)
	}
	return decoded, nil
}
