package conformance_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

// The files in testdata/format1 hold the same records. They must never change.
func fixture(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", "format1", name))
	ok(t, err)
	return string(content)
}

// format1Copies each put the fixture into a new database, and return its URL.
var format1Copies = map[string]func(t *testing.T) string{
	"sqlite": func(t *testing.T) string {
		path := filepath.Join(t.TempDir(), "copy.db")
		ok(t, os.WriteFile(path, []byte(fixture(t, "sqlite.db")), 0o600))
		return "sqlite:" + path
	},
	"postgres": func(t *testing.T) string {
		url := pgtest.URL(t)
		ok(t, pgtest.Exec(t.Context(), url, fixture(t, "postgres.sql")))
		return url
	},
}

func TestFormat1Opens(t *testing.T) {
	for name, copyFixture := range format1Copies {
		t.Run(name, func(t *testing.T) {
			db := openDB(t, copyFixture(t))
			wantFormat1(t, mustOpenStores(t, db, false))
		})
	}
	t.Run("export", func(t *testing.T) {
		db := openDB(t, "memory:")
		ok(t, errorOf(db.Import(t.Context(), strings.NewReader(fixture(t, "export.jsonl")), core.TransferOptions{}, tables("")...)))
		wantFormat1(t, mustOpenStores(t, db, false))
	})
}

func TestFormat1IsUsedMigratedAndUsedAgain(t *testing.T) {
	for name, copyFixture := range format1Copies {
		t.Run(name, func(t *testing.T) {
			db := openDB(t, copyFixture(t))
			s := mustOpenStores(t, db, true)
			wantFormat1(t, s)
			ok(t, useAsReleased(t.Context(), s, "before"))
			before := export(t, db, "")

			if applied := migrateAll(t, db); !slices.Contains(applied, "migrations") {
				t.Errorf("NoCreate left only %q to migrate", applied)
			}
			if diff := cmp.Diff(before, export(t, db, "")); diff != "" {
				t.Errorf("export (-before +after):\n%s", diff)
			}

			ok(t, useAsReleased(t.Context(), s, "still-open"))
			ok(t, useAsReleased(t.Context(), mustOpenStores(t, db, false), "reopened"))
			ok(t, errorOf(db.Verify(t.Context(), core.VerifyOptions{}, tables("")...)))
			if !strings.HasPrefix(export(t, db, ""), `{"format":"daybook-export","version":1,`) {
				t.Error("the export is no longer of format 1")
			}
		})
	}
}

// useAsReleased makes each kind of write that format 1 has, on records whose names start with id.
func useAsReleased(ctx context.Context, s stores, id string) error {
	keyed := input(id, "edited", 1)
	keyed.IdempotencyKey = id
	handle := func(context.Context, []events.Event) ([]driver.Statement, error) { return nil, nil }
	// The calls run in order.
	err := errors.Join(
		errorOf(s.log.AppendAll(ctx, []events.Input{keyed, input(id, "edited", 2), input(id, "saved", 3), input(id+"-erased", "edited", 1)})),
		errorOf(s.log.CreateTag(ctx, events.TagInput{AssetID: id, Name: "first", Version: 1, Actor: events.User("u1")})),
		errorOf(s.log.CatchUp(ctx, id, handle, events.ConsumeOptions{})),
		s.log.ResetConsumer(ctx, id, 0),
		errorOf(s.log.DeleteConsumer(ctx, id)),
		errorOf(s.log.Compact(ctx, events.CompactOptions{AssetID: id, CheckpointTypes: []string{"saved"}, IgnoreConsumers: true})),
		errorOf(s.log.Erase(ctx, id+"-erased", events.User("u1"))),
		charge(ctx, s, id))
	if err != nil {
		return err
	}
	left, err := s.log.List(ctx, id, 0)
	if err == nil && len(left) != 2 {
		return fmt.Errorf("%d events of %s are left, want the tagged one and the checkpoint", len(left), id)
	}
	return err
}

// wantFormat1 checks that every record is there, and that the stores go on from them.
func wantFormat1(t *testing.T, s stores) {
	ctx, db := t.Context(), s.db
	ok(t, errorOf(db.Verify(ctx, core.VerifyOptions{}, tables("")...)))
	if diff := cmp.Diff(fixture(t, "export.jsonl"), export(t, db, "")); diff != "" {
		t.Errorf("export (-want +got):\n%s", diff)
	}

	repeat := input("a", "edited", 1)
	repeat.IdempotencyKey = "gone"
	original, replayErr := s.log.Append(ctx, repeat)
	next, appendErr := s.log.Append(ctx, input("a", "edited", 1))
	kept, getErr := s.log.Get(ctx, "a", 4)
	paid, chargeErr := s.ledger.GetCharge(ctx, "big")
	released, moveErr := s.ledger.TransitionCharge(ctx, ledger.Transition{
		ChargeID: "small", From: ledger.State{Payment: "reserved", Fulfillment: "running"}, To: ledger.State{Payment: "released", Fulfillment: "failed"},
	})
	ok(t, errors.Join(replayErr, appendErr, getErr, chargeErr, moveErr))
	got := fmt.Sprintln(original.ID, next.ID, next.Version, string(kept.Data), kept.Metadata, kept.Actor == events.System("cron"),
		paid.Amount.Micros == math.MaxInt64, paid.State, released.Authorization.Reserved)
	if want := `1 8 5 {"z":1.50,"a":[12345678901234567890,"<\u0000é"]} map[trace:t1] true true settled/completed 0.00 USD` + "\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

// FuzzImport replaces one line of an export and mends the checksum, so that the line itself is judged.
// Whatever is accepted must verify, and survive a round trip.
func FuzzImport(f *testing.F) {
	lines := strings.Split(strings.TrimSpace(fixture(f, "export.jsonl")), "\n")
	lines = lines[:len(lines)-1]
	for i, line := range lines {
		if i%3 == 0 {
			f.Add(uint8(i), line)
			f.Add(uint8(i), strings.Replace(line, "1", "-1", 1))
		}
	}
	f.Add(uint8(1), `{"record":"charge"}`)
	f.Add(uint8(2), strings.Repeat("[", 10_000))
	f.Fuzz(func(t *testing.T, at uint8, line string) {
		body := ""
		for i, original := range lines {
			if i == int(at)%len(lines) {
				original = line
			}
			body += original + "\n"
		}
		closing, err := json.Marshal(map[string]any{"record": "end", "records": len(lines) - 1, "sha256": fmt.Sprintf("%x", sha256.Sum256([]byte(body)))})
		ok(t, err)

		db := openDB(t, "memory:")
		if _, err := db.Import(t.Context(), strings.NewReader(body+string(closing)), core.TransferOptions{}, tables("")...); err != nil {
			if !errors.Is(err, core.ErrInvalidExport) && !errors.Is(err, core.ErrNewerFormat) {
				t.Fatalf("got error %v, want one that blames the export", err)
			}
			return
		}
		// History decides nothing, so its faults do not keep a ledger from moving.
		_, _ = db.Verify(t.Context(), core.VerifyOptions{Found: func(f core.Fault) {
			if !strings.Contains(f.Record+f.Problem, "history entry") {
				t.Errorf("the import has left a fault: %+v", f)
			}
		}}, tables("")...)
		again := export(t, db, "")
		ok(t, errorOf(db.Import(t.Context(), strings.NewReader(again), core.TransferOptions{}, tables("copy_")...)))
		if export(t, db, "copy_") != again {
			t.Fatal("a second import changed the records")
		}
	})
}
