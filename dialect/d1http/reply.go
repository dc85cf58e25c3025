package d1http

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/daybook/daybook/driver"
)

var errReplyTooLarge = errors.New("the reply passes the limit")

// reply is an HTTP response, as far as it arrived.
type reply struct {
	status  int
	body    []byte
	readErr error
	token   *secret
}

// envelope wraps every answer of Cloudflare's API.
type envelope struct {
	Success *bool
	Errors  []struct {
		Code    int
		Message string
	}
	Result []struct {
		Success *bool
		Results resultRows
		Meta    struct {
			RowsRead    float64 `json:"rows_read"`
			RowsWritten float64 `json:"rows_written"`
		}
	}
}

// decode returns one Rows for each statement, or an error marked with what it means.
func (r *reply) decode(statements int) ([]driver.Rows, Usage, error) {
	var e envelope
	if err := cmp.Or(r.readErr, json.Unmarshal(r.body, &e)); err != nil || e.Success == nil {
		return nil, Usage{}, r.foreign(err)
	}
	if !*e.Success || r.status != http.StatusOK {
		failure := &Error{Status: r.status}
		messages := make([]string, len(e.Errors))
		for i, reported := range e.Errors {
			failure.Code, messages[i] = cmp.Or(failure.Code, reported.Code), reported.Message
		}
		failure.Message = r.token.hide(strings.Join(messages, "; "))
		return nil, Usage{}, failure.marked(failure.diagnose())
	}

	if len(e.Result) != statements {
		return nil, Usage{}, fmt.Errorf("d1http: got %d results for %d statements; each must be exactly one SQL statement", len(e.Result), statements)
	}
	var used Usage
	results := make([]driver.Rows, statements)
	for i, result := range e.Result {
		if result.Success != nil && !*result.Success {
			return nil, used, fmt.Errorf("d1http: the reply says that the batch succeeded, but that statement %d failed", i+1)
		}
		results[i] = driver.Rows(result.Results)
		used.RowsRead += int64(result.Meta.RowsRead)
		used.RowsWritten += int64(result.Meta.RowsWritten)
	}
	return results, used, nil
}

var titlePattern = regexp.MustCompile(`(?is)<title[^>]*>(.*?)</title>`)

// foreign explains a reply that is not the API's envelope, or not all of it.
func (r *reply) foreign(cause error) error {
	failure := &Error{Status: r.status}
	text := bytes.TrimSpace(r.body)
	_, malformed := errors.AsType[*json.SyntaxError](cause)
	switch {
	case r.readErr != nil || malformed && (bytes.HasPrefix(text, []byte("{")) || len(text) == 0 && r.status == http.StatusOK):
		// What is missing may be a success, or a fault after the commit.
		failure.Message = r.token.hide(fmt.Sprintf("the reply was truncated or damaged after %d bytes: %v", len(r.body), cause))
		return driver.Mark(failure.marked(diagnosis{"", ofUnknownFate}), r.token.hideIn(cause))
	case cause != nil && !malformed:
		failure.Message = r.token.hide("the reply is JSON, but not in D1's form: " + cause.Error())
	case bytes.HasPrefix(text, []byte("<")):
		failure.Message = "got an HTML page, perhaps a proxy's, in place of D1's JSON"
		if title := titlePattern.FindSubmatch(text); title != nil {
			failure.Message += fmt.Sprintf(": %.100q", r.token.hide(string(bytes.TrimSpace(title[1]))))
		}
	default:
		failure.Message = fmt.Sprintf("got %.100q in place of D1's JSON", r.token.hide(string(text)))
	}
	return failure.marked(diagnoseStatus(r.status))
}

// resultRows reads an array of row objects, keeping the order of their keys.
type resultRows driver.Rows

func (rows *resultRows) UnmarshalJSON(data []byte) error {
	*rows = resultRows{}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if start, err := decoder.Token(); err != nil || start == nil {
		return err
	} else if start != json.Delim('[') {
		return errors.New("the results are not an array")
	}
	for decoder.More() {
		if err := rows.readRow(decoder); err != nil {
			return fmt.Errorf("row %d: %w", len(rows.Values)+1, err)
		}
	}
	return nil
}

func (rows *resultRows) readRow(decoder *json.Decoder) error {
	if start, err := decoder.Token(); err != nil || start != json.Delim('{') {
		return errors.New("it is not an object")
	}
	first := len(rows.Values) == 0
	values := make([]any, 0, len(rows.Columns))
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		name, _ := key.(string)
		if first {
			rows.Columns = append(rows.Columns, name)
		} else if len(values) == len(rows.Columns) || name != rows.Columns[len(values)] {
			return errors.New("its columns differ from the first row's")
		}
		value, err := readValue(decoder)
		if err != nil {
			return fmt.Errorf("column %d: %w", len(values)+1, err)
		}
		values = append(values, value)
	}
	if len(values) != len(rows.Columns) {
		return errors.New("it has fewer columns than the first row")
	}
	rows.Values = append(rows.Values, values)
	_, err := decoder.Token()
	return err
}

// readValue returns nil, a string, an int64, a float64, or a []byte for a blob.
func readValue(decoder *json.Decoder) (any, error) {
	token, err := decoder.Token()
	if err != nil {
		return nil, err
	}
	switch v := token.(type) {
	case nil, string:
		return v, nil
	case json.Number:
		return readNumber(v)
	}
	if token != json.Delim('[') {
		return nil, errors.New("it is not an SQL value")
	}
	blob := []byte{}
	for decoder.More() {
		var b byte
		if err := decoder.Decode(&b); err != nil {
			return nil, err
		}
		blob = append(blob, b)
	}
	_, err = decoder.Token()
	return blob, err
}

// readNumber takes an integer from its digits. But D1 passes numbers through
// JavaScript, so a large one that a float64 prints as may have been rounded
// there: it stays a float64, which driver.Int64 refuses.
func readNumber(number json.Number) (any, error) {
	const maxExact = 1<<53 - 1
	n, err := number.Int64()
	if err != nil {
		return number.Float64()
	}
	if f := float64(n); (n > maxExact || n < -maxExact) &&
		slices.Contains([]string{strconv.FormatFloat(f, 'f', -1, 64), strconv.FormatFloat(f, 'f', 0, 64)}, string(number)) {
		return f, nil
	}
	return n, nil
}
