package embedded

import "github.com/daybook/daybook/internal/sqlitetext"

// counters says which of changes() and last_insert_rowid() still tell of another write than the one under way.
type counters struct {
	staleChanges, staleRowID bool
}

// disown is for where one write ends and another may begin.
func (c *counters) disown() { c.staleChanges, c.staleRowID = true, true }

// clearCounters sets stale counters to 0 before stmt can read them.
func (c *Connection) clearCounters(stmt *statement) error {
	if c.counters.staleRowID {
		c.raw.SetLastInsertRowID(0)
		c.counters.staleRowID = false
	}
	if !c.counters.staleChanges {
		return nil
	}
	// Only a statement can set changes(). Nearly every write starts with one that
	// sets it without reading it, so this detour is rare.
	if stmt.readsChanges && c.raw.Changes() != 0 {
		const changeNothing = `CREATE TEMP TABLE daybook_no_rows (n); DELETE FROM temp.daybook_no_rows; DROP TABLE temp.daybook_no_rows`
		if err := c.raw.Exec(changeNothing); err != nil {
			return err
		}
	}
	if stmt.kind == sqlitetext.Data && !stmt.readOnly {
		c.counters.staleChanges = false
	}
	return nil
}
