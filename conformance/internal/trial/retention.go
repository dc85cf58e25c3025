package trial

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

// The events that each round adds and then compacts, and how many go in a step.
const (
	retentionEvents = 60
	retentionStep   = 4
)

// Retention runs compactions of many steps. Meanwhile consumers come, go back and
// go, and plain appends share their queue with commits that carry callers' SQL.
// Such calls are not single steps, so in place of the model it checks that:
//
//   - a consumer sees every event that was stored once its cursor was in place;
//   - every acknowledged append is in the log, and a caller's SQL ran once for each commit;
//   - the compactions' reports add up to the events that are gone, and the log verifies.
func (t *Tally) Retention(ctx context.Context, b Backend, seed uint64, rounds int) error {
	r := &retention{dialect: b.Dialect}
	if err := r.run(ctx, b, rand.New(rand.NewPCG(seed, 0)), rounds); err != nil {
		return fmt.Errorf("seed %d: %w", seed, err)
	}
	t.Appends += int64(len(r.appended))
	return nil
}

type retention struct {
	dialect driver.Dialect
	dbs     []*realStores
	removed int64

	mu       sync.Mutex
	appended []int64 // the IDs of the events that no checkpoint stands for
	commits  int64
}

func (r *retention) run(ctx context.Context, b Backend, random *rand.Rand, rounds int) error {
	b.Dialect.StepRows, b.Dialect.Reclaim = retentionStep, nil
	prefix := b.NewPrefix()
	for _, conn := range b.Conns {
		s, err := open(ctx, conn, b.Dialect, prefix, new(clock))
		if err != nil {
			return err
		}
		defer s.db.Close()
		r.dbs = append(r.dbs, s)
	}
	if _, err := r.dbs[0].db.Execute(ctx, driver.Statement{SQL: "CREATE TABLE " + prefix + "commits (n INTEGER)"}); err != nil {
		return err
	}
	for n := 1; n <= rounds; n++ {
		if err := r.round(ctx, random); err != nil {
			return fmt.Errorf("round %d: %w", n, err)
		}
	}
	return errors.Join(r.dbs[0].verify(ctx), r.checkTotals(ctx))
}

func retentionInput(assetID, eventType string) events.Input {
	return events.Input{AssetType: "thing", AssetID: assetID, Type: eventType, Data: 1, Actor: events.System("trial")}
}

func (r *retention) round(ctx context.Context, random *rand.Rand) error {
	anyDB := func() *realStores { return r.dbs[random.IntN(len(r.dbs))] }
	var history []events.Input
	for range retentionEvents {
		history = append(history, retentionInput(fmt.Sprint(random.IntN(2)), "edit"))
	}
	stored, err := anyDB().AppendAll(ctx, append(history, retentionInput("0", "snap"), retentionInput("1", "snap")))
	if err != nil {
		return err
	}

	// The others start after the first step, when the compaction has made its plan, and go on until it ends.
	begun, ended := make(chan struct{}), make(chan struct{})
	begin := sync.OnceFunc(func() { close(begun) })
	var others errgroup.Group
	repeat := func(work func() error) {
		others.Go(func() error {
			<-begun
			for {
				if err := work(); err != nil {
					return err
				}
				select {
				case <-ended:
					return nil
				default:
				}
			}
		})
	}
	reader, flickering, writer := anyDB(), anyDB(), anyDB()
	afterID := stored[random.IntN(retentionEvents/2)].ID
	repeat(func() error { return readAsNewConsumer(ctx, reader, afterID) })
	repeat(func() error { return flicker(ctx, flickering, afterID) })
	repeat(func() error { return r.commitWithSQL(ctx, writer) })
	for range 2 {
		repeat(func() error { return r.appendPlainly(ctx, writer) })
	}

	report, err := anyDB().Compact(ctx, events.CompactOptions{
		CheckpointTypes: []string{"snap"}, AllAssets: true, Progress: func(events.CompactReport) { begin() },
	})
	r.removed += report.Removed
	begin()
	close(ended)
	return errors.Join(err, others.Wait())
}

