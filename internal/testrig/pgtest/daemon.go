package pgtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const startTimeout = 3 * time.Minute

// daemon is a child process that speaks PostgreSQL's protocol, with a temporary folder and a loopback port.
type daemon struct {
	folder, port string
	account      account
	program      []string

	process *os.Process // nil while it is stopped
	exited  chan struct{}
}

func (d *daemon) prepare() (err error) {
	if d.account, err = unprivileged(); err != nil {
		return err
	}
	if d.folder, err = os.MkdirTemp("", "daybook-postgres-"); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	_, d.port, err = net.SplitHostPort(listener.Addr().String())
	return errors.Join(err, listener.Close(), d.account.own(d.folder))
}

func (d *daemon) writeFile(name, content string) (path string, err error) {
	path = filepath.Join(d.folder, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		return "", err
	}
	return path, d.account.own(path)
}

func (d *daemon) command(ctx context.Context, program ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program[0], program[1:]...)
	cmd.Dir, cmd.SysProcAttr = d.folder, d.account.attributes()
	return cmd
}

// start runs the program, and waits until it answers at url.
func (d *daemon) start(ctx context.Context, url string) error {
	if d.process != nil {
		return errors.New("the server is already running")
	}
	log, err := os.Create(filepath.Join(d.folder, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := d.command(context.WithoutCancel(ctx), d.program...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	d.process, d.exited = cmd.Process, exited
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		_ = cmd.Wait() // Its log says why it ended.
		cancel()
		close(exited)
	}()
	if err := Await(ctx, url); err != nil {
		said, _ := os.ReadFile(log.Name())
		return fmt.Errorf("%s did not start: %w\n%s", d.program[0], err, said)
	}
	return nil
}

// Log returns what the program has logged since it last started.
func (d *daemon) Log() (string, error) {
	log, err := os.ReadFile(filepath.Join(d.folder, "log"))
	return string(log), err
}

// signal ends the program, if it is running, and waits for that.
func (d *daemon) signal(sig os.Signal) error {
	if d.process == nil {
		return nil
	}
	if err := d.process.Signal(sig); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-d.exited
	d.process = nil
	return nil
}

// Await waits until a server that is starting answers at url.
func Await(ctx context.Context, url string) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, Exec(ctx, url, "SELECT 1") },
		backoff.WithBackOff(backoff.NewConstantBackOff(50*time.Millisecond)), backoff.WithMaxElapsedTime(startTimeout))
	return err
}
