package postgres

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
)

// statementCache is the statements prepared on one connection. The zero value prepares none.
type statementCache struct {
	capacity int
	byKey    map[statementKey]*statement
	clock    uint64
}

type statement struct {
	key        statementKey
	name       string
	preparedIn uint64 // the session's attempt, or 0 if it is not prepared
	lastUse    uint64
}

func newStatementCache(capacity int) statementCache {
	return statementCache{capacity: capacity, byKey: map[statementKey]*statement{}}
}

func (c *statementCache) enabled() bool { return c.capacity > 0 }

func (c *statementCache) get(key statementKey) *statement {
	s, ok := c.byKey[key]
	if !ok {
		// Named after its text, it cannot be confused with another client's behind a pooler.
		digest := sha256.Sum256([]byte(key.text()))
		s = &statement{key: key, name: "daybook_" + hex.EncodeToString(digest[:16])}
		c.byKey[key] = s
	}
	c.clock++
	s.lastUse = c.clock
	return s
}

// evict queues the closing of the half used longest ago, once the cache is over
// its capacity. They stay listed until drop, since an error skips the closing.
func (c *statementCache) evict(pipeline *pgconn.Pipeline) []*statement {
	if len(c.byKey) <= c.capacity {
		return nil
	}
	byAge := slices.SortedFunc(maps.Values(c.byKey), func(a, b *statement) int { return cmp.Compare(a.lastUse, b.lastUse) })
	evicted := byAge[:len(byAge)-c.capacity/2]
	for _, s := range evicted {
		pipeline.SendDeallocate(s.name)
		s.preparedIn = 0
	}
	return evicted
}

func (c *statementCache) drop(evicted []*statement) {
	for _, s := range evicted {
		delete(c.byKey, s.key)
	}
}

// distrust has each statement prepared anew when it is next used.
func (c *statementCache) distrust() {
	for _, s := range c.byKey {
		s.preparedIn = 0
	}
}
