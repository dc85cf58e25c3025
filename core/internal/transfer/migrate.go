package transfer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/daybook/daybook/core/internal/engine"
	"github.com/daybook/daybook/core/internal/schema"
	"github.com/daybook/daybook/core/internal/sqltext"
)

// Schema returns the store's migrations and its prefix.
func (s Source) Schema() (tables *schema.Store, prefix sqltext.Prefix, err error) {
	if err := s.check(); err != nil {
		return nil, "", err
	}
	return s.layout.Schema, s.prefix, nil
}

// Step is one migration of one store.
type Step struct {
	Store     Store
	Migration *schema.Migration
}

// PlanMigration returns the steps that bring stores up to date, with the optional indexes that are named.
func PlanMigration(ctx context.Context, e *engine.Engine, sources []Source, indexes []string) ([]Step, error) {
	stores, err := bind(e, sources)
	if err != nil {
		return nil, err
	}
	if err := checkIndexNames(stores, indexes); err != nil {
		return nil, err
	}
	var steps []Step
	for _, s := range stores {
		state, err := s.inspectToWrite(ctx)
		if err == nil && !errors.Is(state.Err(), schema.ErrNoSchema) {
			err = state.Err()
		}
		if err != nil {
			return nil, fmt.Errorf("the %s: %w", s.Title, err)
		}
		for _, m := range state.Pending(indexes) {
			steps = append(steps, Step{s, m})
		}
	}
	return steps, nil
}

func checkIndexNames(stores []Store, indexes []string) error {
	var known []string
	for _, s := range stores {
		for _, m := range s.Schema.Migrations() {
			if m.Optional {
				known = append(known, m.Name)
			}
		}
	}
	for _, name := range indexes {
		if !slices.Contains(known, name) {
			return fmt.Errorf("MigrateOptions.Indexes has %.40q, but the optional indexes of these stores are %q", name, known)
		}
	}
	return nil
}

// Apply takes the step.
func (step Step) Apply(ctx context.Context, progress func(done, total int64)) error {
	s, m := step.Store, step.Migration
	if err := s.Schema.Migrate(ctx, s.engine, s.prefix, m, progress); err != nil {
		return fmt.Errorf("the %s: migration %d (%s): %w", s.Title, m.Number, m.Name, err)
	}
	return nil
}
