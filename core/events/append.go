package events

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/driver"
)

// Append stores one event, and returns it exactly as a later read gives it.
//
// With an expected version that is not the asset's newest, it returns a
// [*VersionConflictError]. With an idempotency key seen before, it returns the
// original event whatever version is expected, or [ErrKeyReused] if the asset
// type, event type or data differ. A rejected append uses up no ID or version.
func (s *Store) Append(ctx context.Context, in Input) (_ Event, err error) {
	ctx, observed := s.observe(ctx, "events.Append")
	defer observed.End(&err)

	stored, err := s.appendAll(ctx, []Input{in})
	if err != nil {
		return Event{}, err
	}
	return stored[0], nil
}

// AppendAll stores events of any assets, all or none, with consecutive IDs.
// Each expected version is judged as if the earlier inputs had been appended.
//
// It is a replay if all its keys were seen, and [ErrKeyReused] if only some were.
func (s *Store) AppendAll(ctx context.Context, in []Input) (_ []Event, err error) {
	ctx, observed := s.observe(ctx, "events.AppendAll")
	defer observed.End(&err)

	return s.appendAll(ctx, in)
}

func (s *Store) appendAll(ctx context.Context, in []Input) ([]Event, error) {
	if err := s.checkOpen(); err != nil {
		return nil, err
	}
	if len(in) == 0 {
		return []Event{}, nil
	}
	c := &call{}
	err := s.appendCall(ctx, c, in)
	switch {
	case err == nil:
		s.deliver(ctx, c.write)
		return c.stored, nil
	case errors.Is(err, core.ErrOutcomeUnknown):
		s.deliver(ctx, c.write)
	case !errors.Is(err, ErrClosed):
		s.notifyRejection(err, in[c.blamed])
	}
	return nil, err
}

// appendCall leaves the events in c.stored.
func (s *Store) appendCall(ctx context.Context, c *call, in []Input) error {
	release, err := s.awaitMemory(ctx, in)
	if err != nil {
		return err
	}
	defer release()
	if err := c.prepare(s, in); err != nil {
		return err
	}
	if err := s.awaitListeners(ctx); err != nil {
		return err
	}
	if err := s.beginWrite(); err != nil {
		return err
	}
	defer s.writing.Done()

	if c.conditional && len(c.drafts) > 1 && c.listBytes > s.maxListBytes() {
		// No one statement can both judge and store so much.
		_, err := s.engine.Commit(ctx, []engine.Part{s.guardedPart(c)})
		return c.ownError(err)
	}
	c.write = s.newLogWrite()
	c.write.Repeatable = c.allKeyed
	c.write.MergeWith((*appendMerger)(s), c)
	if err := s.engine.Run(ctx, c.write); err != nil {
		return c.ownError(err)
	}
	if len(c.refusals) > 0 {
		return c.write.InDoubt(s.resolve(ctx, c, c.refusals))
	}
	return nil
}

// Large appends wait for each other before they copy their payloads, so that
// memory does not grow with the number of callers.
const (
	maxBytesInFlight = 48 << 20
	minBytesToWait   = 256 << 10
)

// awaitMemory waits until there is room for copies of the inputs' raw payloads.
// The size of any other payload is not known until it has been encoded.
func (s *Store) awaitMemory(ctx context.Context, in []Input) (release func(), err error) {
	var bytes int64
	for i := range in {
		switch data := in[i].Data.(type) {
		case json.RawMessage:
			bytes += int64(len(data))
		case string:
			bytes += int64(len(data))
		}
	}
	// Those in flight may be waiting for this very caller: for its transaction's lock, or for it to return as a listener.
	if bytes < minBytesToWait || s.engine.InTx() || calledByListener() {
		return func() {}, nil
	}
	bytes = min(bytes, maxBytesInFlight)
	if err := s.bytesInFlight.Acquire(ctx, bytes); err != nil {
		return nil, driver.Mark(fmt.Errorf("events: waiting for other large appends: %w", err), driver.ErrRolledBack)
	}
	return func() { s.bytesInFlight.Release(bytes) }, nil
}

// call is one Append or AppendAll on its way to the database.
type call struct {
	drafts    []*draft
	listBytes int // see Store.listBytes
	bytes     int
	write     *engine.Write

	conditional, keyed bool // true of some draft
	allKeyed           bool

	// Set when the commit is decoded: the events, or else why there are none.
	stored   []Event
	refusals []refusal

	// Set on the caller's goroutine, when one of the inputs is at fault.
	rejected bool
	blamed   int
}

// prepare checks and copies the inputs.
func (c *call) prepare(s *Store, in []Input) error {
	now := s.now()
	c.drafts = make([]*draft, len(in))
	c.allKeyed = true
	for i := range in {
		d, err := s.newDraft(&in[i], now)
		if err != nil && len(in) > 1 {
			err = fmt.Errorf("%w (input %d)", err, i+1)
		}
		if err != nil {
			return c.reject(i, err)
		}
		c.drafts[i] = d
		c.listBytes += s.listBytes(d)
		c.bytes += d.bytes()
		c.conditional = c.conditional || d.conditional()
		c.keyed = c.keyed || d.hasKey()
		c.allKeyed = c.allKeyed && d.hasKey()
	}
	if len(in) == 1 || !c.conditional {
		return nil
	}

	perAsset := map[string]int64{}
	for i, d := range c.drafts {
		d.input, d.earlier = i, perAsset[d.event.AssetID]
		perAsset[d.event.AssetID]++
	}
	return c.claimKeys(s, map[string]bool{})
}

// reject blames an input for err, and returns err.
func (c *call) reject(input int, err error) error {
	c.rejected, c.blamed = true, input
	return err
}

// Bytes implements engine.Item.
func (c *call) Bytes() int { return c.bytes }

// ownError gives an error of the engine its place in this package.
func (c *call) ownError(err error) error {
	switch {
	case err == nil || c.rejected:
		return err
	case errors.Is(err, core.ErrTooLarge):
		return invalid(err)
	}
	return fmt.Errorf("events: %w", err)
}
