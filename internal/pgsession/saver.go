package pgsession

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/daybook/daybook/driver"
)

// Saver knows which custom settings, such as app.tenant, are worth saving.
//
// RESET ALL clears every one that was made by SET, those that a pool makes as it
// connects included. PostgreSQL cannot list them, so their names are gathered: from
// the database's own definitions, and from whoever calls Keep. The zero value is
// ready, and it is safe for concurrent use.
type Saver struct {
	mu      sync.Mutex
	names   []string
	learned bool
}

// DefinitionsSQL gives the functions, policies, defaults, checks and views that
// call current_setting, whose OIDs are 2077 and 3294. Users' objects start at 16384.
const DefinitionsSQL = `SELECT prosrc FROM pg_catalog.pg_proc WHERE oid >= 16384 AND prosrc ~* 'current_setting'
	UNION ALL SELECT pg_get_function_sqlbody(oid) FROM pg_catalog.pg_proc
		WHERE oid >= 16384 AND CAST(prosqlbody AS text) ~ ':funcid (2077|3294) '
	UNION ALL SELECT concat(pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid)) FROM pg_catalog.pg_policy
		WHERE concat(polqual, polwithcheck) ~ ':funcid (2077|3294) '
	UNION ALL SELECT pg_get_expr(adbin, adrelid) FROM pg_catalog.pg_attrdef WHERE CAST(adbin AS text) ~ ':funcid (2077|3294) '
	UNION ALL SELECT pg_get_expr(conbin, conrelid) FROM pg_catalog.pg_constraint WHERE CAST(conbin AS text) ~ ':funcid (2077|3294) '
	UNION ALL SELECT pg_get_ruledef(oid) FROM pg_catalog.pg_rewrite WHERE oid >= 16384 AND CAST(ev_action AS text) ~ ':funcid (2077|3294) '`

const customName = `[\pL_][\pL\d_$]*(?:\.[\pL_][\pL\d_$]*)+`

var (
	namePattern = regexp.MustCompile(customName)
	readPattern = regexp.MustCompile(`(?i)current_setting\s*\(\s*'+(` + customName + `)'`)
)

// Keep adds every word of text that could name a custom setting. One that names none does no harm.
func (s *Saver) Keep(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.names = append(s.names, namePattern.FindAllString(strings.ReplaceAll(text, `"`, ""), -1)...)
	slices.Sort(s.names)
	s.names = slices.Compact(s.names)
}

// Learned reports whether Learn has been called.
func (s *Saver) Learned() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.learned
}

// Learn keeps the settings that are read in the result of [DefinitionsSQL].
func (s *Saver) Learn(definitions driver.Rows) {
	var names []string
	for _, row := range definitions.Values {
		text, _ := driver.Text(row[0]) // It is NULL for an object that has just been dropped.
		for _, match := range readPattern.FindAllStringSubmatch(text, -1) {
			names = append(names, match[1])
		}
	}
	s.Keep(strings.Join(names, " "))

	s.mu.Lock()
	defer s.mu.Unlock()
	s.learned = true
}

// Statement returns the query whose result [Parse] reads.
func (s *Saver) Statement() driver.Statement {
	s.mu.Lock()
	defer s.mu.Unlock()
	return driver.Statement{SQL: saveSQL, Args: []any{strings.Join(s.names, ",")}}
}

// Needed reports whether a batch holds a user's SQL.
func Needed(batch []driver.Statement) bool {
	return slices.ContainsFunc(batch, func(s driver.Statement) bool { return s.RestoreSession })
}
