package events

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/daybook/daybook/core/internal/row"
)

const mixedKeys = "is new, but others in the same call were seen before"

// reason is why an input stopped its call from being stored: a row of judgeSQL.
type reason struct {
	input  int
	actual int64 // the asset's version before the call

	// If its key was seen: what the key remembers.
	digest   string
	original *Event
}

func readReason(r *row.Reader) reason {
	why := reason{input: int(r.Int()), actual: r.Int()}
	if !r.Null() {
		why.digest = r.Text()
		why.original = &Event{ID: r.Int(), Version: r.Int(), CreatedAt: r.Time(), Actor: readActor(r), Metadata: readMetadata(r)}
	}
	return why
}

// resolve turns the reasons why a call stored nothing into its error, or into
// the original events in c.stored if it is a replay. Keys outrank versions.
func (s *Store) resolve(ctx context.Context, c *call, reasons []reason) error {
	first := slices.IndexFunc(reasons, func(r reason) bool { return r.original != nil })
	if first < 0 {
		return c.conflict(0, reasons[0].input, reasons[0].actual)
	}
	originals, differing := c.originals(reasons)
	if differing >= 0 {
		return c.keyReused(differing, "was used for an event with other content")
	}
	for i := range c.drafts {
		if c.drafts[i].key != "" && originals[i].ID == 0 {
			return c.keyReused(i, mixedKeys)
		}
	}
	if !c.allKeyed {
		if err := s.findUnkeyed(ctx, c, originals, reasons[first].input); err != nil {
			return err
		}
	}
	c.stored = originals
	return nil
}

// originals returns the events that the seen keys stand for, by input, and the
// first input whose content differs from its key's, or -1.
func (c *call) originals(reasons []reason) (originals []Event, differing int) {
	originals = make([]Event, len(c.drafts))
	for _, r := range reasons {
		if r.original == nil {
			continue
		}
		d := &c.drafts[r.input]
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
		if d := &c.drafts[i]; d.key == "" && sameContent(&d.event, &e) {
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
func (s *Store) announceOwnReplay(c *call, reasons []reason) {
	if !c.write.Repeated() {
		return
	}
	originals, _ := c.originals(reasons)
	foreign := func(e Event) bool { return !e.CreatedAt.Equal(c.drafts[0].event.CreatedAt) }
	if originals != nil && !slices.ContainsFunc(originals, foreign) {
		s.enqueue(c.write, originals)
		s.wakeFollowers()
	}
}

// conflict rejects an input whose asset was at version actual before input from.
func (c *call) conflict(from, input int, actual int64) error {
	d := &c.drafts[input]
	for i := from; i < input; i++ {
		if c.drafts[i].event.AssetID == d.event.AssetID {
			actual++
		}
	}
	return c.reject(input, &VersionConflictError{AssetID: d.event.AssetID, Expected: d.expected, Actual: actual})
}

func (c *call) keyReused(input int, why string) error {
	d := &c.drafts[input]
	return c.reject(input, fmt.Errorf("%w: key %q of asset %q %s", ErrKeyReused, d.key, d.event.AssetID, why))
}

// claimKeys adds the call's keys to claimed, and refuses one that is there already.
func (c *call) claimKeys(s *Store, claimed map[string]bool) error {
	for i := range c.drafts {
		d := &c.drafts[i]
		if d.key == "" {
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
