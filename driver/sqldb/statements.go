package sqldb

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/daybook/daybook/driver"
	"github.com/daybook/daybook/internal/pgwatch"
)

const maxCachedStatements = 256

// statementCache prepares a statement when a second batch has it. Most that come
// only once are DDL, or use a table that their own batch creates. The zero value prepares none.
type statementCache struct {
	mu       sync.Mutex
	capacity int
	bySQL    map[string]*statement
}

// statement is closed when neither the cache nor a batch holds it.
type statement struct {
	// Guarded by statementCache.mu.
	holders  int
	prepared *preparedStatement
	claimed  bool // a batch has prepared it, or is doing so
}

type preparedStatement struct {
	*sqlx.Stmt
	// givesNoRows lets it run without a cursor, for each of which database/sql starts a goroutine in a transaction.
	givesNoRows bool
}

var (
	startsAsWrite     = regexp.MustCompile(`^(INSERT|UPDATE|DELETE)\s`)
	mentionsReturning = regexp.MustCompile(`(?i)RETURNING`)
)

// givesNoRows is true only where the text leaves no doubt.
func givesNoRows(sql string) bool {
	sql = strings.TrimPrefix(sql, pgwatch.Tag)
	return startsAsWrite.MatchString(sql) && !mentionsReturning.MatchString(sql)
}

// borrow returns a prepared statement or nil for each of the batch's. They stay open until release.
func (c *statementCache) borrow(ctx context.Context, pool *sqlx.DB, batch []driver.Statement) (prepared []*preparedStatement, release func()) {
	prepared = make([]*preparedStatement, len(batch))
	var held []*statement
	first := map[string]int{}
	for i, s := range batch {
		if earlier, repeated := first[s.SQL]; repeated {
			prepared[i] = prepared[earlier]
			continue
		}
		first[s.SQL] = i
		if cached := c.hold(s.SQL); cached != nil {
			held = append(held, cached)
			prepared[i] = c.prepare(ctx, pool, s.SQL, cached)
		}
	}
	return prepared, func() { c.release(held...) }
}

// hold returns nil for SQL that it has not seen before.
func (c *statementCache) hold(sql string) *statement {
	var evicted []*statement
	defer func() { c.release(evicted...) }()
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.bySQL[sql]; s != nil {
		s.holders++
		return s
	}
	if c.capacity == 0 {
		return nil
	}
	if len(c.bySQL) >= c.capacity {
		// Any one will do: a statement in use is soon prepared again.
		for victim, s := range c.bySQL {
			delete(c.bySQL, victim)
			evicted = append(evicted, s)
			break
		}
	}
	if c.bySQL == nil {
		c.bySQL = map[string]*statement{}
	}
	c.bySQL[sql] = &statement{holders: 1}
	return nil
}

// prepare returns nil if s is not ready. The batch then sends its text, and meets any error itself.
func (c *statementCache) prepare(ctx context.Context, pool *sqlx.DB, sql string, s *statement) *preparedStatement {
	c.mu.Lock()
	prepared, claimed := s.prepared, s.claimed
	s.claimed = true
	c.mu.Unlock()
	if claimed {
		return prepared
	}
	stmt, err := pool.PreparexContext(ctx, sql)
	if err == nil {
		prepared = &preparedStatement{Stmt: stmt, givesNoRows: givesNoRows(sql)}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s.prepared, s.claimed = prepared, err == nil
	return prepared
}

func (c *statementCache) release(statements ...*statement) {
	var unused []*sqlx.Stmt
	for _, s := range statements {
		c.mu.Lock()
		s.holders--
		unheld, prepared := s.holders == 0, s.prepared
		c.mu.Unlock()
		if unheld && prepared != nil {
			unused = append(unused, prepared.Stmt)
		}
	}
	if len(unused) > 0 {
		closeStatements(unused)
	}
}

// closeStatements waits only briefly. Closing one waits for every connection that has
// it prepared, and such a connection may be in a long query, or silent.
func closeStatements(statements []*sqlx.Stmt) {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		for _, s := range statements {
			_ = s.Close() // database/sql reports nothing here for a pool's statement.
		}
	}()
	select {
	case <-closed:
	case <-time.After(grace):
	}
}

// forget has the batch's statements start again as if they had not been seen. It reports whether any was prepared.
func (c *statementCache) forget(batch []driver.Statement) (hadPrepared bool) {
	var forgotten []*statement
	c.mu.Lock()
	for _, s := range batch {
		if cached := c.bySQL[s.SQL]; cached != nil {
			delete(c.bySQL, s.SQL)
			forgotten = append(forgotten, cached)
			hadPrepared = hadPrepared || cached.prepared != nil
		}
	}
	c.mu.Unlock()
	c.release(forgotten...)
	return hadPrepared
}

func (c *statementCache) close() {
	c.mu.Lock()
	all := slices.Collect(maps.Values(c.bySQL))
	c.bySQL, c.capacity = nil, 0
	c.mu.Unlock()
	c.release(all...)
}
