package driver

// Migrations holds what Daybook needs to add tables and indexes to a store that
// is in use. Every field may be empty.
type Migrations struct {
	// Indexes is a query with one column, name: the indexes that are whole and
	// that an unqualified name can refer to. Without it, an index counts as
	// present once its migration has been recorded.
	Indexes string

	// Concurrently follows CREATE INDEX and DROP INDEX to let writers go on
	// meanwhile. Such a statement runs outside any transaction.
	Concurrently string

	// IndexProgress is a query that gives a row for each index being built on
	// the table that its one parameter names: the work done, and the work in all.
	IndexProgress string

	// SchemaOf is an expression for the schema, quoted for use in SQL, of the
	// table or index whose unqualified name is the expression %s. It is empty
	// where there is no search path.
	SchemaOf string

	// OwnSchema is an expression for the schema, quoted likewise, that the
	// session has chosen for its tables. It is NULL if the session has chosen none.
	OwnSchema string

	// CopyGrants is a statement that gives every role the privileges on the
	// table %[1]s that it has on the table %[2]s.
	CopyGrants string
}

var sqliteMigrations = Migrations{Indexes: `SELECT name FROM sqlite_master WHERE type = 'index'`}

var postgresMigrations = Migrations{
	// A concurrent build that fails leaves its index behind, marked as invalid.
	Indexes: `SELECT CAST(c.relname AS text) AS name
		FROM pg_catalog.pg_class AS c JOIN pg_catalog.pg_index AS i ON i.indexrelid = c.oid
		WHERE i.indisvalid AND pg_catalog.pg_table_is_visible(c.oid)`,
	Concurrently: "CONCURRENTLY",
	IndexProgress: `SELECT blocks_done + tuples_done AS done, blocks_total + tuples_total AS total
		FROM pg_catalog.pg_stat_progress_create_index
		WHERE datname = current_database() AND relid = to_regclass(CAST(? AS text))`,
	SchemaOf: `(SELECT quote_ident(n.nspname)
		FROM pg_catalog.pg_class AS c JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace
		WHERE c.relname = CAST(%s AS name) AND pg_catalog.pg_table_is_visible(c.oid))`,
	// "$user" starts the default path, so it is nobody's choice. Nor is a system schema.
	OwnSchema: `CASE WHEN current_setting('search_path') !~ '^\s*"{0,1}[$]user' AND current_schema() !~ '^pg_'
		THEN quote_ident(current_schema()) END`,
	// A table that nobody has granted anything on has a NULL list, which stands for its owner's privileges.
	CopyGrants: `DO $$ DECLARE g record; BEGIN
		FOR g IN SELECT a.grantee, a.privilege_type
			FROM pg_catalog.pg_class AS c, aclexplode(coalesce(c.relacl, acldefault('r', c.relowner))) AS a
			WHERE c.oid = to_regclass('%[2]s')
		LOOP
			EXECUTE 'GRANT ' || g.privilege_type || ' ON %[1]s TO '
				|| CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE quote_ident(pg_get_userbyid(g.grantee)) END;
		END LOOP;
	END $$`,
}
