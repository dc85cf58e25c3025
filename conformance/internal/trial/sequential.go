package trial

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/daybook/daybook/conformance/internal/model"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/driver"
)

// shrinkTime bounds the search for a shorter script that still fails.
const shrinkTime = 10 * time.Second

// Sequential makes the calls that a seed stands for, one at a time on new
// tables, and compares each result and error with the model's. Its error holds
// the seed, and as few of the calls as it found to fail.
func (t *Tally) Sequential(ctx context.Context, b Backend, seed uint64, calls int) error {
	script := drawScript(seed, calls)
	b.Dialect = vary(b.Dialect, seed)
	err := play(ctx, b, script)
	if wrong, ok := errors.AsType[*mismatch](err); ok {
		err = shrink(ctx, b, wrong)
	}
	if err != nil {
		return fmt.Errorf("seed %d: %w", seed, err)
	}
	t.Checked += int64(len(script))
	return nil
}

// vary has some seeds work in tiny steps, and spares most the time that rebuilding a database takes.
func vary(dialect driver.Dialect, seed uint64) driver.Dialect {
	if seed%2 == 1 {
		dialect.StepRows = 3
	}
	if seed%16 != 0 {
		dialect.Reclaim, dialect.Scrub = nil, nil
	}
	return dialect
}

func drawScript(seed uint64, calls int) []call {
	return generate(seed, generator{}, func(g *generator) (script []call) {
		g.state, g.cast = model.New(start), g.drawCast()
		for range calls {
			g.state.Now = g.state.Now.Add(pick(g, 0, 400*time.Microsecond, time.Millisecond, 5*time.Millisecond))
			c := g.drawCall()
			if script = append(script, c); c.writes {
				c.expect(g.state)
			}
		}
		return append(script, survey()...)
	})
}

// survey returns the reads that show most of what the stores hold.
func survey() []call {
	return []call{
		call1("ListAll", stores.ListAll, events.ListOptions{}),
		call1("ListTags", stores.ListTags, ""),
		call0("Consumers", stores.Consumers),
		call1("PendingCharges", pendingCharges, start.AddDate(1, 0, 0)),
		call0("Audit", stores.Audit),
	}
}

func play(ctx context.Context, b Backend, script []call) error {
	var c clock
	s, err := open(ctx, b.Conns[0], b.Dialect, b.NewPrefix(), &c)
	if err != nil {
		return err
	}
	defer s.db.Close()
	state := model.New(start)
	for i, step := range script {
		c.set(step.now)
		if got, want := step.on(ctx, s), step.expect(state); !got.equal(want) {
			return &mismatch{script[:i+1], got, want}
		}
	}
	return s.verify(ctx)
}

// mismatch is a script whose last call got the wrong answer.
type mismatch struct {
	script    []call
	got, want answer
}

func (m *mismatch) Error() string {
	var text strings.Builder
	fmt.Fprintf(&text, "the backend and the model disagree on the last of these %d calls:\n", len(m.script))
	for _, c := range m.script {
		fmt.Fprintf(&text, "  %s\n", c)
	}
	fmt.Fprintf(&text, "backend: %s\nmodel:   %s", m.got, m.want)
	if m.got.Failure == nil {
		fmt.Fprintf(&text, "\n(-model +backend):\n%.4000s", cmp.Diff(m.want.Value, m.got.Value))
	}
	return text.String()
}

// shrink drops ever smaller runs of calls while the script still fails. Rapid's own
// shrinker works only under rapid.Check, whose seed and length are set for a whole process.
func shrink(ctx context.Context, b Backend, m *mismatch) *mismatch {
	deadline := time.Now().Add(shrinkTime)
	for size := len(m.script) / 2; size > 0; size /= 2 {
		for at := len(m.script) - 1 - size; at >= 0 && time.Now().Before(deadline); at = min(at, len(m.script)-1) - size {
			err := play(ctx, b, slices.Concat(m.script[:at], m.script[at+size:]))
			if shorter, ok := errors.AsType[*mismatch](err); ok && ctx.Err() == nil {
				m = shorter
			}
		}
	}
	return m
}
