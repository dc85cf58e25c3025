package sqlite_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/daybook/daybook/core/events"
)

func fileSize(t *testing.T, path string) int64 {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	return info.Size()
}

func TestCompactionShrinksTheFile(t *testing.T) {
	path := tempPath(t)
	conn := open(t, path)
	s := openLog(t, conn)
	var in []events.Input
	for i := range 500 {
		in = append(in, input(strconv.Itoa(i%5), "edit", strings.Repeat("x", 2000)))
	}
	for i := range 5 {
		in = append(in, input(strconv.Itoa(i), "snap", 1))
	}
	must(t, errorOf(s.AppendAll(t.Context(), in)))
	execute(t, conn, "PRAGMA wal_checkpoint(TRUNCATE)")
	before := fileSize(t, path)

	opts := events.CompactOptions{CheckpointTypes: []string{"snap"}, AllAssets: true, SkipReclaim: true}
	must(t, errorOf(s.Compact(t.Context(), opts)))
	equal(t, "size without reclaiming", fileSize(t, path), before)
	opts.SkipReclaim = false
	must(t, errorOf(s.Compact(t.Context(), opts)))
	if after := fileSize(t, path) + fileSize(t, path+"-wal"); after > before/10 {
		t.Errorf("the file and its WAL went from %d to %d bytes", before, after)
	}
}

const marker = "ERASE-ME"

// filesWithMarker looks in the database and in every file beside it.
func filesWithMarker(t *testing.T, path string) (names []string) {
	t.Helper()
	for _, name := range filesIn(t, filepath.Dir(path)) {
		// Reading the WAL's index would gain nothing, and on some systems closing it drops its locks.
		if strings.HasSuffix(name, "-shm") {
			continue
		}
		content, err := os.ReadFile(filepath.Join(filepath.Dir(path), name))
		must(t, err)
		if bytes.Contains(content, []byte(marker)) {
			names = append(names, name)
		}
	}
	return names
}

// scatterSecrets mixes marked events of the asset "secret" among others, in
// sizes that split pages and overflow them, and compacts some of both away.
func scatterSecrets(t *testing.T, s *events.Store, seed uint64) {
	t.Helper()
	random := rand.New(rand.NewPCG(seed, 0))
	for round := range 6 {
		in := make([]events.Input, 20)
		for i := range in {
			size := 1 << random.IntN(11)
			if in[i] = input("public", "edit", strings.Repeat("harmless", size)); random.IntN(2) == 0 {
				in[i] = input("secret", marker, strings.Repeat(marker, size))
				in[i].Actor, in[i].Metadata = events.User(marker), map[string]string{"email": marker}
				in[i].IdempotencyKey = fmt.Sprint(marker, round, i, "/", random.Int())
			}
		}
		stored, err := s.AppendAll(t.Context(), append(in, input("public", "snap", 1), input("secret", "snap", marker)))
		must(t, err)
		must(t, errorOf(s.CreateTag(t.Context(), events.TagInput{
			AssetID: "secret", Name: fmt.Sprint(marker, round), Message: marker, Version: stored[len(stored)-1].Version, Actor: events.User(marker),
		})))
		if round%3 == 1 {
			must(t, errorOf(s.Compact(t.Context(), events.CompactOptions{CheckpointTypes: []string{"snap"}, AllAssets: true, SkipReclaim: round > 2})))
		}
	}
}

func TestEraseLeavesNoBytesInTheFileOrItsWAL(t *testing.T) {
	for seed := range uint64(3) {
		path := tempPath(t)
		s, bystander := openLog(t, open(t, path)), openLog(t, open(t, path))
		scatterSecrets(t, s, seed)
		public, err := bystander.List(t.Context(), "public", 0)
		must(t, err)
		equal(t, "files with the marker before", filesWithMarker(t, path), []string{"daybook.db", "daybook.db-wal"})

		must(t, errorOf(s.Erase(t.Context(), "secret", events.System("privacy"))))
		equal(t, "files with the marker after", filesWithMarker(t, path), nil)
		after, err := bystander.List(t.Context(), "public", 0)
		must(t, err)
		equal(t, "the other asset", after, public)
	}
}

func TestEraseSaysWhenAReaderKeepsTheBytes(t *testing.T) {
	t.Parallel()
	path := tempPath(t)
	s, reader := openLog(t, open(t, path)), open(t, path)
	must(t, errorOf(s.Append(t.Context(), input("secret", "x", marker))))
	execute(t, reader, "BEGIN")
	execute(t, reader, "SELECT count(*) FROM daybook_events")

	report, err := s.Erase(t.Context(), "secret", events.System("privacy"))
	if !errors.Is(err, events.ErrScrubIncomplete) || report.Removed != 1 || filesWithMarker(t, path) == nil {
		t.Fatalf("got %+v, %v, with the marker in %v", report, err, filesWithMarker(t, path))
	}
	execute(t, reader, "COMMIT")
	must(t, s.Scrub(t.Context()))
	equal(t, "files with the marker", filesWithMarker(t, path), nil)
}
