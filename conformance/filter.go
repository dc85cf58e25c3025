package conformance

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/daybook/daybook/conformance/internal/model"
	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

func init() {
	topic("filter",
		testCase{"selects the same in reads and followers and consumers and subscriptions", filtersAgree},
		testCase{"takes text literally", filterIsLiteral},
		testCase{"searches in steps", func(t *fixture) { filterSearchesInSteps(t) }},
		testCase{"searches in steps through the indexes", func(t *fixture) { filterSearchesInSteps(t, "type", "time") }},
		testCase{"lets tombstones through to consumers", consumersGetTombstones},
		testCase{"names the field that is invalid", filterNamesBadField},
	)
}

var filterNoon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func minutesPastNoon(n int) time.Time { return filterNoon.Add(time.Duration(n) * time.Minute) }

func labelled(metadata map[string]string, in events.Input) events.Input {
	in.Metadata = metadata
	return in
}

// consumedIDs returns what a new consumer's handler is given.
func (t *fixture) consumedIDs(s *events.Store, name string, opts events.ConsumeOptions) (seen []int64) {
	t.Helper()
	t.ok(errorOf(s.CatchUp(t.ctx, name, func(_ context.Context, page []events.Event) ([]driver.Statement, error) {
		seen = append(seen, ids(page)...)
		return nil, nil
	}, opts)))
	return seen
}

func filtersAgree(t *fixture) {
	var now time.Time
	s := t.storeOn(t.db, events.Options{Clock: func() time.Time { return now }})
	cases := []struct {
		filter events.Filter
		want   []int64
	}{
		{events.Filter{Types: []string{}, Metadata: map[string]string{}}, []int64{1, 2, 3, 4}},
		{events.Filter{AssetTypes: []string{"invoice", "other"}}, []int64{2}},
		{events.Filter{Types: []string{"paid", "sent", "paid"}}, []int64{2, 3}},
		{events.Filter{AssetPrefix: "order/"}, []int64{1, 3, 4}},
		{events.Filter{Since: minutesPastNoon(1), Until: minutesPastNoon(3)}, []int64{3, 4}},
		{events.Filter{Since: minutesPastNoon(1).Add(1), Until: minutesPastNoon(3).Add(1)}, []int64{1, 4}},
		{events.Filter{Actor: new(events.System("u1"))}, []int64{2}},
		{events.Filter{Metadata: map[string]string{"shop": "x"}}, []int64{3, 4}},
		{events.Filter{Metadata: map[string]string{"shop": "x", "note": ""}}, []int64{4}},
		{events.Filter{AssetPrefix: "order/", Types: []string{"placed"}, Until: minutesPastNoon(3)}, []int64{4}},
	}
	heard := make([][]int64, len(cases))
	for i, c := range cases {
		t.ok(errorOf(s.Subscribe(func(e events.Event) { heard[i] = append(heard[i], e.ID) }, events.SubscribeOptions{Filter: &c.filter})))
	}
	// The times do not rise with the IDs.
	for i, in := range []events.Input{
		input("order/1", "placed"),
		{AssetType: "invoice", AssetID: "Order/1", Type: "sent", Data: 1, Actor: events.System("u1")},
		labelled(map[string]string{"shop": "x"}, input("order/1", "paid")),
		labelled(map[string]string{"shop": "x", "note": ""}, input("order/2", "placed")),
	} {
		now = minutesPastNoon([]int{3, 0, 1, 2}[i])
		t.addOne(s, in)
	}

	for i, c := range cases {
		what := fmt.Sprintf("IDs for %+v, ", c.filter)
		equal(t, what+"listed", ids(t.listAll(s, events.ListOptions{Filter: &c.filter})), c.want)
		equal(t, what+"scanned", ids(t.scan(s, events.ListOptions{Filter: &c.filter, NewestFirst: true})), reversed(c.want))
		equal(t, what+"listed from checkpoints", ids(t.fromCheckpoints(s, events.CheckpointOptions{Filter: &c.filter})), c.want)
		equal(t, what+"consumed", t.consumedIDs(s, fmt.Sprint(i), events.ConsumeOptions{Filter: &c.filter}), c.want)
		equal(t, what+"heard", heard[i], c.want)
		t.follow(t.ctx, s, events.FollowOptions{Filter: &c.filter, PollInterval: neverPoll}).want(c.want...)
	}
	both := events.ListOptions{AssetID: "order/1", TypePrefix: "p", Filter: &events.Filter{Types: []string{"paid", "sent"}}}
	equal(t, "IDs for a filter beside an asset and a prefix", ids(t.listAll(s, both)), []int64{3})
}

