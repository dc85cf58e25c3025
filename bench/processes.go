package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/daybook/daybook/internal/workload"
)

// childVariable makes the program one of the writers of a trial with several processes.
const childVariable = "DAYBOOK_BENCH_CHILD"

// assignment is a child's first input. It answers true when it is warm, starts
// on the next input, and then answers with its sample.
type assignment struct {
	URL, Prefix, Appender string
	Traffic               workload.Traffic
	Budget                workload.Budget

	// ForMemory skips the warm-up, and has the sample say how much memory the process came to hold.
	ForMemory bool
}

// inProcesses makes a contender of several processes that each send the traffic to the same tables.
func inProcesses(a workload.Appender, processes int, t workload.Traffic) workload.Contender {
	return workload.Contender{Name: a.Name, On: []workload.Family{workload.SQLiteFile, workload.Postgres}, Trial: workload.InScratch(func(ctx context.Context, s *workload.Scratch, b workload.Budget) (workload.Sample, error) {
		if _, err := a.Open(ctx, s); err != nil {
			return workload.Sample{}, err
		}
		share := workload.Budget{Duration: b.Duration, Operations: (b.Operations + int64(processes) - 1) / int64(processes)}
		children := make([]*child, processes)
		for i := range children {
			var err error
			children[i], err = startChild(ctx, s, assignment{URL: s.URL, Prefix: s.Prefix, Appender: a.Name, Traffic: t, Budget: share})
			if err != nil {
				return workload.Sample{}, err
			}
		}
		return runChildren(children, b)
	})}
}

type child struct {
	in  *json.Encoder
	out *json.Decoder
}

func startChild(ctx context.Context, s *workload.Scratch, a assignment) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Env, cmd.Stderr = append(os.Environ(), childVariable+"=1"), os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, err
	}
	s.AtClose(func() error {
		_ = in.Close() // A child that is still waiting to start then ends.
		_, _ = io.Copy(io.Discard, out)
		return cmd.Wait()
	})
	c := &child{json.NewEncoder(in), json.NewDecoder(out)}
	return c, c.in.Encode(a)
}

func runChildren(children []*child, b workload.Budget) (total workload.Sample, err error) {
	for _, c := range children {
		err = errors.Join(err, c.out.Decode(new(bool)))
	}
	if err != nil {
		return workload.Sample{}, fmt.Errorf("starting a writer process: %w", err)
	}
	if b.Begin != nil {
		b.Begin()
		defer b.End()
	}
	for _, c := range children {
		err = errors.Join(err, c.in.Encode(true))
	}
	for _, c := range children {
		var s workload.Sample
		err = errors.Join(err, c.out.Decode(&s))
		total.Latencies = append(total.Latencies, s.Latencies...)
		total.Items, total.Allocations = total.Items+s.Items, total.Allocations+s.Allocations
		total.Elapsed = max(total.Elapsed, s.Elapsed)
		total.PeakBytes += s.PeakBytes
	}
	return total, err
}

// exitIfChild returns only in a process that was not started by startChild.
func exitIfChild() {
	if os.Getenv(childVariable) == "" {
		return
	}
	if err := serveParent(context.Background(), json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)); err != nil {
		fmt.Fprintln(os.Stderr, "bench: a writer process:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serveParent(ctx context.Context, in *json.Decoder, out *json.Encoder) (err error) {
	var a assignment
	if err := in.Decode(&a); err != nil {
		return err
	}
	s, err := (&workload.Target{URL: a.URL}).OpenScratch(ctx, a.Prefix)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Release()) }()
	store, err := map[string]workload.Appender{workload.PlainInsert.Name: workload.PlainInsert, workload.Daybook.Name: workload.Daybook}[a.Appender].Open(ctx, s)
	if err != nil {
		return err
	}
	l := a.Traffic.Load(store)
	if !a.ForMemory {
		if err := l.WarmUp(ctx, a.Budget); err != nil {
			return err
		}
	}
	if err := errors.Join(out.Encode(true), in.Decode(new(bool))); err != nil {
		return err
	}
	measured, err := l.Spend(ctx, a.Budget)
	if err == nil && a.ForMemory {
		measured.PeakBytes, err = peakResidentBytes()
	}
	if err != nil {
		return err
	}
	return out.Encode(measured)
}
