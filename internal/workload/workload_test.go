package workload

import (
	"context"
	"encoding/json"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/daybook/daybook/core/events"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sqliteScratch(t *testing.T) *Scratch {
	t.Helper()
	target := &Target{URL: "sqlite:" + filepath.Join(t.TempDir(), "bench.db")}
	s, err := target.NewScratch(t.Context())
	must(t, err)
	t.Cleanup(func() {
		must(t, s.Close(t.Context()))
		must(t, target.Close(t.Context()))
	})
	return s
}

func TestRatiosAreMediansWithinRounds(t *testing.T) {
	rounds := func(items ...int) (samples []Sample) {
		for _, n := range items {
			samples = append(samples, Sample{Items: n, Elapsed: time.Second, Latencies: []time.Duration{time.Second / time.Duration(n)}})
		}
		return samples
	}
	// The ratio of the medians would be 3.
	own, baseline := rounds(200, 300, 4000), rounds(100, 50, 1000)
	got := summarise(Throughput, own, baseline)
	if got.Ratio != 4 || got.LowestRatio != 2 || got.HighestRatio != 6 || got.PerSecond != 300 || got.P99Ratio != 0.25 {
		t.Errorf("by throughput: %+v", got)
	}
	if got := summarise(Latency, own, baseline); got.Ratio != 0.25 || got.HighestRatio != 0.5 {
		t.Errorf("by latency: %+v", got)
	}
}

func TestPayloadsAreJSONOfTheStatedSize(t *testing.T) {
	for _, size := range []int{SmallPayload, 4 << 10, 64 << 10} {
		if p := Payload(size); len(p) != size || !json.Valid(p) {
			t.Errorf("Payload(%d) has %d bytes; valid: %v", size, len(p), json.Valid(p))
		}
	}
}

func TestATenthOfAppendsAreRefused(t *testing.T) {
	s := sqliteScratch(t)
	log, err := s.OpenLog(t.Context(), s.DB)
	must(t, err)
	load := Traffic{Workers: 64, Versions: true, Keys: true, TenthRefused: true}.Load(AppendTo(log))
	for range 40 {
		_, err := load.Spend(t.Context(), Budget{})
		must(t, err)
	}
	stored, err := log.LastID(t.Context())
	must(t, err)
	if stored != 64*36 {
		t.Errorf("40 appends from each of 64 workers stored %d events, want %d", stored, 64*36)
	}
}

func TestTheHeadlineBaselineRefusesAVersionOrAKeyAgain(t *testing.T) {
	s := sqliteScratch(t)
	store, err := UniqueInsert.Open(t.Context(), s)
	must(t, err)
	insert := func(version int64, key string) error {
		in := Traffic{Workers: 1}.Inputs()(0, 0)
		in.ExpectedVersion, in.IdempotencyKey = &version, key
		return store(t.Context(), []events.Input{in})
	}
	must(t, insert(0, "a"))
	if insert(0, "b") == nil || insert(1, "a") == nil {
		t.Error("a repeated version or key was stored")
	}
	must(t, insert(1, "b"))
}

func TestSQLitesBaselineSyncsEveryCommit(t *testing.T) {
	conn, err := sqliteScratch(t).OpenEngine(t.Context())
	must(t, err)
	for pragma, want := range map[string]string{"synchronous": "2", "fullfsync": "1", "journal_mode": "wal"} {
		query, _, err := conn.Prepare("PRAGMA " + pragma)
		must(t, err)
		if !query.Step() || query.ColumnText(0) != want {
			t.Errorf("%s is %q, want %q", pragma, query.ColumnText(0), want)
		}
		must(t, query.Close())
	}
}

func TestWritesToSQLiteAreMeasuredUntilACheckpoint(t *testing.T) {
	s := sqliteScratch(t)
	must(t, s.Execute(t.Context(), "CREATE TABLE {}blobs (b BLOB)"))
	setting, err := s.QueryText(t.Context(), "PRAGMA wal_autocheckpoint")
	must(t, err)
	pagesBetween, err := strconv.Atoi(setting)
	must(t, err)

	// Each operation writes a little over a tenth of the pages between two checkpoints.
	write := "INSERT INTO {}blobs VALUES (zeroblob(" + strconv.Itoa(pagesBetween/10*4096) + "))"
	load := Load{Workers: 1, Do: func(ctx context.Context, _, _ int) error {
		time.Sleep(10 * time.Millisecond)
		return s.Execute(ctx, write)
	}}
	measured, err := s.MeasureWrites(t.Context(), &load, Budget{Duration: time.Nanosecond, Overtime: time.Minute})
	must(t, err)
	if measured.Items != 11 {
		t.Errorf("measured %d operations, want the 10 that fill the log and the one that starts it again", measured.Items)
	}
}
