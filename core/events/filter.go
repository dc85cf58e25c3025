package events

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/sqltext"
)

// Filter selects events. All of its conditions must hold, and so must the
// AssetID and TypePrefix of the options that hold it. A field that is zero or
// empty is no condition. Text is literal and case-sensitive.
//
// A call copies the filter when it starts.
type Filter struct {
	// The event's asset type is one of AssetTypes, and its type is one of Types.
	AssetTypes, Types []string

	// AssetPrefix starts the asset's ID.
	AssetPrefix string

	// CreatedAt is at or after Since, and before Until. Times need not rise with IDs.
	Since, Until time.Time

	// Actor is who caused the event.
	Actor *Actor

	// The event's metadata has each of these keys, with this value.
	Metadata map[string]string
}

// maxFilterListBytes lets a list fit one bound value on every backend, however it is escaped.
const maxFilterListBytes = 256 << 10

func (f *Filter) check() error {
	return cmp.Or(
		checkNames("Filter.AssetTypes", f.AssetTypes),
		checkNames("Filter.Types", f.Types),
		check.OptionalName("Filter.AssetPrefix", f.AssetPrefix),
		f.checkTimes(),
		f.checkActor(),
		checkMetadata("Filter.Metadata", f.Metadata),
	)
}

func checkNames(field string, names []string) error {
	size := 0
	for i, name := range names {
		if err := check.Name("it", name); err != nil {
			return fmt.Errorf("%s[%d]: %w", field, i, err)
		}
		size += len(name)
		if size > maxFilterListBytes {
			return fmt.Errorf("%s has more than %d bytes", field, maxFilterListBytes)
		}
	}
	return nil
}

func (f *Filter) checkTimes() error {
	if f.Since.IsZero() || f.Until.IsZero() || toMillis(f.Since) <= toMillis(f.Until) {
		return nil
	}
	return fmt.Errorf("Filter.Since (%s) is after Filter.Until (%s)", f.Since.Format(time.RFC3339Nano), f.Until.Format(time.RFC3339Nano))
}

func (f *Filter) checkActor() error {
	if f.Actor == nil {
		return nil
	}
	if err := f.Actor.check(); err != nil {
		return fmt.Errorf("Filter.Actor: %w", err)
	}
	return nil
}

// filter is every condition that a read, follower, consumer or subscription can
// put on an event. The rule is written twice: in matchesFilter for the database,
// and in matches for events that are in memory already. The two must agree.
//
// The zero value selects every event. Its lists and map are never changed.
type filter struct {
	Filter
	assetID, typePrefix string

	// tombstones lets a tombstone pass if it meets the conditions on its asset. It
	// has a type, time and actor of its own, unlike the events that it stands for.
	tombstones bool
}

// newFilter checks and copies the filter of an options struct. more may be nil.
func newFilter(assetID, typePrefix string, more *Filter) (filter, error) {
	f := filter{assetID: assetID, typePrefix: typePrefix}
	err := cmp.Or(check.OptionalName("asset ID", assetID), check.OptionalName("type prefix", typePrefix))
	if err != nil || more == nil {
		return f, err
	}
	if err := more.check(); err != nil {
		return filter{}, err
	}
	f.AssetTypes, f.Types = sortedSet(more.AssetTypes), sortedSet(more.Types)
	f.AssetPrefix = more.AssetPrefix
	f.Since, f.Until = more.Since, more.Until
	if more.Actor != nil {
		f.Actor = new(*more.Actor)
	}
	if len(more.Metadata) > 0 {
		f.Metadata = maps.Clone(more.Metadata)
	}
	return f, nil
}

// sortedSet returns nil for no names, so that filters that mean the same are equal.
func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// isZero reports whether the Filter has no condition.
func (f *Filter) isZero() bool {
	return len(f.AssetTypes) == 0 && len(f.Types) == 0 && f.AssetPrefix == "" &&
		f.Since.IsZero() && f.Until.IsZero() && f.Actor == nil && len(f.Metadata) == 0
}

func (f *filter) selectsAll() bool { return f.assetID == "" && f.typePrefix == "" && f.isZero() }

