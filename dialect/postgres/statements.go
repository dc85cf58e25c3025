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
	bySQL    map[string]*statement
	clock    uint64
}

type statement struct {
	sql, name string
	prepared  bool
	lastUse   uint64
}

func newStatementCache(capacity int) statementCache {
	return statementCache{capacity: capacity, bySQL: map[string]*statement{}}
}

func (c *statementCache) enabled() bool { return c.capacity > 0 }

func (c *statementCache) get(sql string) *statement {
	s, ok := c.bySQL[sql]
	if !ok {
		// Named after its text, it cannot be confused with another client's behind a pooler.
		digest := sha256.Sum256([]byte(sql))
		s = &statement{sql: sql, name: "daybook_" + hex.EncodeToString(digest[:16])}
		c.bySQL[sql] = s
	}
	c.clock++
	s.lastUse = c.clock
	return s
}

// evict queues the closing of the half used longest ago, once the cache is over
// its capacity. They stay listed until drop, since an error skips the closing.
func (c *statementCache) evict(pipeline *pgconn.Pipeline) []*statement {
	if len(c.bySQL) <= c.capacity {
		return nil
	}
	byAge := slices.SortedFunc(maps.Values(c.bySQL), func(a, b *statement) int { return cmp.Compare(a.lastUse, b.lastUse) })
	evicted := byAge[:len(byAge)-c.capacity/2]
	for _, s := range evicted {
		pipeline.SendDeallocate(s.name)
		s.prepared = false
	}
	return evicted
}

func (c *statementCache) drop(evicted []*statement) {
	for _, s := range evicted {
		delete(c.bySQL, s.sql)
	}
}

// distrust has each statement prepared anew when it is next used.
func (c *statementCache) distrust() {
	for _, s := range c.bySQL {
		s.prepared = false
	}
}
