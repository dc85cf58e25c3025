//go:build js

package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/dialect/indexeddb"
	"github.com/daybook/daybook/driver"
)

// refusal is an error in the user's words. No other error's text reaches the page.
type refusal string

func (r refusal) Error() string { return string(r) }

const openElsewhere = "The editor is open in another tab. Close that one, then reload this one."

func explainUnreadable(err error) string {
	switch {
	case errors.Is(err, indexeddb.ErrInUse):
		return openElsewhere
	case errors.Is(err, errors.ErrUnsupported):
		return "This browser cannot save drawings here. Try an address that starts with https."
	case errors.Is(err, indexeddb.ErrQuotaExceeded):
		return "The browser has no room for a drawing. Free some space, then reload."
	case errors.Is(err, core.ErrNewerFormat):
		return "A newer editor saved this drawing. Open it with that one, or start over."
	case errors.Is(err, driver.ErrUnavailable):
		return "The browser has cleared or closed its storage. Download the picture, then reload."
	}
	return "The saved drawing is damaged. Download what is shown, or start over."
}

func explainFailedWrite(err error) string {
	switch {
	case errors.Is(err, indexeddb.ErrQuotaExceeded):
		return "Not saved: the browser has no room left. Free some space, and try again."
	case errors.Is(err, core.ErrOutcomeUnknown):
		return "Saving was interrupted. The picture shows what was kept."
	}
	return "Not saved: the browser could not store that change. Try again."
}

func explainFailedDeletion(err error) refusal {
	if errors.Is(err, indexeddb.ErrInUse) {
		return openElsewhere
	}
	return "The drawing could not be deleted. Clear this site’s data in the browser’s settings."
}

// question asks before something is lost for good.
type question struct{ title, text, warning, agree string }

var startOverQuestion = question{
	title: "Start over?",
	text:  "The picture and all of its history will be deleted for good.",
	agree: "Delete everything",
}

func compactionQuestion(removable, setAside []int64) question {
	q := question{
		title: "Remove " + count(len(removable), "old version") + "?",
		text:  "This removes " + listVersions(removable) + " for good. The newest picture and every tagged version stay.",
		agree: "Remove",
	}
	if len(setAside) > 0 {
		q.warning = "You would lose " + listVersions(setAside) + ", the work that you left when you restored an older version. " +
			"To keep it, cancel, then restore it and tag it."
	}
	return q
}

// listVersions writes rising versions as "v1 to v5, v7".
func listVersions(versions []int64) string {
	var runs []string
	for len(versions) > 0 {
		n := 1
		for n < len(versions) && versions[n] == versions[n-1]+1 {
			n++
		}
		run := fmt.Sprint("v", versions[0])
		if n > 1 {
			run += fmt.Sprint(" to v", versions[n-1])
		}
		runs = append(runs, run)
		versions = versions[n:]
	}
	return strings.Join(runs, ", ")
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
