package conformance_test

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

// The files in testdata/format1 hold the same records. They must never change.
func fixture(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", "format1", name))
	ok(t, err)
	return string(content)
}

func TestFormat1Opens(t *testing.T) {
	t.Run("sqlite", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "copy.db")
		ok(t, os.WriteFile(path, []byte(fixture(t, "sqlite.db")), 0o600))
		wantFormat1(t, openDB(t, "sqlite:"+path))
	})
	t.Run("postgres", func(t *testing.T) {
		url := pgtest.URL(t)
		ok(t, pgtest.Exec(t.Context(), url, fixture(t, "postgres.sql")))
		wantFormat1(t, openDB(t, url))
	})
	t.Run("export", func(t *testing.T) {
		db := openDB(t, "memory:")
		ok(t, errorOf(db.Import(t.Context(), strings.NewReader(fixture(t, "export.jsonl")), core.TransferOptions{}, tables("")...)))
		wantFormat1(t, db)
	})
}

// wantFormat1 checks that every record is there, and that the stores go on from them.
func wantFormat1(t *testing.T, db *core.DB) {
	ctx := t.Context()
	s, err := openStores(ctx, db, "")
	ok(t, err)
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
