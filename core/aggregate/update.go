package aggregate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/aggregate/internal/preview"
	"github.com/daybook/daybook/core/events"
)

// Update runs a command: it gives decide the aggregate's state, and appends the
// events that it returns, all or none. It returns them with the state after them.
//
// It fills in each input's asset and expected version, and decides again after a
// conflict, while ctx lasts. So decide must be safe to repeat, and must not change the
// state. Its error is returned as it is. If it returns no event, nothing is written.
//
// Apply gets the events once before they are stored, without an ID, so that one which it
// refuses cannot spoil the stream. After an error nothing was stored, unless it matches
// [core.ErrOutcomeUnknown]. [Repository.UpdateOnce] makes a command safe to send again.
func (r *Repository[S]) Update(ctx context.Context, id string, decide func(S) ([]events.Input, error)) (S, []events.Event, error) {
	return r.run(ctx, command[S]{id: id, decide: decide})
}

// command is one call of Update or UpdateOnce.
type command[S any] struct {
	id, key string
	decide  func(S) ([]events.Input, error)

	assetID    string
	minVersion int64 // that the stream is known to have reached
}

// answer is the outcome of a command that has succeeded.
type answer[S any] struct {
	state  S
	events []events.Event
}

// errConflict is a conflict of the command's own append, as opposed to one that decide may return.
var errConflict = errors.New("another writer got there first")

func (r *Repository[S]) run(ctx context.Context, c command[S]) (S, []events.Event, error) {
	var none S
	var err error
	c.assetID, err = r.assetID(c.id)
	if err != nil {
		return none, nil, err
	}
	if c.decide == nil {
		return none, nil, invalid("decide is nil")
	}

	// The pauses are random, so that rivals stop meeting.
	pauses := &backoff.ExponentialBackOff{InitialInterval: time.Millisecond, Multiplier: 2, MaxInterval: 100 * time.Millisecond, RandomizationFactor: 1}
	for {
		a, err := r.attempt(ctx, &c)
		if err != errConflict { //nolint:errorlint // It is never wrapped.
			return a.state, a.events, err
		}
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
			return none, nil, fmt.Errorf("aggregate: updating %q: %w: %w", c.assetID, events.ErrConflict, ctx.Err())
		}
	}
}

// attempt loads, decides and appends.
func (r *Repository[S]) attempt(ctx context.Context, c *command[S]) (answer[S], error) {
	h, err := r.read(ctx, c.assetID, c.minVersion)
	if err != nil {
		return answer[S]{}, err
	}
	// The key is looked up after the read, so that a command is never decided on a state that holds its own events.
	if c.key != "" {
		a, found, err := r.findAnswer(ctx, c)
		if found || err != nil {
			return a, err
		}
	}

	state, err := r.replay(h)
	if err != nil {
		return answer[S]{}, err
	}
	inputs, err := c.decide(state)
	if err != nil {
		return answer[S]{}, err
	}
	if len(inputs) == 0 {
		return answer[S]{state: state}, nil
	}
	inputs, err = r.fillIn(c, inputs, h.version)
	if err != nil {
		return answer[S]{}, err
	}
	if err := r.tryOut(state, inputs, h.version); err != nil && !r.isRepeat(ctx, inputs) {
		return answer[S]{}, err
	}

	stored, err := r.store.AppendAll(ctx, inputs)
	if conflict, isConflict := errors.AsType[*events.VersionConflictError](err); isConflict {
		c.minVersion = conflict.Actual
		return answer[S]{}, errConflict
	}
	if c.key != "" && errors.Is(err, events.ErrKeyReused) {
		return r.rivalsAnswer(ctx, c, err)
	}
	if err != nil {
		return answer[S]{}, err
	}
	return r.conclude(ctx, c, h, stored)
}

// fillIn returns a copy of the inputs, with what the repository knows.
func (r *Repository[S]) fillIn(c *command[S], inputs []events.Input, version int64) ([]events.Input, error) {
	inputs = slices.Clone(inputs)
	for i := range inputs {
		in := &inputs[i]
		switch {
		case in.AssetID != "" && in.AssetID != c.assetID && in.AssetID != c.id:
			return nil, invalid("input %d has the AssetID %.100q, but the command is for %.100q", i, in.AssetID, c.assetID)
		case in.AssetType != "" && in.AssetType != r.opts.AssetType:
			return nil, invalid("input %d has the AssetType %.100q, but the command is for %.100q", i, in.AssetType, r.opts.AssetType)
		case in.Type == events.SnapshotType || in.Type == events.TombstoneType:
			return nil, invalid("input %d has the Type %q, which is Daybook's own", i, in.Type)
		case in.IdempotencyKey != "" && c.key != "":
			return nil, invalid("input %d has an IdempotencyKey, but UpdateOnce sets those", i)
		}
		in.AssetType, in.AssetID, in.ExpectedVersion = r.opts.AssetType, c.assetID, new(version+int64(i))
	}
	if c.key != "" {
		setKeys(inputs, c.key)
	}
	return inputs, nil
}

// tryOut applies the inputs to a state, which must not be used afterwards.
func (r *Repository[S]) tryOut(state S, inputs []events.Input, version int64) error {
	pending, err := preview.Events(inputs, version, time.Now())
	if err != nil {
		return invalid("%w", err)
	}
	_, err = r.apply(state, pending)
	return err
}

// conclude returns the answer of a command whose events are stored, and appends a snapshot if one is due.
func (r *Repository[S]) conclude(ctx context.Context, c *command[S], h history, stored []events.Event) (answer[S], error) {
	for i, e := range stored {
		if e.Version != h.version+int64(i)+1 {
			// Idempotency keys have given back the events of an earlier command.
			state, err := r.stateAfter(ctx, c, stored[len(stored)-1])
			if err != nil {
				return answer[S]{}, err
			}
			return answer[S]{state, stored}, nil
		}
	}

	// Only now are the events' IDs and times known, and Apply may use them.
	h.events = append(h.events, stored...)
	h.version += int64(len(stored))
	state, err := r.replay(h)
	if err != nil {
		return answer[S]{events: stored}, fmt.Errorf("%w: the events are stored, but Apply now refuses what it had accepted: %w", core.ErrOutcomeUnknown, err)
	}
	if r.opts.SnapshotEvery > 0 && (len(h.events) >= r.opts.SnapshotEvery || h.otherShape) {
		r.trySnapshot(ctx, h, state)
	}
	return answer[S]{state, stored}, nil
}
