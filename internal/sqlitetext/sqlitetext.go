// Package sqlitetext tells what a statement of SQLite's can do, from its text.
//
// In SQLite the first keyword is enough for that, which it is not in PostgreSQL.
// No built-in function changes a setting, and a trigger's body holds only
// SELECT, INSERT, UPDATE and DELETE (https://sqlite.org/lang_createtrigger.html).
package sqlitetext

import (
	"regexp"
	"strings"

	"github.com/daybook/daybook/driver"
)

// Kind is a class of statements.
type Kind int

// The kinds of statement.
const (
	Other       Kind = iota // PRAGMA, ATTACH, VACUUM, EXPLAIN, and whatever is not recognised
	Data                    // reads or writes rows, and nothing else
	Schema                  // creates, alters or drops something, which may be temporary
	Transaction             // begins or ends a transaction or a savepoint
)

// KindOf returns the kind of the first statement in sql.
func KindOf(sql string) Kind {
	switch strings.ToUpper(firstWord(sql)) {
	case "SELECT", "INSERT", "UPDATE", "DELETE", "REPLACE", "WITH", "VALUES":
		return Data
	case "CREATE", "ALTER", "DROP", "ANALYZE", "REINDEX":
		return Schema
	case "BEGIN", "COMMIT", "END", "ROLLBACK", "SAVEPOINT", "RELEASE":
		return Transaction
	}
	return Other
}

// MayWriteRows reports whether sql is of the kind Data, and not plainly a query.
func MayWriteRows(sql string) bool {
	word := strings.ToUpper(firstWord(sql))
	return KindOf(sql) == Data && word != "SELECT" && word != "VALUES"
}

// firstWord skips what SQLite does: space, comments, byte order marks and empty statements.
func firstWord(sql string) string {
	for {
		sql = strings.TrimLeft(sql, " \t\n\f\r;\ufeff")
		switch {
		case strings.HasPrefix(sql, "--"):
			_, sql, _ = strings.Cut(sql, "\n")
		case strings.HasPrefix(sql, "/*"):
			_, sql, _ = strings.Cut(sql[2:], "*/")
		default:
			rest := strings.TrimLeftFunc(sql, isLetter)
			return sql[:len(sql)-len(rest)]
		}
	}
}

func isLetter(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' }

// CanShare reports whether a user's statements can share a transaction with
// other writes, as far as their text shows. They may only read and write rows,
// and must not ask what the statement before them did, which may be a neighbour's.
// Deferred constraints are left for the Conn to check.
func CanShare(usersSQL []driver.Statement) bool {
	for _, s := range usersSQL {
		if KindOf(s.SQL) != Data || readsCounters(s.SQL) {
			return false
		}
	}
	return true
}

// counterCall allows for a quoted name, and for a comment before the parenthesis.
var counterCall = regexp.MustCompile(`\b(changes|total_changes|last_insert_rowid)\W?\s*(\(\s*\)|\(?\s*(--|/\*))`)

func readsCounters(sql string) bool {
	sql = strings.ToLower(sql)
	// Looking for the words first spares nearly every statement the slower pattern.
	mentioned := strings.Contains(sql, "changes") || strings.Contains(sql, "last_insert_rowid")
	return mentioned && counterCall.MatchString(sql)
}
