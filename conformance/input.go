package conformance

import (
	"encoding/json"
	"math"
	"strings"

	"github.com/daybook/daybook/core/events"
)

func init() {
	topic("input",
		testCase{"refuses a bad field by name before any request", refusesBadInput},
		testCase{"accepts each field at its limit", acceptsInputAtLimits},
	)
	topic("typed-schema",
		testCase{"accepts only its types and decodes them", typedSchemaChecks},
	)
}

func nestedJSON(depth int) json.RawMessage {
	return json.RawMessage(strings.Repeat("[", depth) + strings.Repeat("]", depth))
}

func refusesBadInput(t *fixture) {
	s := t.spiedStore()
	refused := func(field string, err error) {
		t.Helper()
		t.wantNaming(err, events.ErrInvalidInput, field)
	}
	refusedWith := func(field string, change func(*events.Input)) {
		t.Helper()
		in := input("a", "x")
		change(&in)
		refused(field, errorOf(s.Append(t.ctx, in)))
		refused(field, s.Check(in))
	}
	tagWith := func(change func(*events.TagInput)) error {
		in := tagInput("a", "t", 1)
		change(&in)
		return errorOf(s.CreateTag(t.ctx, in))
	}

	for _, bad := range []string{"", strings.Repeat("\u00e9", 512) + "x", "a\x00b", "a\xff"} {
		refusedWith("asset type", func(in *events.Input) { in.AssetType = bad })
		refusedWith("asset ID", func(in *events.Input) { in.AssetID = bad })
		refusedWith("event type", func(in *events.Input) { in.Type = bad })
		refusedWith("actor ID", func(in *events.Input) { in.Actor = events.User(bad) })
		refusedWith("actor source", func(in *events.Input) { in.Actor = events.System(bad) })
		refused("tag name", tagWith(func(in *events.TagInput) { in.Name = bad }))
		refused("asset ID", tagWith(func(in *events.TagInput) { in.AssetID = bad }))
		refused("tag name", errorOf(s.GetTag(t.ctx, "a", bad)))
		refused("tag name", errorOf(s.DeleteTag(t.ctx, "a", bad)))
		refused("asset ID", errorOf(s.Get(t.ctx, bad, 1)))
		refused("asset ID", errorOf(s.Version(t.ctx, bad)))
		refused("asset ID", errorOf(s.List(t.ctx, bad, 0)))
		refused("asset ID", errorOf(s.Erase(t.ctx, bad, events.User("u1"))))
		refused("checkpoint type", errorOf(s.ListFromCheckpoints(t.ctx, events.CheckpointOptions{CheckpointTypes: []string{bad}})))
		refused("checkpoint type", errorOf(s.Compact(t.ctx, compactAll(bad))))
		refused("consumer name", errorOf(s.CatchUp(t.ctx, bad, ignorePage, events.ConsumeOptions{})))
		refused("consumer name", s.ResetConsumer(t.ctx, bad, 0))
		refused("consumer name", errorOf(s.DeleteConsumer(t.ctx, bad)))
		if bad != "" {
			refusedWith("idempotency key", func(in *events.Input) { in.IdempotencyKey = bad })
			refused("type prefix", errorOf(s.ListAll(t.ctx, events.ListOptions{TypePrefix: bad})))
			refused("type prefix", errorOf(s.Subscribe(func(events.Event) {}, events.SubscribeOptions{TypePrefix: bad})))
			refused("asset ID", errorOf(s.ListTags(t.ctx, bad)))
		}
	}
	for _, bad := range []events.Actor{{}, {Type: "robot", ID: "r"}, {Type: "user", ID: "u", Source: "s"}, {Type: "system", ID: "u", Source: "s"}} {
		refusedWith("actor", func(in *events.Input) { in.Actor = bad })
		refused("actor", tagWith(func(in *events.TagInput) { in.Actor = bad }))
		refused("actor", errorOf(s.Erase(t.ctx, "a", bad)))
	}
	for _, bad := range []string{strings.Repeat("x", 64<<10+1), "a\x00b", "a\xff"} {
		refusedWith("metadata", func(in *events.Input) { in.Metadata = map[string]string{"k": bad} })
		refusedWith("metadata", func(in *events.Input) { in.Metadata = map[string]string{bad: "v"} })
		refused("tag message", tagWith(func(in *events.TagInput) { in.Message = bad }))
	}
	half := strings.Repeat("x", 32<<10)
	refusedWith("metadata", func(in *events.Input) { in.Metadata = map[string]string{"a": half, "b": half} })

	cycle := map[string]any{}
	cycle["self"] = cycle
	for _, bad := range []any{
		math.NaN(), make(chan int), cycle, nestedJSON(501), nestedJSON(100_000), json.RawMessage(make([]byte, 16<<20+1)),
		json.RawMessage(""), json.RawMessage("{"), json.RawMessage("1 2"), json.RawMessage("\"\xff\""),
	} {
		refusedWith("data", func(in *events.Input) { in.Data = bad })
	}
	refusedWith("json.RawMessage", func(in *events.Input) { in.Data = nil })
	refusedWith("json.RawMessage", func(in *events.Input) { in.Data = []byte("{}") })

	refusedWith("expected version", func(in *events.Input) { *in = expecting(-1, *in) })
	refused("version", tagWith(func(in *events.TagInput) { in.Version = -1 }))
	refused("version", errorOf(s.Get(t.ctx, "a", -1)))
	refused("version", errorOf(s.List(t.ctx, "a", -1)))
	refused("AfterID", errorOf(s.ListAll(t.ctx, events.ListOptions{AfterID: -1})))
	refused("BeforeID", errorOf(s.ListAll(t.ctx, events.ListOptions{BeforeID: -1})))
	refused("limit", errorOf(gather(s.Scan(t.ctx, events.ListOptions{Limit: -1}))))
	refused("AfterID", errorOf(gather(s.Follow(t.ctx, events.FollowOptions{AfterID: -1}))))
	refused("AfterID", s.ResetConsumer(t.ctx, "c", -1))
	refused("page size", s.Consume(t.ctx, "c", ignorePage, events.ConsumeOptions{PageSize: -1}))
	refused("handler", s.Consume(t.ctx, "c", nil, events.ConsumeOptions{}))
	refused("listener", errorOf(s.Subscribe(nil, events.SubscribeOptions{})))
	refused("listener", errorOf(s.SubscribeRejections(nil)))

	types := []string{"snap"}
	refused("AllAssets", errorOf(s.Compact(t.ctx, events.CompactOptions{CheckpointTypes: types})))
	refused("AllAssets", errorOf(s.Compact(t.ctx, events.CompactOptions{CheckpointTypes: types, AssetID: "a", AllAssets: true})))
	refused("kept position", errorOf(s.Compact(t.ctx, events.CompactOptions{AllAssets: true, Keep: []events.Position{{AssetID: "a", Version: -1}}})))

	equal(t, "requests", s.reads.take()+s.batches.take(), 0)
}