func filterIsLiteral(t *fixture) {
	s := t.store()
	stored := t.add(s, generate(len(awkwardTexts), func(i int) events.Input {
		text := awkwardTexts[i]
		return events.Input{AssetType: text, AssetID: text, Type: text, Data: 1, Actor: events.User(text), Metadata: map[string]string{text: text}}
	})...)
	var filters []events.Filter
	for texts := range slices.Chunk(awkwardTexts, 7) {
		filters = append(filters, events.Filter{AssetTypes: texts}, events.Filter{Types: texts})
	}
	for _, text := range awkwardTexts {
		filters = append(filters, events.Filter{Metadata: map[string]string{text: text}})
	}
	for _, text := range []string{"a", "%", "_", `\`, "?", "\u00e9", "\U0001F4D2", "1"} {
		filters = append(filters, events.Filter{AssetPrefix: text}, events.Filter{Actor: new(events.User(text))})
	}
	for _, f := range filters {
		t.wantSelected(s, stored, events.ListOptions{Filter: &f})
	}
}

// wantSelected checks ListAll against the model's rule, applied to all the events of the log.
func (t *fixture) wantSelected(s *events.Store, all []events.Event, opts events.ListOptions) {
	t.Helper()
	var want []int64
	for _, e := range all {
		inRange := e.ID > opts.AfterID && (opts.BeforeID == 0 || e.ID < opts.BeforeID)
		if inRange && (opts.AssetID == "" || e.AssetID == opts.AssetID) && model.Passes(&e, opts.Filter) {
			want = append(want, e.ID)
		}
	}
	if opts.NewestFirst {
		slices.Reverse(want)
	}
	if opts.Limit > 0 {
		want = want[:min(len(want), opts.Limit)]
	}
	equal(t, fmt.Sprintf("IDs for %+v with %+v", opts, *opts.Filter), ids(t.listAll(s, opts)), want)
}

func filterSearchesInSteps(t *fixture, indexes ...string) {
	t.migrate(indexes...)
	// A step is now a few dozen events, or two searches of an index.
	dialect, conn := t.Dialect, &spy{conn: t.Conn}
	dialect.StepRows = 1
	db := core.New(conn, dialect, core.Options{})
	t.Cleanup(func() { t.ok(db.Close()) })
	var now time.Time
	s := t.storeOn(db, events.Options{Clock: func() time.Time { return now }})

	var all []events.Event
	for _, minutes := range []int{5, 1, 9, 1} {
		now = minutesPastNoon(minutes)
		batch := slices.Repeat(stream("long", "common"), 30)
		batch[0], batch[14], batch[29] = input("long", "rare"), input("short", "scarce"), input("long", "rare")
		all = append(all, t.add(s, batch...)...)
		// The gap is as a compaction leaves it, and puts the next batch across the edge of a block of the index of times.
		t.exec("UPDATE {p}event_log SET last_id = last_id + 2002, removed = removed + 2002")
	}
	conn.reads.take()
	t.wantSelected(s, all, events.ListOptions{Filter: &events.Filter{AssetPrefix: "none"}})
	if conn.reads.take() < 4 {
		t.Error("the log was not searched in steps")
	}

	rare := []string{"rare", "scarce", "unused"}
	for _, opts := range []events.ListOptions{
		{Filter: &events.Filter{Types: rare}},
		{Filter: &events.Filter{Types: rare[:1]}, AfterID: 1, BeforeID: all[89].ID, Limit: 3},
		{Filter: &events.Filter{Since: minutesPastNoon(1), Until: minutesPastNoon(2)}},
		{Filter: &events.Filter{Since: minutesPastNoon(5), Types: rare}},
		{Filter: &events.Filter{Until: minutesPastNoon(1)}},
		{Filter: &events.Filter{Types: rare}, AssetID: "long"},
	} {
		t.wantSelected(s, all, opts)
		opts.NewestFirst = true
		t.wantSelected(s, all, opts)
	}

	erased, err := s.Erase(t.ctx, "short", events.User("u1"))
	t.ok(err)
	equal(t, "consumed IDs", t.consumedIDs(s, "c", events.ConsumeOptions{Filter: &events.Filter{Types: rare, Since: minutesPastNoon(9)}}),
		[]int64{all[60].ID, all[89].ID, erased.Tombstone.ID})
}

func consumersGetTombstones(t *fixture) {
	s := t.store()
	t.add(s, input("customer/1", "customer.named"), input("order/1", "order.placed"))
	for _, assetID := range []string{"customer/1", "order/1"} {
		t.ok(errorOf(s.Erase(t.ctx, assetID, events.System("privacy"))))
	}
	narrow := events.Filter{Types: []string{"x"}, Until: filterNoon.AddDate(-20, 0, 0), Actor: new(events.User("u1")), Metadata: map[string]string{"k": "v"}}
	for i, c := range []struct {
		opts events.ConsumeOptions
		want []int64
	}{
		{events.ConsumeOptions{TypePrefix: "customer."}, []int64{3, 4}},
		{events.ConsumeOptions{Filter: &narrow}, []int64{3, 4}},
		{events.ConsumeOptions{TypePrefix: "customer.", AssetID: "customer/1"}, []int64{3}},
		{events.ConsumeOptions{Filter: &events.Filter{AssetPrefix: "order/", Types: []string{"x"}}}, []int64{4}},
		{events.ConsumeOptions{Filter: &events.Filter{AssetTypes: []string{"other"}}}, nil},
	} {
		equal(t, fmt.Sprint("IDs consumed in case ", i), t.consumedIDs(s, fmt.Sprint(i), c.opts), c.want)
	}
	equal(t, "IDs listed", ids(t.listAll(s, events.ListOptions{TypePrefix: "customer."})), nil)
}

func filterNamesBadField(t *fixture) {
	s := t.store()
	for field, f := range map[string]*events.Filter{
		"Filter.AssetTypes[1]": {AssetTypes: []string{"a", ""}},
		"Filter.Types":         {Types: slices.Repeat([]string{strings.Repeat("x", 1000)}, 300)},
		"Filter.AssetPrefix":   {AssetPrefix: "\xff"},
		"Filter.Since":         {Since: minutesPastNoon(1), Until: filterNoon},
		"Filter.Actor":         {Actor: &events.Actor{}},
		"Filter.Metadata":      {Metadata: map[string]string{"k": "\x00"}},
	} {
		for _, err := range []error{
			errorOf(s.ListAll(t.ctx, events.ListOptions{Filter: f})),
			errorOf(gather(s.Scan(t.ctx, events.ListOptions{Filter: f}))),
			errorOf(gather(s.Follow(t.ctx, events.FollowOptions{Filter: f}))),
			errorOf(s.CatchUp(t.ctx, "c", ignorePage, events.ConsumeOptions{Filter: f})),
			errorOf(s.Subscribe(func(events.Event) {}, events.SubscribeOptions{Filter: f})),
		} {
			t.wantNaming(err, events.ErrInvalidInput, field)
		}
	}
}
