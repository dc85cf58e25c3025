package pgsession

import (
	"errors"
	"sync/atomic"
	"time"
)

// sharingPause is how long users' SQL stays out of groups after some of it has proved unfit for one.
const sharingPause = time.Minute

// ErrCannotShare fails a group before its commit, so that its writes are sent apart.
var ErrCannotShare = errors.New("a write's SQL has done something that cannot share a transaction")

// Sharing says whether users' SQL should join groups. That some of it cannot shows
// only once it has run, so the answer goes by how the last groups went. The zero
// value is ready, and it is safe for concurrent use.
type Sharing struct {
	lastFailure atomic.Pointer[time.Time]
}

// Note takes the error of a transaction, which may be nil.
func (s *Sharing) Note(err error) {
	if errors.Is(err, ErrCannotShare) {
		s.lastFailure.Store(new(time.Now()))
	}
}

// Allowed reports whether no group has lately failed with [ErrCannotShare].
func (s *Sharing) Allowed() bool {
	last := s.lastFailure.Load()
	return last == nil || time.Since(*last) > sharingPause
}
