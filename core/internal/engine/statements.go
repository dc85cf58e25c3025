package engine

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/driver"
)

// prepareToSend returns a batch as the Conn takes it, or refuses it for its size.
func (e *Engine) prepareToSend(batch []driver.Statement) ([]driver.Statement, error) {
	if err := e.checkLimits(batch); err != nil {
		return nil, err
	}
	return e.rebindAll(batch), nil
}

// checkLimits refuses a batch that the database would, before it is sent.
func (e *Engine) checkLimits(batch []driver.Statement) error {
	var parameters, sqlBytes, valueBytes, batchBytes int
	for _, s := range batch {
		parameters, sqlBytes = max(parameters, len(s.Args)), max(sqlBytes, len(s.SQL))
		batchBytes += len(s.SQL)
		for _, arg := range s.Args {
			valueBytes = max(valueBytes, valueSize(arg))
			batchBytes += valueSize(arg)
		}
	}
	limits := &e.dialect.Limits
	for _, c := range [...]struct {
		what        string
		size, limit int
	}{
		{"parameters in one statement", parameters, limits.Parameters},
		{"bytes of SQL in one statement", sqlBytes, limits.SQLBytes},
		{"bytes in one value", valueBytes, limits.ValueBytes},
		{"statements in one batch", len(batch), limits.BatchStatements},
		{"bytes in one batch", batchBytes, limits.BatchBytes},
	} {
		if exceeds(c.size, c.limit) {
			return e.tooLarge(c.size, c.what, c.limit)
		}
	}
	return nil
}

// exceeds treats a limit of zero as none.
func exceeds(size, limit int) bool { return limit > 0 && size > limit }

func (e *Engine) tooLarge(size int, what string, limit int) error {
	return notWritten(fmt.Errorf("%w: %d %s; the limit on %s is %d", ErrTooLarge, size, what, e.dialect.Name, limit))
}

func valueSize(value any) int {
	switch v := value.(type) {
	case string:
		return len(v)
	case []byte:
		return len(v)
	}
	return 8
}

// reboundCache remembers rewritten statements, up to a bound on their total size.
type reboundCache struct {
	mu    sync.Mutex
	sql   map[string]string
	bytes int
}

const maxReboundBytes = 1 << 20

func (e *Engine) needsRebind(sql string) bool {
	return e.dialect.Placeholders != driver.QuestionPlaceholders || strings.Contains(sql, "??")
}

// rebind puts sql in the dialect's placeholder style.
func (e *Engine) rebind(sql string) string {
	if !e.needsRebind(sql) {
		return sql
	}
	cache := &e.rebound
	cache.mu.Lock()
	defer cache.mu.Unlock()
	rebound, ok := cache.sql[sql]
	if !ok {
		if cache.sql == nil || cache.bytes > maxReboundBytes {
			cache.sql, cache.bytes = map[string]string{}, 0
		}
		rebound = sqltext.Rebind(sql, e.dialect.Placeholders)
		cache.sql[sql] = rebound
		cache.bytes += len(sql)
	}
	return rebound
}

// rebindAll leaves batch as it is, since it may be sent again.
func (e *Engine) rebindAll(batch []driver.Statement) []driver.Statement {
	if !slices.ContainsFunc(batch, func(s driver.Statement) bool { return e.needsRebind(s.SQL) }) {
		return batch
	}
	rebound := slices.Clone(batch)
	for i := range rebound {
		rebound[i].SQL = e.rebind(rebound[i].SQL)
	}
	return rebound
}
