package postgres_test

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/events"
	"github.com/daybook/daybook/internal/testrig/pgtest"
)

// never is a poll interval that leaves only notifications to wake a follower.
const never = time.Hour

// listening names url's sessions, and returns the end of a query for the one that listens.
func listening(url string) (named, fromListener string) {
	name := rand.Text()
	return url + "&application_name=" + name, " FROM pg_stat_activity WHERE application_name = '" + name + "' AND query LIKE 'LISTEN %'"
}

func TestNotificationsWakeFollowers(t *testing.T) {
	url, fromListener := listening(newSchema(t))
	writer, admin := openStore(t, url), open(t, url)
	// The listener must not use up a pool of one.
	seen := follow(t, openStore(t, url+"&pool_max_conns=1"), never)
	await(t, admin, "SELECT count(*) = 1"+fromListener)
	for range 5 {
		id := appendOne(t, writer)
		want(t, "followed", receive(t, seen), id)
	}

	want(t, "terminated", value(t, admin, "SELECT pg_terminate_backend(pid)"+fromListener), true)
	for range 3 {
		id := appendOne(t, writer)
		want(t, "followed after the listener's session ended", receive(t, seen), id)
	}

	for range 3 {
		db := openDB(t, url, core.Options{})
		brief, err := events.Open(t.Context(), db, events.Options{})
		ok(t, err)
		first, last := appendOne(t, brief), appendOne(t, brief)
		ok(t, db.Close())
		want(t, "followed from a writer that closed at once", [2]any{receive(t, seen), receive(t, seen)}, [2]any{first, last})
	}
}

func TestListenerHearsItsTopicAndEndsWithItsWatchers(t *testing.T) {
	url, fromListener := listening(newSchema(t))
	conn, other := open(t, url), open(t, url)
	woken := make(chan string, 10)
	stopA := conn.Listen("a", func() { woken <- "a" })
	want(t, "woken once listening", receive(t, woken), "a")
	stopB := conn.Listen("b", func() { woken <- "b" })
	for _, topic := range []string{"b", "b", "a"} {
		other.Notify(topic)
		want(t, "woken", receive(t, woken), topic)
	}
	stopA()
	stopB()
	await(t, other, "SELECT count(*) = 0"+fromListener)
}

func TestFollowersPollBehindAPooler(t *testing.T) {
	url := pgtest.PgBouncer(t, newSchema(t)) + "&default_query_exec_mode=exec"
	writer := openStore(t, url)
	seen := follow(t, openStore(t, url), 20*time.Millisecond)
	for range 5 {
		id := appendOne(t, writer)
		want(t, "followed", receive(t, seen), id)
	}
	conn := open(t, url)
	for range 10 {
		want(t, "channels that a shared session listens to", value(t, conn, "SELECT count(*) FROM pg_listening_channels()"), int64(0))
	}
}
