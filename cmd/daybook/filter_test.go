package main

import (
	"strings"
	"testing"
)

func TestListTakesEveryKindOfFilter(t *testing.T) {
	c := withLog(t)
	c.piping(`{"assetType":"invoice","assetId":"ab","eventType":"sent","eventData":1,` +
		`"actor":{"type":"system","source":"cron:daily"},"metadata":{"shop":"x,y=z","note":""}}`).ok("append")
	for flags, listed := range map[string]string{
		"--type save --type sent":                 "a2 ab1",
		"--asset-type invoice --asset-type other": "ab1",
		"--asset-prefix a --newest-first":         "ab1 a3 a2 a1",
		"--actor system:cron:daily":               "ab1",
		"--metadata shop=x,y=z --metadata note=":  "ab1",
		"--metadata shop=x":                       "",
		"--since 1h --until 2999-01-01 --asset b": "b1 b2",
		"--until 1h":                      "",
		"--checkpoint save --type edit.x": "a3",
	} {
		want(t, "list "+flags, c.listed(strings.Fields(flags)...), listed)
	}
}

func TestABadFilterIsAMistakeOfUsage(t *testing.T) {
	c := withLog(t)
	for flags, cause := range map[string]string{
		"--actor alice":                 "user:ID or system:SOURCE",
		"--metadata shop":               "KEY=VALUE",
		"--metadata k=1 --metadata k=2": "no event has both",
		"--since yesterday":             "an age",
		"--since 1h --until 2h":         "is after --until",
		"--type=":                       "empty",
	} {
		for _, command := range []string{"list ", "follow "} {
			c.run(strings.Fields(command+flags)...).expect(t, exitUsage, cause)
		}
	}
}
