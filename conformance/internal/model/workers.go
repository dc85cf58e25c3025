package model

import (
	"maps"
	"slices"

	"github.com/daybook/daybook/core/events"
)

// setback is where a worker is to go on with an asset that it has left behind.
type setback struct {
	version, eventID int64
	parked           bool
}

// isParked reports whether the setback holds its asset up. Erasing the event ends that.
func (s *State) isParked(b setback) bool {
	return b.parked && slices.ContainsFunc(s.events, func(e *events.Event) bool { return e.ID == b.eventID })
}

// Work is worker.Run with one attempt for each event, until nothing is left to do.
// It returns the IDs that each asset delivered.
func (s *State) Work(name string, filter *events.Filter, fails func(id int64) bool) map[string][]int64 {
	delivered := map[string][]int64{}
	for _, e := range s.events {
		b, behind := s.setbacks[pair{name, e.AssetID}]
		switch {
		case !reachesConsumer(e, events.ConsumeOptions{Filter: filter}):
		case behind && (s.isParked(b) || e.Version < b.version):
		case !behind && e.ID <= s.consumers[name].afterID:
		case fails(e.ID):
			s.setbacks[pair{name, e.AssetID}] = setback{e.Version, e.ID, true}
		default:
			delivered[e.AssetID] = append(delivered[e.AssetID], e.ID)
		}
	}
	maps.DeleteFunc(s.setbacks, func(key pair, b setback) bool { return key.scope == name && !s.isParked(b) })
	s.consumers[name] = consumer{afterID: s.lastID, updatedAt: stored(s.Now)}
	return delivered
}

// Parked gives the IDs of what worker.Parked returns.
func (s *State) Parked(name string) (ids []int64) {
	for key, b := range s.setbacks {
		if key.scope == name && s.isParked(b) {
			ids = append(ids, b.eventID)
		}
	}
	slices.Sort(ids)
	return ids
}

// Unpark is worker.Retry, or worker.Drop.
func (s *State) Unpark(name string, eventID int64, drop bool) error {
	for key, b := range s.setbacks {
		if key.scope != name || b.eventID != eventID || !s.isParked(b) {
			continue
		}
		if drop {
			b.version++
			b.eventID++
		}
		b.parked = false
		s.setbacks[key] = b
		return nil
	}
	return events.ErrNotFound
}

// awaitsWorker reports whether a worker has yet to handle an event of an asset that its cursor has left behind.
func (s *State) awaitsWorker(e *events.Event) bool {
	for key, b := range s.setbacks {
		if key.name == e.AssetID && b.version <= e.Version && b.eventID <= s.consumers[key.scope].afterID {
			return true
		}
	}
	return false
}

func (s *State) forgetWorker(name string) {
	maps.DeleteFunc(s.setbacks, func(key pair, _ setback) bool { return key.scope == name })
}
