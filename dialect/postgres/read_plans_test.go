package postgres_test

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/dialect/postgres"
	"github.com/daybook/daybook/driver"
)

// A prepared statement keeps the plan that it got while the log was nearly empty, until the table is analyzed.
func TestAShortReadOfALongLogFetchesFewRows(t *testing.T) {
	const size = 3000
	ctx, db := t.Context(), openDB(t, newSchema(t)+"&pool_max_conns=1&plan_cache_mode=force_generic_plan", core.Options{})
	store, err := events.Open(ctx, db, events.Options{})
	ok(t, err)
	_, err = db.Transact(ctx, batch("ALTER TABLE daybook_events SET (autovacuum_enabled = false)"))
	ok(t, err)

	snapshot := input("a")
	snapshot.Type = "snapshot"
	read := func() {
		_, err := store.ListFromCheckpoints(ctx, events.CheckpointOptions{AssetID: "a", AssetType: snapshot.AssetType, CheckpointTypes: []string{snapshot.Type}})
		ok(t, err)
		_, err = store.ListAll(ctx, events.ListOptions{TypePrefix: input("a").Type, Limit: 5})
		ok(t, err)
	}
	fetched := func() int64 {
		value(t, db, "SELECT pg_stat_force_next_flush()")
		rows, _ := value(t, db, "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relid = CAST('daybook_events' AS regclass)").(int64)
		return rows
	}
	read()
	_, err = store.AppendAll(ctx, append(slices.Repeat([]events.Input{input("a")}, size), snapshot))
	ok(t, err)

	before := fetched()
	read()
	if rows := fetched() - before; rows == 0 || rows > size/10 {
		t.Errorf("the reads fetched %d rows, want a few", rows)
	}
}

// Planning the comparison of a follower's marks takes several times as long as running it.
func TestAFollowersReadsAreNotPlannedEachTime(t *testing.T) {
	const appends = 20
	db := openDB(t, newSchema(t)+"&pool_max_conns=1", core.Options{})
	store, err := events.Open(t.Context(), db, events.Options{})
	ok(t, err)
	_, err = db.Transact(t.Context(), batch("ALTER TABLE daybook_events SET (autovacuum_enabled = false)"))
	ok(t, err)
	next, stop := iter.Pull2(store.Follow(t.Context(), events.FollowOptions{TypePrefix: input("a").Type}))
	defer stop()
	for range appends {
		appendOne(t, store)
		_, err, _ := next()
		ok(t, err)
	}

	const usesMarks = `FROM pg_prepared_statements WHERE statement ~ 'unnest.* seen' AND statement !~ 'pg_prepared_statements'`
	want(t, "statements that compare several marks", value(t, db, "SELECT count(*) "+usesMarks), int64(2))
	want(t, "those that are planned each time", value(t, db, "SELECT count(*) "+usesMarks+" AND generic_plans = 0"), int64(0))
}

// PostgreSQL compiles a plan that it expects to be dear, at each run. For a poll of 250 logs, that takes seconds.
func TestAPollOfManyLogsIsNotCompiled(t *testing.T) {
	const logs, mostInAPoll = 5, 250
	conn := open(t, newSchema(t))
	polls := make(chan string, 1)
	notePolls := func(ctx context.Context, s driver.Statement) (driver.Rows, error) {
		if strings.Count(s.SQL, "_event_log") == 2*logs {
			select {
			case polls <- s.SQL:
			default:
			}
		}
		return conn.Execute(ctx, s)
	}
	db := core.New(driver.NewConn(notePolls, conn.Transact), postgres.Dialect(), core.Options{})
	t.Cleanup(func() { ok(t, db.Close()) })
	var consuming sync.WaitGroup
	t.Cleanup(consuming.Wait)
	for i := range logs {
		store, err := events.Open(t.Context(), db, events.Options{TablePrefix: fmt.Sprintf("log%d_", i)})
		ok(t, err)
		follow(t, store, 0)
		consuming.Go(func() {
			// It ends with the test's context.
			_ = store.Consume(t.Context(), "idle", func(context.Context, []events.Event) ([]driver.Statement, error) { return nil, nil }, events.ConsumeOptions{})
		})
	}

	var plans []struct {
		Plan struct {
			Cost float64 `json:"Total Cost"`
		}
	}
	explained, _ := value(t, conn, "EXPLAIN (FORMAT JSON) "+receive(t, polls)).(string)
	ok(t, json.Unmarshal([]byte(explained), &plans))
	threshold, _ := value(t, conn, "SELECT CAST(boot_val AS float8) FROM pg_settings WHERE name = 'jit_above_cost'").(float64)
	if cost := plans[0].Plan.Cost * mostInAPoll / (2 * logs); cost == 0 || cost > threshold/2 {
		t.Errorf("a full poll would cost %.0f, and plans are compiled from %.0f", cost, threshold)
	}
}
