// Quickstart keeps the history of a document in a SQLite file: it appends,
// meets a conflict, tags a version, compacts, and reads what is left.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	_ "github.com/daybook/daybook/dialect/sqlite"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "daybook-quickstart")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	db, err := core.Open(ctx, "sqlite:"+filepath.Join(dir, "app.db"), core.Options{})
	if err != nil {
		return err
	}
	defer db.Close()
	store, err := events.Open(ctx, db, events.Options{})
	if err != nil {
		return err
	}
	defer store.Close()

	edit := func(eventType, text string, expected int64) error {
		_, err := store.Append(ctx, events.Input{
			AssetType: "document", AssetID: "readme", Type: eventType,
			Data:  map[string]string{"text": text},
			Actor: events.User("editor-1"), ExpectedVersion: &expected,
		})
		return err
	}
	if err := errors.Join(
		edit("typed", "Hello", 0),
		edit("typed", ", world", 1),
		edit("saved", "Hello, world", 2),
		edit("typed", "!", 3),
	); err != nil {
		return err
	}

	// A writer who has not seen the latest version is turned away.
	conflict, ok := errors.AsType[*events.VersionConflictError](edit("typed", "?", 3))
	if !ok {
		return errors.New("the stale edit was not refused")
	}
	fmt.Printf("refused: expected version %d, found %d\n", conflict.Expected, conflict.Actual)

	// Compaction removes what a checkpoint has made redundant, unless it is tagged.
	if _, err := store.CreateTag(ctx, events.TagInput{AssetID: "readme", Name: "first-draft", Version: 1, Actor: events.User("editor-1")}); err != nil {
		return err
	}
	report, err := store.Compact(ctx, events.CompactOptions{CheckpointTypes: []string{"saved"}, AllAssets: true})
	if err != nil {
		return err
	}
	fmt.Printf("compacted: %d removed\n", report.Removed)

	for e, err := range store.Scan(ctx, events.ListOptions{AssetID: "readme"}) {
		if err != nil {
			return err
		}
		fmt.Printf("v%d %s %s\n", e.Version, e.Type, e.Data)
	}
	return nil
}
