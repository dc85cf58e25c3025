//go:build js

// Editor is the part of the sprite editor that runs in the browser. How it uses
// the event log is in drawing.go.
//
// A listener must not wait for IndexedDB. So the listeners in input.go change
// only what is on screen, and queue a job for each write. The main goroutine
// runs the jobs in order. The two share the editor without a lock, because a
// browser calls a listener only while the main goroutine is waiting.
package main

import (
	"context"
	"errors"
	"syscall/js"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/dialect/indexeddb"
)

const databaseName = "daybook-sprites"

// A job uses the database, and returns what to tell the user.
type job func(ctx context.Context) (status string, err error)

type editor struct {
	drawing
	db     *core.DB // nil unless it is open
	broken bool     // the drawing cannot be changed, but can be downloaded or deleted

	jobs []job         // the first is running
	wake chan struct{} // signals a new job

	pen     pen
	unsaved []stroke // finished, and waiting in jobs
	viewed  int64    // the old version on the canvas, or 0 for the newest
	history historyList

	status      string
	problem     string // hides the status until the user does something else
	onAgreement func() // of the question on screen
	askedToKeep bool
}

func main() {
	ctx := context.Background()
	e := &editor{wake: make(chan struct{}, 1), history: newHistoryList(), status: "Each stroke is saved as you lift the pen."}
	if err := e.open(ctx); err != nil {
		e.breakDown(err)
	}
	showPalette()
	e.listen()
	e.show()
	showWhetherKept("persisted")
	byID("editor").Set("inert", false)

	for range e.wake {
		for len(e.jobs) > 0 {
			e.run(ctx, e.jobs[0])
			e.jobs = e.jobs[1:]
			e.show()
		}
	}
}

func (e *editor) open(ctx context.Context) error {
	db, err := core.Open(ctx, "indexeddb:"+databaseName, core.Options{})
	if err != nil {
		return err
	}
	e.db = db
	store, err := events.Open(ctx, db, events.Options{})
	if err != nil {
		return err
	}
	e.drawing, err = load(ctx, store)
	return err
}

func (e *editor) dismissProblem() {
	if !e.broken {
		e.problem = ""
	}
}

func (e *editor) queue(j job) {
	e.dismissProblem()
	e.jobs = append(e.jobs, j)
	select {
	case e.wake <- struct{}{}:
	default:
	}
	e.show()
}

func (e *editor) run(ctx context.Context, j job) {
	status, err := j(ctx)
	if err == nil {
		e.status = status
		e.askToKeepStorage()
		return
	}
	if refused, is := errors.AsType[refusal](err); is {
		e.problem = string(refused)
		return
	}
	logError(err)
	if e.broken {
		return
	}
	// The write may have been stored, wholly or in part, so the store decides what is shown.
	if err := e.reload(ctx); err != nil {
		e.breakDown(err)
		return
	}
	e.problem = explainFailedWrite(err)
}

func (e *editor) breakDown(err error) {
	logError(err)
	e.broken, e.problem = true, explainUnreadable(err)
}

// askToKeepStorage waits until there is something to keep, since some browsers ask the user.
func (e *editor) askToKeepStorage() {
	if !e.askedToKeep && len(e.revisions) > 0 {
		e.askedToKeep = true
		showWhetherKept("persist")
	}
}

// logError gives the details to the developer's console. The page gets plain words.
func logError(err error) { js.Global().Get("console").Call("error", err.Error()) }

// startOver deletes the database, whether or not it could be opened, and opens a new one.
func (e *editor) startOver(ctx context.Context) (string, error) {
	if e.db != nil {
		if err := e.db.Close(); err != nil {
			logError(err)
		}
		e.db = nil
	}
	if err := indexeddb.Destroy(ctx, databaseName); err != nil {
		e.breakDown(err)
		return "", explainFailedDeletion(err)
	}
	e.drawing, e.history, e.viewed = drawing{}, newHistoryList(), 0
	e.broken, e.problem = false, ""
	if err := e.open(ctx); err != nil {
		e.breakDown(err)
		return "", err
	}
	return "The old drawing is deleted.", nil
}
