package eventfile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // for --time-zone on a system without the zones

	"github.com/go-json-experiment/json/jsontext"
)

// TimeFormats are the values of Options.TimeFormat: day first, month first, and seconds or milliseconds since 1970.
var TimeFormats = []string{"dmy", "mdy", "unix", "unixms"}

var (
	// timePattern cuts a time into its date, clock, half of the day and zone.
	timePattern   = regexp.MustCompile(`^(.+?)(?:(?:T|,? +)(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([AP]M)? *(.*))?$`)
	numberPattern = regexp.MustCompile(`^-?\d+(\.\d+)?$`)
	// offsetPattern allows for a name after the offset, as Go prints it.
	offsetPattern = regexp.MustCompile(`^(?:UTC|GMT)?([+-])(\d\d?)(?::?([0-5]\d))?(?: [A-Z]+)?$`)

	// Dates are parsed with a hyphen for each run of separators.
	dateSeparators = regexp.MustCompile(`[-/., ]+`)
	plainDates     = []string{"2006-1-2", "2-Jan-2006", "2-January-2006", "Jan-2-2006", "January-2-2006", "Mon-2-Jan-2006"}
	orderedDates   = map[string]string{"dmy": "2-1-2006", "mdy": "1-2-2006"}
	unixUnits      = map[string]string{"unix": "s", "unixms": "ms"}
)

// timeParser reads RFC 3339, and times as SQL and spreadsheets print them.
type timeParser struct {
	zone   *time.Location // of times that have none, or nil
	format string
}

func newTimeParser(zone, format string) (*timeParser, error) {
	p := &timeParser{format: format}
	if zone == "" {
		return p, nil
	}
	p.zone = fixedZone(strings.ToUpper(zone))
	if p.zone != nil {
		return p, nil
	}
	var err error
	p.zone, err = time.LoadLocation(zone)
	if err != nil {
		return nil, fmt.Errorf("--time-zone %.40q is no zone; give one such as UTC, Europe/Amsterdam or +02:00", zone)
	}
	return p, nil
}

// fixedZone returns nil unless text is UTC or an offset. Abbreviations such as CST mean several zones.
func fixedZone(text string) *time.Location {
	if text == "Z" || text == "UTC" || text == "GMT" {
		return time.UTC
	}
	match := offsetPattern.FindStringSubmatch(text)
	if match == nil {
		return nil
	}
	offset, err := time.ParseDuration(match[1] + match[2] + "h" + cmp.Or(match[3], "0") + "m")
	if err != nil || offset.Abs() >= 24*time.Hour {
		return nil
	}
	return time.FixedZone(text, int(offset.Seconds()))
}

// parseJSON reads createdAt. occursTwice says that the zone's clocks showed it twice, and that at is the earlier.
func (p *timeParser) parseJSON(value []byte) (at time.Time, occursTwice bool, err error) {
	text := string(value)
	switch jsontext.Value(value).Kind() {
	case '"':
		text = textOf(value)
	case 0, 'n':
		return at, false, errors.New("createdAt is missing, and --keep-times needs it; to take it from another field, give --map createdAt=NAME")
	}
	at, occursTwice, err = p.parse(strings.ToUpper(strings.TrimSpace(text)))
	if err == nil && at.IsZero() {
		// A log would take it for "now".
		err = errors.New("stands for no time at all")
	}
	if err != nil {
		return at, false, fmt.Errorf("createdAt %.50q %w", text, err)
	}
	return at, occursTwice, nil
}

var errNoTime = errors.New("is not a time such as 2026-01-31T09:00:00Z or 2026-01-31 09:00:00+01")

func (p *timeParser) parse(text string) (at time.Time, occursTwice bool, err error) {
	if at, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1)); err == nil {
		return at, false, nil
	}
	if numberPattern.MatchString(text) {
		at, err = p.parseNumber(text)
		return at, false, err
	}
	match := timePattern.FindStringSubmatch(text)
	if match == nil {
		return at, false, errNoTime
	}
	day, err := p.parseDate(match[1])
	if err != nil {
		return at, false, err
	}
	sinceMidnight, err := parseClock(match[2], match[3])
	if err != nil {
		return at, false, err
	}
	zone := p.zone
	if match[4] != "" {
		zone = fixedZone(match[4])
	}
	switch {
	case zone != nil:
		return inZone(day.Add(sinceMidnight), zone)
	case match[4] != "":
		return at, false, fmt.Errorf("ends in %.20q, which is not UTC or an offset such as +02:00", match[4])
	}
	return at, false, errors.New("has no zone; say which with --time-zone, such as UTC or Europe/Amsterdam")
}

func (p *timeParser) parseNumber(text string) (time.Time, error) {
	unit, ok := unixUnits[p.format]
	if !ok {
		return time.Time{}, errors.New("is a number; if it counts from 1970, give --time-format unix for seconds, or unixms for milliseconds")
	}
	since, err := time.ParseDuration(text + unit)
	if err != nil {
		return time.Time{}, errors.New("is centuries from 1970; check --time-format")
	}
	return time.Unix(0, int64(since)), nil
}

// parseDate returns midnight in UTC. A date such as 25/01/2026 needs the flag too, so that it cannot depend on the day whether a file is read.
func (p *timeParser) parseDate(text string) (time.Time, error) {
	text = dateSeparators.ReplaceAllString(text, "-")
	for _, layout := range plainDates {
		if day, err := time.Parse(layout, text); err == nil {
			return day, nil
		}
	}
	for format, layout := range orderedDates {
		if day, err := time.Parse(layout, text); err == nil && format == p.format {
			return day, nil
		}
	}
	parses := func(layout string) bool {
		_, err := time.Parse(layout, text)
		return err == nil
	}
	switch {
	case slices.ContainsFunc([]string{"2-1-06", "1-2-06", "2-Jan-06"}, parses):
		return time.Time{}, errors.New("has a year of two digits; write all four, and for a day and month in numbers give --time-format dmy or mdy")
	case !parses(orderedDates["dmy"]) && !parses(orderedDates["mdy"]):
		return time.Time{}, errNoTime
	case orderedDates[p.format] != "":
		return time.Time{}, fmt.Errorf("is no date under --time-format %s", p.format)
	}
	return time.Time{}, errors.New("is an ambiguous kind of date; give --time-format dmy if the day comes first, or mdy if the month does")
}

// parseClock takes "" for midnight. half is AM, PM or empty.
func parseClock(text, half string) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	if strings.Count(text, ":") == 1 {
		text += ":00"
	}
	layout := "15:04:05"
	if half != "" {
		layout = "3:04:05PM"
	}
	clock, err := time.Parse(layout, text+half)
	if err != nil {
		return 0, errNoTime
	}
	return clock.Sub(time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC)), nil
}

// inZone returns the moment at which a zone's clocks showed what wall shows in UTC.
// Where the zone changes its offset, there may be two such moments, or none.
func inZone(wall time.Time, zone *time.Location) (at time.Time, occursTwice bool, err error) {
	var moments []time.Time
	for _, near := range []time.Time{wall.AddDate(0, 0, -1), wall.AddDate(0, 0, 1)} {
		_, offset := near.In(zone).Zone()
		moment := wall.Add(-time.Duration(offset) * time.Second)
		if _, actual := moment.In(zone).Zone(); actual == offset {
			moments = append(moments, moment)
		}
	}
	if len(moments) == 0 {
		return at, false, fmt.Errorf("never occurred in %v, whose clocks went forward then; check --time-zone", zone)
	}
	return moments[0], !moments[0].Equal(moments[len(moments)-1]), nil
}
