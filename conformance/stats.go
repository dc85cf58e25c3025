package conformance

import (
	"slices"
	"time"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/stats"
)

func init() {
	topic("stats",
		testCase{"counts what both stores hold", statsCountBothStores},
		testCase{"names pending migrations and a store that cannot be opened", statsNameWhatIsAmiss},
	)
}

func (t *fixture) readStats(quick bool, now time.Time) (stats.Log, stats.Ledger) {
	t.Helper()
	report, err := stats.Read(t.ctx, t.db, stats.Options{TablePrefix: t.prefix, Quick: quick, Clock: func() time.Time { return now }})
	t.ok(err)
	equal(t, "logs and ledgers", []int{len(report.Logs), len(report.Ledgers)}, []int{1, 1})
	if !quick {
		equal(t, "the database's size is known", report.Bytes > 0, t.Dialect.Sizes.Database != "")
	}
	return report.Logs[0], report.Ledgers[0]
}

func statsCountBothStores(t *fixture) {
	p := t.samplePair()
	t.openPair(t.prefix + "other_")
	t.wantErr(p.log.Consume(t.ctx, "mailer", t.failingOn(4), events.ConsumeOptions{}), errInjected)
	t.exec("INSERT INTO {p}event_backlog (worker, asset_id, version, event_id, attempts, error) VALUES ('mailer', 'a', 3, 3, 1, 'oops')")
	consumers, err := p.log.Consumers(t.ctx)
	t.ok(err)

	log, ledger := t.readStats(false, sampleTime.Add(30*time.Minute))
	equal(t, "the log's size is known", log.Bytes > 0, t.Dialect.Sizes.Table != "")
	log.Bytes, ledger.Bytes = 0, 0
	streams := []stats.Stream{{AssetID: "a", Events: 3}, {AssetID: "b", Events: 1}}
	equal(t, "the log", log, stats.Log{
		Store: stats.Store{TablePrefix: t.prefix}, LastID: 5, Events: 4, Removed: 1, NewestAt: sampleTime, EventsPerHour: 4,
		LongestStreams: streams, BusiestStreams: streams, Consumers: []stats.Consumer{{Consumer: consumers[0], Parked: 1}},
	})
	equal(t, "the ledger", ledger, stats.Ledger{
		Store:      stats.Store{TablePrefix: t.prefix},
		Totals:     &stats.Totals{Authorizations: 2, Charges: 2, ChargesPerHour: 2},
		Unfinished: stats.Unfinished{UnderHour: 1, OldestAt: sampleTime},
	})

	log, ledger = t.readStats(true, sampleTime.Add(25*time.Hour))
	equal(t, "the rate a day later", log.EventsPerHour, 0)
	equal(t, "unfinished a day later", ledger.Unfinished, stats.Unfinished{Older: 1, OldestAt: sampleTime})
	equal(t, "a quick report has the slow figures", log.LongestStreams != nil || ledger.Totals != nil, false)
	t.ok(errorOf(stats.Warnings(t.ctx, t.db)))
}

func statsNameWhatIsAmiss(t *fixture) {
	t.format1()
	t.exec("UPDATE {p}ledger_format SET version = 99")
	before := t.tables(t.ctx, t.db)
	log, ledger := t.readStats(false, sampleTime)
	equal(t, "consumer-state is pending", slices.Contains(log.PendingMigrations, "consumer-state"), true)
	equal(t, "the log and the ledger have a problem", []bool{log.Problem != "", ledger.Problem != ""}, []bool{false, true})
	equal(t, "tables", t.tables(t.ctx, t.db), before)
}
