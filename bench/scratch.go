package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	_ "github.com/daybook/daybook/dialect/d1http"
	_ "github.com/daybook/daybook/dialect/postgres"
	_ "github.com/daybook/daybook/dialect/sqlite"
	"github.com/daybook/daybook/driver"
)

// family decides which contenders can run on a database.
type family int

const (
	sqliteFile family = iota
	postgresServer
	d1Database
	otherDatabase
)

// target is a database under test.
type target struct {
	name, url string
	logs      map[int]*filledLog // by their number of events; see sharedLog
}

func (t *target) family() family {
	switch scheme, rest, _ := strings.Cut(t.url, ":"); {
	case scheme == "sqlite" && rest != "" && rest != ":memory:":
		return sqliteFile
	case scheme == "postgres", scheme == "postgresql":
		return postgresServer
	case scheme == "d1":
		return d1Database
	}
	return otherDatabase
}

func (t *target) path() string { return strings.TrimPrefix(t.url, "sqlite:") }

// close drops the tables that trials shared.
func (t *target) close(ctx context.Context) (err error) {
	for size, log := range t.logs {
		err = errors.Join(err, log.close(ctx))
		delete(t.logs, size)
	}
	return err
}

// scratch is a place for tables: a random prefix in a target, which may hold other data.
type scratch struct {
	*target
	prefix  string
	db      *core.DB
	closers []func() error
}

func (t *target) newScratch(ctx context.Context) (*scratch, error) {
	return t.openScratch(ctx, "bench_"+strings.ToLower(rand.Text()[:10])+"_")
}

func (t *target) openScratch(ctx context.Context, prefix string) (*scratch, error) {
	db, err := core.Open(ctx, t.url, core.Options{})
	return &scratch{target: t, prefix: prefix, db: db}, err
}

// atClose registers something to release before the tables are dropped.
func (s *scratch) atClose(release func() error) { s.closers = append(s.closers, release) }

func (s *scratch) openLog(ctx context.Context, db *core.DB) (*events.Store, error) {
	return events.Open(ctx, db, events.Options{TablePrefix: s.prefix})
}

// execute runs statements in which {} stands for the prefix.
func (s *scratch) execute(ctx context.Context, statements ...string) error {
	for _, sql := range statements {
		if _, err := s.db.Execute(ctx, driver.Statement{SQL: s.expand(sql)}); err != nil {
			return err
		}
	}
	return nil
}

func (s *scratch) expand(sql string) string { return strings.ReplaceAll(sql, "{}", s.prefix) }

func (s *scratch) release() (err error) {
	for _, release := range slices.Backward(s.closers) {
		err = errors.Join(err, release())
	}
	return err
}

// close drops the tables, even after an interrupt.
func (s *scratch) close(ctx context.Context) error {
	return errors.Join(s.release(), s.dropTables(context.WithoutCancel(ctx)), s.db.Close())
}

func (s *scratch) dropTables(ctx context.Context) error {
	rows, err := s.db.Execute(ctx, driver.Statement{SQL: s.db.Dialect().Tables, ReadOnly: true})
	if err != nil {
		return err
	}
	var left []string
	for _, row := range rows.Values {
		if name, _ := driver.Text(row[0]); strings.HasPrefix(name, s.prefix) {
			left = append(left, name)
		}
	}
	// A table that others refer to can go only after them.
	for before := 0; len(left) > 0 && len(left) != before; {
		before = len(left)
		left = slices.DeleteFunc(left, func(name string) bool {
			err = s.execute(ctx, "DROP TABLE "+name)
			return err == nil
		})
	}
	if len(left) > 0 {
		return fmt.Errorf("dropping %s: %w", strings.Join(left, ", "), err)
	}
	return nil
}
