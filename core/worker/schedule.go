package worker

import (
	"container/heap"
	"time"

	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/internal/worklog"
)

// schedule knows which events are done, and which may be handled next. It does no I/O.
type schedule struct {
	readID int64 // the log has been read through it
	doneID int64 // no event after it is done

	// Each of the assets is with a handler, being loaded, or in one of the four lists.
	assets  map[string]*asset
	ready   assetHeap // its first event can be handled; the lowest ID comes first
	resting assetHeap // it waits for its next attempt; the earliest comes first
	toLoad  []*asset  // its next events are to be read from its own stream
	ahead   []*asset  // an earlier holder took it further than the log has been read

	// A parked asset is known only by its ID, so that very many take little memory.
	parked map[string]bool

	// These measure the queues: those filled from the log, and those of the backlog.
	fromLog, fromBacklog load

	// unsaved holds each entry of the backlog that has changed, or nil for one that has left it.
	unsaved map[string]*worklog.Entry
	moved   bool // there is something to save
}

// asset is an asset with work to do.
type asset struct {
	worklog.Entry                // its Next and Attempts count only in the backlog
	queue         []events.Event // read and not yet done, in order

	inBacklog bool
	// In the backlog, the asset may have events up to lastID that the reading of the
	// log has passed by. Those up to loadedID are done or in the queue.
	lastID, loadedID int64

	dueAt time.Time // of its next attempt
}

type load struct{ events, bytes int }

func (l *load) add(sign int, queue ...events.Event) {
	for i := range queue {
		l.events += sign
		l.bytes += sign * len(queue[i].Data)
		for key, value := range queue[i].Metadata {
			l.bytes += sign * (len(key) + len(value))
		}
	}
}

func newSchedule(throughID int64) *schedule {
	return &schedule{
		readID: throughID, assets: map[string]*asset{}, parked: map[string]bool{}, unsaved: map[string]*worklog.Entry{},
		ready:   assetHeap{before: func(a, b *asset) bool { return a.queue[0].ID < b.queue[0].ID }},
		resting: assetHeap{before: func(a, b *asset) bool { return a.dueAt.Before(b.dueAt) }},
	}
}

func at(e *events.Event) worklog.Position { return worklog.Position{Version: e.Version, EventID: e.ID} }

func (s *schedule) loadOf(a *asset) *load {
	if a.inBacklog {
		return &s.fromBacklog
	}
	return &s.fromLog
}

// place puts an asset that nothing is being done for where it belongs next.
func (s *schedule) place(a *asset) {
	switch {
	case len(a.queue) > 0:
		heap.Push(&s.ready, a)
	case !a.inBacklog:
		delete(s.assets, a.AssetID)
	case a.lastID > s.readID:
		s.ahead = append(s.ahead, a)
	case a.loadedID < a.lastID:
		s.toLoad = append(s.toLoad, a)
	default:
		// It has caught up, so its next event will come from the log.
		delete(s.assets, a.AssetID)
		s.doneID = max(s.doneID, a.Next.EventID-1)
		s.unsaved[a.AssetID], s.moved = nil, true
	}
}

func (s *schedule) noteChange(a *asset) { s.unsaved[a.AssetID], s.moved = new(a.Entry), true }

// restore takes a stored entry of the backlog.
func (s *schedule) restore(entry worklog.Entry) {
	if entry.Parked {
		s.parked[entry.AssetID] = true
		return
	}
	a := &asset{Entry: entry, inBacklog: true, lastID: max(s.readID, entry.Next.EventID-1)}
	s.assets[a.AssetID] = a
	s.place(a)
}

// unpark takes a stored entry that is not parked. That is news only if its parking had been saved.
func (s *schedule) unpark(entry worklog.Entry) {
	_, unsaved := s.unsaved[entry.AssetID]
	if s.parked[entry.AssetID] && !unsaved {
		delete(s.parked, entry.AssetID)
		s.restore(entry)
	}
}

// read takes the next page of the log.
func (s *schedule) read(page []events.Event, readID int64) {
	s.readID, s.moved = readID, true
	for _, e := range page {
		a := s.assets[e.AssetID]
		switch {
		case s.parked[e.AssetID]:
		case a == nil:
			a = &asset{Entry: worklog.Entry{AssetID: e.AssetID}, queue: []events.Event{e}}
			s.assets[e.AssetID] = a
			s.fromLog.add(1, e)
			s.place(a)
		case a.inBacklog:
			a.lastID = max(a.lastID, e.ID)
		default:
			a.queue = append(a.queue, e)
			s.fromLog.add(1, e)
		}
	}
	ahead := s.ahead
	s.ahead = nil
	for _, a := range ahead {
		s.place(a)
	}
}

