// Package preview shows inputs as the events that they would become.
package preview

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/daybook/daybook/core/events"
)

// Events returns the inputs as they would be read back after a version, but
// without IDs. Those that have no time of their own are created at now.
func Events(inputs []events.Input, afterVersion int64, now time.Time) ([]events.Event, error) {
	all := make([]events.Event, len(inputs))
	for i, in := range inputs {
		data, err := json.Marshal(in.Data)
		if err != nil {
			return nil, fmt.Errorf("the data of input %d, of type %q: %w", i, in.Type, err)
		}
		all[i] = events.Event{
			Version: afterVersion + int64(i) + 1, CreatedAt: time.UnixMilli(cmp.Or(in.At, now).UnixMilli()).UTC(),
			AssetType: in.AssetType, AssetID: in.AssetID, Type: in.Type, Data: data, Actor: in.Actor, Metadata: in.Metadata,
		}
	}
	return all, nil
}
