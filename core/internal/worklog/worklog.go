// Package worklog is what package worker needs of an event log beyond its exported API.
//
// A worker's lease and backlog are rows of the log's own tables, since compaction,
// erasing and exports must respect them. So package events stores them, and
// package worker decides when. E is events.Event and F is events.Filter, which this
// package cannot import.
package worklog

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

// MaxErrorBytes bounds the error that is stored with a parked event.
const MaxErrorBytes = 1024

// ErrLost says that another replica holds the lease, that the worker was reset or deleted, or that its log was rewound.
var ErrLost = errors.New("the worker's lease is lost")

// Handle is embedded in an events.Store, to which it adds no exported name.
type Handle[E, F any] struct{ log Log[E, F] }

// NewHandle returns a Handle that leads to log.
func NewHandle[E, F any](log Log[E, F]) Handle[E, F] { return Handle[E, F]{log} }

func (h Handle[E, F]) workLog() Log[E, F] { return h.log } //nolint:unused // Of calls it through an interface.

// Of returns the Log of a store that embeds a Handle.
func Of[E, F any](store interface{ workLog() Log[E, F] }) Log[E, F] { return store.workLog() }

// Log is an event log, as its workers and their operators see it.
type Log[E, F any] interface {
	// Join creates the worker if it is new. filter may be nil.
	Join(ctx context.Context, name string, filter *F, startAtEnd bool) (Worker[E], error)
	// Parked returns the worker's parked events, in the order of their IDs.
	Parked(ctx context.Context, name string) ([]Parked[E], error)
	// Unpark lets an asset go on, from its parked event or, with drop, from the
	// next. An eventID of 0 stands for all. It returns how many were parked.
	Unpark(ctx context.Context, name string, eventID int64, drop bool) (int64, error)

	PollInterval() time.Duration
	Logger() *slog.Logger
	// MayPass reports whether a failed call is worth making again.
	MayPass(err error) bool
}

// Worker is the stored state of one worker, and the events that its filter selects.
type Worker[E any] interface {
	// Watch shows the worker to the DB's Observer, until stop is called.
	Watch() (stop func())

	Status(ctx context.Context) (Status, error)
	// Acquire gives the lease to holder if it is free, or has not been renewed since seen. Otherwise it is ErrLost.
	Acquire(ctx context.Context, seen Status, holder int64, lease time.Duration) (Status, error)
	// Save stores progress and renews the lease, or is ErrLost. After any other
	// failure, some of the changes may have been stored, which skips no event.
	Save(ctx context.Context, progress Progress) (Status, error)
	// Release frees the lease if holder has it.
	Release(ctx context.Context, holder int64) error

	// Follow gives emit each page after an ID, with the ID that the log has been
	// read through. It runs until emit returns an error, or waiting will not cure one.
	Follow(ctx context.Context, afterID int64, emit func(page []E, readID int64) error) error
	// Backlog returns a page of entries without their errors, in the order of their assets.
	Backlog(ctx context.Context, afterAssetID string, withParked bool) (entries []Entry, more bool, err error)
	// Load returns the next events, up to an ID, of the first few entries: at least one.
	Load(ctx context.Context, entries []Entry, throughID int64) ([]Stretch[E], error)
	// Removed returns those of the IDs whose events are gone.
	Removed(ctx context.Context, ids []int64) ([]int64, error)
}

// Status is a worker's row, with the facts that its holder watches.
type Status struct {
	Holder int64 // a random number for each tenure, or 0 if the lease is free
	Beat   int64 // rises with each renewal
	Lease  time.Duration

	ThroughID  int64 // as in Progress
	Generation int64 // of its cursor: it changes with each reset
	Revision   int64 // changes when an event is unparked
	Removals   int64 // changes when events are erased or compacted
}

// Position is a place in an asset's stream. Its events below Version are done, and the rest have EventID or more.
type Position struct{ Version, EventID int64 }

// Entry is an asset in the backlog: one that has fallen behind the rest of the log.
type Entry struct {
	AssetID  string
	Next     Position
	Attempts int // that have failed at the event at Next
	Parked   bool
	Error    string // why it is parked
}

// Progress is what a holder saves.
type Progress struct {
	Holder, Beat int64

	// ThroughID says that all events up to it are done, but for those in the backlog.
	ThroughID int64
	// CursorID says that all events up to it are done, or are held by a parked event.
	CursorID int64

	Changed  []Entry
	CaughtUp []string // assets that have left the backlog
}

// Stretch is the next part of an asset's stream.
type Stretch[E any] struct {
	Events    []E      // those that the filter selects
	End       Position // just after the stretch
	ThroughID int64    // the asset has no more events up to this ID
}

// Parked is an event that a worker has given up on.
type Parked[E any] struct {
	Event    E
	Attempts int
	Error    string
}
