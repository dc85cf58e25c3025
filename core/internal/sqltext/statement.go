package sqltext

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/daybook/daybook/driver"
)

// Rebind rewrites ? placeholders in the given style, and ?? as a literal
// question mark. Literals, quoted names and comments are left alone.
func Rebind(sql string, style driver.Placeholders) string {
	var out strings.Builder
	out.Grow(len(sql) + len(sql)/8)
	count, afterWord, afterParameter := 0, false, false
	for token := range tokens(sql, style) {
		word, parameter := isWordByte(token[0]), token == "?" && style == driver.DollarPlaceholders
		// Unlike ?, $1 would run together with a word beside it.
		if parameter && afterWord || word && afterParameter {
			out.WriteByte(' ')
		}
		afterWord, afterParameter = word, parameter
		switch {
		case token == "??":
			token = "?"
		case parameter:
			count++
			token = "$" + strconv.Itoa(count)
		}
		out.WriteString(token)
	}
	return out.String()
}

var transactionWords = []string{"ABORT", "BEGIN", "COMMIT", "END", "RELEASE", "ROLLBACK", "SAVEPOINT", "START"}

// CheckSingle refuses SQL that could break the atomicity of its batch: anything
// but exactly one statement, and any statement that controls a transaction.
func CheckSingle(sql string, style driver.Placeholders) error {
	if strings.ContainsRune(sql, 0) {
		return errors.New("the SQL holds a NUL; bind such text as an argument")
	}
	var (
		first, previous        string
		depth                  int
		routine, inBody, ended bool
	)
	for token := range tokens(sql, style) {
		if isBlank(token) || token == ";" && (first == "" || ended) {
			continue
		}
		if ended {
			return errors.New("the SQL holds several statements; give each its own Statement")
		}
		word := strings.ToUpper(strings.TrimLeft(token, "\ufeff"))
		switch {
		case first == "" && slices.Contains(transactionWords, word):
			return fmt.Errorf("%s is not allowed: a batch is already one transaction", word)
		case first == "":
			first = word
		case first == "PREPARE" && previous == first && word == "TRANSACTION":
			return errors.New("PREPARE TRANSACTION is not allowed: a batch is already one transaction")
		case word == "(":
			depth++
		case word == ")":
			depth--
		case word == ";":
			ended = depth <= 0 && !inBody
		// The body of a trigger or function holds semicolons, and closes with "; END".
		case first == "CREATE" && depth == 0 && (word == "TRIGGER" || word == "FUNCTION" || word == "PROCEDURE"):
			routine = true
		case word == "BEGIN" && routine && depth == 0:
			inBody = true
		case word == "END" && (previous == ";" || previous == "ATOMIC"):
			inBody = false
		}
		previous = word
	}
	if first == "" {
		return errors.New("the SQL is empty")
	}
	return nil
}

// Excerpt returns the start of a user's statement on one line, for a message. Its arguments may be private, and are no part of it.
func Excerpt(sql string) string { return fmt.Sprintf("%.200s", strings.Join(strings.Fields(sql), " ")) }
