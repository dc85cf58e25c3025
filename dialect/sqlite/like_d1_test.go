package sqlite_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/daybook/daybook/conformance"
	"github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
)

func TestConformanceAnsweringAsD1(t *testing.T) {
	t.Parallel()
	dialect := sqlite.Dialect()
	dialect.SetBasedInserts = true
	dialect.BindsNumbers, dialect.BindsBytes = false, false
	dialect.Limits = driver.Limits{Parameters: d1Parameters, SQLBytes: d1SQLBytes, ValueBytes: d1ValueBytes}
	dialect.Reclaim, dialect.Scrub = nil, nil

	for name, integer := range map[string]func(int64) any{
		"float64": func(n int64) any { return float64(n) },
		"text":    func(n int64) any { return strconv.FormatInt(n, 10) },
	} {
		t.Run(name, func(t *testing.T) {
			conformance.Run(t, func(t *testing.T) conformance.Database {
				return conformance.Database{Conn: likeD1{t, open(t, ""), integer}, Dialect: dialect}
			})
		})
	}
}

const (
	d1Parameters = 100
	d1SQLBytes   = 100_000
	d1ValueBytes = 2_000_000
)

// likeD1 binds only text and NULL, returns no int64, and fails the test on what D1 could not take or give back.
type likeD1 struct {
	t       *testing.T
	conn    driver.Conn
	integer func(int64) any
}

func (c likeD1) Execute(ctx context.Context, s driver.Statement) (driver.Rows, error) {
	rows, err := c.conn.Execute(ctx, c.request(s))
	c.answer(rows)
	return rows, err
}

func (c likeD1) Transact(ctx context.Context, batch []driver.Statement) ([]driver.Rows, error) {
	sent := make([]driver.Statement, len(batch))
	for i, s := range batch {
		sent[i] = c.request(s)
	}
	results, err := c.conn.Transact(ctx, sent)
	for _, rows := range results {
		c.answer(rows)
	}
	return results, err
}

func (c likeD1) request(s driver.Statement) driver.Statement {
	if len(s.Args) > d1Parameters || len(s.SQL) > d1SQLBytes {
		c.t.Errorf("a statement has %d parameters and %d bytes: %.200s", len(s.Args), len(s.SQL), s.SQL)
	}
	s.Args = slices.Clone(s.Args)
	for i, arg := range s.Args {
		if arg == nil {
			continue
		}
		text := fmt.Sprint(arg)
		if s.Args[i] = text; len(text) > d1ValueBytes {
			c.t.Errorf("a value has %d bytes: %.200s", len(text), s.SQL)
		}
	}
	return s
}

func (c likeD1) answer(rows driver.Rows) {
	// A row comes as a JavaScript object, which merges equal keys and moves numeric ones to the front.
	for i, name := range rows.Columns {
		if _, err := strconv.Atoi(name); len(rows.Columns) > 1 && (err == nil || slices.Index(rows.Columns, name) != i) {
			c.t.Errorf("the columns %q would not survive as the keys of an object", rows.Columns)
		}
	}
	for _, values := range rows.Values {
		for i, value := range values {
			if n, ok := value.(int64); ok {
				values[i] = c.integer(n)
			}
		}
	}
}
