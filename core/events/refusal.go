package events

import (
	"bytes"
	"context"
	"fmt"
	"slices"
)

const mixedKeys = "is new, but others in the same call were seen before"

// resolve turns the refusals of a call, which has stored nothing, into its error, or into
// the original events in c.stored if it is a replay. Keys outrank versions.
func (s *Store) resolve(ctx context.Context, c *call, refusals []refusal) error {
	first := slices.IndexFunc(refusals, func(r refusal) bool { return r.original != nil })
	if first < 0 {
		return c.conflict(refusals[0].input, refusals[0].actual)
	}
	originals, differing := c.originals(refusals)
	if differing >= 0 {
		return c.keyReused(differing, "was used for an event with other content")
	}
	for i, d := range c.drafts {
		if d.hasKey() && originals[i].ID == 0 {
			return c.keyReused(i, mixedKeys)
		}
	}
	if !c.allKeyed {
		if err := s.findUnkeyed(ctx, c, originals, refusals[first].input); err != nil {
			return err
		}
	}
	c.stored = originals
	return nil
}

// originals returns the events that the seen keys stand for, by input, and the
// first input whose content differs from its key's, or -1.
func (c *call) originals(refusals []refusal) (originals []Event, differing int) {
	originals = make([]Event, len(c.drafts))
	for _, r := range refusals {
		if r.original == nil {
			continue
		}
		d := c.drafts[r.input]
		if r.digest != d.digest {
			return nil, r.input
		}
		e := *r.original
		e.AssetType, e.AssetID, e.Type, e.Data = d.event.AssetType, d.event.AssetID, d.event.Type, d.event.Data
		originals[r.input] = e
	}
	return originals, -1
}

// findUnkeyed completes the replay of a call in which only some inputs have
// keys. Its IDs were consecutive, so the others lie around the keyed one.
func (s *Store) findUnkeyed(ctx context.Context, c *call, originals []Event, keyed int) error {
	before := originals[keyed].ID - int64(keyed) - 1
	stored, err := s.ListAll(ctx, ListOptions{AfterID: max(before, 0), BeforeID: before + int64(len(originals)) + 1})
	if err != nil {
		return err
	}
	for _, e := range stored {
		i := e.ID - before - 1
		d := c.drafts[i]
		if !d.hasKey() && sameContent(&d.event, &e) {
			originals[i] = e
		}
	}
	if slices.ContainsFunc(originals, func(e Event) bool { return e.ID == 0 }) {
		return c.keyReused(keyed, "was seen, but the log does not hold this call's unkeyed events beside it")
	}
	return nil
}

func sameContent(a, b *Event) bool {
	return a.AssetID == b.AssetID && a.AssetType == b.AssetType && a.Type == b.Type && bytes.Equal(a.Data, b.Data)
}

// announceOwnReplay tells listeners of events that the call itself stored, in an attempt whose reply was lost.
func (s *Store) announceOwnReplay(c *call, refusals []refusal) {
	if !c.write.Repeated() {
		return
	}
	originals, _ := c.originals(refusals)
	sameTime := func(e Event, d *draft) bool { return e.CreatedAt.Equal(d.event.CreatedAt) }
	if slices.EqualFunc(originals, c.drafts, sameTime) {
		s.enqueueLate(c.write, originals)
		s.wakeFollowers()
	}
}

// conflict rejects an input whose asset was at version actual before the call.
func (c *call) conflict(input int, actual int64) error {
	d := c.drafts[input]
	return c.reject(input, &VersionConflictError{AssetID: d.event.AssetID, Expected: d.expected, Actual: actual + d.earlier})
}

func (c *call) keyReused(input int, why string) error {
	d := c.drafts[input]
	return c.reject(input, fmt.Errorf("%w: key %q of asset %q %s", ErrKeyReused, d.key, d.event.AssetID, why))
}

// claimKeys adds the call's keys to claimed, and refuses one that is there already.
func (c *call) claimKeys(s *Store, claimed map[string]bool) error {
	for i, d := range c.drafts {
		if !d.hasKey() {
			continue
		}
		identity := s.logTable + "\x00" + d.event.AssetID + "\x00" + d.key
		if claimed[identity] {
			return c.reject(i, invalid(fmt.Errorf("idempotency key %q of asset %q is given twice", d.key, d.event.AssetID)))
		}
		claimed[identity] = true
	}
	return nil
}
