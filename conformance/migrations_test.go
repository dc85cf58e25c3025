package conformance_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/core/worker"
)

var optionalIndexes = []string{"type", "time"}

func mustOpenStores(t *testing.T, db *core.DB, noCreate bool) stores {
	t.Helper()
	log, logErr := events.Open(t.Context(), db, events.Options{NoCreate: noCreate})
	l, ledgerErr := ledger.Open(t.Context(), db, ledger.Options{NoCreate: noCreate})
	ok(t, errors.Join(logErr, ledgerErr))
	return stores{db, log, l}
}

// migrateAll applies every migration, optional or not, and returns the names of those that were missing.
func migrateAll(t *testing.T, db *core.DB) (applied []string) {
	t.Helper()
	ok(t, db.Migrate(t.Context(), core.MigrateOptions{Indexes: optionalIndexes, Progress: func(p core.MigrateProgress) {
		if p.Finished {
			applied = append(applied, p.Name)
		}
	}}, tables("")...))
	return applied
}

// charge makes a charge, on an authorization of its own.
func charge(ctx context.Context, s stores, id string) error {
	_, _, err := s.ledger.OpenAuthorization(ctx, ledger.AuthorizationInput{ID: id, Rail: "card", Payer: "p1", Kind: ledger.KindReusable, Uncapped: true})
	if err != nil {
		return err
	}
	return errorOf(s.ledger.CreateCharge(ctx, ledger.ChargeInput{
		ID: id, AuthorizationID: id, RequestID: id, Resource: "r", Payer: "p1", Flow: ledger.FlowAuthorization,
		Amount: ledger.Money{Currency: "USD", Micros: 1}, Fulfillment: "running",
	}))
}

// parkEvent runs a worker that parks the first event of the log.
func parkEvent(t *testing.T, s stores) error { return failOnce(t, s, 1) }

// failOnce runs a worker until its handler has failed once.
func failOnce(t *testing.T, s stores, maxAttempts int) error {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	err := worker.Run(ctx, s.log, "hooks", func(context.Context, events.Event) error {
		stop()
		return io.EOF
	}, worker.Options{MaxAttempts: maxAttempts})
	if err == context.Canceled { //nolint:errorlint // Anything joined to it is a failure.
		return nil
	}
	return err
}

// replicaVariable makes the test binary a program that starts, writes, migrates and writes again.
const replicaVariable = "DAYBOOK_TEST_REPLICA"

// beReplica starts when its input ends, and returns its exit status.
func beReplica(name string) int {
	_, _ = io.Copy(io.Discard, os.Stdin)
	if err := runReplica(context.Background(), name); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func runReplica(ctx context.Context, name string) error {
	db, err := core.Open(ctx, os.Getenv(urlVariable), core.Options{})
	if err != nil {
		return err
	}
	defer db.Close()
	s, err := openStores(ctx, db, "")
	if err != nil {
		return err
	}
	return errors.Join(
		errorOf(s.log.Append(ctx, input("replicas", "opened", name))),
		db.Migrate(ctx, core.MigrateOptions{Indexes: optionalIndexes}, tables("")...),
		errorOf(s.log.Append(ctx, input("replicas", "migrated", name))),
		charge(ctx, s, name))
}

func TestProcessesOpenAndMigrateTogether(t *testing.T) {
	const replicas = 6
	self, err := os.Executable()
	ok(t, err)
	for name, copyFixture := range format1Copies {
		t.Run(name, func(t *testing.T) {
			url := copyFixture(t)
			start, signal, err := os.Pipe()
			ok(t, err)
			defer start.Close()
			processes, complaints := make([]*exec.Cmd, replicas), make([]bytes.Buffer, replicas)
			for i := range processes {
				p := exec.CommandContext(t.Context(), self)
				p.Env = append(os.Environ(), fmt.Sprint(replicaVariable, "=replica-", i), urlVariable+"="+url)
				p.Stdin, p.Stderr = start, &complaints[i]
				ok(t, p.Start())
				processes[i] = p
			}
			ok(t, signal.Close())
			for i, p := range processes {
				if err := p.Wait(); err != nil {
					t.Errorf("replica %d: %v: %s", i, err, &complaints[i])
				}
			}

			db := openDB(t, url)
			if left := migrateAll(t, db); len(left) > 0 {
				t.Errorf("the replicas left %q", left)
			}
			ok(t, errorOf(db.Verify(t.Context(), core.VerifyOptions{}, tables("")...)))
			version, err := mustOpenStores(t, db, true).log.Version(t.Context(), "replicas")
			if version != 2*replicas {
				t.Errorf("the replicas stored %d events (%v), want %d", version, err, 2*replicas)
			}
		})
	}
}
