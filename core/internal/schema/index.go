package schema

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/driver"
)

const (
	progressInterval = 250 * time.Millisecond
	maxBuilds        = 8
)

// buildConcurrently builds an index beside writers, and then records it.
//
// Such a build is several transactions, so no lock of ours can span it, and it
// may stop at any point. Each round therefore starts from what the database
// holds. It waits for a build that is under way, be it another process's or one
// whose client has died. If the index is then whole, only the record is left to
// write. If not, it drops whatever remains of the index, and builds it.
func (st *State) buildConcurrently(ctx context.Context, e *engine.Engine, m *Migration, progress func(done, total int64)) error {
	statements := st.store.ConcurrentStatementsOf(m, e.Dialect(), st.prefix)
	drop, create, record := statements[0], statements[1], statements[2]
	watch := buildWatch{e, st.prefix.Name(m.Index.Table), progress}
	for builds := 0; ; builds++ {
		if err := watch.awaitOthers(ctx); err != nil {
			return err
		}
		state, err := st.store.Inspect(ctx, e, st.prefix)
		if err != nil {
			return err
		}
		if state.has(m.Index.Name) || builds > 0 && !state.listsIndexes {
			return state.run(ctx, e, record)
		}
		if builds == maxBuilds {
			return errors.New("other processes keep interrupting the build of the index")
		}
		if err := watch.run(ctx, state.inOwnSchema(drop, m.Index.Name), create); err != nil {
			return err
		}
		// Two processes that start in the same instant can spoil each other's
		// build. After a random pause, one sees the other's and waits for it.
		if err := pause(ctx, rand.N(progressInterval<<min(builds, 3))); err != nil {
			return err
		}
	}
}

// inOwnSchema qualifies the name that ends a statement. Unqualified, the name of
// an index that this store lacks could find another store's on the search path.
func (st *State) inOwnSchema(sql, name string) string {
	if st.schema() == "" {
		return sql
	}
	full := st.prefix.Name(name)
	return sql[:len(sql)-len(full)] + st.schema() + "." + full
}

// buildWatch reports on the building of indexes on one table.
type buildWatch struct {
	engine   *engine.Engine
	table    string
	progress func(done, total int64)
}

// look passes on the progress of a build, and reports whether there is one.
func (b buildWatch) look(ctx context.Context) (building bool, err error) {
	query := b.engine.Dialect().Migrations.IndexProgress
	if query == "" {
		return false, nil
	}
	rows, err := b.engine.Read(ctx, engine.Statement(query, b.table))
	if err != nil || len(rows) == 0 {
		return false, err
	}
	r := row.Read(rows[0])
	done, total := r.Int(), r.Int()
	if r.Err() == nil {
		b.progress(done, total)
	}
	return true, nil
}

func (b buildWatch) awaitOthers(ctx context.Context) error {
	for {
		building, err := b.look(ctx)
		if !building {
			return err
		}
		if err := pause(ctx, progressInterval); err != nil {
			return err
		}
	}
}

// run runs statements one by one, outside any transaction, and reports progress meanwhile.
func (b buildWatch) run(ctx context.Context, statements ...string) error {
	finished := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < len(statements) && err == nil; i++ {
			_, err = b.engine.Execute(ctx, driver.Statement{SQL: statements[i]})
		}
		finished <- err
	}()
	for {
		select {
		case err := <-finished:
			return err
		case <-time.After(progressInterval):
			_, _ = b.look(ctx) // A report that is missed is no reason to stop the build.
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
