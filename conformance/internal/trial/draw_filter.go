package trial

import (
	"github.com/daybook/daybook/conformance/internal/model"
	"github.com/daybook/daybook/core/events"
)

// filter returns nil half of the time, and otherwise few enough conditions that some events meet them.
func (g *generator) filter() *events.Filter {
	if g.oneIn(2) {
		return nil
	}
	f := &events.Filter{}
	for range pick(g, 1, 1, 2, 3) {
		switch g.below(7) {
		case 0:
			f.AssetTypes = []string{g.name(g.labels), g.name(g.labels)}
		case 1:
			f.Types = g.checkpointTypes()
		case 2:
			f.AssetPrefix = string([]rune(pick(g, g.assets...))[:1])
		case 3:
			f.Since = g.moment()
		case 4:
			f.Until = g.moment()
		case 5:
			f.Actor = new(g.actor())
		default:
			f.Metadata = map[string]string{g.name(g.labels): g.name(g.labels)}
		}
	}
	return f
}

func (g *generator) expectation() *model.Expectation {
	f := g.filter()
	if f != nil {
		return &model.Expectation{Filter: f, AfterID: g.eventID()}
	}
	asset, version := g.stream()
	return &model.Expectation{AssetID: asset, Version: g.near(version)}
}
