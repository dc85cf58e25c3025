package workload

import (
	"context"
	"fmt"

	"github.com/daybook/daybook/core/events"
)

// Appender is a way to store events.
type Appender struct {
	Name string
	On   []Family // nil for all
	Open func(context.Context, *Scratch) (StoreFunc, error)
}

// Daybook appends to an event log.
var Daybook = Appender{Name: "Daybook", Open: func(ctx context.Context, s *Scratch) (StoreFunc, error) {
	log, err := s.OpenLog(ctx, s.DB)
	return AppendTo(log), err
}}

// AppendTo stores one event with Append, and several with AppendAll.
func AppendTo(log *events.Store) StoreFunc {
	return func(ctx context.Context, batch []events.Input) (err error) {
		if len(batch) == 1 {
			_, err = log.Append(ctx, batch[0])
		} else {
			_, err = log.AppendAll(ctx, batch)
		}
		return err
	}
}

// Named returns the same appender under another name.
func (a Appender) Named(name string) Appender {
	a.Name = name
	return a
}

// Under makes a contender of the appender.
func (a Appender) Under(t Traffic) Contender {
	return Contender{Name: a.Name, On: a.On, Trial: InScratch(func(ctx context.Context, s *Scratch, b Budget) (Sample, error) {
		store, err := a.Open(ctx, s)
		if err != nil {
			return Sample{}, err
		}
		return s.MeasureWrites(ctx, t.Load(store), b)
	})}
}

// Appending is a workload whose first appender is its baseline.
func Appending(name, title string, t Traffic, appenders ...Appender) Workload {
	w := Workload{Name: name, Title: title}
	for _, a := range appenders {
		w.Contenders = append(w.Contenders, a.Under(t))
	}
	return w
}

// CheckedAppends is the append that services make: with an expected version and an idempotency key.
func CheckedAppends(workers int) Workload {
	return Appending(fmt.Sprint("checked/", workers), "Version and key, "+Goroutines(workers),
		Traffic{Workers: workers, Versions: true, Keys: true}, UniqueInsert, Daybook)
}

// PlainAppends is the append with neither.
func PlainAppends(workers int) Workload {
	return Appending(fmt.Sprint("append/", workers), "Plain, "+Goroutines(workers), Traffic{Workers: workers}, PlainInsert, Daybook)
}

// Goroutines words a number of workers for a title.
func Goroutines(n int) string {
	if n == 1 {
		return "1 goroutine"
	}
	return fmt.Sprint(n, " goroutines")
}
