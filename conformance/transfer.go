package conformance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sort"
	"strings"
	"time"

	"github.com/daybook/daybook/conformance/fault"
	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
	"github.com/daybook/daybook/driver"
)

func init() {
	topic("transfer",
		testCase{"copy is exact and continues", copyIsExact},
		testCase{"long and awkward records", copiesAwkwardRecords},
		testCase{"import needs empty stores", importNeedsEmptyStores},
		testCase{"unfinished import is refused until rerun", unfinishedImportIsRefused},
		testCase{"import survives lost replies", importSurvivesLostReplies},
		testCase{"import whose last reply is lost can be resumed", importCanBeResumed},
		testCase{"later import takes over", laterImportTakesOver},
	)
}

// copyPrefix is that of a case's second pair of stores.
func (t *fixture) copyPrefix() string { return t.prefix + "copy_" }

func (t *fixture) export(prefix string) string {
	t.Helper()
	var file strings.Builder
	t.ok(errorOf(t.db.Export(t.ctx, &file, core.TransferOptions{}, pairTables(prefix)...)))
	return file.String()
}

// importCopy reads file as it would a pipe, which cannot be checked beforehand.
func (t *fixture) importCopy(db *core.DB, file io.Reader) (core.Summary, error) {
	return db.Import(t.ctx, struct{ io.Reader }{file}, core.TransferOptions{}, pairTables(t.copyPrefix())...)
}

func (t *fixture) wantExport(prefix, want string) {
	t.Helper()
	if got := t.export(prefix); got != want {
		equal(t, "lines of the export", strings.Split(got, "\n"), strings.Split(want, "\n"))
	}
}

func copyIsExact(t *fixture) {
	source := t.samplePair()
	file := t.export(t.prefix)
	summary, err := t.importCopy(t.db, strings.NewReader(file))
	t.ok(err)
	equal(t, "records", summary.Records, sampleRecords)
	if len(summary.Warnings) != 1 || !strings.Contains(summary.Warnings[0], "cursors") {
		t.Fatalf("got the warnings %q, want one about cursors", summary.Warnings)
	}
	t.wantExport(t.copyPrefix(), file)

	// The same calls get the same answers, which shows that the export left out nothing that they depend on.
	answers := func(p storePair) (all []any) {
		note := func(value any, err error) { all = append(all, value, fmt.Sprint(err)) }
		note(p.log.Append(t.ctx, expecting(4, input("a", "edited"))))
		note(p.log.Append(t.ctx, keyed("gone", input("a", "edited"))))
		note(p.log.Append(t.ctx, keyed("kept", input("a", "other"))))
		note(p.log.CreateTag(t.ctx, events.TagInput{AssetID: "b", Name: "last", Version: 1, Actor: events.User("u2")}))
		note(p.log.ListAll(t.ctx, events.ListOptions{}))
		note(p.log.ListTags(t.ctx, ""))
		note(p.log.Consumers(t.ctx))
		note(nil, t.chargePair(p, "again", "all", ledger.Money{Currency: "EUR"}))
		note(nil, t.chargePair(p, "more", "open", ledger.Money{Currency: "USD", Micros: 1}))
		note(p.ledger.GetAuthorization(t.ctx, "all"))
		note(p.ledger.GetAuthorization(t.ctx, "open"))
		note(p.ledger.GetCharge(t.ctx, "big"))
		note(p.ledger.History(t.ctx, "big"))
		note(p.ledger.Claim(t.ctx, "nonce", "n1", sampleTime.Add(time.Minute)))
		return all
	}
	copied := t.openPair(t.copyPrefix())
	equal(t, "answers of the copy", answers(copied), answers(source))
	t.wantLog(copied.log, 2, 3, 4, 5, 6)
	t.ok(copied.log.Verify(t.ctx))
	t.ok(copied.ledger.Verify(t.ctx))
}

func copiesAwkwardRecords(t *fixture) {
	s := t.store()
	// Keys that a collation would order differently, more than one page of them, and events that fill a page alone.
	t.add(s, generate(1100, func(i int) events.Input {
		text := awkwardTexts[i%len(awkwardTexts)]
		return keyed(fmt.Sprint(text, i/len(awkwardTexts), "."), carrying(text, input(text, text)))
	})...)
	large := padded(1200<<10, input("a", "large"))
	if limit := t.Dialect.Limits.ValueBytes; limit > 0 && limit < 4<<20 {
		// The largest that the backend takes must not be too large to import.
		large = padded(limit-sort.Search(1024, func(less int) bool { return s.Check(padded(limit-less, large)) == nil }), large)
	}
	for range 2 {
		t.addOne(s, large)
	}
	t.addOne(s, input("a", "last"))

	var file bytes.Buffer
	t.ok(s.Export(t.ctx, &file))
	summary, err := events.Import(t.ctx, t.db, &file, events.Options{TablePrefix: t.copyPrefix()})
	t.ok(err)
	equal(t, "summary", summary, core.Summary{Records: map[string]int64{"log": 1, "key": 1100, "event": 1103}})
	copied := t.storeOn(t.db, events.Options{TablePrefix: t.copyPrefix()})
	t.wantEvents("the copy", t.wholeLog(copied), t.wholeLog(s))
	t.ok(copied.Verify(t.ctx))
}

