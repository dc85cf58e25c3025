package trial

import (
	"context"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

var eventActions = []action{
	{14, 14, func(g *generator) call { return call1("Append", stores.Append, g.input()).writing() }},
	{6, 6, func(g *generator) call { return call1("AppendAll", stores.AppendAll, g.inputs()).writing() }},
	{3, 2, func(g *generator) call {
		asset, version := g.stream()
		return call2("Get", stores.Get, asset, g.upTo(version))
	}},
	{2, 2, func(g *generator) call { return call1("Version", stores.Version, g.name(g.assets)) }},
	{1, 0, func(g *generator) call { return call2("GetByKey", stores.GetByKey, g.name(g.assets), g.name(g.labels)) }},
	{1, 1, func(*generator) call { return call0("LastID", stores.LastID) }},
	{2, 2, func(g *generator) call {
		asset, version := g.stream()
		return call2("List", stores.List, asset, g.upTo(version))
	}},
	{4, 2, func(g *generator) call {
		return call1("ListAll", stores.ListAll, events.ListOptions{
			AssetID: sometimes(g, 3, g.name(g.assets)), TypePrefix: g.typePrefix(), Filter: g.filter(), NewestFirst: g.oneIn(2),
			AfterID: sometimes(g, 2, g.eventID()), BeforeID: sometimes(g, 3, g.eventID()), Limit: int(g.near(pick[int64](g, 0, 1, 5))),
		})
	}},
	{3, 2, func(g *generator) call {
		return call1("ListFromCheckpoints", stores.ListFromCheckpoints, events.CheckpointOptions{
			CheckpointTypes: g.checkpointTypes(), AssetID: sometimes(g, 2, g.name(g.assets)), TypePrefix: g.typePrefix(),
			AssetType: sometimes(g, 3, g.assetType()), Filter: g.filter(),
		})
	}},
	{4, 4, func(g *generator) call {
		asset, version := g.stream()
		return call1("CreateTag", stores.CreateTag, events.TagInput{
			AssetID: asset, Name: g.name(g.labels), Message: sometimes(g, 2, g.name(g.labels)), Version: g.upTo(version), Actor: g.actor(),
		}).writing()
	}},
	{1, 1, func(g *generator) call { return call2("GetTag", stores.GetTag, g.name(g.assets), g.name(g.labels)) }},
	{1, 1, func(g *generator) call { return call1("ListTags", stores.ListTags, sometimes(g, 2, g.name(g.assets))) }},
	{3, 2, func(g *generator) call {
		return call2("DeleteTag", stores.DeleteTag, g.name(g.assets), g.name(g.labels)).writing()
	}},
	{1, 1, func(*generator) call { return call0("Consumers", stores.Consumers) }},
	{1, 1, func(g *generator) call {
		return call2("ResetConsumer", resultless(stores.ResetConsumer), g.consumer(), g.eventID()).writing()
	}},
	{2, 2, func(g *generator) call { return call1("DeleteConsumer", stores.DeleteConsumer, g.consumer()).writing() }},
	{2, 0, func(g *generator) call {
		// A consumer mostly runs as it did before, since another filter is refused.
		name := g.consumer()
		opts, ran := g.lastConsumed[name]
		if !ran || g.oneIn(2) {
			opts = events.ConsumeOptions{AssetID: sometimes(g, 3, g.name(g.assets)), TypePrefix: g.typePrefix(), Filter: g.filter(), PageSize: pick(g, 0, 7)}
			g.lastConsumed[name] = opts
		}
		return call2("CatchUp", catchUp, name, opts).writing()
	}},
	{3, 4, func(g *generator) call { return call1("Compact", stores.Compact, g.compaction()).writing() }},
	{1, 1, func(g *generator) call {
		asset := g.name(g.assets)
		if g.racing {
			asset = g.keyless()
		}
		return call2("Erase", stores.Erase, asset, g.actor()).writing()
	}},
	{1, 0, func(g *generator) call { return call1("PurgeKeys", stores.PurgeKeys, g.moment()).writing() }},
}

// catchUp returns every event that the handler saw, and the count that CatchUp gave.
func catchUp(s stores, ctx context.Context, name string, opts events.ConsumeOptions) (any, error) { //nolint:revive // It has the shape of a method expression.
	var seen []events.Event
	handled, err := s.CatchUp(ctx, name, func(_ context.Context, page []events.Event) ([]driver.Statement, error) {
		seen = append(seen, page...)
		return nil, nil
	}, opts)
	return []any{handled, seen}, err
}

// keyless is the one asset that a race erases. It gets no idempotency keys there:
// Erase forgets them, so a repeated or late append could rightly be stored twice.
func (c *cast) keyless() string { return c.assets[1] }

func (g *generator) stream() (asset string, version int64) {
	asset = g.name(g.assets)
	version, _ = g.state.Version(context.Background(), asset)
	return asset, version
}

func (g *generator) eventID() int64 {
	last, _ := g.state.LastID(context.Background())
	return g.upTo(last)
}

func (g *generator) consumer() string { return g.name(g.labels[:2]) }

// assetType is mostly the same, so that checkpoints have events to stand for.
func (g *generator) assetType() string {
	if g.oneIn(4) {
		return g.name(g.labels)
	}
	return g.name(g.labels[:1])
}

func (g *generator) typePrefix() string {
	name := []rune(pick(g, g.types...))
	return spoilt(g, sometimes(g, 3, string(name[:1+g.below(len(name))])), badNames...)
}

func (g *generator) checkpointTypes() (types []string) {
	for range pick(g, 0, 1, 1, 2, 2, 3) {
		types = append(types, g.name(g.types))
	}
	return types
}

func (g *generator) actor() events.Actor {
	name := g.name(g.labels)
	return spoilt(g, pick(g, events.User(name), events.System(name)), events.Actor{}, events.Actor{Type: "user", ID: name, Source: name})
}

func (g *generator) input() events.Input {
	asset, version := g.stream()
	in := events.Input{AssetType: g.assetType(), AssetID: asset, Type: g.name(g.types), Data: g.payload(), Actor: g.actor()}
	if g.oneIn(4) {
		in.Metadata = map[string]string{g.name(g.labels): g.name(g.labels)}
	}
	if g.oneIn(8) {
		in.At = g.moment()
	}
	if g.oneIn(3) {
		in.ExpectedVersion = new(g.near(version))
	}
	if g.oneIn(3) && (!g.racing || asset != g.keyless()) {
		n := g.below(len(g.labels))
		in.IdempotencyKey = g.name(g.labels[n : n+1])
		// A key mostly comes with the same content, so that replays are common.
		if !g.oneIn(5) {
			in.AssetType, in.Type, in.Data = g.labels[n/3], g.types[n], payloads[n]
		}
	}
	return in
}

func (g *generator) inputs() []events.Input {
	// An earlier call is often sent again, as after a lost reply.
	if g.lastInputs != nil && g.oneIn(5) {
		return g.lastInputs
	}
	g.lastInputs = make([]events.Input, 1+g.below(3))
	for i := range g.lastInputs {
		g.lastInputs[i] = g.input()
	}
	return g.lastInputs
}

func (g *generator) compaction() events.CompactOptions {
	o := events.CompactOptions{CheckpointTypes: g.checkpointTypes(), AssetID: g.name(g.assets), IgnoreConsumers: g.oneIn(3)}
	for range pick(g, 0, 0, 1, 3) {
		asset, version := g.stream()
		o.Keep = append(o.Keep, events.Position{AssetID: asset, Version: g.upTo(version)})
	}
	if g.racing {
		return o
	}
	if o.DryRun = g.oneIn(5); g.oneIn(2) {
		o.AssetID = ""
	}
	o.AllAssets = spoilt(g, o.AssetID == "", o.AssetID != "")
	return o
}
