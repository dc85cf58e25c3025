package events

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/check"
)

// GetByKey returns the event that was appended to an asset under an idempotency
// key, or [ErrNotFound]. A key outlives its event: if that has been compacted,
// the result has no AssetType, Type or Data.
//
// Like a replay, it answers only with what a failover cannot lose; see [core.WithConfirmedReads].
func (s *Store) GetByKey(ctx context.Context, assetID, key string) (_ Event, err error) {
	ctx, observed := s.observe(ctx, "events.GetByKey")
	defer observed.End(&err)

	if err := invalid(check.Name("asset ID", assetID), check.Name("idempotency key", key)); err != nil {
		return Event{}, err
	}
	// A stored key is what the rule would refuse an input for.
	probe := &draft{event: Event{AssetID: assetID}, expected: noVersion, key: key}
	refusals, err := selectAll(core.WithConfirmedReads(ctx), s, refusalsSQL, conditionList([]*draft{probe}), readRefusal)
	if err != nil || len(refusals) == 0 {
		return Event{}, cmp.Or(err, fmt.Errorf("%w: key %q of asset %q", ErrNotFound, key, assetID))
	}
	remembered := *refusals[0].original
	remembered.AssetID = assetID

	stored, err := s.Get(ctx, assetID, remembered.Version)
	if errors.Is(err, ErrNotFound) {
		return remembered, nil
	}
	return stored, err
}
