package postgres_test

import (
	"slices"
	"testing"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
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
