package conformance_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/driver"
)

// judge stops the writers, lets the readers catch up, and compares what each was told with what is stored.
func (f *failoverTrial) judge() {
	t, ctx, busy := f.t, f.t.Context(), f.services[0]
	f.stopWriters()
	busyLog, busyCommits := f.judgeLog(busy)
	quietLog, quietCommits := f.judgeLog(f.quiet)
	wantSame(t, "the application's rows", column(t, busy.db, "SELECT key FROM committed"), slices.Concat(busyCommits, quietCommits))

	logs := map[string][]string{busyPrefix: busyLog, quietPrefix: quietLog}
	var rewinds int64
	for _, follower := range f.followers {
		name, log := "the follower of "+follower.service.name, logs[follower.service.prefix]
		f.await(name+" to catch up", func() bool { return follower.lastID() == int64(len(log)) })
		follower.mu.Lock()
		wantSame(t, name, follower.seen, log)
		follower.mu.Unlock()
		rewinds += follower.rewinds.Load()
	}
	f.await("the consumer and the worker to catch up", func() bool {
		consumers, err := busy.log.Consumers(ctx)
		ok(t, err)
		isBehind := func(c events.Consumer) bool { return c.AfterID < int64(len(busyLog)) }
		return len(consumers) == 2 && !slices.ContainsFunc(consumers, isBehind)
	})
	f.stopReaders()
	wantSame(t, "the consumer's rows", column(t, busy.db, "SELECT fingerprint FROM consumed"), busyLog)
	for i, fingerprint := range busyLog {
		if !f.handled[fingerprint] {
			t.Errorf("the worker skipped event %d", i+1)
		}
	}

	tally, err := f.world.Judge(ctx, busy.billingDatabase())
	if err != nil || tally.Served == 0 {
		t.Errorf("billing served %d calls: %v", tally.Served, err)
	}
	t.Logf("%d confirmed writes, %d of them commits; %d rewinds noticed by followers; %d paid calls served, of %d charges",
		len(f.confirmations), len(busyCommits)+len(quietCommits), rewinds, tally.Served, tally.Charges)
}

// judgeLog wants a log to hold the confirmed writes, each once, and nothing else.
// It returns the events' fingerprints, and the keys of the commits.
func (f *failoverTrial) judgeLog(s *service) (fingerprints, commits []string) {
	t, ctx := f.t, f.t.Context()
	ok(t, errorOf(s.db.Verify(ctx, core.VerifyOptions{}, tables(s.prefix)...)))
	for e, err := range s.log.Scan(ctx, events.ListOptions{}) {
		ok(t, err)
		if e.ID != int64(len(fingerprints))+1 {
			t.Fatalf("in %s, ID %d follows ID %d", s.prefix, e.ID, len(fingerprints))
		}
		fingerprints = append(fingerprints, e.Fingerprint())
		if e.Type == "committed" {
			commits = append(commits, string(e.Data))
		}
	}

	confirmed := 0
	for _, c := range f.confirmations {
		if c.prefix != s.prefix {
			continue
		}
		confirmed++
		if c.event.ID > int64(len(fingerprints)) || fingerprints[c.event.ID-1] != c.event.Fingerprint() {
			t.Errorf("in %s, key %s was confirmed as event %d, and is lost", s.prefix, c.event.Data, c.event.ID)
		}
	}
	if confirmed != len(fingerprints) {
		t.Errorf("%s has %d events for %d confirmed writes", s.prefix, len(fingerprints), confirmed)
	}

	var charges []string
	for c, err := range s.ledger.Charges(ctx, ledger.ChargeQuery{}) {
		ok(t, err)
		charges = append(charges, c.ID)
	}
	wantSame(t, "the charges of "+s.prefix, charges, commits)
	return fingerprints, commits
}

// wantSame compares two lists, in any order.
func wantSame(t *testing.T, what string, got, want []string) {
	t.Helper()
	got, want = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))
	if !slices.Equal(got, want) {
		t.Errorf("%s and the log differ (-log +other):\n%s", what, cmp.Diff(want, got))
	}
}

func column(t *testing.T, db *core.DB, query string) (texts []string) {
	t.Helper()
	rows, err := db.Execute(t.Context(), driver.Statement{SQL: query, ReadOnly: true})
	ok(t, err)
	for _, row := range rows.Values {
		text, err := driver.Text(row[0])
		ok(t, err)
		texts = append(texts, text)
	}
	return texts
}
