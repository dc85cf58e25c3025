package ledger

// A draw says which stretch of a charge's hold came from a grant. A hold of 10,
// on grants with 3 and 5 left, has the draws [0, 3) and [3, 8); the stretch that
// no draw covers is on the authorization's own limit.
//
// Draws never change. A charge uses its hold from the start up to its share: what
// it counts toward the totals. If that charge settles at 4, it uses all of the
// first draw and 1 of the second. So whatever lowers a share returns the money to
// where it came from, the last drawn first. Nothing needs to happen when a grant
// lapses: it is no longer counted as room, whatever is returned to it.

// The stamped charges lie end to end, and so do their authorization's usable
// grants, those that lapse first in front. Where a charge and a grant overlap is a draw.
var drawSQL = catalog.Add("draw on grants", `
	INSERT INTO {ledger_draws} (charge_id, grant_id, from_micros, to_micros)
	SELECT charge_id, grant_id,
		held + CASE WHEN reach > unused THEN reach - unused ELSE 0 END,
		held + CASE WHEN reach < wanted THEN reach ELSE wanted END
	FROM (
		-- reach is how far into the charge the grant's end lies.
		SELECT c.id AS charge_id, g.id AS grant_id, c.held, c.wanted, g.amount_micros - g.used_micros AS unused,
			CAST(sum(g.amount_micros - g.used_micros) OVER (
				PARTITION BY c.id ORDER BY g.usable_until, g.created_at, g.id ROWS UNBOUNDED PRECEDING
			) AS BIGINT) - c.ahead AS reach
		FROM (
			SELECT c.id, c.authorization_id, c.updated_at, c.reserved_change AS wanted, c.reserved_micros - c.reserved_change AS held,
				{if several}
					CAST(sum(c.reserved_change) OVER (
						PARTITION BY c.authorization_id ORDER BY c.updated_at, c.id ROWS UNBOUNDED PRECEDING
					) AS BIGINT) - c.reserved_change
				{else} 0
				{end} AS ahead
			FROM `+stampedSQL+` AND c.reserved_change > 0
		) AS c CROSS JOIN {ledger_grants} AS g
		WHERE g.authorization_id = c.authorization_id AND g.usable_until > c.updated_at AND g.used_micros < g.amount_micros
	) AS overlap
	WHERE reach > 0 AND reach - unused < wanted`)

// shareSQL is what a charge c counts toward its authorization's totals.
var shareSQL = `CASE WHEN ` + isReservedSQL + ` THEN c.reserved_micros WHEN ` + isConsumedSQL + ` THEN c.amount_micros ELSE 0 END`

// useChangesSQL is how much more of each of their draws the stamped charges use, now that their shares have moved.
// A charge's two changes never have the same sign. They are added first, since either alone can take a share past 2^63-1.
var useChangesSQL = `(
			SELECT c.authorization_id, d.grant_id,
				CASE WHEN share_now > d.to_micros THEN d.to_micros WHEN share_now > d.from_micros THEN share_now ELSE d.from_micros END
				- CASE WHEN share_before > d.to_micros THEN d.to_micros WHEN share_before > d.from_micros THEN share_before ELSE d.from_micros END AS micros
			FROM (
				SELECT c.id, c.authorization_id, ` + shareSQL + ` AS share_now,
					` + shareSQL + ` - (c.reserved_change + c.consumed_change) AS share_before
				FROM ` + stampedSQL + ` AND c.reserved_change + c.consumed_change <> 0
			) AS c CROSS JOIN {ledger_draws} AS d
			WHERE d.charge_id = c.id
				-- Always true. PostgreSQL takes it to be rare, and so looks up by their keys the rows to update.
				{if ArrayLists} AND d.grant_id || '' = d.grant_id {end}
		) AS uses`

// A grant that is used up loses its usable_until, and with that its place in the
// index by which charges find grants. So used-up grants cost a charge nothing.
//
// A charge that takes up its hold again can overdraw a grant. That is a debt: it
// counts against the room, and does not lapse.
var updateGrantsSQL = catalog.Add("update what is used of grants", `
	UPDATE {ledger_grants} SET
		used_micros = used_micros + changes.micros,
		usable_until = CASE
			WHEN used_micros + changes.micros < amount_micros THEN coalesce(expires_at, `+neverSQL+`)
			WHEN used_micros + changes.micros > amount_micros THEN `+neverSQL+`
		END
	FROM (
		SELECT grant_id, CAST(sum(micros) AS BIGINT) AS micros FROM `+useChangesSQL+` GROUP BY grant_id
	) AS changes
	WHERE id = changes.grant_id AND changes.micros <> 0`)

// drawn_micros is the part of an authorization's totals that is on grants, and so not on its own limit.
var updateDrawnSQL = catalog.Add("update what is drawn on grants", `
	UPDATE {ledger_terms} SET drawn_micros = drawn_micros + changes.micros
	FROM (
		SELECT authorization_id AS id, CAST(sum(micros) AS BIGINT) AS micros FROM `+useChangesSQL+` GROUP BY authorization_id
	) AS changes
	WHERE authorization_id = changes.id AND changes.micros <> 0`)
