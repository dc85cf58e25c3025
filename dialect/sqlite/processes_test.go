package sqlite_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

// roleVariable makes the test binary one of the programs below, on the file that its first argument names.
const roleVariable = "DAYBOOK_SQLITE_TEST_ROLE"

var roles = map[string]func(ctx context.Context, db *core.DB, name string) error{
	"writer": onLog(writeShared), "consumer": onLog(countEvents), "payer": chargeShared,
}

func onLog(role func(context.Context, *events.Store, string) error) func(context.Context, *core.DB, string) error {
	return func(ctx context.Context, db *core.DB, name string) error {
		s, err := events.Open(ctx, db, events.Options{})
		if err != nil {
			return err
		}
		return role(ctx, s, name)
	}
}

// playRole opens the file on the first byte of its input, and ends with that input, so that it outlives no test.
func playRole(role, path, name string) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	_, _ = os.Stdin.Read(make([]byte, 1))
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		cancel()
	}()
	db, err := core.Open(ctx, "sqlite:"+path, core.Options{})
	if err != nil {
		log.Panic(err)
	}
	if err := errors.Join(roles[role](ctx, db, name), db.Close()); err != nil {
		log.Panic(err)
	}
}

type process struct {
	*exec.Cmd
	input  io.Writer
	output *bufio.Scanner
}

func startProcess(t *testing.T, role, path, name string) process {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	cmd := exec.CommandContext(t.Context(), self, path, name)
	cmd.Env, cmd.Stderr = append(os.Environ(), roleVariable+"="+role, "GORACE=halt_on_error=1 atexit_sleep_ms=0"), os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	must(t, errors.Join(inErr, outErr))
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // The test's context has killed it, unless it was waited for already.
	return process{cmd, in, bufio.NewScanner(out)}
}

func (p process) begin() error { return errorOf(p.input.Write([]byte{0})) }

const winsEach = 15

// writeShared competes for the versions of one asset, and appends to one of its own in between.
func writeShared(ctx context.Context, s *events.Store, name string) error {
	for version, wins := int64(0), 0; wins < winsEach; {
		in := input("shared", "x", version)
		in.ExpectedVersion = &version
		_, err := s.Append(ctx, in)
		if conflict, ok := errors.AsType[*events.VersionConflictError](err); ok {
			version = conflict.Actual
			continue
		}
		if err := errors.Join(err, errorOf(s.Append(ctx, input(name, "x", wins)))); err != nil {
			return err
		}
		version, wins = version+1, wins+1
	}
	return nil
}

func TestProcessesCreateAndShareOneFile(t *testing.T) {
	path, writers := tempPath(t), make([]process, 4)
	for i := range writers {
		writers[i] = startProcess(t, "writer", path, strconv.Itoa(i))
	}
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	var running sync.WaitGroup
	for _, p := range writers {
		running.Go(func() {
			if err := errors.Join(p.begin(), p.Wait()); err != nil {
				cancel(err)
			}
		})
	}

	var id int64
	versions := map[string]int64{}
	for e, err := range openLog(t, open(t, path)).Follow(ctx, events.FollowOptions{PollInterval: time.Millisecond}) {
		must(t, errors.Join(err, context.Cause(ctx)))
		// Each payload is the version that its writer believed the asset to have.
		equal(t, "ID, version and payload", fmt.Sprintln(e.ID, e.Version, string(e.Data)), fmt.Sprintln(id+1, versions[e.AssetID]+1, versions[e.AssetID]))
		versions[e.AssetID]++
		if id++; id == int64(2*winsEach*len(writers)) {
			break
		}
	}
	running.Wait()
	must(t, context.Cause(ctx))
}

// countEvents adds one to each event's count, and says so before the commit.
func countEvents(ctx context.Context, s *events.Store, name string) error {
	return s.Consume(ctx, name, func(_ context.Context, page []events.Event) (statements []driver.Statement, _ error) {
		for _, e := range page {
			statements = append(statements, driver.Statement{
				SQL: "INSERT INTO counts VALUES (?, 1) ON CONFLICT (id) DO UPDATE SET n = n + 1", Args: []any{e.ID},
			})
		}
		return statements, errorOf(fmt.Println(page[0].ID))
	}, events.ConsumeOptions{PageSize: 3, PollInterval: time.Millisecond})
}

func TestKilledConsumersCountEachEventOnce(t *testing.T) {
	const kills = 20
	path := tempPath(t)
	conn := open(t, path)
	s := openLog(t, conn)
	execute(t, conn, "CREATE TABLE counts (id INTEGER PRIMARY KEY, n INTEGER NOT NULL)")
	// keepBusy gives the copies work for as long as they are being killed, however fast they are.
	keepBusy := func() {
		consumers, err := s.Consumers(t.Context())
		must(t, err)
		if len(consumers) == 0 || consumers[0].Lag < 100 {
			in := make([]events.Input, 100)
			for i := range in {
				in[i] = input(strconv.Itoa(i%7), "x", i)
			}
			must(t, errorOf(s.AppendAll(t.Context(), in)))
		}
	}
	type consumer struct {
		process
		busy, ended chan struct{}
	}
	start := func() consumer {
		c := consumer{startProcess(t, "consumer", path, "counter"), make(chan struct{}), make(chan struct{})}
		must(t, c.begin())
		go func() {
			defer close(c.ended)
			for c.output.Scan() {
				select {
				case c.busy <- struct{}{}:
				default:
				}
			}
		}()
		return c
	}
	awaitPage := func(c consumer) {
		for {
			keepBusy()
			select {
			case <-c.busy:
				return
			case <-c.ended:
				t.Fatalf("a consumer ended by itself: %v", c.Wait())
			case <-time.After(20 * time.Millisecond):
			}
		}
	}
	kill := func(c consumer) {
		must(t, c.Process.Kill())
		<-c.ended
		_ = c.Wait() // It says that the process was killed.
	}

	random, copies := rand.New(rand.NewPCG(6, 0)), []consumer{start(), start()}
	for range kills {
		victim := random.IntN(len(copies))
		awaitPage(copies[victim])
		// It dies before, during or just after the commit of that page.
		time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond)
		kill(copies[victim])
		copies[victim] = start()
	}
	last, err := s.LastID(t.Context())
	must(t, err)
	for value(t, conn, "SELECT after_id FROM daybook_event_consumers") != last {
		select {
		case <-copies[0].ended:
			t.Fatalf("a consumer ended by itself: %v", copies[0].Wait())
		case <-time.After(10 * time.Millisecond):
		}
	}
	kill(copies[0])
	kill(copies[1])
	equal(t, "events counted, the last of them, and the highest count",
		execute(t, conn, "SELECT count(*), max(id), max(n) FROM counts"), [][]any{{last, last, int64(1)}})
}
