package events

import (
	"context"
	"io"

	"github.com/daybook/daybook/core"
	"github.com/daybook/daybook/core/internal/sqltext"
	"github.com/daybook/daybook/core/internal/transfer"
)

// Tables names the log that opts would open, for [core.DB.Export],
// [core.DB.Import] and [core.DB.Verify], which can take a ledger along with it.
// Only TablePrefix and NoCreate matter.
func Tables(opts Options) core.Tables {
	prefix, err := sqltext.ParsePrefix(opts.TablePrefix)
	return core.Tables(transfer.NewSource(exportLayout, prefix, opts.NoCreate, invalid(err)))
}

// Export writes the log to w, with its tags, keys and cursors. It is [core.DB.Export] for this store alone.
func (s *Store) Export(ctx context.Context, w io.Writer) error {
	if err := s.checkOpen(); err != nil {
		return err
	}
	_, err := (*core.DB)(s.engine).Export(ctx, w, core.TransferOptions{}, s.ownTables())
	return err
}

// Import fills the empty log that opts names from what [Store.Export] wrote; open
// it afterwards. It is [core.DB.Import] for this store alone. Consumers' cursors
// move with the log, but the tables that their handlers wrote do not.
func Import(ctx context.Context, db *core.DB, r io.Reader, opts Options) (core.Summary, error) {
	return db.Import(ctx, r, core.TransferOptions{}, Tables(opts))
}

// Verify checks the head, every event, the order of versions, and every key,
// tag and cursor. It returns nil, or an error that matches [core.ErrDamaged] and
// names the first faults, or the reason why it could not finish. It is [core.DB.Verify] for this store alone.
func (s *Store) Verify(ctx context.Context) error {
	if err := s.checkOpen(); err != nil {
		return err
	}
	_, err := (*core.DB)(s.engine).Verify(ctx, core.VerifyOptions{}, s.ownTables())
	return err
}

func (s *Store) ownTables() core.Tables { return Tables(Options{TablePrefix: string(s.prefix)}) }
