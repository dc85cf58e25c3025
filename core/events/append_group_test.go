package events

import (
	"reflect"
	"testing"
)

// callOf returns a call of one draft, which takes up a tenth of a list of 100 bytes.
func callOf(assetID string, expected int64, key string) *call {
	return &call{listBytes: 10, drafts: []*draft{{event: Event{AssetID: assetID}, expected: expected, key: key}}}
}

func TestCallsThatCollideGoInSuccessiveRounds(t *testing.T) {
	huge := callOf("huge", 0, "")
	huge.listBytes = 1000
	for name, c := range map[string]struct {
		calls []*call
		want  [][]int
	}{
		"other assets":            {[]*call{callOf("a", 0, "k"), callOf("b", 0, "k")}, [][]int{{0, 1}}},
		"other keys of one asset": {[]*call{callOf("a", noVersion, "k"), callOf("a", noVersion, "l")}, [][]int{{0, 1}}},
		"one key":                 {[]*call{callOf("a", noVersion, "k"), callOf("a", noVersion, "k"), callOf("b", 0, "")}, [][]int{{0, 2}, {1}}},
		"a version after a key":   {[]*call{callOf("a", noVersion, "k"), callOf("a", 1, "")}, [][]int{{0}, {1}}},
		"a key after a version":   {[]*call{callOf("a", 0, ""), callOf("a", noVersion, "k")}, [][]int{{0, 1}}},
		"three versions":          {[]*call{callOf("a", 0, ""), callOf("a", 1, ""), callOf("a", 1, "")}, [][]int{{0}, {1}, {2}}},
		"no room":                 {[]*call{callOf("a", 0, ""), huge, callOf("b", 0, "")}, [][]int{{0, 2}, {1}}},
	} {
		var want [][]*call
		for _, places := range c.want {
			var round []*call
			for _, i := range places {
				round = append(round, c.calls[i])
			}
			want = append(want, round)
		}
		if got := splitIntoRounds(c.calls, 100); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %d rounds, %v; want the calls %v", name, len(got), got, c.want)
		}
	}
}

func TestAReplyThatDoesNotFitItsRoundIsAnError(t *testing.T) {
	for name, reply := range map[string]struct {
		refusals  []refusal
		positions []position
	}{
		"too few events":           {nil, nil},
		"too many events":          {nil, []position{{1, 1}, {2, 2}}},
		"a refusal of nobody's":    {[]refusal{{input: 1}}, []position{{1, 1}}},
		"a refusal before the 1st": {[]refusal{{input: -1}}, []position{{1, 1}}},
	} {
		c := callOf("a", 0, "")
		err := new(Store).settleRound([]*call{c}, reply.refusals, reply.positions)
		if err == nil || c.stored != nil {
			t.Errorf("%s: stored %v, with error %v", name, c.stored, err)
		}
	}
}
