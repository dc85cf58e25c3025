package main

import (
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
)

const (
	unknownTotal = -1
	// Work that ends sooner than this shows no bar.
	progressDelay  = 300 * time.Millisecond
	redrawInterval = 100 * time.Millisecond
)

// unit is what a progress bar counts.
type unit bool

const (
	inItems unit = false
	inBytes unit = true
)

// progress is a bar on standard error, if that is a terminal. It is safe for concurrent use.
type progress struct {
	mu     sync.Mutex
	bar    *progressbar.ProgressBar // nil if there is nothing to draw on, or it has stopped
	showAt time.Time
	done   int64
}

// startProgress starts a bar, or for unknownTotal a spinner. Stop it before printing anything.
func (a *app) startProgress(label string, total int64, u unit) *progress {
	if !a.terminal.stderr || total == 0 {
		return &progress{}
	}
	return a.newProgress(label, total,
		progressbar.OptionShowBytes(bool(u)), progressbar.OptionShowCount(), progressbar.OptionShowTotalBytes(total != unknownTotal))
}

func (a *app) newProgress(label string, total int64, options ...progressbar.Option) *progress {
	return &progress{showAt: time.Now().Add(progressDelay), bar: progressbar.NewOptions64(total, append(options,
		progressbar.OptionSetWriter(a.stderr),
		progressbar.OptionSetDescription(label),
		progressbar.OptionSetWidth(20),
		progressbar.OptionThrottle(redrawInterval),
		progressbar.OptionSetSpinnerChangeInterval(0), // or it would keep a goroutine
		progressbar.OptionClearOnFinish(),
	)...)}
}

// startSpinner shows that work which cannot be counted is going on, until stop is called.
func (a *app) startSpinner(label string) (stop func()) {
	if !a.terminal.stderr {
		return func() {}
	}
	p := a.newProgress(label, unknownTotal)
	stopped := make(chan struct{})
	var turning sync.WaitGroup
	turning.Go(func() {
		for {
			select {
			case <-time.After(redrawInterval):
				p.set(0)
			case <-stopped:
				return
			}
		}
	})
	return func() {
		close(stopped)
		turning.Wait()
		p.stop()
	}
}

// set says how much is done in all.
func (p *progress) set(done int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.moveTo(done)
}

// Write counts bytes as done.
func (p *progress) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.moveTo(p.done + int64(len(b)))
	return len(b), nil
}

func (p *progress) moveTo(done int64) {
	p.done = done
	if p.bar != nil && time.Now().After(p.showAt) {
		_ = p.bar.Set64(done) // A bar that cannot be drawn is no reason to stop the work.
	}
}

// stop wipes the bar. It is idempotent.
func (p *progress) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil {
		_ = p.bar.Clear()
		p.bar = nil
	}
}
