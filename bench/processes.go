package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
)

// childVariable makes the program one of the writers of a trial with several processes.
const childVariable = "DAYBOOK_BENCH_CHILD"

// assignment is a child's first input. It answers true when it is warm, starts
// on the next input, and then answers with its sample.
type assignment struct {
	URL, Prefix, Appender string
	Traffic               traffic
	Budget                budget
}

// inProcesses makes a contender of several processes that each send the traffic to the same tables.
func (a appender) inProcesses(processes int, t traffic) contender {
	return contender{name: a.name, on: []family{sqliteFile, postgresServer}, trial: inScratch(func(ctx context.Context, s *scratch, b budget) (sample, error) {
		if _, err := a.open(ctx, s); err != nil {
			return sample{}, err
		}
		share := budget{Duration: b.Duration, Operations: (b.Operations + int64(processes) - 1) / int64(processes)}
		children := make([]*child, processes)
		for i := range children {
			var err error
			if children[i], err = startChild(ctx, s, assignment{s.url, s.prefix, a.name, t, share}); err != nil {
				return sample{}, err
			}
		}
		return runChildren(children, b)
	})}
}

type child struct {
	in  *json.Encoder
	out *json.Decoder
}

func startChild(ctx context.Context, s *scratch, a assignment) (*child, error) {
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
	s.atClose(func() error {
		_ = in.Close() // A child that is still waiting to start then ends.
		_, _ = io.Copy(io.Discard, out)
		return cmd.Wait()
	})
	c := &child{json.NewEncoder(in), json.NewDecoder(out)}
	return c, c.in.Encode(a)
}

func runChildren(children []*child, b budget) (total sample, err error) {
	for _, c := range children {
		err = errors.Join(err, c.out.Decode(new(bool)))
	}
	if err != nil {
		return sample{}, fmt.Errorf("starting a writer process: %w", err)
	}
	if b.begin != nil {
		b.begin()
		defer b.end()
	}
	for _, c := range children {
		err = errors.Join(err, c.in.Encode(true))
	}
	for _, c := range children {
		var s sample
		err = errors.Join(err, c.out.Decode(&s))
		total.Latencies = append(total.Latencies, s.Latencies...)
		total.Items, total.Allocations = total.Items+s.Items, total.Allocations+s.Allocations
		total.Elapsed = max(total.Elapsed, s.Elapsed)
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
	s, err := (&target{url: a.URL}).openScratch(ctx, a.Prefix)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.release(), s.db.Close()) }()
	store, err := map[string]appender{plain.name: plain, daybook.name: daybook}[a.Appender].open(ctx, s)
	if err != nil {
		return err
	}
	l := a.Traffic.load(store)
	if err := errors.Join(l.warmUp(ctx, a.Budget), out.Encode(true), in.Decode(new(bool))); err != nil {
		return err
	}
	measured, err := l.spend(ctx, a.Budget)
	if err != nil {
		return err
	}
	return out.Encode(measured)
}
