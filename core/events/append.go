package events

import (
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/engine"
)

// Append stores one event, and returns it exactly as a later read gives it.
//
// With an expected version that is not the asset's newest, it returns a
// [*VersionConflictError]. With an idempotency key seen before, it returns the
// original event whatever version is expected, or [ErrKeyReused] if the asset
// type, event type or data differ. A rejected append uses up no ID or version.
func (s *Store) Append(ctx context.Context, in Input) (Event, error) {
	stored, err := s.AppendAll(ctx, []Input{in})
	if err != nil {
		return Event{}, err
	}
	return stored[0], nil
}

// AppendAll stores events of any assets, all or none, with consecutive IDs.
// Each expected version is judged as if the earlier inputs had been appended.
//
// It is a replay if all its keys were seen, and [ErrKeyReused] if only some were.
func (s *Store) AppendAll(ctx context.Context, in []Input) ([]Event, error) {
	if err := s.checkOpen(); err != nil {
		return nil, err
	}
	if len(in) == 0 {
		return []Event{}, nil
	}
	c := &call{}
	err := c.prepare(s, in)
	if err == nil {
		err = s.commit(ctx, c)
	}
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

// call is one Append or AppendAll on its way to the database.
type call struct {
	drafts    []draft
	listBytes int
	write     *engine.Write

	conditional, keyed bool // true of some draft
	allKeyed           bool

	// Set when the commit is decoded: the events, or else why there are none.
	stored  []Event
	reasons []reason

	// Set on the caller's goroutine, when one of the inputs is at fault.
	rejected bool
	blamed   int
}

func (c *call) prepare(s *Store, in []Input) error {
	now := s.now()
	c.drafts, c.allKeyed = make([]draft, len(in)), true
	for i := range in {
		d, err := s.newDraft(&in[i], now)
		if err != nil {
			if len(in) > 1 {
				err = fmt.Errorf("%w (input %d)", err, i+1)
			}
			return c.reject(i, err)
		}
		c.drafts[i] = d
		c.listBytes += d.listBytes()
		c.conditional = c.conditional || d.conditional()
		c.keyed = c.keyed || d.key != ""
		c.allKeyed = c.allKeyed && d.key != ""
	}
	if c.keyed && len(in) > 1 {
		return c.claimKeys(s, map[string]bool{})
	}
	return nil
}

// reject blames an input for err, and returns err.
func (c *call) reject(input int, err error) error {
	c.rejected, c.blamed = true, input
	return err
}

// Bytes implements engine.Item.
func (c *call) Bytes() int { return c.listBytes / 2 }

// commit leaves the events in c.stored.
func (s *Store) commit(ctx context.Context, c *call) error {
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
	if err := s.engine.Run(ctx, c.write); err != nil || c.stored != nil {
		return c.ownError(err)
	}
	return c.write.InDoubt(s.resolve(ctx, c, c.reasons))
}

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
