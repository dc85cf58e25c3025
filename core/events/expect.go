package events

import (
	"context"
	"fmt"
	"strconv"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/engine"
)

// StageExpect returns a part of a [core.DB.Commit] that writes nothing, and
// refuses the commit with a [*VersionConflictError] unless the asset is at that
// version. It is for a stream that a decision has read, but does not append to.
//
// Like any part, it sees what the commit's earlier parts have written.
func (s *Store) StageExpect(assetID string, version int64) *core.Staged[struct{}] {
	inputErr := invalid(check.Name("asset ID", assetID), check.NotNegative("expected version", version))
	return s.stageCondition(inputErr, func(w *engine.Write) {
		expectation := &draft{event: Event{AssetID: assetID}, expected: version}
		s.guardVersions(w, &call{drafts: []*draft{expectation}})
	})
}

var firstMatchSQL = catalog.Add("guard against a matching event", `
		SELECT CAST(e.id AS TEXT) FROM {events} AS e
		WHERE e.id > CAST(:afterID AS BIGINT) AND `+matchesFilter+`
		ORDER BY e.id LIMIT 1`)

// StageExpectNone returns a part of a [core.DB.Commit] that writes nothing, and
// refuses the commit with [ErrConflict] if an event after afterID matches f.
// Events that the commit's earlier parts append count, so put it before them.
// Events that have been compacted or erased do not.
//
// The log is locked while the events after afterID are searched. To keep that
// short, take afterID from [Store.LastID], and then read what matches up to there.
func (s *Store) StageExpectNone(f Filter, afterID int64) *core.Staged[struct{}] {
	unwanted, filterErr := newFilter("", "", &f)
	inputErr := invalid(filterErr, check.NotNegative("afterID", afterID))
	return s.stageCondition(inputErr, func(w *engine.Write) {
		args := unwanted.args()
		args["afterID"] = afterID
		w.Guard(s.bind(firstMatchSQL, args), func(_ context.Context, verdict string) error {
			id, err := strconv.ParseInt(verdict, 10, 64)
			if err != nil {
				return fmt.Errorf("events: the commit was refused, for an unreadable reason %q", verdict)
			}
			return fmt.Errorf("%w: no event after %d was to match the filter, but event %d does", ErrConflict, afterID, id)
		})
	})
}

// stageCondition returns a part that runs a guard under the log's lock, so that
// no append can come between its verdict and the commit.
func (s *Store) stageCondition(inputErr error, addGuard func(*engine.Write)) *core.Staged[struct{}] {
	return (*core.Staged[struct{}])(engine.Stage(s.engine, func(*engine.Engine, *struct{}) (engine.Part, error) {
		if err := s.checkOpen(); err != nil {
			return engine.Part{}, err
		}
		return engine.Part{
			Repeatable: true,
			Hold:       func() (func(), error) { return s.writing.Done, s.beginWrite() },
			Plan: func(w *engine.Write) {
				w.LockLog(s.logTable)
				addGuard(w)
			},
		}, inputErr
	}))
}
