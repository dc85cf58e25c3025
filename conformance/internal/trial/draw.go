package trial

import (
	"encoding/json"
	"math"
	"math/bits"
	"slices"
	"strings"
	"time"

	"pgregory.net/rapid"

	"github.com/daybook/daybook/conformance/internal/model"
	"github.com/daybook/daybook/core/events"
)

var (
	longestName = strings.Repeat("\u00e9", 512)

	// lookalikes are pairs of names that a careless backend takes for one, or mangles.
	lookalikes = [][2]string{
		{"b", "b "}, {"\u00e9", "e\u0301"}, {"1", "01"}, {"1.0", "1e0"}, {"null", "NULL"}, {"%", "_"}, {"?", "??"}, {"$1", ":a"},
		{"'", "''"}, {`"`, `\"`}, {`\`, `\\`}, {`\u0000`, `\x00`}, {`{a,"b"}`, `["a"]`}, {"{events}", "'); --"},
		{"\U0001F4D2", "\ufffd"}, {"\ufeffc", "c"}, {"\t\r\n", "\x01\x1b\x7f"}, {"*", "[a]"},
	}
	badNames = []string{"", "a\x00b", "\xff", strings.Repeat("x", 1025)}

	payloads = []any{
		1, "text", map[string]any{"html": "<&>", "list": []int{1, 2}},
		json.RawMessage(`null`), json.RawMessage(`9007199254740993`), json.RawMessage(`[1.0,1e400,-0]`),
		json.RawMessage(` { "b" : 1, "a" : "\u0000\ud800" } `), json.RawMessage(`"\u003c < ? $1 \\"`),
	}
	badPayloads = []any{
		[]byte("{}"), math.NaN(), json.RawMessage(`{`), json.RawMessage("\"\xff\""),
		json.RawMessage(strings.Repeat("[", 501) + strings.Repeat("]", 501)),
	}
)

// cast is the few names that a trial's calls use, so that they often meet.
type cast struct {
	assets, types, labels, ids []string

	// Authorizations, charges and grants are numbered. Calls go to the latest few.
	authorizations, charges, grants int

	lastInputs   []events.Input
	lastConsumed map[string]events.ConsumeOptions // by consumer
}

// generator draws calls that have a fair chance of succeeding in a state.
type generator struct {
	*cast
	t     *rapid.T
	state *model.State

	// racing leaves out what is not one atomic step, and so has no place in a concurrent history.
	racing bool
	// spoiling says that the call being drawn may yet get its one bad argument.
	spoiling bool
}

// generate returns what draw gives for a seed, which is always the same.
func generate[T any](seed uint64, g generator, draw func(*generator) T) T {
	return rapid.Custom(func(t *rapid.T) T {
		g.t = t
		return draw(&g)
	}).Example(int(seed))
}

var coin = rapid.Bool()

// below draws evenly. Rapid's own integers favour small values, which would undo the calls' weights.
func (g *generator) below(n int) int {
	for {
		value := 0
		for range bits.Len(uint(n - 1)) {
			if value *= 2; coin.Draw(g.t, "bit") {
				value++
			}
		}
		if value < n {
			return value
		}
	}
}

func (g *generator) oneIn(n int) bool { return g.below(n) == 0 }

func pick[T any](g *generator, from ...T) T { return from[g.below(len(from))] }

// sometimes returns value one time in n, and otherwise the zero value.
func sometimes[T any](g *generator, n int, value T) (none T) {
	if g.oneIn(n) {
		return value
	}
	return none
}

// spoilt returns good, or one of bad if this is to be the call's bad argument.
func spoilt[T any](g *generator, good T, bad ...T) T {
	if g.spoiling && g.oneIn(4) {
		g.spoiling = false
		return pick(g, bad...)
	}
	return good
}

func (g *generator) name(from []string) string { return spoilt(g, pick(g, from...), badNames...) }

func (g *generator) payload() any { return spoilt(g, pick(g, payloads...), badPayloads...) }

// near returns n or a number close to it.
func (g *generator) near(n int64) int64 {
	return spoilt(g, max(0, n+pick[int64](g, 0, 0, 0, 0, 1, -1)), -1)
}

// upTo returns a number from 0 to n+1, more often a high one.
func (g *generator) upTo(n int64) int64 {
	return spoilt(g, n+1-rapid.Int64Range(0, n+1).Draw(g.t, "distance"), -1)
}

// moment returns a time in whole milliseconds, often the clock's own or the next to it.
func (g *generator) moment() time.Time {
	offset := pick[time.Duration](g, -300, -20, -1, 0, 0, 1, 20, 300) * time.Millisecond
	return g.state.Now.Truncate(time.Millisecond).Add(offset).In(pick(g, time.UTC, east))
}

var east = time.FixedZone("east", 3600)

func (g *generator) drawCast() *cast {
	names := func() []string {
		pair := pick(g, lookalikes...)
		return []string{"a", "A", pair[0], pair[1]}
	}
	c := &cast{assets: names(), labels: names(), ids: names(), lastConsumed: map[string]events.ConsumeOptions{}}
	for _, name := range names()[1:] {
		c.types = append(c.types, name+"/x", "a"+name)
	}
	if g.oneIn(4) {
		c.assets[3], c.labels[3] = longestName, longestName
	}
	return c
}

// action is a kind of call, and how often it is drawn: alone, and in a race.
type action struct {
	alone, racing int
	draw          func(*generator) call
}

func deck(weight func(action) int) (cards []func(*generator) call) {
	for _, a := range slices.Concat(eventActions, ledgerActions, amendingActions) {
		for range weight(a) {
			cards = append(cards, a.draw)
		}
	}
	return cards
}

var (
	aloneDeck  = deck(func(a action) int { return a.alone })
	racingDeck = deck(func(a action) int { return a.racing })
)

func (g *generator) drawCall() call {
	cards := racingDeck
	if !g.racing {
		cards, g.spoiling = aloneDeck, g.oneIn(12)
	}
	c := pick(g, cards...)(g)
	c.now, g.spoiling = g.state.Now, false
	return c
}
