package events

import (
	"context"
	"fmt"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
)

// RepairOptions configures [Store.RepairCount].
type RepairOptions struct {
	DryRun bool // report, but change nothing
}

// RepairReport says what [Store.RepairCount] found. If the two are equal, there was nothing to mend.
type RepairReport struct {
	Counted int64 // the events that the log had counted as removed
	Missing int64 // the IDs that have no event
}

var (
	readTotalsSQL = catalog.Add("repair: read the totals", totalsSQL)

	setRemovedSQL = catalog.Add("repair: set the count", `
		UPDATE {event_log} SET removed = CAST(:missing AS BIGINT) WHERE removed = CAST(:counted AS BIGINT) RETURNING removed`)
)

// RepairCount sets the log's count of removed events to the number that are gone.
// A wrong count fails Verify and Export. Older versions of Daybook could leave
// one on PostgreSQL, if a consumer was created or reset during a compaction.
//
// The count is also what reveals events that were deleted behind Daybook's back,
// and this call accepts their loss. If the log's head is wrong in any other way,
// it changes nothing, and the error matches [core.ErrDamaged].
func (s *Store) RepairCount(ctx context.Context, opts RepairOptions) (_ RepairReport, err error) {
	ctx, observed := s.observe(ctx, "events.RepairCount")
	defer observed.End(&err)

	// The events are counted without the log's lock. Appends leave the number of
	// missing IDs alone, and whatever removes an event changes the count too.
	for {
		report, err := s.checkCount(ctx)
		if err != nil || opts.DryRun || report.Counted == report.Missing {
			return report, err
		}
		changed, err := s.changeRows(ctx, s.newLogWrite(), setRemovedSQL, sqltext.Args{"counted": report.Counted, "missing": report.Missing})
		if err != nil || changed > 0 {
			return report, err
		}
	}
}

func (s *Store) checkCount(ctx context.Context) (RepairReport, error) {
	rows, err := s.selectRows(ctx, readTotalsSQL, nil)
	if err != nil {
		return RepairReport{}, err
	}
	r := row.Only(rows)
	if r.Null() {
		return RepairReport{}, fmt.Errorf("events: %w: %s", core.ErrDamaged, headMissing)
	}
	t := readTotals(&r)
	if r.Err() != nil {
		return RepairReport{}, fmt.Errorf("events: %w", r.Err())
	}
	if t.newestID != t.lastID || t.versions != t.lastID {
		return RepairReport{}, fmt.Errorf("events: %w: its streams do not add up to its head, which no count can mend", core.ErrDamaged)
	}
	return RepairReport{Counted: t.removed, Missing: t.lastID - t.stored}, nil
}
