package ledger

import (
	"context"
	"io"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/core/internal/transfer"
)

// Tables names the ledger that opts would open, for [core.DB.Export],
// [core.DB.Import] and [core.DB.Verify], which can take an event log along with it.
// Only TablePrefix and NoCreate matter.
func Tables(opts Options) core.Tables {
	prefix, err := sqltext.ParsePrefix(opts.TablePrefix)
	return core.Tables(transfer.NewSource(exportLayout, prefix, opts.NoCreate, invalid(err)))
}

// Export writes all of the ledger's records to w. It is [core.DB.Export] for this store alone.
func (l *Ledger) Export(ctx context.Context, w io.Writer) error {
	_, err := (*core.DB)(l.engine).Export(ctx, w, core.TransferOptions{}, l.ownTables())
	return err
}

// Import fills the empty ledger that opts names from what [Ledger.Export] wrote;
// open it afterwards. It is [core.DB.Import] for this store alone.
func Import(ctx context.Context, db *core.DB, r io.Reader, opts Options) (core.Summary, error) {
	return db.Import(ctx, r, core.TransferOptions{}, Tables(opts))
}

// Verify checks every record, the totals as [Ledger.Audit] does, and each charge's
// history. It returns nil, or an error that matches [core.ErrDamaged] and names
// the first faults, or the reason why it could not finish. It is [core.DB.Verify] for this store alone.
func (l *Ledger) Verify(ctx context.Context) error {
	_, err := (*core.DB)(l.engine).Verify(ctx, core.VerifyOptions{}, l.ownTables())
	return err
}

func (l *Ledger) ownTables() core.Tables { return Tables(Options{TablePrefix: string(l.prefix)}) }
