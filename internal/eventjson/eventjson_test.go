package eventjson

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

const required = `"assetType":"t","assetId":"a","eventType":"e","eventData":1,"actor":{"type":"user","id":"u"}`

func TestOnlyAStrictParserRefusesWhatEncodingJSONTakes(t *testing.T) {
	for text, want := range map[string]string{
		`{"eventData":1}`:                                     "assetType is missing",
		`{` + required + `,"IdempotencyKey":"k"}`:             `did you mean "idempotencyKey"?`,
		`{` + required + `,"assetId":"b"}`:                    "assetId is given twice",
		`{"actor":{"id":"u","id":"v"},"eventData":1}`:         "actor.id is given twice",
		`{` + required + `,"metadata":{"k":"1","\u006b":""}}`: "metadata.k is given twice",
		`{` + required + `,"metadata":{"k":null}}`:            "not null",
	} {
		if _, _, err := new(Parser).Parse([]byte(text)); err != nil {
			t.Errorf("%s gave %v", text, err)
		}
		if _, _, err := (&Parser{Strict: true}).Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("strictly, %s gave %v, want %q", text, err, want)
		}
	}
}

// Whatever the parser accepts, encoding/json reads alike.
func FuzzParseAgreesWithEncodingJSON(f *testing.F) {
	for _, text := range []string{
		`{` + required + `,"expectedVersion":0,"metadata":{"k":"\u00e9\ud83d\udcd2"},"createdAt":"x"}`,
		`{"EVENTDATA":{"a":1,"a":"\ud800"},"assetid":null,"actor":null,"metadata":{},"expectedVersion":null}`,
		`{"eventData":1,"metadata":{"a":"1"},"metadata":null}`,
		`{"eventData":1,}`, `{"eventData"}`, `{1:2}`, `{`, ``, `null`, `[]`,
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, rest, err := new(Parser).Parse([]byte(text))
		if err != nil {
			return
		}
		var want struct {
			AssetType, AssetID string
			Type               string          `json:"eventType"`
			Data               json.RawMessage `json:"eventData"`
			Actor              Actor
			ExpectedVersion    *int64
			IdempotencyKey     string
			Metadata           map[string]string
			HasPosition        bool
			CreatedAt          json.RawMessage
		}
		want.HasPosition = got.HasPosition
		err = json.Unmarshal([]byte(text[:len(text)-len(rest)]), &want)
		if err != nil || !reflect.DeepEqual(got, Event(want)) {
			t.Errorf("got %+v, and from encoding/json %+v, %v", got, want, err)
		}
	})
}
