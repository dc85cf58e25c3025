package ledger

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/core/internal/sqltext"
)

var authorizationOfSQL = catalog.Add("authorization of a charge", `
	SELECT authorization_id FROM {charges} WHERE id = :id`).Only("Locks")

// hints is what a process remembers in order to plan a write without a read.
// Any of it may be out of date, so the SQL checks whatever a plan relies on.
type hints struct {
	// authorizationOf is keyed by charge ID.
	authorizationOf cache[string]

	// Until the process has met an authorization with terms, it guesses that none
	// has any. From then on it guesses so only of those that it has seen without.
	termsInUse   atomic.Bool
	withoutTerms cache[bool]

	// formatRaised says that a StageRaiseFormat has been committed.
	formatRaised atomic.Bool
}

func (h *hints) mayHaveTerms(authorizationID string) bool {
	return h.termsInUse.Load() && !h.withoutTerms.get(authorizationID)
}

func (h *hints) noteTerms(authorizationID string, hasTerms bool) {
	if hasTerms {
		h.termsInUse.Store(true)
	}
	h.withoutTerms.put(authorizationID, !hasTerms)
}

// noteCharge remembers a charge's authorization, if a transition could use that.
func (l *Ledger) noteCharge(c *Charge) {
	if l.needsLocks() || l.hints.termsInUse.Load() {
		l.hints.authorizationOf.put(c.ID, c.AuthorizationID)
	}
}

// readAuthorizationOf returns the ID of a charge's authorization, or "" if there is no such charge.
func (l *Ledger) readAuthorizationOf(ctx context.Context, chargeID string) (string, error) {
	ids, err := selectAll(ctx, l, (*row.Reader).Text, authorizationOfSQL, sqltext.Args{"id": chargeID})
	if len(ids) == 0 {
		return "", err
	}
	return ids[0], nil
}

// cacheGeneration is how many entries a cache takes before it drops the older ones.
const cacheGeneration = 15_000

// cache holds the values that were put last. A key that it lacks has the zero value.
type cache[V comparable] struct {
	mu            sync.Mutex
	recent, older map[string]V
}

func (c *cache[V]) get(key string) V {
	c.mu.Lock()
	defer c.mu.Unlock()
	value, found := c.recent[key]
	if !found {
		return c.older[key]
	}
	return value
}

func (c *cache[V]) put(key string, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.recent == nil || len(c.recent) >= cacheGeneration {
		c.older = c.recent
		c.recent = map[string]V{}
	}
	c.recent[key] = value
}