// loaded takes the next part of an asset's own stream.
func (s *schedule) loaded(a *asset, stretch worklog.Stretch[events.Event]) {
	a.queue, a.loadedID = stretch.Events, stretch.ThroughID
	s.fromBacklog.add(1, a.queue...)
	next := stretch.End
	if len(a.queue) > 0 {
		next = at(&a.queue[0])
	}
	if next != a.Next {
		// The attempts were at an event that is gone, or that the filter now leaves out.
		a.Next, a.Attempts = next, 0
		s.noteChange(a)
	}
	s.place(a)
}

// wake ends the rest of the assets whose next attempt is due.
func (s *schedule) wake(now time.Time) {
	for s.resting.Len() > 0 && !s.resting.assets[0].dueAt.After(now) {
		s.place(s.resting.take())
	}
}

// succeeded says that the asset's first event is done.
func (s *schedule) succeeded(a *asset) {
	e := a.queue[0]
	a.queue[0] = events.Event{} // Its payload can be collected.
	a.queue = a.queue[1:]
	s.loadOf(a).add(-1, e)
	s.doneID, s.moved = max(s.doneID, e.ID), true
	if a.inBacklog {
		a.Next, a.Attempts = worklog.Position{Version: e.Version + 1, EventID: e.ID + 1}, 0
		s.noteChange(a)
	}
	s.place(a)
}

// setBack moves an asset to the backlog, to go on from its first event.
func (s *schedule) setBack(a *asset) {
	a.Next = at(&a.queue[0])
	a.lastID, a.loadedID = max(a.lastID, a.queue[len(a.queue)-1].ID), 0
	s.loadOf(a).add(-1, a.queue...)
	a.queue, a.inBacklog = nil, true
	s.noteChange(a)
}

// retryAt says that the asset's first event has failed, and when to try again.
func (s *schedule) retryAt(a *asset, dueAt time.Time) {
	a.Attempts++
	s.setBack(a)
	a.dueAt = dueAt
	heap.Push(&s.resting, a)
}

// park says that the asset's first event has failed for the last time.
func (s *schedule) park(a *asset, reason string) {
	a.Attempts++
	a.Parked, a.Error = true, reason
	s.setBack(a)
	delete(s.assets, a.AssetID)
	s.parked[a.AssetID] = true
}

// leave is the last call but for progress. It moves to the backlog each asset that
// others have overtaken, so that the next holder repeats none of their events.
func (s *schedule) leave() {
	for _, a := range s.assets {
		if !a.inBacklog && a.queue[0].ID < s.doneID {
			s.setBack(a)
		}
	}
}

// queuedIDs returns the IDs of the events that are read and not yet done.
func (s *schedule) queuedIDs() []int64 {
	var ids []int64
	for _, a := range s.assets {
		for i := range a.queue {
			ids = append(ids, a.queue[i].ID)
		}
	}
	return ids
}

// progress returns what there is to save, and takes it for saved.
func (s *schedule) progress() worklog.Progress {
	p := worklog.Progress{ThroughID: s.readID, CursorID: s.readID}
	for _, a := range s.assets {
		if a.inBacklog {
			p.CursorID = min(p.CursorID, a.Next.EventID-1)
		} else {
			p.ThroughID = min(p.ThroughID, a.queue[0].ID-1)
		}
	}
	p.CursorID = min(p.CursorID, p.ThroughID)
	for assetID, entry := range s.unsaved {
		if entry == nil {
			p.CaughtUp = append(p.CaughtUp, assetID)
		} else {
			p.Changed = append(p.Changed, *entry)
		}
	}
	clear(s.unsaved)
	s.moved = false
	return p
}

// notSaved takes back progress whose save failed, except for what has changed again since.
func (s *schedule) notSaved(p worklog.Progress) {
	s.moved = true
	keep := func(assetID string, entry *worklog.Entry) {
		if _, changedAgain := s.unsaved[assetID]; !changedAgain {
			s.unsaved[assetID] = entry
		}
	}
	for _, entry := range p.Changed {
		keep(entry.AssetID, &entry)
	}
	for _, assetID := range p.CaughtUp {
		keep(assetID, nil)
	}
}

// assetHeap is a heap.Interface.
type assetHeap struct {
	assets []*asset
	before func(a, b *asset) bool
}

func (h *assetHeap) Len() int           { return len(h.assets) }
func (h *assetHeap) Less(i, j int) bool { return h.before(h.assets[i], h.assets[j]) }
func (h *assetHeap) Swap(i, j int)      { h.assets[i], h.assets[j] = h.assets[j], h.assets[i] }

func (h *assetHeap) Push(a any) { h.assets = append(h.assets, a.(*asset)) } //nolint:forcetypeassert // It holds nothing else.

func (h *assetHeap) Pop() any {
	last := h.assets[len(h.assets)-1]
	h.assets = h.assets[:len(h.assets)-1]
	return last
}

// take removes the first asset, and returns it.
func (h *assetHeap) take() *asset {
	first := h.assets[0]
	heap.Pop(h)
	return first
}
