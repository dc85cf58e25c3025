package postgres

import (
	"cmp"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

var (
	// With a bare @ or / in a password, its tail would be taken for a host or a
	// database, and be shown in errors as one.
	strayAtPattern = regexp.MustCompile(`^\w+://([^@/]*[@/][^?]*|[^@/]*:[^@/]*@[^/=]*|[^@/]*:[^@/]*/[^=]*)@`)

	userPasswordPattern = regexp.MustCompile(`(?s)^(\w+:/*[^:/@]*):.*@`)
	passwordKeyPattern  = regexp.MustCompile(`(?is)[?&]?\w*password.*`)

	errStrayAt  = errors.New("the URL has a stray @; percent-encode @ and / in its user, password and database as %40 and %2F")
	errPassword = errors.New("the URL cannot be read at or after its password; percent-encode characters such as @ / ? & % there")
)

// parseURL never repeats a password, even one in a malformed URL, where pgx can only guess at it.
func parseURL(url string) (*pgxpool.Config, error) {
	if strayAtPattern.MatchString(url) {
		return nil, errStrayAt
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		_, err = pgxpool.ParseConfig(passwordKeyPattern.ReplaceAllString(userPasswordPattern.ReplaceAllString(url, "$1@"), ""))
		return nil, cmp.Or(err, errPassword)
	}
	// The tail of a password can also be taken for a parameter's name, which the server repeats when it refuses it.
	for name := range config.ConnConfig.RuntimeParams {
		if strings.Contains(name, "@") {
			return nil, errStrayAt
		}
	}
	// Otherwise the server takes Go's strings to be in the database's encoding.
	config.ConnConfig.RuntimeParams["client_encoding"] = "UTF8"
	Configure(config)
	return config, nil
}

// takeSilenceTimeout removes Daybook's own parameter, which the server would refuse. It returns 0 if there is none.
func takeSilenceTimeout(config *pgxpool.Config) (time.Duration, error) {
	const name = "silence_timeout"
	text, given := config.ConnConfig.RuntimeParams[name]
	if !given {
		return 0, nil
	}
	delete(config.ConnConfig.RuntimeParams, name)
	timeout, err := time.ParseDuration(text)
	if err != nil {
		return 0, errors.New(name + " must be a duration, such as 20s")
	}
	return timeout, nil
}
