package engine

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"

	"github.com/daybook/daybook/core/internal/sqltext"
)

// lockKey is what the database knows a named lock by.
type lockKey int64

// keyOf must never change: processes of different releases exclude each other by it.
func keyOf(name string) lockKey {
	digest := sha256.Sum256([]byte(name))
	return lockKey(binary.BigEndian.Uint64(digest[:]))
}

// lockBusyError says that a batch gave up on a lock that someone else has held for long.
type lockBusyError struct{ key lockKey }

func (*lockBusyError) Error() string { return "another transaction holds a lock that the write needs" }

// settleLocks works out the write's keys, and refuses more than the database can be asked for.
func (w *Write) settleLocks() error {
	dialect := &w.engine.dialect
	if dialect.Lock == "" {
		return nil
	}
	keys := make([]lockKey, len(w.names))
	for i, name := range w.names {
		keys[i] = keyOf(name)
	}
	w.keys = sortedSet(keys)
	if exceeds(len(w.keys), dialect.Limits.Locks) {
		return w.engine.tooLarge(len(w.keys), "records locked by one write", dialect.Limits.Locks)
	}
	return nil
}

func sortedSet(keys []lockKey) []lockKey {
	slices.Sort(keys)
	return slices.Compact(keys)
}

// addLocks starts a batch with the locks of all its writes. Every process takes
// them in one order, logs before names and each sorted, so batches cannot deadlock.
func (b *batch) addLocks(writes []*Write) {
	dialect := &b.engine.dialect
	if dialect.Lock == "" {
		return
	}
	// Writes that share a batch come from one queue, and so lock the same logs.
	logs := writes[0].logs
	var keys []lockKey
	wait := dialect.TryLock == "" || b.engine.inTx
	for _, w := range writes {
		keys = append(keys, w.keys...)
		wait = wait || w.waitsForLocks
	}

	if len(logs) == 1 && len(keys) == 0 && b.sections[0].write.startsWithLock {
		return
	}
	for _, table := range logs {
		// Unlike FOR UPDATE, this makes a transaction with an older snapshot fail rather than decide on it.
		b.statements = append(b.statements, Statement("UPDATE "+table+" SET last_id = last_id"))
	}
	if len(keys) == 0 {
		return
	}

	list := sqltext.NewList("key")
	for _, key := range sortedSet(keys) {
		list.Add(int64(key))
	}
	encoded := list.Encoded(dialect.Lists)
	if wait {
		b.statements = append(b.statements, Statement(dialect.Lock, encoded))
		return
	}
	// This guard always raises its verdict, since no statement may run without the locks.
	b.lockGuard = &guard{query: Statement(dialect.TryLock, encoded)}
	b.statements = append(b.statements, b.raising(b.lockGuard))
}

// lockBusy turns the verdict of Dialect.TryLock into an error.
func lockBusy(verdict string, writes []*Write) error {
	key, err := strconv.ParseInt(verdict, 10, 64)
	needsKey := func(w *Write) bool { return slices.Contains(w.keys, lockKey(key)) }
	if err != nil || !slices.ContainsFunc(writes, needsKey) {
		return notWritten(fmt.Errorf("the dialect's TryLock gave %q, which is none of the batch's locks", verdict))
	}
	return notWritten(&lockBusyError{lockKey(key)})
}
