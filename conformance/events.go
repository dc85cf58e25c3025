package conformance

import (
	"encoding/json"
	"errors"
	"iter"
	"reflect"
	"strings"
	"sync"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

// store opens the case's event log.
func (t *fixture) store() *events.Store {
	t.Helper()
	return t.storeOn(t.db, events.Options{})
}

// storeOn opens the case's event log through db, under the case's prefix unless opts has one.
func (t *fixture) storeOn(db *core.DB, opts events.Options) *events.Store {
	t.Helper()
	if opts.TablePrefix == "" {
		opts.TablePrefix = t.prefix
	}
	s, err := events.Open(t.ctx, db, opts)
	t.ok(err)
	t.Cleanup(func() { t.ok(s.Close()) })
	return s
}

// input returns a valid event to append.
func input(assetID, eventType string) events.Input {
	return events.Input{AssetType: "thing", AssetID: assetID, Type: eventType, Data: map[string]int{"n": 1}, Actor: events.User("u1")}
}

func expecting(version int64, in events.Input) events.Input {
	in.ExpectedVersion = &version
	return in
}

func keyed(key string, in events.Input) events.Input {
	in.IdempotencyKey = key
	return in
}

// add appends inputs that must be accepted.
func (t *fixture) add(s *events.Store, in ...events.Input) []events.Event {
	t.Helper()
	stored, err := s.AppendAll(t.ctx, in)
	t.ok(err)
	return stored
}

func (t *fixture) listAll(s *events.Store, opts events.ListOptions) []events.Event {
	t.Helper()
	all, err := s.ListAll(t.ctx, opts)
	t.ok(err)
	return all
}

func ids(all []events.Event) []int64 {
	out := make([]int64, len(all))
	for i, e := range all {
		out[i] = e.ID
	}
	return out
}

func versions(all []events.Event) []int64 {
	out := make([]int64, len(all))
	for i, e := range all {
		out[i] = e.Version
	}
	return out
}

func carrying(data any, in events.Input) events.Input {
	in.Data = data
	return in
}

// padded gives an input a payload of exactly size bytes.
func padded(size int, in events.Input) events.Input {
	return carrying(json.RawMessage(`"`+strings.Repeat("x", size-2)+`"`), in)
}

// stream returns one input of each type, for one asset.
func stream(assetID string, types ...string) []events.Input {
	return generate(len(types), func(i int) events.Input { return input(assetID, types[i]) })
}

func generate[T any](n int, item func(i int) T) []T {
	out := make([]T, n)
	for i := range out {
		out[i] = item(i)
	}
	return out
}

// idRange returns the numbers from first to last, both included.
func idRange(first, last int64) []int64 {
	return generate(int(last-first+1), func(i int) int64 { return first + int64(i) })
}

// twoStores opens the case's log twice, as two processes would.
func (t *fixture) twoStores() [2]*events.Store {
	t.Helper()
	return [2]*events.Store{t.store(), t.storeOn(t.otherDB(), events.Options{})}
}

// addOne is add through Append.
func (t *fixture) addOne(s *events.Store, in events.Input) events.Event {
	t.Helper()
	stored, err := s.Append(t.ctx, in)
	t.ok(err)
	return stored
}

// tryAdd returns the error of appending inputs.
func (t *fixture) tryAdd(s *events.Store, in ...events.Input) error {
	_, err := s.AppendAll(t.ctx, in)
	return err
}

// wholeLog returns every event.
func (t *fixture) wholeLog(s *events.Store) []events.Event {
	t.Helper()
	return t.listAll(s, events.ListOptions{})
}

// wantLog checks the IDs of all the events that exist.
func (t *fixture) wantLog(s *events.Store, want ...int64) {
	t.Helper()
	equal(t, "IDs in the log", ids(t.wholeLog(s)), want)
}

// wantEvents is equal for many or large events, which it compares quickly.
func (t *fixture) wantEvents(what string, got, want []events.Event) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		equal(t, "IDs of "+what, ids(got), ids(want))
		equal(t, what, got, want)
	}
}

func (t *fixture) wantConflict(err error, assetID string, expected, actual int64) {
	t.Helper()
	t.wantDefinite(err)
	equal(t, "conflict", *errorAs[*events.VersionConflictError](t, err), events.VersionConflictError{AssetID: assetID, Expected: expected, Actual: actual})
}

// wantDefinite checks for a failure that promises that nothing was written.
func (t *fixture) wantDefinite(err error) {
	t.Helper()
	if err == nil || errors.Is(err, core.ErrOutcomeUnknown) {
		t.Fatalf("got error %v, want one that says that nothing was written", err)
	}
}

// wantNaming checks an error's kind, and that its message has some words.
func (t *fixture) wantNaming(err, want error, words string) {
	t.Helper()
	if !errors.Is(err, want) || !strings.Contains(err.Error(), words) {
		t.Fatalf("got error %.300v, want %v naming %q", err, want, words)
	}
}

// errorOf drops a call's result.
func errorOf[T any](_ T, err error) error { return err }

// atOnce makes n calls concurrently, and returns their errors.
func atOnce(n int, call func(i int) error) []error {
	errs := make([]error, n)
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() { errs[i] = call(i) })
	}
	calls.Wait()
	return errs
}

// background starts a call, and returns a function that waits for its error. So does the case's end.
func (t *fixture) background(call func() error) (wait func() error) {
	done := make(chan error, 1)
	go func() { done <- call() }()
	wait = sync.OnceValue(func() error { return <-done })
	t.Cleanup(func() { _ = wait() })
	return wait
}

// receive waits for a value, for as long as the case may last.
func receive[T any](t *fixture, what string, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-t.ctx.Done():
		t.Fatalf("still waiting for %s", what)
		panic("unreachable")
	}
}

// gather reads a sequence to its end or its first error.
func gather(sequence iter.Seq2[events.Event, error]) (all []events.Event, err error) {
	for e, err := range sequence {
		if err != nil {
			return all, err
		}
		all = append(all, e)
	}
	return all, nil
}

// createNotes creates {p}notes, which stands for a table of the application's.
func (t *fixture) createNotes() {
	t.Helper()
	t.exec("CREATE TABLE {p}notes (id " + t.Dialect.Types.Integer + " PRIMARY KEY, body " + t.Dialect.Types.Text + ")")
}

// note inserts a row into {p}notes, and fails if its ID is taken.
func (t *fixture) note(id int64) driver.Statement {
	return t.statement("INSERT INTO {p}notes (id) VALUES (CAST(? AS BIGINT))", id)
}

func (t *fixture) wantNotes(want ...int64) {
	t.Helper()
	equal(t, "IDs of the application's rows", t.integers(t.exec("SELECT id FROM {p}notes ORDER BY id")), want)
}

// integers reads the first column.
func (t *fixture) integers(rows driver.Rows) []int64 {
	t.Helper()
	return generate(len(rows.Values), func(i int) int64 {
		n, err := driver.Int64(rows.Values[i][0])
		t.ok(err)
		return n
	})
}

// awkwardTexts are valid names that quoting, escaping, collation or type guessing might change or confuse.
var awkwardTexts = []string{
	"a", "A", "a ", " a", "\u00e9", "e\u0301", "\U0001F4D2", "\ufeffa", "\u2028", "\ufffd",
	"1", "01", "1.0", "1e3", "null", "NULL", "true", "{}", `["a"]`, `{a,"b"}`,
	"'", `"`, `\`, `\\`, `\u0000`, `\x41`, "?", "??", "$1", ":a", "%", "_", "{events}", "'); DROP TABLE t; --",
	"\t\r\n", "\x01\x1b\x7f",
}
