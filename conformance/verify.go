package conformance

import (
	"io"
	"slices"
	"strings"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/driver"
)

func init() {
	topic("verify",
		testCase{"names each fault", verifyNamesFaults},
		testCase{"writers cause no false alarm", verifyBesideWriters},
	)
}

// verifyNamesFaults breaks every rule at once, since a verification takes many requests.
func verifyNamesFaults(t *fixture) {
	t.samplePair()
	summary, err := t.db.Verify(t.ctx, core.VerifyOptions{}, pairTables(t.prefix)...)
	t.ok(err)
	equal(t, "records", summary.Records, sampleRecords)

	var damage []driver.Statement
	for _, sql := range []string{
		"UPDATE {p}event_log SET last_id = 6",
		"UPDATE {p}events SET version = 1 WHERE id = 3",
		"UPDATE {p}events SET data = '{oops}' WHERE id = 5",
		"UPDATE {p}event_tags SET version = 9 WHERE name = 'first'",
		"UPDATE {p}event_keys SET created_at = 0 WHERE idempotency_key = 'kept'",
		"UPDATE {p}event_consumers SET after_id = 7",
		"UPDATE {p}authorizations SET consumed_micros = consumed_micros - 1 WHERE id = 'all'",
		"UPDATE {p}charge_transitions SET payment = 'released' WHERE version = 2",
		"DELETE FROM {p}charge_transitions WHERE charge_id = 'small'",
	} {
		damage = append(damage, t.statement(sql))
	}
	t.ok(errorOf(t.db.Transact(t.ctx, damage)))

	var found []string
	_, err = t.db.Verify(t.ctx, core.VerifyOptions{Found: func(f core.Fault) { found = append(found, f.Record+": "+f.Problem) }}, pairTables(t.prefix)...)
	t.wantErr(err, core.ErrDamaged)
	want := []string{
		`authorization "all": consumed is 9223372036854775806 micros, but its charges add up to 9223372036854775807`,
		`charge "small": the history entry of its version, 1, is missing`,
		`history entry 3 of charge "big": no transition leads from released/completed to settled/completed`,
		`event 5: eventData is not valid JSON`,
		`event 5: its size is recorded as 4`,
		`log: its head is at ID 6, but the newest event is 5`,
		`log: its head is at ID 6, but 4 events are stored and 1 were removed`,
		`log: its head is at ID 6, but the assets' newest versions add up to 5`,
		`event 2: it is version 2 of asset "a", but the later event 3 has no higher version`,
		`key "gone" of asset "a": its event, 1, is missing`,
		`key "kept" of asset "a": its event, 4, has another`,
		`tag "first" of asset "a": its event, version 9, is missing`,
		`consumer "mailer": its cursor, 7, is beyond the head, 6`,
	}
	if !slices.EqualFunc(found, want, strings.HasPrefix) {
		equal(t, "starts of the faults", found, want)
	}
	t.wantErr(errorOf(t.db.Export(t.ctx, io.Discard, core.TransferOptions{}, pairTables(t.prefix)...)), core.ErrDamaged)
}

// verifyBesideWriters writes to both stores between the steps of a verification.
func verifyBesideWriters(t *fixture) {
	p := t.samplePair()
	steps := 0
	_, err := t.db.Verify(t.ctx, core.VerifyOptions{Progress: func(_, _ int64) {
		steps++
		name := strings.Repeat("n", steps)
		t.add(p.log, keyed(name, input("a", "saved")))
		t.ok(t.chargePair(p, name, "open", ledger.Money{Currency: "USD", Micros: 1}))
		if steps%4 == 0 {
			t.ok(p.log.ResetConsumer(t.ctx, "mailer", int64(5+steps)))
			t.ok(errorOf(p.log.Compact(t.ctx, events.CompactOptions{CheckpointTypes: []string{"saved"}, AllAssets: true, SkipReclaim: true})))
		}
	}}, pairTables(t.prefix)...)
	t.ok(err)
	if steps < 10 {
		t.Fatalf("the verification reported %d steps, too few to write between", steps)
	}
}
