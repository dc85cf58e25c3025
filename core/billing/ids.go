package billing

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// What this file computes is stored, and must be the same in every release.

// idDigits is how much of a digest an ID keeps: 128 bits.
const idDigits = 32

// AuthorizationID returns the ID in the ledger of the authorization for a [Proof].
func AuthorizationID(rail, proofID string) string { return deriveID("auth", rail, proofID) }

func unkeyedChargeID(authorizationID, requestID string) string {
	return deriveID("chg", authorizationID, requestID)
}

func keyedChargeID(payer, key string, attempt int) string {
	return deriveID("chg", "key", payer, key, strconv.Itoa(attempt))
}

func unusedChargeID(authorizationID, reference string) string {
	return deriveID("chg", "unused", authorizationID, reference)
}

// settlementKey names one payment that was made on a proof.
func settlementKey(authorizationID, reference string) string {
	return deriveID("paid", authorizationID, reference)
}

// partRefundOperation follows the charge's ID in the Key of a [RefundCall]. A digest keeps that short, and plain ASCII.
func partRefundOperation(key string) string { return "refund:" + digest(key)[:idDigits] }

// HashHTTP returns the Hash of an HTTP [Request]. target is the path with its query.
func HashHTTP(method, resource, target string, body []byte) string {
	sum := sha256.Sum256(body)
	return digest("request", method, resource, target, hex.EncodeToString(sum[:]))
}

// HashCustom returns the Hash of any other [Request]. value is whatever else tells one request from another.
func HashCustom(method, resource, value string) string {
	return digest("request", method, resource, "custom", value)
}

func deriveID(prefix string, parts ...string) string {
	return prefix + "_" + digest(parts...)[:idDigits]
}

// digest is the hex SHA-256 of parts as a JSON array without spaces.
func digest(parts ...string) string {
	text := []byte{'['}
	for i, part := range parts {
		if i > 0 {
			text = append(text, ',')
		}
		text = appendJSONString(text, part)
	}
	sum := sha256.Sum256(append(text, ']'))
	return hex.EncodeToString(sum[:])
}

// appendJSONString escapes as RFC 8785 does, and a byte that is not UTF-8 as a
// lone surrogate. encoding/json would give all such bytes one spelling, and its
// escapes have changed between releases of Go.
func appendJSONString(out []byte, s string) []byte {
	const special, letters = "\"\\\b\f\n\r\t", `"\bfnrt`
	out = append(out, '"')
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		i := strings.IndexByte(special, s[0])
		switch {
		case i >= 0:
			out = append(out, '\\', letters[i])
		case r < ' ':
			out = fmt.Appendf(out, `\u%04x`, r)
		case r == utf8.RuneError && size == 1:
			out = fmt.Appendf(out, `\udc%02x`, s[0])
		default:
			out = append(out, s[:size]...)
		}
		s = s[size:]
	}
	return append(out, '"')
}