func importNeedsEmptyStores(t *fixture) {
	t.add(t.store(), input("a", "edited"))
	file := t.export(t.prefix)

	// The export holds no ledger, and the target nothing but a claim.
	target := t.openPair(t.copyPrefix())
	t.ok(errorOf(target.ledger.Claim(t.ctx, "nonce", "n1", sampleTime.Add(-time.Hour))))
	before := t.export(t.copyPrefix())
	t.wantNaming(errorOf(t.importCopy(t.db, strings.NewReader(file))), core.ErrNotEmpty, "ledger")
	t.wantExport(t.copyPrefix(), before)

	t.ok(errorOf(target.ledger.PurgeClaims(t.ctx)))
	t.ok(errorOf(t.importCopy(t.db, strings.NewReader(file))))
	t.wantNaming(errorOf(t.importCopy(t.db, strings.NewReader(file))), core.ErrNotEmpty, "event log")
	t.wantExport(t.copyPrefix(), file)
}

func unfinishedImportIsRefused(t *fixture) {
	t.samplePair()
	file := t.export(t.prefix)
	wantRefused := func() {
		t.Helper()
		t.wantErr(errorOf(events.Open(t.ctx, t.db, events.Options{TablePrefix: t.copyPrefix()})), core.ErrImportIncomplete)
		t.wantErr(errorOf(ledger.Open(t.ctx, t.db, ledger.Options{TablePrefix: t.copyPrefix()})), core.ErrImportIncomplete)
	}

	altered := strings.Replace(file, `"amountMicros":"7"`, `"amountMicros":"6"`, 1)
	t.wantNaming(errorOf(t.importCopy(t.db, strings.NewReader(altered))), core.ErrInvalidExport, "checksum")
	wantRefused()

	// This one dies with every record stored, just before it would let the stores be opened.
	errDied := driver.Mark(errors.New("died"), driver.ErrRolledBack)
	conn := &spy{conn: t.Conn}
	_, err := t.dbOn(conn).Import(t.ctx, strings.NewReader(file), core.TransferOptions{Progress: func(done, total int64) {
		if done > 0 && done == total {
			conn.batches.next(failing(errDied))
		}
	}}, pairTables(t.copyPrefix())...)
	t.wantErr(err, errDied)
	equal(t, "events left behind", t.queryInt("SELECT count(*) FROM {p}copy_events"), 4)
	wantRefused()
	t.wantErr(errorOf(t.db.Export(t.ctx, io.Discard, core.TransferOptions{}, pairTables(t.copyPrefix())...)), core.ErrImportIncomplete)

	t.ok(errorOf(t.importCopy(t.db, strings.NewReader(file))))
	t.wantExport(t.copyPrefix(), file)
}

func importSurvivesLostReplies(t *fixture) {
	t.samplePair()
	file := t.export(t.prefix)
	batches := 0
	conn := fault.New(t.Conn, func(request []driver.Statement) fault.Kind {
		if request[0].ReadOnly {
			return fault.None
		}
		// Each batch takes effect, and is then sent again.
		if batches++; batches%2 == 1 {
			return fault.LoseReply
		}
		return fault.None
	})
	t.ok(errorOf(t.importCopy(t.dbOn(conn), strings.NewReader(file))))
	t.wantExport(t.copyPrefix(), file)
}

func importCanBeResumed(t *fixture) {
	p := t.samplePair()
	file := t.export(t.prefix)
	resume := func(prefix, file string) (core.Summary, error) {
		return t.db.Import(t.ctx, strings.NewReader(file), core.TransferOptions{Resume: true}, pairTables(prefix)...)
	}

	// The first time that the copy can be opened, the batch that finished it has
	// committed. Its reply is lost, and the database is never heard from again.
	lost, gone := errors.New("the connection is lost"), false
	conn := driver.NewConn(func(ctx context.Context, s driver.Statement) (driver.Rows, error) {
		if gone {
			return driver.Rows{}, lost
		}
		return t.Conn.Execute(ctx, s)
	}, func(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
		if gone {
			return nil, lost
		}
		results, err := t.Conn.Transact(ctx, batch)
		gone = err == nil && t.tryOpen(t.db, events.Options{TablePrefix: t.copyPrefix(), NoCreate: true}) == nil
		if gone {
			return nil, lost
		}
		return results, err
	})
	t.wantErr(errorOf(t.importCopy(t.dbOn(conn), strings.NewReader(file))), core.ErrOutcomeUnknown)

	summary, err := resume(t.copyPrefix(), file)
	t.ok(err)
	equal(t, "records", summary.Records, sampleRecords)
	t.wantExport(t.copyPrefix(), file)

	t.add(p.log, input("a", "edited"))
	t.wantNaming(errorOf(resume(t.prefix, file)), core.ErrNotEmpty, "not that of this export")
	t.wantErr(errorOf(resume(t.copyPrefix(), strings.Replace(file, "mailer", "sailor", 1))), core.ErrInvalidExport)
}

// readFunc is an input that ends at once, after a call.
type readFunc func()

func (f readFunc) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}

func laterImportTakesOver(t *fixture) {
	t.samplePair()
	file := t.export(t.prefix)
	header, rest, _ := strings.Cut(file, "\n")
	overtake := readFunc(func() { t.ok(errorOf(t.importCopy(t.otherDB(), strings.NewReader(file)))) })
	_, err := t.importCopy(t.db, io.MultiReader(strings.NewReader(header+"\n"), overtake, strings.NewReader(rest)))
	if err == nil || !strings.Contains(err.Error(), "taken over") {
		t.Fatalf("got error %v, want one that says that another import has taken over", err)
	}
	t.wantExport(t.copyPrefix(), file)
}
