package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
)

const (
	formatTable = "table"
	formatJSON  = "json"
)

// errOutputClosed says that the reader of standard output has gone, as head does once it has enough.
var errOutputClosed = errors.New("standard output was closed")

// pipeWriter tells a closed standard output from a database's broken connection, which has the same errno.
type pipeWriter struct{ io.Writer }

func (w pipeWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	if errors.Is(err, errBrokenPipe) {
		err = errOutputClosed
	}
	return n, err
}

func unlessOutputClosed(err error) error {
	if errors.Is(err, errOutputClosed) {
		return nil
	}
	return err
}

// forPeople says whether results are tables and sentences, or else JSON Lines.
func (a *app) forPeople() bool { return a.format == formatTable || a.format == "" && a.terminal.stdout }

// notef writes one escaped line to standard error.
func (a *app) notef(format string, args ...any) {
	fmt.Fprintln(a.stderr, escape(fmt.Sprintf(format, args...)))
}

// report prints a command's one result: for people as a sentence, and otherwise as JSON.
func (a *app) report(result any, format string, args ...any) error {
	if a.forPeople() {
		_, err := fmt.Fprintln(a.stdout, escape(fmt.Sprintf(format, args...)))
		return unlessOutputClosed(err)
	}
	return printAll(a, layout[any]{}, result)
}

// printRecord prints one record: for people as its fields that have a value, each a name and a text, and otherwise as JSON.
func (a *app) printRecord(record any, fields [][]string) error {
	if !a.forPeople() {
		return printAll(a, layout[any]{}, record)
	}
	fields = slices.DeleteFunc(fields, func(field []string) bool { return field[1] == "" })
	return printAll(a, layout[[]string]{cells: slices.Clone[[]string]}, fields...)
}

// layout is how values of a type look in a table. In JSON Lines they look as encoding/json has them.
type layout[T any] struct {
	header []string
	cells  func(T) []string // unescaped
	empty  string           // said, on standard error, in place of a table without rows

	// clipLast cuts the last column off at the edge of the terminal.
	clipLast bool
}

// printAll prints values as a table or as JSON Lines. A reader that leaves early is no failure.
func printAll[T any](a *app, l layout[T], values ...T) error {
	return printSeq(a, l, each(values))
}

// each yields values, and no error.
func each[T any](values []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for _, v := range values {
			if !yield(v, nil) {
				return
			}
		}
	}
}

// printSeq is printAll in bounded memory. It prints what came before an error.
func printSeq[T any](a *app, l layout[T], values iter.Seq2[T, error]) error {
	p := newPrinter(a, l)
	none := true
	for v, err := range values {
		if err != nil {
			return errors.Join(err, unlessOutputClosed(p.flush()))
		}
		if err := p.print(v); err != nil {
			return unlessOutputClosed(err)
		}
		none = false
	}
	if none && a.forPeople() && l.empty != "" {
		a.notef("%s", l.empty)
	}
	return unlessOutputClosed(p.flush())
}

// printer buffers values on their way to standard output.
type printer[T any] struct {
	out   *bufio.Writer
	cells func(T) []string
	table *table // nil for JSON Lines

	line       bytes.Buffer
	encoder    *json.Encoder // into line
	escapeJSON bool
}

func newPrinter[T any](a *app, l layout[T]) *printer[T] {
	p := &printer[T]{out: bufio.NewWriterSize(a.stdout, 64<<10), cells: l.cells, escapeJSON: a.terminal.stdout}
	p.encoder = json.NewEncoder(&p.line)
	p.encoder.SetEscapeHTML(false)
	if a.forPeople() {
		p.table = &table{out: p.out, header: l.header}
		if l.clipLast {
			p.table.clipAt = a.terminal.width
		}
	}
	return p
}

func (p *printer[T]) print(v T) error {
	if p.table != nil {
		return p.table.add(p.cells(v))
	}
	p.line.Reset()
	if err := p.encoder.Encode(v); err != nil {
		return err
	}
	if p.escapeJSON {
		_, err := fmt.Fprintln(p.out, escape(strings.TrimSuffix(p.line.String(), "\n")))
		return err
	}
	_, err := p.line.WriteTo(p.out)
	return err
}

func (p *printer[T]) flush() error {
	if p.table != nil {
		if err := p.table.flush(); err != nil {
			return err
		}
	}
	return p.out.Flush()
}
