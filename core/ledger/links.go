package ledger

import (
	"context"
	"sync"

	"github.com/daybook/daybook/core/internal/row"
)

const (
	getLinkSQL = `SELECT authorization_id FROM {charges} WHERE id = ?`

	// linkGenerationBytes holds some 15,000 links with IDs of a usual length.
	linkGenerationBytes = 2 << 20
	linkOverheadBytes   = 64
)

// links remembers the authorizations of recent charges, so that a transition
// knows what to lock without a read. It is only a hint: the SQL checks it.
type links struct {
	mu            sync.Mutex
	recent, older map[string]string
	bytes         int // of recent
}

func (k *links) get(chargeID string) (authorizationID string, known bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if authorizationID, known = k.recent[chargeID]; !known {
		authorizationID, known = k.older[chargeID]
	}
	return authorizationID, known
}

func (k *links) put(chargeID, authorizationID string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.recent[chargeID] == authorizationID {
		return
	}
	if k.recent == nil || k.bytes > linkGenerationBytes {
		k.recent, k.older, k.bytes = map[string]string{}, k.recent, 0
	}
	k.recent[chargeID] = authorizationID
	k.bytes += len(chargeID) + len(authorizationID) + linkOverheadBytes
}

// rememberLink ignores what a caller's transaction saw, since that may be rolled back.
func (l *Ledger) rememberLink(chargeID, authorizationID string) {
	if l.needsLocks() && !l.engine.InTx() {
		l.links.put(chargeID, authorizationID)
	}
}

// link returns the ID of a charge's authorization, or "" if there is no such charge.
func (l *Ledger) link(ctx context.Context, chargeID string) (string, error) {
	if id, known := l.links.get(chargeID); known {
		return id, nil
	}
	ids, err := selectAll(ctx, l, (*row.Reader).Text, l.sql.getLink, chargeID)
	if len(ids) == 0 {
		return "", err
	}
	return ids[0], nil
}
