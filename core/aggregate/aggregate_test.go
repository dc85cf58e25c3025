package aggregate_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/aggregate"
	"github.com/daybook/daybook/core/aggregate/aggregatetest"
	"github.com/daybook/daybook/core/events"
)

func TestTheLastUnitCannotBeSoldTwice(t *testing.T) {
	aggregatetest.Given(t, apply, moved(1)).When(move(-1)).Then(moved(-1)).ThenState(Stock{Units: 0})
	aggregatetest.Given(t, apply, moved(1), moved(-1)).When(move(-1)).ThenError(errSoldOut)
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func wantErr(t *testing.T, err, want error, words string) {
	t.Helper()
	if !errors.Is(err, want) || !strings.Contains(err.Error(), words) {
		t.Fatalf("got error %v, want %v naming %q", err, want, words)
	}
}

func openStore(t *testing.T) *events.Store {
	t.Helper()
	db, err := core.Open(t.Context(), "memory:", core.Options{})
	ok(t, err)
	t.Cleanup(func() { ok(t, db.Close()) })
	store, err := events.Open(t.Context(), db, events.Options{})
	ok(t, err)
	return store
}

func open[S any](t *testing.T, store *events.Store, every int, apply func(S, events.Event) (S, error)) *aggregate.Repository[S] {
	t.Helper()
	r, err := aggregate.New(store, aggregate.Options[S]{AssetType: "stock", Apply: apply, SnapshotEvery: every})
	ok(t, err)
	return r
}

// emit is a command that decides on these inputs, whatever the state.
func emit[S any](inputs ...events.Input) func(S) ([]events.Input, error) {
	return func(S) ([]events.Input, error) { return inputs, nil }
}

func update[S any](t *testing.T, r *aggregate.Repository[S], inputs ...events.Input) S {
	t.Helper()
	state, _, err := r.Update(t.Context(), "a", emit[S](inputs...))
	ok(t, err)
	return state
}

func wantLoad[S any](t *testing.T, r *aggregate.Repository[S], want S, wantVersion int64) {
	t.Helper()
	state, version, err := r.Load(t.Context(), "a")
	ok(t, err)
	equal(t, "state", state, want)
	equal(t, "version", version, wantVersion)
}

func compact(t *testing.T, store *events.Store) {
	t.Helper()
	_, err := store.Compact(t.Context(), events.CompactOptions{AllAssets: true, CheckpointTypes: []string{events.SnapshotType}})
	ok(t, err)
}

func refusal[S any](t *testing.T) error {
	t.Helper()
	_, err := aggregate.New(openStore(t), aggregate.Options[S]{
		AssetType: "a", SnapshotEvery: 1, Apply: func(s S, _ events.Event) (S, error) { return s, nil },
	})
	return err
}

func TestBadOptionsNameTheField(t *testing.T) {
	store := openStore(t)
	for field, opts := range map[string]aggregate.Options[Stock]{
		"AssetType":     {Apply: apply},
		"slash":         {AssetType: "a/b", Apply: apply},
		"Apply":         {AssetType: "a"},
		"SnapshotEvery": {AssetType: "a", Apply: apply, SnapshotEvery: -1},
	} {
		_, err := aggregate.New(store, opts)
		wantErr(t, err, events.ErrInvalidInput, field)
	}

	type line struct{ price int } //nolint:unused // Only its shape matters.
	wantErr(t, refusal[struct{ Lines []line }](t), events.ErrInvalidInput, "state.Lines[].price is not exported")
	wantErr(t, refusal[struct{ Err error }](t), events.ErrInvalidInput, "state.Err")
	wantErr(t, refusal[map[Stock]int](t), events.ErrInvalidInput, "keys")
	wantErr(t, refusal[struct {
		Cache int `json:"-"`
	}](t), events.ErrInvalidInput, "state.Cache")

	wantErr(t, refusal[map[string]big.Int](t), events.ErrInvalidInput, "through a pointer")
	type base struct{ Status string }
	wantErr(t, refusal[struct {
		base
		Status string
	}](t), events.ErrInvalidInput, `two fields with the JSON name "Status"`)

	type inner struct{ Total *big.Int }
	type tree struct {
		inner
		At       time.Time
		Children map[int][]*tree
	}
	ok(t, refusal[tree](t))
}

func TestABadCommandStoresNothing(t *testing.T) {
	store := openStore(t)
	r := open(t, store, 0, apply)
	for words, change := range map[string]func(*events.Input){
		"AssetID":   func(in *events.Input) { in.AssetID = "stock/b" },
		"AssetType": func(in *events.Input) { in.AssetType = "order" },
		"own":       func(in *events.Input) { in.Type = events.SnapshotType },
		"data":      func(in *events.Input) { in.Data = func() {} },
		"actor":     func(in *events.Input) { in.Actor = events.Actor{} },
	} {
		in := moved(1)
		change(&in)
		_, _, err := r.Update(t.Context(), "a", emit[Stock](moved(1), in))
		wantErr(t, err, events.ErrInvalidInput, words)
	}
	_, _, err := r.Update(t.Context(), "", move(1))
	wantErr(t, err, events.ErrInvalidInput, "ID")
	_, _, err = r.UpdateOnce(t.Context(), "a", "", move(1))
	wantErr(t, err, events.ErrInvalidInput, "key")

	unreadable := moved(1)
	unreadable.Data = "one"
	_, _, err = r.Update(t.Context(), "a", emit[Stock](moved(1), unreadable))
	if _, is := errors.AsType[*json.UnmarshalTypeError](err); !is {
		t.Errorf("got error %v, want Apply's", err)
	}
	// A conflict that decide reports is its answer, and no reason to ask again.
	_, _, err = r.Update(t.Context(), "a", func(Stock) ([]events.Input, error) { return nil, &events.VersionConflictError{} })
	wantErr(t, err, events.ErrConflict, "")
	equal(t, "state after no event", update(t, r), Stock{})
	wantLoad(t, r, Stock{}, 0)
}

func TestUpdateEndsWithItsContext(t *testing.T) {
	r := open(t, openStore(t), 0, apply)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, _, err := r.Update(ctx, "a", func(s Stock) ([]events.Input, error) {
		update(t, r, moved(1))
		if s.Units == 3 {
			cancel()
		}
		return []events.Input{moved(100)}, nil
	})
	wantErr(t, err, context.Canceled, "")
	wantLoad(t, r, Stock{4}, 4)
}

func TestApplyMayChangeTheStateAndUseWhatTheStoreAssigns(t *testing.T) {
	r := open(t, openStore(t), 2, func(seen map[int64]int, e events.Event) (map[int64]int, error) {
		if seen == nil {
			seen = map[int64]int{}
		}
		seen[e.ID]++
		return seen, nil
	})
	update(t, r, moved(1))
	equal(t, "state", update(t, r, moved(1)), map[int64]int{1: 1, 2: 1})
	equal(t, "state", update(t, r, moved(1)), map[int64]int{1: 1, 2: 1, 4: 1})
	wantLoad(t, r, map[int64]int{1: 1, 2: 1, 4: 1}, 4)
}

func TestALoadStartsAtTheNewestSnapshotOfItsShape(t *testing.T) {
	type counted struct{ Units, Moves int }
	store, applied := openStore(t), 0
	old := open(t, store, 3, apply)
	newer := open(t, store, 3, func(s counted, e events.Event) (counted, error) {
		applied++
		stock, err := apply(Stock{s.Units}, e)
		return counted{stock.Units, s.Moves + 1}, err
	})
	update(t, old, moved(1), moved(1), moved(1))
	wantLoad(t, newer, counted{3, 3}, 4)

	// Old and new code take turns, as in a rolling deploy.
	update(t, newer, moved(1))
	update(t, old, moved(1), moved(1))
	applied = 0
	wantLoad(t, newer, counted{6, 6}, 9)
	equal(t, "events applied", applied, 2)

	compact(t, store)
	_, _, err := newer.Load(t.Context(), "a")
	wantErr(t, err, aggregate.ErrHistoryGone, "another shape")
	_, _, err = newer.Update(t.Context(), "a", emit[counted](moved(1)))
	wantErr(t, err, aggregate.ErrHistoryGone, `"stock/a"`)
	wantLoad(t, open(t, store, 0, apply), Stock{6}, 9)

	type renamed Stock
	wantLoad(t, open(t, store, 3, func(s renamed, _ events.Event) (renamed, error) { return s, nil }), renamed{6}, 9)
	reworked, err := aggregate.New(store, aggregate.Options[Stock]{AssetType: "stock", Apply: apply, SnapshotVersion: 1})
	ok(t, err)
	_, _, err = reworked.Load(t.Context(), "a")
	wantErr(t, err, aggregate.ErrHistoryGone, "another shape")
}

func TestAnOldSnapshotIsUpcastOnlyOnceItsHistoryIsGone(t *testing.T) {
	store := openStore(t)
	old := open(t, store, 2, apply)
	update(t, old, moved(1), moved(2))
	update(t, old, moved(4))
	opts := aggregate.Options[[]int]{
		AssetType: "stock", SnapshotEvery: 100,
		Apply: func(moves []int, e events.Event) ([]int, error) {
			units, err := stockMoved.Decode(e)
			return append(moves, units), err
		},
		UpcastSnapshot: func(old json.RawMessage) ([]int, error) {
			var s Stock
			err := json.Unmarshal(old, &s)
			return []int{s.Units}, err
		},
	}
	r, err := aggregate.New(store, opts)
	ok(t, err)
	wantLoad(t, r, []int{1, 2, 4}, 4)
	compact(t, store)
	wantLoad(t, r, []int{3, 4}, 4)

	// The next command leaves a snapshot of the new shape.
	update(t, r, moved(5))
	wantLoad(t, open(t, store, 0, opts.Apply), []int{3, 4, 5}, 6)
}

// After a compaction, a snapshot that is not recognised is lost history.
func TestAStoredSnapshotIsStillRecognised(t *testing.T) {
	type state struct {
		Stock
		Name  *string `json:"name,omitempty"`
		At    time.Time
		Lines map[string][]float64
	}
	store := openStore(t)
	update(t, open(t, store, 1, func(s state, _ events.Event) (state, error) { return s, nil }), moved(1))
	e, err := store.Get(t.Context(), "stock/a", 2)
	ok(t, err)
	equal(t, "snapshot", string(e.Data), `{"shape":"0-64e6707307f3d64f","state":{"Units":0,"At":"0001-01-01T00:00:00Z","Lines":null}}`)
}

func TestAStateThatJSONWouldChangeGetsNoSnapshot(t *testing.T) {
	for value, version := range map[any]int64{1: 1, "text": 2} {
		r := open(t, openStore(t), 1, func(any, events.Event) (any, error) { return value, nil })
		update(t, r, moved(1))
		wantLoad(t, r, value, version)
	}

	type stamped struct {
		time.Time
		Units int
	}
	r := open(t, openStore(t), 1, func(stamped, events.Event) (stamped, error) { return stamped{Units: 1}, nil })
	update(t, r, moved(1))
	wantLoad(t, r, stamped{Units: 1}, 1)
}

func TestEventsOfAnotherAssetTypeAreSkipped(t *testing.T) {
	store := openStore(t)
	r := open(t, store, 0, apply)
	for range 2 {
		_, err := store.Append(t.Context(), events.Input{AssetType: "note", AssetID: "stock/a", Type: "x", Data: 1, Actor: events.User("u")})
		ok(t, err)
		update(t, r, moved(1))
	}
	wantLoad(t, r, Stock{2}, 4)

	// The tombstone takes the other asset type, and still stands for the aggregate.
	_, err := store.Append(t.Context(), events.Input{AssetType: "note", AssetID: "stock/a", Type: "x", Data: 1, Actor: events.User("u")})
	ok(t, err)
	_, err = store.Erase(t.Context(), "stock/a", events.User("u"))
	ok(t, err)
	update(t, r, moved(1))
	wantLoad(t, r, Stock{1}, 7)
}

func TestAnInputsOwnKeyGivesBackTheFirstAnswer(t *testing.T) {
	r := open(t, openStore(t), 0, func(s Stock, e events.Event) (Stock, error) {
		if s.Units >= 3 {
			return s, fmt.Errorf("full at version %d", e.Version)
		}
		return apply(s, e)
	})
	keyed := moved(1)
	keyed.IdempotencyKey = "k"
	equal(t, "first answer", update(t, r, keyed), Stock{1})
	update(t, r, moved(2))
	equal(t, "second answer", update(t, r, keyed), Stock{1})
	wantLoad(t, r, Stock{3}, 2)
}

func TestARivalWithTheSameKeyGivesTheAnswer(t *testing.T) {
	r := open(t, openStore(t), 0, apply)
	state, stored, err := r.UpdateOnce(t.Context(), "a", "k", func(Stock) ([]events.Input, error) {
		_, _, err := r.UpdateOnce(t.Context(), "a", "k", emit[Stock](moved(1), moved(2)))
		return []events.Input{moved(7)}, err
	})
	ok(t, err)
	equal(t, "state", state, Stock{3})
	equal(t, "events", len(stored), 2)
	wantLoad(t, r, Stock{3}, 2)
}
