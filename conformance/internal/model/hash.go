package model

import (
	"hash/maphash"

	"github.com/daybook/daybook/core/events"
)

var hashSeed = maphash.MakeSeed()

// Hash is the same for states that are Equal, and tells nearly all others apart.
// Its parts are added, so a map's order does not matter.
func (s *State) Hash() (sum uint64) {
	for _, e := range s.events {
		sum += hashEvent(e)
	}
	for _, e := range s.justCompacted {
		sum += hashPair("just compacted", hashEvent(e))
	}
	for key, e := range s.keys {
		sum += hashPair(key, hashEvent(e))
	}
	for i, tag := range s.tags {
		sum += hashPair(i, tag)
	}
	for _, a := range s.authorizations {
		sum += hashPair([...]string{a.ID, a.Rail, a.Payer, a.QuoteID, string(a.Data)}, a.UpdatedAt)
	}
	for _, c := range s.charges {
		sum += c.hash()
	}
	return sum + hashMap(s.consumers) + hashMap(s.claims) + hashMap(s.grants) + hashMap(s.revoked)
}

func hashEvent(e *events.Event) uint64 {
	texts := [...]string{e.AssetID, e.AssetType, e.Type, e.Actor.ID, e.Actor.Source, string(e.Data)}
	return hashPair(texts, [...]int64{e.ID, e.Version, e.CreatedAt.UnixMilli()})
}

func (c *charge) hash() uint64 {
	fields := c.Charge
	fields.Settlement = nil // Its address says nothing.
	sum := hashPair(c.ID, fields)
	for _, entry := range c.history {
		sum += hashPair(c.ID, entry)
	}
	for _, refund := range c.refunds {
		sum += hashPair(c.ID, refund)
	}
	for _, from := range c.sources {
		sum += hashPair(c.ID, from)
	}
	return sum
}

func hashMap[K, V comparable](m map[K]V) (sum uint64) {
	for key, value := range m {
		sum += hashPair(key, value)
	}
	return sum
}

func hashPair[A, B comparable](a A, b B) uint64 {
	type both struct {
		a A
		b B
	}
	return maphash.Comparable(hashSeed, both{a, b})
}
