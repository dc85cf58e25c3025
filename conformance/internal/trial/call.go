package trial

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/daybook/daybook/conformance/internal/model"
	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/core/ledger"
)

// call is one method with its arguments. It runs on the model and on the real stores alike.
type call struct {
	name string
	args []any
	run  func(context.Context, stores) (any, error)

	writes bool
	now    time.Time // what the clock says meanwhile

	// probes show what a write has changed, where the reads that end every round would not.
	probes []call
}

func call0[R any](name string, method func(stores, context.Context) (R, error)) call {
	return call{name: name, run: func(ctx context.Context, s stores) (any, error) { return method(s, ctx) }}
}

func call1[A, R any](name string, method func(stores, context.Context, A) (R, error), a A) call {
	return call{name: name, args: []any{a}, run: func(ctx context.Context, s stores) (any, error) { return method(s, ctx, a) }}
}

func call2[A, B, R any](name string, method func(stores, context.Context, A, B) (R, error), a A, b B) call {
	return call{name: name, args: []any{a, b}, run: func(ctx context.Context, s stores) (any, error) { return method(s, ctx, a, b) }}
}

// resultless gives a method that returns only an error the shape of the others.
func resultless[A, B any](method func(stores, context.Context, A, B) error) func(stores, context.Context, A, B) (any, error) {
	return func(s stores, ctx context.Context, a A, b B) (any, error) { return nil, method(s, ctx, a, b) }
}

func (c call) writing(probes ...call) call {
	c.writes, c.probes = true, probes
	return c
}

func (c call) String() string {
	args := make([]string, len(c.args))
	for i, arg := range c.args {
		args[i] = show(arg)
	}
	return c.name + "(" + strings.Join(args, ", ") + ")"
}

// show returns a value as one line.
func show(value any) string {
	if o, ok := value.(events.CompactOptions); ok {
		// Its Progress field has no JSON form.
		value = struct {
			events.CompactOptions
			Progress bool `json:"Progress,omitempty"`
		}{CompactOptions: o}
	}
	text, err := json.Marshal(value)
	if err != nil {
		text = fmt.Appendf(nil, "%+v", value)
	}
	return strings.ReplaceAll(string(text), longestName, "<1024 bytes>")
}

// answer is how a call ended, in a form that does not depend on who gave it.
type answer struct {
	Value   any   // the result, or the details of a refusal
	Refusal error // the documented error that the call's own matched
	Failure error // any other error
}

var refusals = []error{
	events.ErrInvalidInput, events.ErrNotFound, events.ErrKeyReused, events.ErrFilterChanged,
	ledger.ErrInvalidInput, ledger.ErrNotFound, ledger.ErrInvalidAmount, ledger.ErrCurrencyMismatch, ledger.ErrInvalidTransition,
}

// errDetailed stands for the error types, whose fields are compared.
var errDetailed = errors.New("refused")

func (c call) on(ctx context.Context, s stores) answer {
	value, err := c.run(ctx, s)
	if v := reflect.ValueOf(value); v.Kind() == reflect.Slice && v.Len() == 0 {
		value = nil
	}
	if err == nil || errors.Is(err, core.ErrOutcomeUnknown) {
		return answer{Value: value, Failure: err}
	}
	for _, refusal := range refusals {
		if errors.Is(err, refusal) {
			return answer{Refusal: refusal}
		}
	}
	for _, details := range []any{
		detailsOf[events.VersionConflictError](err), detailsOf[events.UnknownEventError](err),
		detailsOf[events.TagConflictError](err), detailsOf[ledger.RefusedError](err),
	} {
		if details != nil {
			return answer{Value: details, Refusal: errDetailed}
		}
	}
	// This comes last, since a version conflict matches it too.
	if errors.Is(err, events.ErrConflict) {
		return answer{Refusal: events.ErrConflict}
	}
	return answer{Value: value, Failure: err}
}

func detailsOf[T any, E interface {
	*T
	error
}](err error) any {
	if found, ok := errors.AsType[E](err); ok {
		return *found
	}
	return nil
}

// expect runs the call on the model, which a write changes.
func (c call) expect(state *model.State) answer {
	state.Now = c.now
	return c.on(context.Background(), state)
}

func (a answer) equal(b answer) bool {
	return a.Failure == nil && b.Failure == nil && errors.Is(a.Refusal, b.Refusal) && reflect.DeepEqual(a.Value, b.Value)
}

func (a answer) String() string {
	switch {
	case a.Failure != nil:
		return "failed: " + a.Failure.Error()
	case a.Refusal == nil:
		return show(a.Value)
	case a.Value == nil:
		return "refused: " + a.Refusal.Error()
	}
	return fmt.Sprintf("refused: %T%s", a.Value, show(a.Value))
}
