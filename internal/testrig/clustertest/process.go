package clustertest

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/daybook/daybook/internal/testrig/pgtest"
)

const (
	settingsFile = "settings.yml"
	logFile      = "log"
)

// process is a program that the rig runs in a folder of its own.
type process struct {
	folder, settings string
	command          []string
	attributes       *syscall.SysProcAttr

	running *os.Process // nil while it is stopped
	exited  chan struct{}
}

func (p *process) prepare() error {
	if err := os.Mkdir(p.folder, 0o700); err != nil {
		return err
	}
	// The folder keeps other users from reading it.
	if err := os.WriteFile(filepath.Join(p.folder, settingsFile), []byte(p.settings), 0o644); err != nil {
		return err
	}
	var err error
	p.attributes, err = pgtest.HandOver(p.folder)
	return err
}

func (p *process) start() error {
	log, err := os.OpenFile(filepath.Join(p.folder, logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(p.command[0], p.command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.folder, log, log
	cmd.SysProcAttr = inOwnGroup(p.attributes)
	// All these programs take settings from variables too, which could point them elsewhere.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + p.folder}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	p.running, p.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // Its log says why it ended.
		close(exited)
	}()
	return nil
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// kill ends the program, if it is running, and waits for that.
func (p *process) kill() error {
	if p.running == nil {
		return nil
	}
	if err := p.running.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-p.exited
	p.running = nil
	return nil
}

func (p *process) log() (string, error) {
	text, err := os.ReadFile(filepath.Join(p.folder, logFile))
	return string(text), err
}
