package postgres_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
)

const (
	// roleVariable makes the test binary one of the processes of TestFiveProcesses.
	roleVariable = "DAYBOOK_TEST_ROLE"
	followerRole = "follower"

	writerProcesses, writersEach, rounds = 4, 4, 30

	// Each round asks for two charges, and the budget covers about half of them.
	price       = 7
	affordable  = writerProcesses * writersEach * rounds
	budgetLimit = affordable*price + price - 1
)

func openBudget(ctx context.Context, l *ledger.Ledger, micros int64) error {
	_, _, err := l.OpenAuthorization(ctx, ledger.AuthorizationInput{
		ID: "budget", Rail: "card", Payer: "p", Kind: ledger.KindReusable, Limit: &ledger.Money{Currency: "USD", Micros: micros},
	})
	return err
}

func charge(id string, micros int64) ledger.ChargeInput {
	return ledger.ChargeInput{
		ID: id, AuthorizationID: "budget", RequestID: id, Resource: "/r", Payer: "p",
		Flow: ledger.FlowAuthorization, Fulfillment: ledger.FulfillmentRunning, Amount: ledger.Money{Currency: "USD", Micros: micros},
	}
}

// play prints "ready", waits for its input to end, and prints a line for each event or charge.
func play(role string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	// With no retries, a deadlock is an error.
	db, err := core.Open(ctx, os.Getenv("DATABASE_URL"), core.Options{RetryTimeout: -1})
	if err != nil {
		return err
	}
	defer db.Close()
	store, storeErr := events.Open(ctx, db, events.Options{})
	l, ledgerErr := ledger.Open(ctx, db, ledger.Options{})
	if err := errors.Join(storeErr, ledgerErr); err != nil {
		return err
	}
	if err := openBudget(ctx, l, budgetLimit); err != nil {
		return err
	}
	fmt.Println("ready")
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}

	if role == followerRole {
		for e, err := range store.Follow(ctx, events.FollowOptions{}) {
			if err != nil || e.AssetID == "end" {
				return err
			}
			printEvent(e)
		}
	}
	var writers errgroup.Group
	for writer := range writersEach {
		writers.Go(func() error {
			for round := range rounds {
				if err := appendAndCharge(ctx, db, store, l, fmt.Sprint(role, "-", writer, "-", round), round); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return writers.Wait()
}

func printEvent(e events.Event) {
	fmt.Printf("event %06d %s %d %s\n", e.ID, e.AssetID, e.Version, e.Data)
}

// appendAndCharge takes the log and the budget in every way: each alone, and both in either order.
func appendAndCharge(ctx context.Context, db *core.DB, store *events.Store, l *ledger.Ledger, name string, round int) error {
	in := input(fmt.Sprint("asset-", round%3))
	in.Data = name
	e, err := store.Append(ctx, in)
	if err != nil {
		return err
	}
	printEvent(e)

	if _, err := l.CreateCharge(ctx, charge(name, price)); err == nil {
		fmt.Println("charge", name)
	} else if !insufficient(err) {
		return err
	}

	appended := store.StageAppend(in)
	parts := []core.Write{appended, l.StageCreateCharge(charge(name+"-with-event", price))}
	if round%2 == 0 {
		slices.Reverse(parts)
	}
	if _, err := db.Commit(ctx, parts...); err == nil {
		printEvent(appended.Result())
		fmt.Println("charge", name+"-with-event")
	} else if !insufficient(err) {
		return err
	}
	return nil
}

func insufficient(err error) bool {
	refused, is := errors.AsType[*ledger.RefusedError](err)
	return is && refused.Status == ledger.StatusInsufficient
}

type process struct {
	*exec.Cmd
	start  io.Closer
	stdout *bufio.Reader
	stderr bytes.Buffer
}

func launch(t *testing.T, url, role string) *process {
	t.Helper()
	self, err := os.Executable()
	ok(t, err)
	p := &process{Cmd: exec.CommandContext(t.Context(), self)}
	p.Env, p.Stderr = append(os.Environ(), roleVariable+"="+role, "DATABASE_URL="+url), &p.stderr
	p.start, err = p.StdinPipe()
	ok(t, err)
	stdout, err := p.StdoutPipe()
	ok(t, err)
	p.stdout = bufio.NewReader(stdout)
	ok(t, p.Start())
	t.Cleanup(func() { _ = p.Wait() }) // For a test that ends early.
	return p
}

// lines waits for the process to end.
func (p *process) lines(t *testing.T) []string {
	t.Helper()
	out, err := io.ReadAll(p.stdout)
	if err := errors.Join(err, p.Wait()); err != nil {
		t.Fatalf("%v: %s", err, &p.stderr)
	}
	return slices.Collect(strings.Lines(string(out)))
}

func TestFiveProcesses(t *testing.T) {
	// They also race to create the tables.
	url := newSchema(t)
	processes := []*process{launch(t, url, followerRole)}
	for i := range writerProcesses {
		processes = append(processes, launch(t, url, fmt.Sprint("writer", i)))
	}
	for _, p := range processes {
		if _, err := p.stdout.ReadString('\n'); err != nil {
			p.lines(t)
		}
	}
	for _, p := range processes {
		ok(t, p.start.Close())
	}

	var acknowledged []string
	var charges int64
	for _, p := range processes[1:] {
		for _, line := range p.lines(t) {
			if strings.HasPrefix(line, "event") {
				acknowledged = append(acknowledged, line)
			} else {
				charges++
			}
		}
	}
	store := openStore(t, url)
	end, err := store.Append(t.Context(), input("end"))
	ok(t, err)
	slices.Sort(acknowledged)
	for i, line := range acknowledged {
		want(t, "the next ID in "+line, strings.HasPrefix(line, fmt.Sprintf("event %06d ", i+1)), true)
	}
	want(t, "events in the log", end.ID-1, int64(len(acknowledged)))
	want(t, "the follower saw what was acknowledged, in order", slices.Equal(processes[0].lines(t), acknowledged), true)
	ok(t, store.Verify(t.Context()))

	db := openDB(t, url, core.Options{})
	l, err := ledger.Open(t.Context(), db, ledger.Options{})
	ok(t, err)
	budget, err := l.GetAuthorization(t.Context(), "budget")
	ok(t, err)
	want(t, "charges acknowledged", charges, int64(affordable))
	want(t, "charges stored", value(t, db, "SELECT count(*) FROM daybook_charges"), charges)
	want(t, "reserved", budget.Reserved.Micros, charges*price)
}
