package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/daybook/daybook/core/events"
)

// Passes reports whether an event meets every condition of a filter, which may be nil.
func Passes(e *events.Event, f *events.Filter) bool {
	if f == nil {
		return true
	}
	for key, wanted := range f.Metadata {
		if value, held := e.Metadata[key]; !held || value != wanted {
			return false
		}
	}
	return isAssetOf(e, f) &&
		(len(f.Types) == 0 || slices.Contains(f.Types, e.Type)) &&
		(f.Since.IsZero() || !e.CreatedAt.Before(f.Since)) &&
		(f.Until.IsZero() || e.CreatedAt.Before(f.Until)) &&
		(f.Actor == nil || *f.Actor == e.Actor)
}

func isAssetOf(e *events.Event, f *events.Filter) bool {
	return f == nil || strings.HasPrefix(e.AssetID, f.AssetPrefix) && (len(f.AssetTypes) == 0 || slices.Contains(f.AssetTypes, e.AssetType))
}

// reachesConsumer reports whether a consumer's handler sees an event. For a tombstone, only the asset counts.
func reachesConsumer(e *events.Event, o events.ConsumeOptions) bool {
	if standsForSeveralTypes(e) {
		return selects(e, o.AssetID, "") && (o.Filter == nil || strings.HasPrefix(e.AssetID, o.Filter.AssetPrefix))
	}
	if e.Type == events.TombstoneType {
		return selects(e, o.AssetID, "") && isAssetOf(e, o.Filter)
	}
	return selects(e, o.AssetID, o.TypePrefix) && Passes(e, o.Filter)
}

func isFilter(f *events.Filter) bool {
	if f == nil {
		return true
	}
	for key, value := range f.Metadata {
		if !isText(key, maxText) || !isText(value, maxText) {
			return false
		}
	}
	return areNames(f.AssetTypes...) && areNames(f.Types...) && areOptionalNames(f.AssetPrefix) &&
		(f.Actor == nil || isActor(*f.Actor)) && (f.Until.IsZero() || !f.Since.After(f.Until))
}

func standsForSeveralTypes(e *events.Event) bool {
	return e.Type == events.TombstoneType && e.Metadata["severalAssetTypes"] != ""
}

// conditionsOf returns the same text for options that have the same conditions.
func conditionsOf(o events.ConsumeOptions) string {
	var f events.Filter
	if o.Filter != nil {
		f = *o.Filter
	}
	set := func(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
	return fmt.Sprintf("%q %q %q %q %q %s %s %#v %q",
		o.AssetID, o.TypePrefix, set(f.AssetTypes), set(f.Types), f.AssetPrefix, f.Since.UTC(), f.Until.UTC(), f.Actor, f.Metadata)
}
