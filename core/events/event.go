package events

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/daybook/daybook/core/internal/check"
	"github.com/daybook/daybook/core/internal/row"
	"github.com/daybook/daybook/internal/eventjson"
)

const (
	userActor   = "user"
	systemActor = "system"
)

// Actor is who caused something: a [User] with an ID, or a [System] with a source.
type Actor struct {
	Type   string `json:"type"`
	ID     string `json:"id,omitempty"`
	Source string `json:"source,omitempty"`
}

// User returns the actor for a person.
func User(id string) Actor { return Actor{Type: userActor, ID: id} }

// System returns the actor for a program.
func System(source string) Actor { return Actor{Type: systemActor, Source: source} }

func (a Actor) check() error {
	switch {
	case a.Type == userActor && a.Source != "":
		return errors.New("the actor is a user, and cannot have a source")
	case a.Type == userActor:
		return check.Name("actor ID", a.ID)
	case a.Type == systemActor && a.ID != "":
		return errors.New("the actor is a system, and cannot have an ID")
	case a.Type == systemActor:
		return check.Name("actor source", a.Source)
	case a == Actor{}:
		return errors.New("the actor is missing")
	}
	return fmt.Errorf(`the actor type is %.40q, not "user" or "system"`, a.Type)
}

// name is whichever of ID and Source a valid actor has.
func (a Actor) name() string { return a.ID + a.Source }

func readActor(r *row.Reader) Actor {
	switch actorType := r.Text(); actorType {
	case userActor:
		return User(r.Text())
	case systemActor:
		return System(r.Text())
	default:
		r.Fail(fmt.Errorf("unknown actor type %.40q", actorType))
		return Actor{}
	}
}

// Input is an event to append. Names are 1 to 1,024 bytes of UTF-8 without NUL, and compare by bytes.
type Input struct {
	AssetType string `json:"assetType"`
	AssetID   string `json:"assetId"`
	Type      string `json:"eventType"`

	// Data is anything that encoding/json can encode, up to 16 MiB and 500
	// levels deep, except nil and []byte. A json.RawMessage is stored as it is,
	// less insignificant space.
	Data any `json:"eventData"`

	Actor Actor `json:"actor"`

	// ExpectedVersion, if set, must be the asset's newest version: 0 for an empty stream.
	ExpectedVersion *int64 `json:"expectedVersion,omitempty"`

	// IdempotencyKey, if set, makes the append safe to repeat. It is scoped to the asset.
	IdempotencyKey string `json:"idempotencyKey,omitempty"`

	// Metadata may hold 64 KiB of keys and values.
	Metadata map[string]string `json:"metadata,omitempty"`

	// At, if set, is when the event happened, and becomes its CreatedAt. The default is now.
	// It is no part of an Input's JSON.
	At time.Time `json:"-"`
}

// UnmarshalJSON keeps eventData as a json.RawMessage, and refuses an object
// without it or with an unknown field. It ignores the fields that a store
// assigns, so an Event's JSON is a valid Input.
func (in *Input) UnmarshalJSON(text []byte) error {
	e, _, err := new(eventjson.Parser).Parse(text)
	if err != nil {
		return invalid(err)
	}
	*in = Input{
		AssetType: e.AssetType, AssetID: e.AssetID, Type: e.Type, Data: e.Data, Actor: Actor(e.Actor),
		ExpectedVersion: e.ExpectedVersion, IdempotencyKey: e.IdempotencyKey, Metadata: e.Metadata,
	}
	return nil
}

func decodeStrictly(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

// Event is a stored event. It shares no memory with the store.
type Event struct {
	ID        int64             `json:"eventId"`      // its place in the log
	Version   int64             `json:"eventVersion"` // its place in the asset's stream
	AssetType string            `json:"assetType"`
	AssetID   string            `json:"assetId"`
	Type      string            `json:"eventType"`
	Data      json.RawMessage   `json:"eventData"`
	Actor     Actor             `json:"actor"`
	CreatedAt time.Time         `json:"createdAt"` // UTC, in whole milliseconds; only ID gives the order
	Metadata  map[string]string `json:"metadata,omitempty"`
}

func (e Event) clone() Event {
	e.Data, e.Metadata = bytes.Clone(e.Data), maps.Clone(e.Metadata)
	return e
}

// readEvent leaves Data nil if it was withheld.
func readEvent(r *row.Reader) Event {
	e := Event{
		ID: r.Int(), Version: r.Int(), CreatedAt: r.Time(),
		AssetID: r.Text(), AssetType: r.Text(), Type: r.Text(),
		Actor: readActor(r), Metadata: readMetadata(r),
	}
	if !r.Null() {
		e.Data = json.RawMessage(r.Text())
	}
	return e
}

func readMetadata(r *row.Reader) map[string]string {
	if r.Null() {
		return nil
	}
	var metadata map[string]string
	r.Fail(json.Unmarshal([]byte(r.Text()), &metadata))
	return metadata
}
