package conformance_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/daybook/daybook/conformance/internal/paytrial"
	"github.com/daybook/daybook/driver"
)

const billingJob = "billing"

// billUntilKilled takes the table prefix and a seed as arguments. Its parent has the World, and answers on its input.
func billUntilKilled() error {
	ctx := context.Background()
	seed, err := strconv.ParseUint(os.Args[2], 10, 64)
	if err != nil {
		return err
	}
	conn, dialect, err := driver.Open(ctx, os.Getenv(urlVariable))
	if err != nil {
		return err
	}
	var mu sync.Mutex
	messages, replies := json.NewEncoder(os.Stdout), json.NewDecoder(os.Stdin)
	world := func(m paytrial.Message) (reply paytrial.Reply) {
		mu.Lock()
		defer mu.Unlock()
		if messages.Encode(m) != nil || replies.Decode(&reply) != nil {
			os.Exit(1) // The parent has gone.
		}
		return reply
	}
	process, err := paytrial.NewProcess(ctx, paytrial.Database{Conn: conn, Dialect: dialect, Prefix: os.Args[1]}, world, seed)
	if err != nil {
		return err
	}
	process.Work(ctx, math.MaxInt)
	return nil
}

// killBiller starts a process, carries its messages to the World, and sends it a SIGKILL while it works.
func killBiller(ctx context.Context, world *paytrial.World, url, prefix string, seed uint64) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	var complaints bytes.Buffer
	victim := exec.CommandContext(ctx, self, prefix, strconv.FormatUint(seed, 10))
	victim.Env, victim.Stderr = append(os.Environ(), jobVariable+"="+billingJob, urlVariable+"="+url), &complaints
	in, inErr := victim.StdinPipe()
	out, outErr := victim.StdoutPipe()
	if err := errors.Join(inErr, outErr, victim.Start()); err != nil {
		return err
	}

	random := rand.New(rand.NewPCG(seed, 0))
	after, delay := 30+random.IntN(90), time.Duration(random.IntN(3000))*time.Microsecond
	messages, replies := json.NewDecoder(out), json.NewEncoder(in)
	handled := 0
	for {
		var m paytrial.Message
		if messages.Decode(&m) != nil {
			break
		}
		_ = replies.Encode(world.Handle(m)) // It may be dead by now.
		handled++
		if handled == after {
			time.AfterFunc(delay, func() { _ = victim.Process.Kill() })
		}
	}
	err = victim.Wait()
	if handled < after || complaints.Len() > 0 {
		return fmt.Errorf("the victim ended by itself: %w: %s", err, &complaints)
	}
	return nil
}

// killBillers keeps three processes at work on one ledger, kills each of them so many times, and has the World judge.
func killBillers(t *testing.T, url string, each int, seed uint64) (kills int64) {
	const processes = 3
	conn, dialect := connect(t, url)
	database := paytrial.Database{Conn: conn, Dialect: dialect, Prefix: newPrefix()}
	world := paytrial.NewWorld(seed)
	survivor, err := paytrial.NewProcess(t.Context(), database, world.Handle, seed)
	ok(t, err)

	errs := make([]error, processes*each)
	var running sync.WaitGroup
	for first := range processes {
		running.Go(func() {
			for i := first; i < len(errs); i += processes {
				errs[i] = killBiller(t.Context(), world, url, database.Prefix, seed<<16+uint64(i))
			}
		})
	}
	running.Wait()
	// A server may still be running a victim's last batch, and finishes it while this process works.
	survivor.Work(t.Context(), 5)
	ok(t, errors.Join(survivor.Close(), errors.Join(errs...)))

	tally, err := world.Judge(t.Context(), database)
	passed(t, err)
	t.Logf("billing, with %d kills: %+v", len(errs), tally)
	return int64(len(errs))
}

func TestKilledBillersAgreeWithTheProvider(t *testing.T) {
	// Only one D1 runs at a time, so these are not parallel with the other kills.
	for name, start := range backends {
		t.Run(name, func(t *testing.T) { killBillers(t, start(t), 2, 1) })
	}
}
