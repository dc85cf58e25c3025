package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"runtime/debug"
	"slices"

	"github.com/daybook/daybook/cmd/daybook/internal/eventfile"
	"github.com/daybook/daybook/core/events"
)

// unreachableVersion is one that no asset has. An AppendAll that expects it
// stores nothing, and its answer still tells what the log makes of the call.
const unreachableVersion int64 = 1 << 50

// checkWhole returns the error of the first line of a file that store would
// refuse, if no one else wrote meanwhile. It stores nothing.
func (a *app) checkWhole(ctx context.Context, in eventInput, store *events.Store) error {
	pass := func(label string, use func([]line) error) error {
		bar := a.startProgress(label, in.size, inBytes)
		defer bar.stop()
		return eachBatch(ctx, in, store, bar, use)
	}
	var keyed, expecting bool
	if err := pass("Checking", func(batch []line) error {
		keyed = keyed || slices.ContainsFunc(batch, hasKey)
		expecting = expecting || slices.ContainsFunc(batch, func(l line) bool { return l.ExpectedVersion != nil })
		return nil
	}); err != nil || !keyed && !expecting {
		return err
	}
	r := rehearsal{store: store, seed: maphash.MakeSeed(), keys: map[uint64]uint64{}}
	if expecting {
		r.versions, r.added = map[uint64]int64{}, map[uint64]int64{}
	}
	// The hashes of a long file are most of the heap, which by default may double between collections.
	// They are handed back afterwards, or storing the file would add to them.
	defer debug.FreeOSMemory()
	defer debug.SetGCPercent(debug.SetGCPercent(40))
	return pass("Checking keys and versions", func(batch []line) error { return r.play(ctx, batch) })
}

func hasKey(l line) bool { return l.IdempotencyKey != "" }

// rehearsal judges idempotency keys and expected versions as if the earlier
// lines had been stored. It keeps hashes in place of names, to save memory. The
// log judges each line again when it is stored, so a collision cannot corrupt it.
type rehearsal struct {
	store *events.Store
	seed  maphash.Seed

	keys map[uint64]uint64 // the content under each key that is new to the log

	// Both are nil if no line expects a version. An asset moves from added to
	// versions at the first line that does, which implies its version in the log.
	added    map[uint64]int64 // how many events the lines so far would add
	versions map[uint64]int64
}

func (r *rehearsal) hash(parts ...string) uint64 {
	var padded [3]string
	copy(padded[:], parts)
	return maphash.Comparable(r.seed, padded)
}

func (r *rehearsal) play(ctx context.Context, batch []line) error {
	known := map[eventfile.Place]error{}
	if err := r.lookUpKeys(ctx, slices.DeleteFunc(slices.Clone(batch), func(l line) bool { return !hasKey(l) }), known); err != nil {
		return err
	}
	var claims []claim
	var fault error
	for _, l := range batch {
		err, inLog := known[l.Place]
		if !inLog {
			claims, err = r.playLine(l, claims)
		}
		if err != nil {
			fault = l.Place.Blame(err)
			break
		}
	}
	if err := r.checkClaims(ctx, claims); err != nil {
		return err
	}
	return fault
}

// lookUpKeys adds to known each line whose key the log has seen: with nil for a replay, or else its error.
func (r *rehearsal) lookUpKeys(ctx context.Context, keyed []line, known map[eventfile.Place]error) error {
	if len(keyed) == 0 {
		return nil
	}
	inputs := inputsOf(keyed)
	for i := range inputs {
		inputs[i].ExpectedVersion = new(unreachableVersion)
	}
	// Keys outrank versions, so a conflict means that all are new.
	_, err := r.store.AppendAll(ctx, inputs)
	switch {
	case conflictOf(err) != nil:
		return nil //nolint:nilerr // It is the answer that was hoped for.
	case err != nil && !isRefusal(err):
		return err
	case err != nil && len(keyed) > 1:
		return inHalves(keyed, func(half []line) error { return r.lookUpKeys(ctx, half, known) })
	}
	for _, l := range keyed {
		known[l.Place] = err
	}
	return nil
}

// claim is a line that is right only if its asset is now at a certain version.
type claim struct {
	line
	added int64 // by earlier lines
}

func (c *claim) refuted(versionInLog int64) error {
	return c.Place.Blame(&events.VersionConflictError{AssetID: c.AssetID, Expected: *c.ExpectedVersion, Actual: versionInLog + c.added})
}

func (r *rehearsal) playLine(l line, claims []claim) ([]claim, error) {
	if hasKey(l) {
		raw, _ := l.Data.(json.RawMessage)
		var data bytes.Buffer
		if err := json.Compact(&data, raw); err != nil {
			return claims, err
		}
		key, content := r.hash(l.AssetID, l.IdempotencyKey), r.hash(l.AssetType, l.Type, data.String())
		if earlier, repeated := r.keys[key]; repeated && earlier == content {
			return claims, nil
		} else if repeated {
			return claims, fmt.Errorf("%w: key %q of asset %q is on an earlier line with other content", events.ErrKeyReused, l.IdempotencyKey, l.AssetID)
		}
		r.keys[key] = content
	}
	if r.versions == nil {
		return claims, nil
	}
	asset := r.hash(l.AssetID)
	version, implied := r.versions[asset]
	switch {
	case implied && l.ExpectedVersion != nil && *l.ExpectedVersion != version:
		return claims, &events.VersionConflictError{AssetID: l.AssetID, Expected: *l.ExpectedVersion, Actual: version}
	case implied:
		r.versions[asset]++
	case l.ExpectedVersion == nil:
		r.added[asset]++
	default:
		claims = append(claims, claim{l, r.added[asset]})
		r.versions[asset] = *l.ExpectedVersion + 1
		delete(r.added, asset)
	}
	return claims, nil
}

// checkClaims tests claims about distinct assets in one request, where reading each version would take one apiece.
func (r *rehearsal) checkClaims(ctx context.Context, claims []claim) error {
	if len(claims) == 0 {
		return nil
	}
	probe := func(assetID string, expected int64) events.Input {
		if expected < 0 {
			expected = unreachableVersion + 1
		}
		return events.Input{AssetType: "probe", AssetID: assetID, Type: "probe", Data: 0, Actor: events.System("daybook"), ExpectedVersion: &expected}
	}
	inputs := make([]events.Input, 0, len(claims)+1)
	for _, c := range claims {
		inputs = append(inputs, probe(c.AssetID, *c.ExpectedVersion-c.added))
	}
	const lastAsset = "daybook probe"
	_, err := r.store.AppendAll(ctx, append(inputs, probe(lastAsset, unreachableVersion)))
	conflict := conflictOf(err)
	if conflict == nil {
		return err
	}
	if i := slices.IndexFunc(inputs, func(in events.Input) bool {
		return in.AssetID == conflict.AssetID && *in.ExpectedVersion == conflict.Expected
	}); i >= 0 {
		return claims[i].refuted(conflict.Actual)
	}
	return nil
}

func conflictOf(err error) *events.VersionConflictError {
	conflict, _ := errors.AsType[*events.VersionConflictError](err)
	return conflict
}
