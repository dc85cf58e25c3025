package d1http

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/daybook/daybook/driver"
)

// Error is a reply that was not a success. It is returned as a pointer, inside
// an error that also matches the classes of package driver.
type Error struct {
	Status  int    // the HTTP status
	Code    int    // Cloudflare's error code; 0 if the reply had none
	Message string // D1's own words, or a description of what came in their place

	advice string
}

func (e *Error) Error() string {
	text := fmt.Sprintf("d1http: %s (HTTP %d", e.Message, e.Status)
	if e.Code != 0 {
		text += fmt.Sprintf(", code %d", e.Code)
	}
	text += ")"
	if e.advice != "" {
		text += "; " + e.advice
	}
	return text
}

// Cloudflare's error codes.
const (
	codeMalformed    = 7400
	codeWrongAccount = 7403
	codeNoDatabase   = 7404
	codeOverloaded   = 7429
	codeQueryFailed  = 7500 // an SQL error, but also a fault of the platform
)

// diagnosis is what the user should do about an Error, and what it means for a write.
type diagnosis struct {
	advice  string
	classes []error
}

var (
	rolledBack    = []error{driver.ErrRolledBack}
	turnedAway    = []error{driver.ErrRolledBack, driver.ErrUnavailable}
	throttled     = []error{driver.ErrRolledBack, driver.ErrUnavailable, driver.ErrRetryable}
	ofUnknownFate = []error{driver.ErrRetryable}
)

var (
	// A statement failed, so its batch never reached the commit. The pattern is
	// anchored, since the rest of a message may quote the user's text. SQLite's
	// other codes, such as IOERR, can come from the commit itself.
	statementFailed = regexp.MustCompile(
		`\bSQLITE_(ERROR|CONSTRAINT|MISMATCH|TOOBIG|RANGE|AUTH)\w*( \(extended: \w+\))?$` +
			`|^(D1_ERROR: )?(Wrong number of parameter bindings|To execute a transaction, please use|No SQL statements detected|SQL code did not contain a statement)`)

	// A write that does not fit fails as a statement does.
	databaseFull = regexp.MustCompile(`^(D1_ERROR: )?Exceeded maximum DB size|\bSQLITE_FULL$`)
	accountFull  = regexp.MustCompile(`^(D1_ERROR: )?Your account has exceeded D1's maximum account storage`)

	// In these states D1 runs no query at all.
	dailyLimit   = regexp.MustCompile(`^(D1_ERROR: )?Your account has exceeded D1's [\w ]*daily`)
	transferring = regexp.MustCompile(`^(D1_ERROR: )?Currently processing a long-running (export|import)`)

	// Cloudflare lists these, and says of none that the batch did not commit.
	overloaded  = regexp.MustCompile(`is overloaded|exceeded timeout|memory limit|CPU time limit`)
	interrupted = regexp.MustCompile(`Network connection lost|code was updated|object to be reset|transient issue on remote node|client disconnected|(?i)internal error`)
)

func (e *Error) marked(d diagnosis) error {
	e.advice = d.advice
	return driver.Mark(e, d.classes...)
}

// diagnose judges an error that came in the API's envelope.
func (e *Error) diagnose() diagnosis {
	switch {
	case e.Status < http.StatusInternalServerError && statementFailed.MatchString(e.Message):
		return diagnosis{limitBehind(e.Message), rolledBack}
	case e.Code == codeOverloaded || overloaded.MatchString(e.Message):
		return diagnosis{"the database is overloaded: send fewer or smaller requests", ofUnknownFate}
	case interrupted.MatchString(e.Message):
		return diagnosis{"this is a passing fault at Cloudflare", ofUnknownFate}
	case databaseFull.MatchString(e.Message):
		return e.refusal("the database is full: compact it, or move to a plan with more room", rolledBack)
	case accountFull.MatchString(e.Message):
		return e.refusal("the account's storage is full: compact or delete a database, or move to a plan with more room", rolledBack)
	case dailyLimit.MatchString(e.Message):
		return e.refusal("the plan's daily limit is used up: wait until midnight UTC, or move to a paid plan", turnedAway)
	case transferring.MatchString(e.Message):
		return e.refusal("D1 serves no query during its own export or import: wait for that to end; `daybook export` blocks nobody", throttled)
	case e.Status >= http.StatusInternalServerError:
		return diagnoseStatus(e.Status)
	case e.Code == codeMalformed:
		return diagnosis{"", rolledBack}
	case e.Code == codeWrongAccount:
		return diagnosis{"check the account ID, and that the token was made for that account", turnedAway}
	case e.Code == codeNoDatabase:
		return diagnosis{"check the database ID, which `wrangler d1 list` shows; for the gateway, give its binding's name", turnedAway}
	case e.Code == codeQueryFailed:
		return diagnosis{}
	case e.Status == http.StatusBadRequest && refusedBeforeD1[e.Code] != 0:
		return diagnoseStatus(refusedBeforeD1[e.Code])
	}
	return diagnoseStatus(e.Status)
}

// refusal is for a message that says that the batch was refused. With a server's
// failure as its status it proves nothing, and the outcome stays unknown.
func (e *Error) refusal(advice string, classes []error) diagnosis {
	if e.Status >= http.StatusInternalServerError {
		classes = slices.DeleteFunc(slices.Clone(classes), func(class error) bool { return errors.Is(class, driver.ErrRolledBack) })
	}
	return diagnosis{advice, classes}
}

// limitBehind names those of D1's limits that only SQL of the user's own can pass.
func limitBehind(message string) string {
	switch {
	case strings.HasPrefix(message, "LIKE or GLOB pattern too complex"):
		return "D1 allows 50 bytes in a pattern"
	case strings.HasPrefix(message, "too many terms in compound SELECT"):
		return "D1 allows 5 terms"
	}
	return ""
}

// refusedBeforeD1 gives the status that fits the API's own codes, which may come with 400.
var refusedBeforeD1 = map[int]int{
	7000:  http.StatusNotFound,
	7003:  http.StatusNotFound,
	6003:  http.StatusUnauthorized,
	9106:  http.StatusUnauthorized,
	10000: http.StatusUnauthorized,
}

// diagnoseStatus judges an error by its status alone, which may be a proxy's.
func diagnoseStatus(status int) diagnosis {
	const redirect = "redirects are not followed: set the endpoint to the final address"
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return diagnosis{"check the token (" + tokenVariable + " for a d1: URL): it must be current and may edit D1, or be the gateway's secret", turnedAway}
	case http.StatusNotFound, http.StatusMethodNotAllowed:
		return diagnosis{"check the endpoint, the account ID and the database ID", turnedAway}
	case http.StatusProxyAuthRequired:
		return diagnosis{"check the proxy's credentials", turnedAway}
	case http.StatusRequestEntityTooLarge:
		return diagnosis{"write less in one call", rolledBack}
	case http.StatusTooManyRequests:
		return diagnosis{"requests are being throttled: lower the rate, or use the gateway Worker", throttled}
	case http.StatusMovedPermanently, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return diagnosis{redirect, turnedAway}
	case http.StatusFound, http.StatusSeeOther:
		// These may also follow a POST that was carried out.
		return diagnosis{redirect, []error{driver.ErrUnavailable}}
	}
	if status >= http.StatusInternalServerError || status == http.StatusRequestTimeout {
		return diagnosis{"Cloudflare or a proxy is failing: try again later", ofUnknownFate}
	}
	return diagnosis{"check the endpoint, and any proxy on the way", nil}
}
