package trial

import (
	"maps"
	"slices"

	"github.com/daybook/daybook/conformance/internal/model"
	"github.com/daybook/daybook/core/events"
)

// stateGraph numbers the states that a search meets, and remembers where each call leads
// from each. Most orders of a history pass through the same few states, so the model runs far less often.
type stateGraph struct {
	states []*model.State // no two are equal
	byHash map[uint64][]int
	edges  map[edge][]int
}

type edge struct {
	from int
	call *record
}

func newStateGraph() *stateGraph {
	return &stateGraph{byHash: map[uint64][]int{}, edges: map[edge][]int{}}
}

// number returns the same number for equal states.
func (g *stateGraph) number(state *model.State) int {
	hash := state.Hash()
	for _, n := range g.byHash[hash] {
		if g.states[n].Equal(state) {
			return n
		}
	}
	n := len(g.states)
	g.states = append(g.states, state)
	g.byHash[hash] = append(g.byHash[hash], n)
	return n
}

// next returns the states that a call can leave: none if its answer says that it did not run in this one.
func (g *stateGraph) next(from int, r *record) []int {
	next, known := g.edges[edge{from, r}]
	if known {
		return next
	}
	for _, state := range outcomes(g.states[from], r) {
		if state == g.states[from] {
			next = append(next, from)
		} else {
			next = append(next, g.number(state))
		}
	}
	g.edges[edge{from, r}] = next
	return next
}

func outcomes(state *model.State, r *record) []*model.State {
	if report, ok := r.answer.Value.(events.CompactReport); ok {
		// A compaction reads before it removes, so it may stop short. It reports what it removed even if it fails.
		options, _ := r.call.args[0].(events.CompactOptions)
		if !r.racesCompaction {
			state = state.AtRest()
		}
		states := state.PartlyCompacted(options)
		if r.inDoubt() {
			delete(states, 0)
			return slices.Concat(slices.Collect(maps.Values(states))...)
		}
		return states[report.Removed]
	}

	next := state
	if r.call.writes {
		next = next.Clone()
	}
	want := r.call.expect(next)
	// A write in doubt that changes nothing is the same as one that never ran, so only one of the two is tried.
	if r.inDoubt() && !next.Equal(state) || r.answer.equal(want) || r.mayBeOwnReplay() && r.answer.equal(replayOf(want)) {
		return []*model.State{next}
	}
	return nil
}

// mayBeOwnReplay reports whether the call is a commit that may have been sent twice, and
// whose whole answer can come from its keys.
func (r *record) mayBeOwnReplay() bool {
	if !r.mayBeResent || len(r.call.args) == 0 {
		return false
	}
	parts, _ := r.call.args[0].([]model.Part)
	hasNoKey := func(in events.Input) bool { return in.IdempotencyKey == "" }
	keyed := false
	for _, part := range parts {
		movesMoney := part.Create != nil || part.Move != nil || part.Grant != nil || part.BeginRefund != nil || part.FinishRefund != nil
		if movesMoney || slices.ContainsFunc(part.Append, hasNoKey) {
			return false
		}
		keyed = keyed || len(part.Append) > 0
	}
	return keyed
}

// replayOf returns the answer of a commit that lost its reply, was sent again, and met its own keys. It has every result.
func replayOf(first answer) answer {
	if committed, ok := first.Value.(model.Committed); ok {
		committed.Replayed = true
		first.Value = committed
	}
	return first
}