// readAsNewConsumer creates a consumer, holds it to what was stored at that moment, and deletes it.
func readAsNewConsumer(ctx context.Context, s *realStores, afterID int64) error {
	const name = "reader"
	if err := s.ResetConsumer(ctx, name, afterID); err != nil {
		return err
	}
	promised, err := s.ListAll(ctx, events.ListOptions{AfterID: afterID})
	if err != nil {
		return err
	}
	seen := map[int64]bool{}
	_, err = s.CatchUp(ctx, name, func(_ context.Context, page []events.Event) ([]driver.Statement, error) {
		for _, e := range page {
			seen[e.ID] = true
		}
		return nil, nil
	}, events.ConsumeOptions{PageSize: 4 * retentionStep})
	if err != nil {
		return err
	}
	for _, e := range promised {
		if !seen[e.ID] {
			return fmt.Errorf("event %d was stored after a cursor was set to %d, but its consumer never saw it", e.ID, afterID)
		}
	}
	_, err = s.DeleteConsumer(ctx, name)
	return err
}

// flicker holds compaction back for a moment: by a reset, and then by a consumer with a new name.
func flicker(ctx context.Context, s *realStores, afterID int64) error {
	const name = "flickering"
	if err := s.ResetConsumer(ctx, name, afterID); err != nil {
		return err
	}
	if _, err := s.DeleteConsumer(ctx, name); err != nil {
		return err
	}
	ignore := func(context.Context, []events.Event) ([]driver.Statement, error) { return nil, nil }
	if _, err := s.CatchUp(ctx, name, ignore, events.ConsumeOptions{PageSize: 1024}); err != nil {
		return err
	}
	_, err := s.DeleteConsumer(ctx, name)
	return err
}

func (r *retention) appendPlainly(ctx context.Context, s *realStores) error {
	e, err := s.Append(ctx, retentionInput("plain", "edit"))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.appended = append(r.appended, e.ID)
	return err
}

func (r *retention) commitWithSQL(ctx context.Context, s *realStores) error {
	statements := []driver.Statement{{SQL: "INSERT INTO " + s.prefix + "commits (n) VALUES (1)"}}
	if r.dialect.Placeholders == driver.DollarPlaceholders {
		// On PostgreSQL this hides the log from the rest of its transaction, and swallows what is appended there.
		statements = append(statements, driver.Statement{
			SQL: fmt.Sprintf("CREATE TEMPORARY TABLE %[1]sevents (LIKE %[1]sevents) ON COMMIT DROP", s.prefix),
		})
	}
	staged := s.StageAppend(retentionInput("with SQL", "edit"))
	_, err := s.db.Commit(ctx, staged, core.StageSQL(statements...))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.appended = append(r.appended, staged.Result().ID)
	r.commits++
	return err
}

func (r *retention) checkTotals(ctx context.Context) error {
	s := r.dbs[0]
	stored, err := s.ListAll(ctx, events.ListOptions{})
	if err != nil {
		return err
	}
	gone := stored[len(stored)-1].ID - int64(len(stored))
	if gone != r.removed {
		return fmt.Errorf("%d events are gone, but the compactions reported %d", gone, r.removed)
	}

	var found []int64
	for _, e := range stored {
		if e.AssetID != "0" && e.AssetID != "1" {
			found = append(found, e.ID)
		}
	}
	slices.Sort(r.appended)
	if !slices.Equal(found, r.appended) {
		return fmt.Errorf("the appends were acknowledged as %v, but the log has %v", r.appended, found)
	}

	rows, err := s.db.Execute(ctx, driver.Statement{SQL: "SELECT n FROM " + s.prefix + "commits", ReadOnly: true})
	if err == nil && int64(len(rows.Values)) != r.commits {
		return fmt.Errorf("%d commits ran their SQL %d times", r.commits, len(rows.Values))
	}
	return err
}
