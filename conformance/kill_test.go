package conformance_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

// jobVariable makes the test binary a victim: a program that does a job and prints receipts until it is killed.
const jobVariable = "DAYBOOK_TEST_JOB"

var (
	workloads = map[string]workload{"append": concurrently(appending), "charge": concurrently(charging), "compact": compacting}
	jobs      = append(slices.Sorted(maps.Keys(workloads)), "import")
)

// beVictim takes the table prefix and the file to import as arguments. It ends with its input, and so with its parent.
func beVictim(job string) error {
	if job == billingJob {
		return billUntilKilled()
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	conn, dialect, err := driver.Open(ctx, os.Getenv(urlVariable))
	if err != nil {
		return err
	}
	// Small steps leave more moments to die in.
	dialect.StepRows, dialect.Limits.BatchBytes = 8, 200_000
	db, prefix := core.New(conn, dialect, core.Options{}), os.Args[1]
	var mu sync.Mutex
	acknowledge := func(r receipt) {
		mu.Lock()
		defer mu.Unlock()
		_ = json.NewEncoder(os.Stdout).Encode(r)
	}

	if job == migrationJob {
		return migrateUntilKilled(ctx, db, acknowledge)
	}
	if job == "import" {
		file, err := os.Open(os.Args[2])
		if err != nil {
			return err
		}
		if _, err := db.Import(ctx, file, core.TransferOptions{Progress: func(done, _ int64) {
			if done > 0 {
				acknowledge(receipt{})
			}
		}}, tables(prefix)...); err != nil {
			return err
		}
		<-ctx.Done()
		return ctx.Err()
	}
	s, err := openStores(ctx, db, prefix)
	if err != nil {
		return err
	}
	return workloads[job](ctx, s, acknowledge)
}

// killer starts victims on one database, and sends each a SIGKILL while it works.
type killer struct {
	t      *testing.T
	url    string
	random *rand.Rand
}

func (k killer) kill(job string, args ...string) (receipts []receipt) {
	t := k.t
	t.Helper()
	self, err := os.Executable()
	ok(t, err)
	var complaints bytes.Buffer
	victim := exec.CommandContext(t.Context(), self, args...)
	victim.Env, victim.Stderr = append(os.Environ(), jobVariable+"="+job, urlVariable+"="+k.url), &complaints
	_, inErr := victim.StdinPipe()
	out, outErr := victim.StdoutPipe()
	ok(t, errors.Join(inErr, outErr))
	ok(t, victim.Start())

	after, delay := 1+k.random.IntN(30), time.Duration(k.random.IntN(3000))*time.Microsecond
	switch job {
	case "import":
		after = 1 + k.random.IntN(3)
	case migrationJob:
		after = 1 + k.random.IntN(migrationReports)
	}
	for decoder := json.NewDecoder(out); ; {
		var r receipt
		if decoder.Decode(&r) != nil {
			break
		}
		if receipts = append(receipts, r); len(receipts) == after {
			time.AfterFunc(delay, func() { _ = victim.Process.Kill() })
		}
	}
	if err := victim.Wait(); len(receipts) < after || complaints.Len() > 0 {
		t.Fatalf("the victim ended with %v: %s", err, &complaints)
	}
	return receipts
}

// killWriters kills so many victims of each job, and checks the database after each.
func killWriters(t *testing.T, url string, each int, seed uint64) (kills int64) {
	k := killer{t, url, rand.New(rand.NewPCG(seed, 0))}
	exported, path := sampleExport(t), filepath.Join(t.TempDir(), "export.jsonl")
	ok(t, os.WriteFile(path, []byte(exported), 0o600))

	for _, job := range jobs {
		prefix, interrupted := newPrefix(), 0
		for range each {
			if job == "import" {
				prefix = newPrefix()
			}
			receipts := k.kill(job, prefix, path)
			kills++
			// The database is opened only now, so that SQLite has to recover it.
			db := openDB(t, url)
			if job != "import" {
				wantNothingLost(t, db, prefix, receipts)
			} else if finishImport(t, db, prefix, exported) {
				interrupted++
			}
			ok(t, db.Close())
		}
		if job == "import" {
			t.Logf("%d of %d imports were killed before they finished", interrupted, each)
		}
	}
	return kills
}

func sampleExport(t *testing.T) string {
	db := openDB(t, "memory:")
	s, err := openStores(t.Context(), db, "")
	ok(t, err)
	ok(t, errorOf(s.log.AppendAll(t.Context(), slices.Repeat([]events.Input{input("a", "edited", strings.Repeat(".", 5000))}, 150))))
	return export(t, db, "")
}

// finishImport checks that stores are either refused or whole, and that a rerun makes them whole.
func finishImport(t *testing.T, db *core.DB, prefix, exported string) (interrupted bool) {
	t.Helper()
	_, err := events.Open(t.Context(), db, events.Options{TablePrefix: prefix})
	if interrupted = errors.Is(err, core.ErrImportIncomplete); interrupted {
		// A server may still commit the victim's last batch.
		if _, err = db.Import(t.Context(), strings.NewReader(exported), core.TransferOptions{}, tables(prefix)...); errors.Is(err, core.ErrNotEmpty) {
			err = nil
		}
	}
	ok(t, err)
	if export(t, db, prefix) != exported {
		t.Fatal("the imported stores differ from the export")
	}
	return interrupted
}

func TestKilledWritersLoseNothing(t *testing.T) {
	for name, start := range backends {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			killWriters(t, start(t), 2, 1)
		})
	}
}

func TestStoppedServerLosesNothing(t *testing.T) { stopServer(t, 2, 1) }

// stopServer stops PostgreSQL under writers with no checkpoint, so that it has only its log to recover from.
func stopServer(t *testing.T, times int, seed uint64) {
	server, random := pgtest.Local(t, pgtest.Options{Durable: true}), rand.New(rand.NewPCG(seed, 0))
	for range times {
		db, err := core.Open(t.Context(), server.URL, core.Options{RetryTimeout: -1})
		ok(t, err)
		receipts, _ := concurrently(appending, charging).until(t, db, "", 20+random.IntN(100), func() { err = server.Crash() })
		ok(t, errors.Join(err, server.Resume(t.Context())))
		wantNothingLost(t, db, "", receipts)
		ok(t, db.Close())
	}
}
