package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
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

// text reads the input without its BOM, and UTF-16 as UTF-8; other bytes pass
// unchanged, valid or not. A regular file starts afresh each time. Reads count
// toward p, and fail once ctx ends. The caller closes it.
func (in *input) text(ctx context.Context, p *progress) io.ReadCloser {
	raw := in.stream
	if in.file != nil {
		raw = io.NewSectionReader(in.file, 0, in.size)
	}
	source := interruptible(ctx, raw)
	return struct {
		io.Reader
		io.Closer
	}{transform.NewReader(io.TeeReader(source, p), unicode.BOMOverride(transform.Nop)), source}
}

// checkNotPacked names a file that is not text, by its first bytes, and says how command can read it.
func checkNotPacked(start []byte, command string) error {
	for _, format := range []struct{ magic, name, unpack string }{
		{"\x1f\x8b", "gzip", "gzip -dc"},
		{"\x28\xb5\x2f\xfd", "zstd", "zstd -dc"},
		{"\xfd7zXZ", "xz", "xz -dc"},
		{"BZh9", "bzip2", "bzip2 -dc"},
		{"PK\x03\x04", "zip", "unzip -p"},
	} {
		if bytes.HasPrefix(start, []byte(format.magic)) {
			return fmt.Errorf("it is compressed with %s; unpack it: %s FILE | daybook %s", format.name, format.unpack, command)
		}
	}
	if bytes.HasPrefix(start, []byte("SQLite format 3")) {
		return errors.New("it is a SQLite database; to copy one: daybook export --db FILE | daybook import --db URL")
	}
	return nil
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
