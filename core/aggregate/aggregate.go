// Package aggregate makes decisions on state that is kept as events.
//
// An aggregate is one thing, such as an order, whose state is the result of
// applying its events in turn. A command loads that state, decides on new
// events, and appends them at the version that it loaded. If another writer got
// there first, it loads and decides again. No lock is held meanwhile.
//
// A snapshot is an event that holds the whole state, so that a load can start
// there. It is a checkpoint of [events.SnapshotType], and compaction can remove
// what comes before it. Package aggregatetest tests decisions without a database.
package aggregate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/daybook/daybook/core/events"
)

// ErrHistoryGone matches a load that needs events which have been compacted
// away, since no snapshot of the state's present shape stands for them.
var ErrHistoryGone = errors.New("aggregate: the history is gone")

// Options describes a kind of aggregate, whose state is an S. Before its first event, that is the zero value.
type Options[S any] struct {
	// AssetType names the kind. It must not hold a slash.
	AssetType string

	// Apply returns the state after an event, and may change the one that it is given.
	// It must depend on nothing else and have no other effect, since it sees an event
	// many times. It never sees a snapshot or a tombstone.
	Apply func(state S, e events.Event) (S, error)

	// SnapshotEvery is how many events may follow a snapshot before an update appends
	// the next; 0 is no snapshots. They need an S that encoding/json keeps whole.
	SnapshotEvery int

	// SnapshotVersion sets earlier snapshots aside when it changes. Change it if Apply
	// would now give another state for the same events. A change to S's fields is noticed without it.
	SnapshotVersion int

	// UpcastSnapshot, if set, makes a state from the JSON of a snapshot of another
	// shape. It is the last resort, in place of [ErrHistoryGone].
	UpcastSnapshot func(old json.RawMessage) (S, error)
}

// Repository loads and updates the aggregates of one kind. It is safe for concurrent use, and keeps no state.
type Repository[S any] struct {
	store *events.Store
	opts  Options[S]
	shape shape
}

// New returns a repository. Its stream for id is the asset AssetType + "/" + id, so two kinds
// never share one. Bad options are [events.ErrInvalidInput], naming the field.
func New[S any](store *events.Store, opts Options[S]) (*Repository[S], error) {
	stateShape, lossy := shapeOf(reflect.TypeFor[S](), opts.SnapshotVersion)
	switch {
	case store == nil:
		return nil, invalid("the store is nil")
	case opts.AssetType == "" || len(opts.AssetType) > maxAssetTypeBytes || !utf8.ValidString(opts.AssetType) || strings.ContainsAny(opts.AssetType, "/\x00"):
		return nil, invalid("AssetType is %.40q, but must be 1 to %d bytes of UTF-8 without a slash or NUL", opts.AssetType, maxAssetTypeBytes)
	case opts.Apply == nil:
		return nil, invalid("Apply is nil")
	case opts.SnapshotEvery < 0:
		return nil, invalid("SnapshotEvery is %d, and cannot be negative", opts.SnapshotEvery)
	case opts.SnapshotEvery > 0 && lossy != nil:
		return nil, invalid("SnapshotEvery is set, but a snapshot would lose part of the state: %w", lossy)
	}
	return &Repository[S]{store: store, opts: opts, shape: stateShape}, nil
}

// maxAssetTypeBytes leaves room in an asset ID for the slash, and an ID of one byte.
const maxAssetTypeBytes = 1022

func invalid(format string, args ...any) error {
	return fmt.Errorf("aggregate: %w: %w", events.ErrInvalidInput, fmt.Errorf(format, args...))
}

func (r *Repository[S]) assetID(id string) (string, error) {
	if id == "" {
		return "", invalid("the ID is empty")
	}
	return r.opts.AssetType + "/" + id, nil
}

// Load returns an aggregate's state, and the version of its stream, in which
// snapshots count too. One without events has the zero state at version 0. One
// that was erased starts again from the zero state, at its tombstone's version.
func (r *Repository[S]) Load(ctx context.Context, id string) (state S, version int64, err error) {
	assetID, err := r.assetID(id)
	if err != nil {
		return state, 0, err
	}
	h, err := r.read(ctx, assetID, 0)
	if err != nil {
		return state, 0, err
	}
	state, err = r.replay(h)
	if err != nil {
		return state, 0, err
	}
	return state, h.version, nil
}
