package aggregate

import (
	"context"
	"errors"
	"strings"

	"github.com/daybook/daybook/core/events"
)

// A command's key goes on its first event. If there are several, the last gets
// the key with lastSuffix, so that the two tell which events the command stored.
const (
	keySeparator = "\x1f"
	lastSuffix   = keySeparator + "last"
	maxKeyBytes  = 1000
)

// UpdateOnce is Update under an idempotency key, which is scoped to the aggregate.
// If a command has stored events under that key, decide is not called, and the
// result is that command's: its events, and the state right after them. A command
// that was refused or stored nothing leaves no trace, and is decided again.
//
// Keys outlive compaction. If the history has been compacted since, the state is the
// present one, and events that are gone have only their ID, Version and AssetID for certain.
func (r *Repository[S]) UpdateOnce(ctx context.Context, id, key string, decide func(S) ([]events.Input, error)) (S, []events.Event, error) {
	if key == "" || len(key) > maxKeyBytes || strings.Contains(key, keySeparator) {
		var none S
		return none, nil, invalid("the idempotency key must be 1 to %d bytes, without U+001F", maxKeyBytes)
	}
	return r.run(ctx, command[S]{id: id, key: key, decide: decide})
}

func setKeys(inputs []events.Input, key string) {
	inputs[len(inputs)-1].IdempotencyKey = key + lastSuffix
	inputs[0].IdempotencyKey = key
}

// findAnswer looks for an earlier command with the same key.
func (r *Repository[S]) findAnswer(ctx context.Context, c *command[S]) (a answer[S], found bool, err error) {
	first, err := r.store.GetByKey(ctx, c.assetID, c.key)
	if errors.Is(err, events.ErrNotFound) {
		return a, false, nil
	}
	if err != nil {
		return a, false, err
	}
	stored, err := r.eventsFrom(ctx, c, first)
	if err != nil {
		return a, false, err
	}
	state, err := r.stateAfter(ctx, c, stored[len(stored)-1])
	if err != nil {
		return a, false, err
	}
	return answer[S]{state, stored}, true, nil
}

// rivalsAnswer is for a command whose key another call has just used for other events.
func (r *Repository[S]) rivalsAnswer(ctx context.Context, c *command[S], refusal error) (answer[S], error) {
	a, found, err := r.findAnswer(ctx, c)
	if err == nil && !found {
		return a, refusal
	}
	return a, err
}

// eventsFrom returns all the events of a command, given its first. Their IDs are consecutive, as are their versions.
func (r *Repository[S]) eventsFrom(ctx context.Context, c *command[S], first events.Event) ([]events.Event, error) {
	last, err := r.store.GetByKey(ctx, c.assetID, c.key+lastSuffix)
	if errors.Is(err, events.ErrNotFound) {
		return []events.Event{first}, nil
	}
	if err != nil {
		return nil, err
	}
	if last.Version <= first.Version || last.ID-first.ID != last.Version-first.Version {
		// This is left of an older command, whose first key has been purged.
		return []events.Event{first}, nil
	}

	between, err := r.store.ListAll(ctx, events.ListOptions{AssetID: c.assetID, AfterID: first.ID, BeforeID: last.ID})
	if err != nil {
		return nil, err
	}
	all := make([]events.Event, last.ID-first.ID+1)
	for i := range all {
		all[i] = events.Event{ID: first.ID + int64(i), Version: first.Version + int64(i), AssetID: c.assetID}
	}
	for _, e := range append(between, first, last) {
		all[e.ID-first.ID] = e
	}
	return all, nil
}

// stateAfter returns the state right after an event, or the present one if compaction has made that impossible.
func (r *Repository[S]) stateAfter(ctx context.Context, c *command[S], e events.Event) (S, error) {
	h, err := r.readBackwards(ctx, c.assetID, e.ID+1)
	if errors.Is(err, ErrHistoryGone) || err == nil && h.version != e.Version {
		h, err = r.read(ctx, c.assetID, e.Version)
	}
	if err != nil {
		var none S
		return none, err
	}
	return r.replay(h)
}

// isRepeat reports whether one of the inputs' own keys has been used. The store will then append none of them.
func (r *Repository[S]) isRepeat(ctx context.Context, inputs []events.Input) bool {
	for _, in := range inputs {
		if in.IdempotencyKey != "" {
			_, err := r.store.GetByKey(ctx, in.AssetID, in.IdempotencyKey)
			return err == nil
		}
	}
	return false
}