// matchesFilter is a condition on {events} AS e. filter.args gives its arguments, whose names all start with "filter".
//
// Prefixes are compared as characters, so nothing in them is a pattern and no
// collation applies. The CASE hides the conditions from PostgreSQL's planner, which
// expects nearly every row to pass "<> 0". It therefore walks the log in order and
// stops at the end of the page. Expecting few, it would read and sort all that is left.
//
// Metadata is stored as text. PostgreSQL's json type refuses to read \u0000, but
// neither an append nor an import accepts a NUL in metadata.
const matchesFilter = `(1 = 1
			{if filterAssetID} AND e.asset_id = :filterAssetID {end}
			{if filterNarrows} AND CASE WHEN 1 = 1
			{if filterAssetPrefix} AND substr(e.asset_id, 1, CAST(:filterAssetPrefixLength AS INTEGER)) = :filterAssetPrefix {end}
			{if filterAssetTypes} AND (e.asset_type IN :filterAssetTypes(name TEXT)
				{if filterTombstone} OR e.event_type = :filterTombstone AND coalesce(e.metadata, '') = :filterSeveralTypes {end}) {end}
			AND ({if filterTombstone} e.event_type = :filterTombstone OR {end} 1 = 1
				{if filterTypePrefix} AND substr(e.event_type, 1, CAST(:filterTypePrefixLength AS INTEGER)) = :filterTypePrefix {end}
				{if filterTypes} AND e.event_type IN :filterTypes(name TEXT) {end}
				{if filterHasSince} AND e.created_at >= CAST(:filterSince AS BIGINT) {end}
				{if filterHasUntil} AND e.created_at < CAST(:filterUntil AS BIGINT) {end}
				{if filterActorType} AND e.actor_type = :filterActorType AND e.actor_name = :filterActorName {end}
				{if filterMetadata} AND e.metadata IS NOT NULL AND NOT EXISTS (
					SELECT 1 FROM :filterMetadata(name TEXT, content TEXT) AS wanted
					{if TypedJSON}
					WHERE CAST(e.metadata AS json) ->> wanted.name IS DISTINCT FROM wanted.content
					{else}
					WHERE NOT EXISTS (SELECT 1 FROM json_each(e.metadata) AS held WHERE held.key = wanted.name AND held.value = wanted.content)
					{end}
				) {end})
			THEN 1 ELSE 0 END <> 0 {end})`

// args returns the arguments of matchesFilter, in a new map to which a statement can add its own.
func (f *filter) args() sqltext.Args {
	args := sqltext.Args{"filterAssetID": f.assetID, "filterNarrows": f.typePrefix != "" || !f.isZero()}
	if f.AssetPrefix != "" {
		args["filterAssetPrefix"] = f.AssetPrefix
		args["filterAssetPrefixLength"] = utf8.RuneCountInString(f.AssetPrefix)
	}
	if len(f.AssetTypes) > 0 {
		args["filterAssetTypes"] = sqltext.ListOf("name", f.AssetTypes)
	}
	if f.tombstones {
		args["filterTombstone"], args["filterSeveralTypes"] = TombstoneType, severalTypesMetadata
	}
	if f.typePrefix != "" {
		args["filterTypePrefix"] = f.typePrefix
		args["filterTypePrefixLength"] = utf8.RuneCountInString(f.typePrefix)
	}
	if len(f.Types) > 0 {
		args["filterTypes"] = sqltext.ListOf("name", f.Types)
	}
	if !f.Since.IsZero() {
		args["filterHasSince"], args["filterSince"] = true, toMillis(f.Since)
	}
	if !f.Until.IsZero() {
		args["filterHasUntil"], args["filterUntil"] = true, toMillis(f.Until)
	}
	if f.Actor != nil {
		args["filterActorType"], args["filterActorName"] = f.Actor.Type, f.Actor.name()
	}
	if len(f.Metadata) > 0 {
		pairs := sqltext.NewList("name", "content")
		for key, value := range f.Metadata {
			pairs.Add(key, value)
		}
		args["filterMetadata"] = pairs
	}
	return args
}

// matches is matchesFilter in Go.
func (f *filter) matches(e *Event) bool {
	switch {
	case f.assetID != "" && e.AssetID != f.assetID,
		!strings.HasPrefix(e.AssetID, f.AssetPrefix),
		!allows(f.AssetTypes, e.AssetType) && (!f.tombstones || !isTombstoneOfSeveralTypes(e)):
		return false
	case f.tombstones && e.Type == TombstoneType:
		return true
	case !strings.HasPrefix(e.Type, f.typePrefix),
		!allows(f.Types, e.Type),
		!f.Since.IsZero() && e.CreatedAt.UnixMilli() < toMillis(f.Since),
		!f.Until.IsZero() && e.CreatedAt.UnixMilli() >= toMillis(f.Until),
		f.Actor != nil && e.Actor != *f.Actor:
		return false
	}
	for key, wanted := range f.Metadata {
		value, held := e.Metadata[key]
		if !held || value != wanted {
			return false
		}
	}
	return true
}

// allows reports whether a sorted set is empty or holds name.
func allows(set []string, name string) bool {
	_, found := slices.BinarySearch(set, name)
	return found || len(set) == 0
}

// toMillis returns the first stored time that is not before t. Rounding up keeps
// both Since and Until exact. A time too far off to count in milliseconds is brought nearer.
func toMillis(t time.Time) int64 {
	const farthest = 1 << 43 // seconds, or 278,000 years
	seconds := min(max(t.Unix(), -farthest), farthest)
	return seconds*1000 + int64(t.Nanosecond()+999_999)/1_000_000
}
