package conformance

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/daybook/daybook/core/events"
)

func init() {
	topic("append",
		testCase{"numbers events in the log and in their stream", appendNumbers},
		testCase{"returns the event as a read gives it", appendReturnsStoredEvent},
		testCase{"keeps payload bytes", appendKeepsPayloads},
		testCase{"keeps awkward names apart and unchanged", appendKeepsNames},
		testCase{"shares no memory with its caller", appendSharesNoMemory},
		testCase{"holds to the expected version", appendExpectsVersion},
		testCase{"gives one of several racing writers the version", appendRaceHasOneWinner},
	)
	topic("append-all",
		testCase{"judges each version after the earlier inputs", appendAllJudgesInOrder},
		testCase{"stores all or nothing", appendAllIsAtomic},
		testCase{"keeps IDs consecutive among writers in opposite orders", appendAllAmongWriters},
	)
}

func appendNumbers(t *fixture) {
	s := t.store()
	stored := t.add(s, input("a", "x"), input("b", "x"), input("a", "x"))
	stored = append(stored, t.addOne(s, expecting(2, input("a", "x"))))
	stored = append(stored, t.add(s, keyed("k", input("b", "x")), expecting(2, input("b", "x")))...)
	// An asset is identified by its ID alone.
	otherType := input("a", "x")
	otherType.AssetType = "other"
	stored = append(stored, t.addOne(s, otherType))
	equal(t, "IDs", ids(stored), idRange(1, 7))
	equal(t, "versions", versions(stored), []int64{1, 1, 2, 3, 2, 3, 4})
	equal(t, "events read back", t.wholeLog(s), stored)
}

func appendReturnsStoredEvent(t *fixture) {
	now := time.Date(2031, 2, 3, 4, 5, 6, 789_999_999, time.FixedZone("east", 3600))
	s := t.storeOn(t.db, events.Options{Clock: func() time.Time { return now }})
	full := events.Input{
		AssetType: "order", AssetID: "o1", Type: "placed", Actor: events.System("shop"), Metadata: map[string]string{"trace": "t1"},
		Data: struct {
			Note string `json:"note"`
		}{"<&>"},
	}
	bare := input("a", "x")
	bare.Metadata = map[string]string{}
	stored := []events.Event{t.addOne(s, full), t.addOne(s, bare)}
	t.wantEvents("events read back", t.wholeLog(s), stored)
	equal(t, "zone", stored[0].CreatedAt.Location().String(), "UTC")
	equal(t, "data", string(stored[0].Data), `{"note":"<&>"}`)

	text, err := json.Marshal(stored)
	t.ok(err)
	equal(t, "JSON form", string(text), `[{"eventId":1,"eventVersion":1,"assetType":"order","assetId":"o1","eventType":"placed",`+
		`"eventData":{"note":"\u003c\u0026\u003e"},"actor":{"type":"system","source":"shop"},"createdAt":"2031-02-03T03:05:06.789Z","metadata":{"trace":"t1"}},`+
		`{"eventId":2,"eventVersion":1,"assetType":"thing","assetId":"a","eventType":"x",`+
		`"eventData":{"n":1},"actor":{"type":"user","id":"u1"},"createdAt":"2031-02-03T03:05:06.789Z"}]`)
}

func appendKeepsPayloads(t *fixture) {
	s := t.store()
	want := []string{
		`{"n":"a\u0000b"}`, `{"$type":"x","id":1}`, `{"b":1,"a":2,"b":3}`, `9007199254740993`, `123456789012345678901234567890`,
		`[1.0,1e400,-0,1E+2]`, `"<&> \u003c \/ \ud800 \\ \" \n"`, "\"\u2028\U0001F4D2\"", `null`, `true`, `""`, `{}`, `0`,
	}
	in := generate(len(want), func(i int) events.Input { return carrying(json.RawMessage(" \r\n"+want[i]+"\t"), input("a", "x")) })
	in, want = append(in, carrying(json.RawMessage(`{ "a" : [ 1 , " b " ] }`), input("a", "x"))), append(want, `{"a":[1," b "]}`)

	// An append may be planned alone or in a list, and with or without conditions.
	stored := slices.Concat(t.add(s, in...), t.add(s, append([]events.Input{keyed("k", in[0])}, in[1:]...)...),
		t.add(s, in[0]), t.add(s, keyed("alone", in[0])))
	equal(t, "payloads", generate(len(stored), func(i int) string { return string(stored[i].Data) }), slices.Concat(want, want, want[:1], want[:1]))
	t.wantEvents("events read back", t.wholeLog(s), stored)
}

