package conformance

import "github.com/daybook/daybook/core/events"

func init() {
	topic("append",
		testCase{"numbers events in the log and in their stream", func(t *fixture) {
			s := t.store()
			stored := t.add(s, input("a", "x"), input("b", "x"), input("a", "x"))
			stored = append(stored, t.add(s, expecting(2, input("a", "x")))...)
			stored = append(stored, t.add(s, keyed("k", input("b", "x")), expecting(2, input("b", "x")))...)
			equal(t, "IDs", ids(stored), []int64{1, 2, 3, 4, 5, 6})
			equal(t, "versions", versions(stored), []int64{1, 1, 2, 3, 2, 3})
			equal(t, "events read back", t.listAll(s, events.ListOptions{}), stored)
		}},
	)
}
