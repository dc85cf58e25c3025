package trial

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"slices"
	"strings"

	"github.com/anishathalye/porcupine"

	"github.com/daybook/daybook/conformance/internal/model"
	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
)

// record is one call in a history, or a mark.
type record struct {
	client       int
	call         call
	answer       answer
	began, ended int64
	provoked     bool // the trial is the cause of the answer's Failure
	mayBeResent  bool // a fault may have made the store send it twice

	racesCompaction bool // it is a compaction, and overlaps another; set by explain

	settles bool // marks the moment after which no earlier write in doubt can take effect
}

func (r *record) inDoubt() bool { return errors.Is(r.answer.Failure, core.ErrOutcomeUnknown) }

func (r *record) isCompaction() bool {
	_, is := r.answer.Value.(events.CompactReport)
	return is
}

// overlaps takes a write in doubt to have no end.
func (r *record) overlaps(other *record) bool {
	return (r.inDoubt() || other.began <= r.ended) && (other.inDoubt() || r.began <= other.ended)
}

func markRacingCompactions(history []record) {
	for i := range history {
		for j := range i {
			a, b := &history[i], &history[j]
			if a.isCompaction() && b.isCompaction() && a.overlaps(b) {
				a.racesCompaction, b.racesCompaction = true, true
			}
		}
	}
}

// world is what an order of some of a history's calls leads to.
type world struct {
	state     int   // its number in a stateGraph
	settledAt int64 // when the latest mark began, or 0
}

var hashSeed = maphash.MakeSeed()

// after returns the worlds that can follow w if r comes next: none if its answer says that it did not.
func (w world) after(r *record, graph *stateGraph) (worlds []any) {
	if r.settles {
		return []any{world{w.state, r.began}}
	}
	if r.began < w.settledAt && r.inDoubt() {
		return nil
	}
	for _, state := range graph.next(w.state, r) {
		worlds = append(worlds, world{state, w.settledAt})
	}
	return worlds
}

// explain returns every state that some order of the history's calls leads to
// from one of states, where each call takes effect at one moment between its
// start and its end. A write in doubt does so at any later moment, or never.
//
// If no calls will follow, one state is enough, and is found much sooner.
func explain(states []*model.State, history []record, more bool) ([]*model.State, error) {
	slices.SortFunc(history, func(a, b record) int { return cmp.Compare(a.began, b.began) })
	markRacingCompactions(history)
	const never = math.MaxInt64
	operations := []porcupine.Operation{{Call: never - 2, Return: never - 1}}
	for i := range history {
		r := &history[i]
		switch {
		case r.answer.Failure != nil && !r.provoked:
			return nil, fmt.Errorf("%s failed though no fault was injected: %w\n%s", r.call.name, r.answer.Failure, describe(history, nil))
		case r.inDoubt():
			operations = append(operations, porcupine.Operation{Input: r, Call: r.began, Return: never})
		case r.answer.Failure == nil || r.isCompaction():
			operations = append(operations, porcupine.Operation{Input: r, Call: r.began, Return: r.ended})
		}
		// Any other failure says that nothing was written, so the rest must make sense without the call.
	}

	// The operation without an input comes after all that ended. It notes the
	// state and refuses it, which makes porcupine try every other order too.
	graph, ends := newStateGraph(), newStateGraph()
	spec := (&porcupine.NondeterministicModel{
		Init: func() (worlds []any) {
			for _, state := range states {
				worlds = append(worlds, world{state: graph.number(state)})
			}
			return worlds
		},
		Step: func(current, input, _ any) []any {
			w, _ := current.(world)
			if !more && len(ends.states) > 0 {
				return nil
			}
			if r, ok := input.(*record); ok {
				return w.after(r, graph)
			}
			ends.number(graph.states[w.state].AtRest())
			return nil
		},
		Hash: func(current any) uint64 {
			w, _ := current.(world)
			return maphash.Comparable(hashSeed, w)
		},
	}).ToModel()
	porcupine.CheckOperations(spec, operations)
	if len(ends.states) > 0 {
		return ends.states, nil
	}

	_, info := porcupine.CheckOperationsVerbose(spec, operations, 0)
	var longest []porcupine.Operation
	for _, order := range info.PartialLinearizationsOperations()[0] {
		if len(order) > len(longest) {
			longest = order
		}
	}
	return nil, errors.New("the history is not linearizable: no order of its calls explains their answers.\n" + describe(history, longest))
}

// describe lists a history, with each call's place in an order of some of them.
func describe(history []record, order []porcupine.Operation) string {
	var text strings.Builder
	text.WriteString("place in the longest order found, start and end, client, call and answer:")
	for i := range history {
		r, place := &history[i], "-"
		if n := slices.IndexFunc(order, func(o porcupine.Operation) bool { return o.Input == r }); n >= 0 {
			place = fmt.Sprint(n + 1)
		}
		fmt.Fprintf(&text, "\n%3s  %d..%d  ", place, r.began, r.ended)
		if r.settles {
			text.WriteString("every late request has been delivered")
		} else {
			fmt.Fprintf(&text, "#%d  %s\n       %s", r.client, r.call, r.answer)
		}
	}
	return text.String()
}