func appendKeepsNames(t *fixture) {
	s := t.store()
	plain := generate(len(awkwardTexts), func(i int) events.Input {
		name := awkwardTexts[i]
		return events.Input{AssetType: name, AssetID: name, Type: name, Data: name, Actor: events.User(name), Metadata: map[string]string{name: name}}
	})
	stored := t.add(s, plain...)
	equal(t, "versions of distinct assets", versions(stored), slices.Repeat([]int64{1}, len(plain)))
	conditional := generate(len(plain), func(i int) events.Input { return keyed(awkwardTexts[i], expecting(1, plain[i])) })
	second := t.add(s, conditional...)
	t.wantEvents("replayed events", t.add(s, conditional...), second)
	t.wantEvents("events read back", t.wholeLog(s), append(stored, second...))
	for _, name := range []string{"a", "1", `\`} {
		equal(t, "versions of asset "+name, versions(t.listAll(s, events.ListOptions{AssetID: name})), []int64{1, 2})
	}
}

func appendSharesNoMemory(t *fixture) {
	s := t.store()
	spoil := func(data json.RawMessage, metadata map[string]string) { data[0], metadata["k"] = '9', "spoilt" }
	t.subscribe(s, "", func(e events.Event) { spoil(e.Data, e.Metadata) })
	heard := t.record(s, "")

	data, in := json.RawMessage("1"), input("a", "x")
	in.Data, in.Metadata = data, map[string]string{"k": "v"}
	intact := func(what string, e events.Event) {
		equal(t, what, []string{string(e.Data), e.Metadata["k"]}, []string{"1", "v"})
	}
	stored := t.addOne(s, in)
	spoil(data, in.Metadata)
	intact("the returned event", stored)
	spoil(stored.Data, stored.Metadata)
	intact("the event that another listener heard", heard.events()[0])
	read := t.wholeLog(s)[0]
	spoil(read.Data, read.Metadata)
	intact("the stored event", t.wholeLog(s)[0])
}

func appendExpectsVersion(t *fixture) {
	s := t.store()
	t.wantConflict(t.tryAdd(s, expecting(1, input("a", "x"))), "a", 1, 0)
	t.addOne(s, expecting(0, input("a", "x")))
	t.wantConflict(t.tryAdd(s, expecting(0, input("a", "x"))), "a", 0, 1)
	t.wantConflict(t.tryAdd(s, expecting(math.MaxInt64, input("a", "x"))), "a", math.MaxInt64, 1)
	next := t.addOne(s, expecting(1, input("a", "x")))
	equal(t, "ID and version after the rejections", []int64{next.ID, next.Version}, []int64{2, 2})
}

func appendRaceHasOneWinner(t *fixture) {
	stores := t.twoStores()
	const rounds = 3
	for version := range int64(rounds) {
		winners := 0
		for _, err := range atOnce(8, func(i int) error { return t.tryAdd(stores[i%2], expecting(version, input("a", "x"))) }) {
			if err == nil {
				winners++
			} else {
				t.wantConflict(err, "a", version, version+1)
			}
		}
		equal(t, "winners", winners, 1)
	}
	t.wantLog(stores[0], idRange(1, rounds)...)
}

func appendAllJudgesInOrder(t *fixture) {
	s := t.store()
	a, b := input("a", "x"), input("b", "x")
	stored := t.add(s, expecting(0, a), a, expecting(0, b), expecting(2, a), expecting(1, b))
	equal(t, "versions", versions(stored), []int64{1, 2, 1, 3, 2})
	t.wantConflict(t.tryAdd(s, expecting(3, a), b, expecting(3, a)), "a", 3, 4)
	t.wantConflict(t.tryAdd(s, input("c", "x"), expecting(0, input("c", "x"))), "c", 0, 1)
	t.wantConflict(t.tryAdd(s, expecting(7, b), expecting(7, a)), "b", 7, 2)
}

func appendAllIsAtomic(t *fixture) {
	s := t.store()
	equal(t, "events of an empty call", t.add(s), nil)
	good := keyed("k", input("a", "x"))
	t.wantConflict(t.tryAdd(s, good, expecting(1, input("b", "x")), input("c", "x")), "b", 1, 0)
	t.wantNaming(t.tryAdd(s, good, input("b", "")), events.ErrInvalidInput, "input 2")
	t.wantLog(s)
	// The refused calls did not use up the key either.
	equal(t, "IDs", ids(t.add(s, input("c", "x"), carrying("other", good))), []int64{1, 2})
}

func appendAllAmongWriters(t *fixture) {
	stores := t.twoStores()
	orders := [2][]events.Input{{input("a", "x"), input("b", "x")}, {input("b", "x"), input("a", "x")}}
	calls := make([][]events.Event, 16)
	t.ok(errors.Join(atOnce(len(calls), func(i int) (err error) {
		calls[i], err = stores[i%2].AppendAll(t.ctx, orders[i%2])
		return err
	})...))
	slices.SortFunc(calls, func(a, b []events.Event) int { return int(a[0].ID - b[0].ID) })
	stored := slices.Concat(calls...)
	equal(t, "IDs", ids(stored), idRange(1, 32))
	equal(t, "versions", versions(stored), generate(32, func(i int) int64 { return int64(i/2 + 1) }))
	t.wantEvents("events read back", t.wholeLog(stores[0]), stored)
}
