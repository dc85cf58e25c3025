package postgres_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/dialect/postgres"
	"github.com/daybook/daybook/driver"
)

// Rows read, unlike time, show a plan that scans the log or a stream at each step, on any machine.
func TestCompactionReadsEachEventAFewTimes(t *testing.T) {
	const size, readsPerEvent int64 = 30_000, 15
	for _, analyzed := range []bool{false, true} {
		for _, streams := range []int64{10, 5000} {
			t.Run(fmt.Sprintf("%d streams, analyzed %t", streams, analyzed), func(t *testing.T) {
				ctx, db := t.Context(), openDB(t, newSchema(t)+"&pool_max_conns=1", core.Options{})
				store, err := events.Open(ctx, db, events.Options{})
				ok(t, err)
				fill := []string{
					"ALTER TABLE daybook_events SET (autovacuum_enabled = false)",
					fmt.Sprintf(`INSERT INTO daybook_events
						SELECT n + 1, n / %[1]d + 1, 0, 2, 'a' || n %% %[1]d, 't', CASE WHEN n >= %[2]d - %[1]d THEN 'snap' ELSE 'edit' END, 'user', 'u', NULL, '{}'
						FROM generate_series(0, %[2]d - 1) AS n`, streams, size),
					fmt.Sprint("UPDATE daybook_event_log SET last_id = ", size),
				}
				if analyzed {
					fill = append(fill, "ANALYZE daybook_events")
				}
				_, err = db.Transact(ctx, batch(fill...))
				ok(t, err)

				report, err := store.Compact(ctx, events.CompactOptions{CheckpointTypes: []string{"snap"}, AllAssets: true, SkipReclaim: true})
				ok(t, err)
				want(t, "removed", report.Removed, size-streams)
				value(t, db, "SELECT pg_stat_force_next_flush()")
				read, _ := value(t, db, `SELECT seq_tup_read + (SELECT CAST(sum(idx_tup_read) AS bigint) FROM pg_stat_user_indexes AS i WHERE i.relid = t.relid)
					FROM pg_stat_user_tables AS t WHERE relid = CAST('daybook_events' AS regclass)`).(int64)
				if read < size || read > readsPerEvent*size {
					t.Errorf("compacting %d events read %d rows", size, read)
				}
			})
		}
	}
}

// Compiling a plan takes longer than any statement of a compaction, and the longer the dearer the plan seems.
func TestCompactionOfLongStreamsHasNoPlanCompiled(t *testing.T) {
	ctx, conn := t.Context(), open(t, newSchema(t)+"&jit=on")
	explained := 0
	explainFirst := func(ctx context.Context, s driver.Statement) (driver.Rows, error) {
		if s.ReadOnly {
			plan, _ := value(t, conn, "EXPLAIN (FORMAT JSON) "+s.SQL, s.Args...).(string)
			explained++
			if strings.Contains(plan, `"JIT"`) {
				t.Errorf("PostgreSQL would compile this:\n%s", s.SQL)
			}
		}
		return conn.Execute(ctx, s)
	}
	db := core.New(driver.NewConn(explainFirst, conn.Transact), postgres.Dialect(), core.Options{})
	defer db.Close()
	store, err := events.Open(ctx, db, events.Options{})
	ok(t, err)
	_, err = db.Transact(ctx, batch(
		`INSERT INTO daybook_events
			SELECT n, n, 0, 2, 'a', 't', CASE WHEN n = 50000 THEN 'snap' ELSE 'edit' END, 'user', 'u', NULL, '{}'
			FROM generate_series(1, 50000) AS n`,
		"UPDATE daybook_event_log SET last_id = 50000", "ANALYZE daybook_events"))
	ok(t, err)

	explained = 0
	report, err := store.Compact(ctx, events.CompactOptions{CheckpointTypes: []string{"snap"}, AllAssets: true, DryRun: true})
	ok(t, err)
	want(t, "removable", report.Removed, int64(49_999))
	want(t, "some statement was explained", explained > 0, true)
}
