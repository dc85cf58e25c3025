package conformance

import (
	"errors"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/daybook/daybook/core/events"
)

func init() {
	topic("subscribe",
		testCase{"hears this store's later events after their commit", subscriberHearsOwnStore},
		testCase{"hears concurrent appends in order and one at a time", subscriberHearsInOrder},
		testCase{"lets a listener append and cancel and panic", listenerMayDoAnything},
		testCase{"hears each rejection with its error and input", rejectionsAreHeard},
	)
}

func (t *fixture) subscribe(s *events.Store, typePrefix string, listener func(events.Event)) (cancel func()) {
	t.Helper()
	cancel, err := s.Subscribe(listener, events.SubscribeOptions{TypePrefix: typePrefix})
	t.ok(err)
	return cancel
}

// recording is what a listener has heard.
type recording struct {
	mu     sync.Mutex
	heard  []events.Event
	cancel func()
}

func (t *fixture) record(s *events.Store, typePrefix string) *recording {
	t.Helper()
	r := &recording{}
	r.cancel = t.subscribe(s, typePrefix, func(e events.Event) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.heard = append(r.heard, e)
	})
	return r
}

func (r *recording) events() []events.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.heard)
}

func subscriberHearsOwnStore(t *fixture) {
	s, sibling := t.store(), t.store()
	t.addOne(s, input("a", "earlier"))
	all, some := t.record(s, ""), t.record(s, "x%")
	var readErrs []error
	t.subscribe(s, "x%", func(e events.Event) { readErrs = append(readErrs, errorOf(sibling.Get(t.ctx, e.AssetID, e.Version))) })

	stored := t.add(s, stream("a", "x%1", "xy", "X%")...)
	t.addOne(sibling, input("a", "x%2"))
	t.wantDefinite(t.tryAdd(s, expecting(0, input("a", "x%3"))))
	equal(t, "events heard", all.events(), stored)
	equal(t, "events heard with a prefix", some.events(), stored[:1])
	equal(t, "errors of reading each event as it was heard", readErrs, []error{nil})

	all.cancel()
	all.cancel()
	t.addOne(s, input("b", "x%"))
	equal(t, "events heard after cancelling", all.events(), stored)
	equal(t, "IDs that the other listener heard", ids(some.events()), []int64{2, 6})
}

func subscriberHearsInOrder(t *fixture) {
	s := t.store()
	var calls, overlaps atomic.Int64
	t.subscribe(s, "", func(events.Event) {
		defer calls.Add(-1)
		calls.Add(1)
		runtime.Gosched()
		if calls.Load() > 1 {
			overlaps.Add(1)
		}
	})
	heard := t.record(s, "")
	t.ok(errors.Join(atOnce(40, func(i int) error {
		if i%2 == 0 {
			return t.tryAdd(s, keyed(strconv.Itoa(i), input("a", "x")))
		}
		return t.tryAdd(s, input("a", "x"), input("b", "x"))
	})...))
	equal(t, "IDs heard", ids(heard.events()), idRange(1, 60))
	equal(t, "overlapping calls", overlaps.Load(), 0)
}

func listenerMayDoAnything(t *fixture) {
	s := t.store()
	t.subscribe(s, "", func(events.Event) { panic("a listener's fault") })
	var cancel func()
	var appendErrs []error
	cancel = t.subscribe(s, "", func(events.Event) {
		appendErrs = append(appendErrs, t.tryAdd(s, input("a", "reaction")))
		cancel()
	})
	heard := t.record(s, "")
	t.add(s, stream("a", "x", "y")...)
	equal(t, "errors of the listener's appends", appendErrs, []error{nil})
	equal(t, "IDs heard", ids(heard.events()), []int64{1, 2, 3})
	t.addOne(s, input("a", "z"))
	equal(t, "events heard", heard.events(), t.wholeLog(s))
}

// rejections is what a listener for rejections has heard, from one goroutine.
type rejections struct {
	errs   []error
	inputs []events.Input
	cancel func()
}

func (t *fixture) recordRejections(s *events.Store) *rejections {
	t.Helper()
	r := &rejections{}
	var err error
	r.cancel, err = s.SubscribeRejections(func(err error, in events.Input) { r.errs, r.inputs = append(r.errs, err), append(r.inputs, in) })
	t.ok(err)
	return r
}

func rejectionsAreHeard(t *fixture) {
	s := t.store()
	_, err := s.SubscribeRejections(func(error, events.Input) { panic("a listener's fault") })
	t.ok(err)
	heard := t.recordRejections(s)
	good := keyed("k", input("a", "x"))
	t.addOne(s, good)
	t.addOne(s, good)

	bad := []events.Input{input("", "x"), expecting(0, input("a", "x")), carrying(2, good), expecting(5, input("b", "x"))}
	errs := []error{t.tryAdd(s, bad[0]), t.tryAdd(s, bad[1]), t.tryAdd(s, bad[2]), t.tryAdd(s, input("c", "x"), bad[3])}
	heard.cancel()
	t.wantDefinite(t.tryAdd(s, bad[0]))
	equal(t, "inputs heard", heard.inputs, bad)
	if !slices.Equal(heard.errs, errs) {
		t.Errorf("the listener heard %v, but the callers got %v", heard.errs, errs)
	}
}
