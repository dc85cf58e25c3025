// Package transfer exports, imports and verifies stores. A store describes its
// tables as data, in a [Layout]; the file format, the paging and the locking are here.
//
// No transaction can stay open on D1, so each of the three works in pages, and
// has a way of its own to be right although others write between them.
//
// # Export (export.go, format.go)
//
// An export reads one snapshot if the Conn is a driver.Snapshotter. On any other
// Conn it still shows one moment: that of Layout.Pin, a single statement that reads
// the log's head. Events up to that head never change, so it is enough to count
// that none of them went missing. Every table that is not pinned is read twice,
// before the moment and after it. If both readings agree, the table was the same
// in between; if not, the export fails before it writes its closing line.
//
// # Import (import.go, reader.go, claim.go, batch.go)
//
// An import first claims its stores, by writing a random token into their format
// tables. A store with a token refuses to open, so a crash leaves nothing that
// could pass for whole. Every batch requires the token and replaces it, which
// makes a batch that is sent twice run once, and stops an import that another has
// taken over. The last batch clears the token, once the rules have been checked.
// If its reply is lost, the import exports the target, and compares checksums.
//
// # Verify (verify.go)
//
// Each row is checked by its columns, as an import would check it. What must
// hold between rows is a [Rule], whose every verdict comes from one statement and
// so from one snapshot. A writer therefore cannot cause a false alarm.
//
// # Migrations (additions.go, migrate.go)
//
// A later migration brings its tables and rules as an [Addition]. A [Store] has
// those whose tables its database has. An export names in its header the
// migrations that it has records of, and is of version 1 if there are none.
//
// The SQL that is made from a table's description is all in sql.go.
package transfer
