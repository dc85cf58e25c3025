package conformance_test

import (
	"context"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/daybook/daybook/core"
)

const (
	migrationJob = "migrate"

	// migrationReports is how many migrations a victim may begin. Format 1 lacks at least so many.
	migrationReports = 6
)

// migrateUntilKilled acknowledges each migration as it begins.
func migrateUntilKilled(ctx context.Context, db *core.DB, acknowledge func(receipt)) error {
	err := db.Migrate(ctx, core.MigrateOptions{Indexes: optionalIndexes, Progress: func(p core.MigrateProgress) {
		if !p.Finished {
			acknowledge(receipt{Kind: "migration", Name: p.Name})
		}
	}}, tables("")...)
	if err != nil {
		return err
	}
	<-ctx.Done()
	return ctx.Err()
}

// killMigration kills a process that migrates a copy of format 1. The stores must
// serve as they were left, and a rerun must finish. It reports whether the rerun had work to do.
func killMigration(t *testing.T, url string, seed uint64) (interrupted bool) {
	db := openDB(t, url)
	before := export(t, db, "")
	ok(t, db.Close())

	killer{t, url, rand.New(rand.NewPCG(seed, 0))}.kill(migrationJob, "")

	db = openDB(t, url)
	if diff := cmp.Diff(before, export(t, db, "")); diff != "" {
		t.Errorf("export (-before +after):\n%s", diff)
	}
	s := mustOpenStores(t, db, true)
	wantFormat1(t, s)
	ok(t, useAsReleased(t.Context(), s, "killed"))

	interrupted = len(migrateAll(t, db)) > 0
	if left := migrateAll(t, db); len(left) > 0 {
		t.Errorf("the rerun left %q", left)
	}
	ok(t, useAsReleased(t.Context(), s, "migrated"))
	ok(t, errorOf(db.Verify(t.Context(), core.VerifyOptions{}, tables("")...)))
	return interrupted
}
