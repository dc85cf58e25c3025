//go:build js

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/daybook/daybook/core/events"
)

// command does what a button with that data-action and data-value offers.
func (e *editor) command(action, value string) {
	switch action {
	case "checkpoint":
		e.queue(func(ctx context.Context) (string, error) { return e.saved(e.checkpoint(ctx)) })
	case "restore":
		e.restoreViewed()
	case "newest":
		e.view(0)
		byID("canvas").Call("focus")
	case "older":
		e.history.showOlder(&e.drawing)
	case "untag":
		e.queue(func(ctx context.Context) (string, error) {
			return fmt.Sprintf("Removed the tag “%s”.", value), e.untag(ctx, value)
		})
	case "compact":
		e.queue(e.offerCompaction)
	case "download-picture":
		e.downloadPicture()
	case "download-history":
		e.queue(e.downloadHistory)
	case "start-over":
		e.ask(startOverQuestion, func() { e.queue(e.startOver) })
	case "agree":
		byID("question").Call("close")
		e.onAgreement()
	case "cancel":
		byID("question").Call("close")
	}
}

func (e *editor) ask(q question, onAgreement func()) {
	e.onAgreement = onAgreement
	showQuestion(q)
}

func (e *editor) saved(err error) (string, error) {
	return fmt.Sprintf("Saved v%d.", e.latest().version), err
}

func (e *editor) saveStroke(st stroke) {
	e.unsaved = append(e.unsaved, st)
	e.queue(func(ctx context.Context) (string, error) {
		defer func() { e.unsaved = e.unsaved[1:] }()
		if e.broken {
			return "", errors.New("a stroke was dropped, since the database cannot be used")
		}
		return e.saved(e.record(ctx, strokeType, st))
	})
}

// view puts a version on the canvas, and writes nothing. Version 0 is the newest.
func (e *editor) view(version int64) {
	if version == e.latest().version {
		version = 0
	}
	e.viewed = version
	e.dismissProblem()
	e.show()
}

func (e *editor) restoreViewed() {
	old, found := e.find(e.viewed)
	if !found {
		return
	}
	e.viewed = 0
	e.queue(func(ctx context.Context) (string, error) {
		err := e.restore(ctx, old)
		return fmt.Sprintf("Restored v%d as v%d.", old.version, e.latest().version), err
	})
	byID("canvas").Call("focus")
}

// submitTag tags the version on the canvas. The name stays in its field unless it was used.
func (e *editor) submitTag() {
	field := byID("tag-name")
	typed := field.Get("value").String()
	field.Set("value", "")
	old, isOld := e.find(e.viewed)

	e.queue(func(ctx context.Context) (string, error) {
		name := strings.TrimSpace(typed)
		var err error
		switch {
		case name == "":
			err = refusal("Type a name for the tag first.")
		case !isOld:
			err = e.tagLatest(ctx, name)
		case old.isCheckpoint:
			err = e.tag(ctx, name, old.version)
		default:
			err = refusal(fmt.Sprintf("To tag v%d, restore it first.", old.version))
		}
		if err == nil {
			return fmt.Sprintf("Tagged v%d.", e.tags[len(e.tags)-1].Version), nil
		}

		if field.Get("value").String() == "" {
			field.Set("value", typed)
		}
		if _, taken := errors.AsType[*events.TagConflictError](err); taken {
			return "", refusal(fmt.Sprintf("There is already a tag named “%s”.", name))
		}
		if errors.Is(err, events.ErrInvalidInput) {
			return "", refusal("A tag cannot have that name. Try a plainer one.")
		}
		return "", err
	})
}

// offerCompaction is a job, so that it sees the writes that were asked for before it.
func (e *editor) offerCompaction(context.Context) (string, error) {
	offered := e.removable()
	if len(offered) == 0 {
		return "Nothing to remove. Compact removes the untagged versions before a checkpoint.", nil
	}
	compact := func(ctx context.Context) (string, error) {
		if !slices.Equal(e.removable(), offered) {
			return e.offerCompaction(ctx) // The user agreed to something else.
		}
		removed, err := e.compact(ctx)
		return "Removed " + count(removed, "old version") + ".", err
	}
	e.ask(compactionQuestion(offered, e.setAside(offered)), func() { e.queue(compact) })
	return e.status, nil
}

// downloadPicture needs no database, so it can rescue a drawing from one that has failed.
func (e *editor) downloadPicture() {
	download("sprite.png", byID("canvas").Call("toDataURL", "image/png").String())
}

func (e *editor) downloadHistory(ctx context.Context) (string, error) {
	var export bytes.Buffer
	if err := e.store.Export(ctx, &export); err != nil {
		logError(err)
		return "", refusal("The history could not be read. You can still download the picture.")
	}
	downloadBytes("sprite-history.jsonl", export.Bytes())
	return "Downloaded the history.", nil
}