func acceptsInputAtLimits(t *fixture) {
	s := t.store()
	// Control characters take the most room when escaped, and these do not compress in an index.
	name := string(generate(1024, func(i int) byte { return byte(1 + i*i*i/7%31) }))
	text := strings.Repeat("\"", 64<<10)
	in := events.Input{
		AssetType: name, AssetID: name, Type: name, Actor: events.System(name), IdempotencyKey: name,
		Data: nestedJSON(500), Metadata: map[string]string{"k": text[1:]},
	}
	stored := t.add(s, in, carrying(json.RawMessage(`"`+strings.Repeat("[", 2000)+`"`), input("a", "x")))
	t.wantEvents("events of the type", t.listAll(s, events.ListOptions{AssetID: name, TypePrefix: name}), stored[:1])

	tag, err := s.CreateTag(t.ctx, events.TagInput{AssetID: name, Name: name, Message: text, Version: 1, Actor: events.User(name)})
	t.ok(err)
	equal(t, "tags", t.listTags(s, name), []events.Tag{tag})
}

func typedSchemaChecks(t *fixture) {
	type placed struct {
		Total int `json:"total"`
	}
	var schema events.Schema
	orderPlaced, orderNoted := events.Define[placed](&schema, "placed"), events.Define[string](&schema, "noted")
	old := t.add(t.store(), carrying("from before the schema", input("o1", "placed")), input("o1", "unknown"))

	s := t.storeOn(t.db, events.Options{Schema: &schema})
	good := orderPlaced.Input("order", "o1", placed{7}, events.User("u1"))
	stored := t.add(s, good, carrying(&placed{7}, good), carrying(json.RawMessage(`{"total":7}`), good))
	for _, e := range stored {
		got, err := orderPlaced.Decode(e)
		t.ok(err)
		equal(t, "decoded payload", got, placed{7})
	}

	t.wantNaming(t.tryAdd(s, input("o1", "unknown")), events.ErrInvalidInput, `"unknown"`)
	for _, bad := range []any{"text", map[string]int{"total": 7}, (*placed)(nil), json.RawMessage(`{"total":"7"}`), json.RawMessage(`{"totl":7}`), json.RawMessage("null")} {
		t.wantNaming(t.tryAdd(s, good, carrying(bad, good)), events.ErrInvalidInput, `"placed"`)
	}
	equal(t, "events, whatever their type", t.wholeLog(s), append(old, stored...))
	if _, err := orderPlaced.Decode(old[0]); err == nil {
		t.Error("a payload that does not fit was decoded")
	}
	if _, err := orderNoted.Decode(old[0]); err == nil {
		t.Error("an event of another type was decoded")
	}
}
