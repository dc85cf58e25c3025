package indexeddb

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/ncruces/go-sqlite3"

	"github.com/daybook/daybook/dialect/internal/embedded"
	"github.com/daybook/daybook/driver"
)

const (
	defaultCacheBytes = 16 << 20
	maxCacheBytes     = 512 << 20
	// The engine's own memory holds the cache and one statement's values. A wasm program has 4 GiB in all.
	engineMemoryBytes = 1 << 30
)

func openEngine(ctx context.Context, f *file) (*embedded.Connection, error) {
	// The connection outlives the call that opens it.
	raw, err := sqlite3.OpenContext(sqlite3.WithMaxMemory(context.WithoutCancel(ctx), engineMemoryBytes), f.uri())
	if err != nil {
		return nil, err
	}
	return embedded.New(raw), nil
}

func (c *Conn) configure(ctx context.Context, opts Options) error {
	// A negative size counts KiB.
	settings := fmt.Sprintf("PRAGMA foreign_keys = ON; PRAGMA cache_size = -%d;", max(cmp.Or(opts.CacheBytes, defaultCacheBytes)>>10, 1))
	if c.file.stored == 0 {
		// This writes the first page, and can be chosen only before there is one.
		settings = "PRAGMA auto_vacuum = INCREMENTAL;" + settings
	}
	_, err := durably(ctx, c, func(engine *embedded.Connection) (struct{}, error) {
		return struct{}{}, engine.Raw().Exec(settings)
	})
	return err
}

// durably lets the engine work on the file, which holds its changes in memory,
// and then stores them all in one IndexedDB transaction, or drops them all.
func durably[T any](ctx context.Context, c *Conn, work func(*embedded.Connection) (T, error)) (T, error) {
	return embedded.Use(ctx, c.pool, func(engine *embedded.Connection) (T, error) {
		wasConnected := !c.file.store.isDisconnected()
		result, err := attempt(ctx, c.file, engine, work)
		if wasConnected && c.file.store.isDisconnected() && errors.Is(err, driver.ErrRolledBack) {
			// This call found the database closed, and wrote nothing.
			return attempt(ctx, c.file, engine, work)
		}
		return result, err
	})
}

func attempt[T any](ctx context.Context, f *file, engine *embedded.Connection, work func(*embedded.Connection) (T, error)) (T, error) {
	var none T
	if err := f.begin(ctx); err != nil {
		return none, driver.Mark(fmt.Errorf("indexeddb: %w", err), driver.ErrRolledBack)
	}
	defer dropUnstored(engine.Raw(), f)

	result, err := work(engine)
	switch {
	case err != nil && f.readFailure != nil:
		err = fmt.Errorf("indexeddb: reading: %w", f.readFailure)
	case err == nil && !engine.Raw().GetAutocommit():
		err = errors.New("indexeddb: a transaction cannot stay open between calls; use Transact")
	}
	if err != nil {
		return none, driver.Mark(err, driver.ErrRolledBack)
	}
	if err := f.commit(); err != nil {
		return none, fmt.Errorf("indexeddb: writing: %w", err)
	}
	return result, nil
}

// dropUnstored takes the engine and the file back to what IndexedDB holds.
func dropUnstored(raw *sqlite3.Conn, f *file) {
	if !raw.GetAutocommit() {
		_ = raw.Exec("ROLLBACK") // If it fails, so does the next call.
	}
	if f.rollBack() {
		// The engine drops its cached pages by itself when it sees the header's change counter
		// differ, as if another process had written. Its copy of the schema it would check too late.
		_ = raw.Exec("PRAGMA writable_schema = RESET") // It reads nothing, so it cannot fail.
	}
}
