package main

import (
	"context"
	"fmt"
	"io"
	"os"
)

// input is a command's FILE, or its standard input.
type input struct {
	name string // for messages
	size int64  // unknownTotal, unless it is a regular file

	stream io.Reader
	file   *io.SectionReader // in place of stream for a regular file, as long as it was when opened
}

// openInput opens the file that args name, until the command returns. None, or "-", is standard input.
func (a *app) openInput(args []string) (*input, error) {
	in := &input{name: "standard input", size: unknownTotal, stream: a.stdin}
	if len(args) > 0 && args[0] != "-" {
		file, err := os.Open(args[0])
		if err != nil {
			return nil, err
		}
		a.closeLater(file)
		in.name, in.stream = args[0], file
	} else if a.terminal.stdin {
		a.notef("Reading JSON Lines from the terminal; end with Ctrl-D.")
	}

	file, ok := in.stream.(*os.File)
	if !ok {
		return in, nil
	}
	switch info, err := file.Stat(); {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fmt.Errorf("%s is a directory", in.name)
	case info.Mode().IsRegular():
		start, err := file.Seek(0, io.SeekCurrent)
		if err != nil {
			return nil, err
		}
		in.size = max(info.Size()-start, 0)
		in.file = io.NewSectionReader(file, start, in.size)
	}
	return in, nil
}

// read returns the input's bytes. A regular file starts afresh each time. Reads
// count toward p, and fail once ctx ends. The caller closes it.
func (in *input) read(ctx context.Context, p *progress) io.ReadCloser {
	raw := in.stream
	if in.file != nil {
		raw = io.NewSectionReader(in.file, 0, in.size)
	}
	source := interruptible(ctx, raw)
	return struct {
		io.Reader
		io.Closer
	}{io.TeeReader(source, p), source}
}

// interruptible returns a reader that fails once ctx ends, even while r is blocked.
func interruptible(ctx context.Context, r io.Reader) io.ReadCloser {
	out, in := io.Pipe()
	stop := context.AfterFunc(ctx, func() { in.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		_, err := io.Copy(in, r)
		if ctx.Err() != nil {
			// Ctrl-C also ends the producer, and that is not the end of its data.
			err = ctx.Err()
		}
		in.CloseWithError(err)
	}()
	return out
}
