package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// Options configures a local server. The zero value is the quickest.
type Options struct {
	Major    int      // the version; default: any that is installed
	Durable  bool     // commits reach the disk, as in production
	TLS      bool     // it has a certificate of its own, which its URL verifies
	Settings []string // more of the server's settings, each as name=value
}

// Server is a local server on a temporary folder. Its methods are for one goroutine at a time.
type Server struct {
	// URL reaches it as a superuser, also after a restart. It has a query, so more parameters can follow an &.
	URL string
	// Bin is the folder of its programs, such as pg_dump.
	Bin string

	daemon
}

// Start creates and starts a server, whatever [URLVariable] says. The caller closes it.
func Start(ctx context.Context, opts Options) (*Server, error) {
	bin, err := Find(ctx, opts.Major)
	if err != nil {
		return nil, err
	}
	s := &Server{Bin: bin}
	if err := s.create(ctx, opts); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) create(ctx context.Context, opts Options) error {
	if err := s.prepare(); err != nil {
		return err
	}
	password := rand.Text()
	passwordFile, err := s.writeFile("password", password)
	if err != nil {
		return err
	}
	data := filepath.Join(s.folder, "data")
	initdb := s.command(ctx, filepath.Join(s.Bin, "initdb"), "--pgdata", data, "--username=postgres", "--pwfile", passwordFile,
		"--auth=password", "--encoding=UTF8", "--locale=C", "--no-sync")
	if out, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, out)
	}

	s.URL = fmt.Sprintf("postgres://postgres:%s@127.0.0.1:%s/postgres?sslmode=disable", password, s.port)
	s.program = []string{filepath.Join(s.Bin, "postgres"), "-D", data, "-h", "127.0.0.1", "-p", s.port, "-c", "unix_socket_directories="}
	if !opts.Durable {
		s.program = append(s.program, "-c", "fsync=off", "-c", "full_page_writes=off")
	}
	if opts.TLS {
		if err := s.useTLS(); err != nil {
			return err
		}
	}
	for _, setting := range opts.Settings {
		s.program = append(s.program, "-c", setting)
	}
	return s.Resume(ctx)
}

// Stop shuts the server down cleanly, ending its sessions (a fast shutdown).
func (s *Server) Stop() error { return s.signal(os.Interrupt) }

// Crash ends the server at once, with no checkpoint, so that it must recover from its log (an immediate shutdown).
func (s *Server) Crash() error { return s.signal(syscall.SIGQUIT) }

// Resume starts the server after Stop or Crash, and waits until it answers.
func (s *Server) Resume(ctx context.Context) error { return s.start(ctx, s.URL) }

// Restart is Stop and then Resume.
func (s *Server) Restart(ctx context.Context) error {
	if err := s.Stop(); err != nil {
		return err
	}
	return s.Resume(ctx)
}

// Close ends the server and removes its folder. It is idempotent.
func (s *Server) Close() error { return errors.Join(s.Crash(), os.RemoveAll(s.folder)) }
