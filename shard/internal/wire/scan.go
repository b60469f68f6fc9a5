package wire

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/segmentio/asm/base64"
)

var errBase64 = errors.New("a record's data is not base64")

// standIn is a record that holds the place of the scanned ones in what the SDK decodes.
const (
	standInSequence = "scanned"
	standIn         = `{"SequenceNumber":"` + standInSequence + `"}`
)

// Scan indexes the records of the GetRecords answer in r.Buf, and decodes them where they lie.
//
// It stops at the first record that it does not understand, and returns the rest of the answer for the
// SDK to decode and to judge. Finish takes the records that the SDK finds there. An error means that the
// SDK would refuse the answer too.
func (r *Records) Scan() (rest io.Reader, err error) {
	s := scanner{buf: r.Buf, backslash: -1}
	first, taken := s.findRecords(), 0
	for next := first; next >= 0; {
		e := Entry{Data: Nil, Sequence: Nil, Key: Nil, Arrival: NoTime}
		end := s.record(next, &e)
		if end < 0 {
			break
		}
		if !s.decode(&e) {
			return nil, errBase64
		}
		if next == first {
			r.Grow(min(len(r.Buf)/(end-first)+1, 10_000))
		}
		e.note(r.Buf)
		r.Add(&e)
		if taken = s.space(end); s.at(taken) != ',' {
			break
		}
		next = s.space(taken + 1)
	}
	if taken == 0 {
		return bytes.NewReader(r.Buf), nil
	}
	return io.MultiReader(bytes.NewReader(r.Buf[:first]), strings.NewReader(standIn), bytes.NewReader(r.Buf[taken:])), nil
}

// Finish adds the records that the SDK decoded from what Scan left.
func (r *Records) Finish(rest []types.Record) error {
	if r.Len() > 0 && len(rest) > 0 && aws.ToString(rest[0].SequenceNumber) == standInSequence {
		return r.Append(rest[1:])
	}
	r.Reset() // if any were scanned, a later "Records" has replaced them
	return r.Append(rest)
}

// scanner's methods take an offset and return the one after what they read, or -1 to give up.
// Only decode changes the buffer.
type scanner struct {
	buf []byte
	// backslash is the offset of the next backslash, or the buffer's length. It is out of date once
	// passed. Most answers have none, so that one search serves all of their strings.
	backslash int
	// escaped is set if the last string has escapes; the others say so of the current record's values.
	escaped, dataEscaped, keyEscaped bool
}

// findRecords returns the offset of the first element of the top-level "Records".
func (s *scanner) findRecords() int {
	i := s.space(0)
	for open := byte('{'); s.at(i) == open; open = ',' {
		name := s.space(i + 1)
		if i = s.text(name); i < 0 || s.escaped {
			return -1
		}
		found := string(s.buf[name:i]) == `"Records"`
		if i = s.colon(i); i < 0 {
			return -1
		}
		if found {
			if s.at(i) != '[' {
				return -1
			}
			return s.space(i + 1)
		}
		if i = s.skip(i); i < 0 {
			return -1
		}
	}
	return -1
}

// skip passes over a member's value, up to the comma after it. It is right on valid JSON only: the
// SDK reads the same bytes again.
func (s *scanner) skip(i int) int {
	for depth := 0; i >= 0 && i < len(s.buf) && depth >= 0; {
		switch s.buf[i] {
		case '"':
			i = s.text(i)
			continue
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case ',':
			if depth == 0 {
				return i
			}
		}
		i++
	}
	return -1
}

const (
	dataName     = `"Data"`
	sequenceName = `"SequenceNumber"`
	keyName      = `"PartitionKey"`
	arrivalName  = `"ApproximateArrivalTimestamp"`
)

func (s *scanner) record(i int, e *Entry) int {
	if s.at(i) != '{' {
		return -1
	}
	s.dataEscaped, s.keyEscaped = false, false
	for {
		if i = s.member(s.space(i+1), e); i < 0 {
			return -1
		}
		switch i = s.space(i); s.at(i) {
		case ',':
		case '}':
			if e.Sequence.Len <= 0 || e.Data.Len < 0 {
				return -1
			}
			return i + 1
		default:
			return -1
		}
	}
}

func (s *scanner) member(i int, e *Entry) int {
	switch rest := s.buf[i:]; {
	case hasPrefix(rest, dataName):
		if e.Data.Len >= 0 {
			return -1 // a second value would hide a fault in the first
		}
		from := s.colon(i + len(dataName))
		i = s.text(from)
		e.Data, s.dataEscaped = span(from+1, i-1), s.escaped
		return i
	case hasPrefix(rest, sequenceName):
		from := s.colon(i + len(sequenceName))
		if s.at(from) != '"' {
			return -1
		}
		if i = digits(s.buf, from+1); s.at(i) != '"' {
			return -1
		}
		e.Sequence = span(from+1, i)
		return i + 1
	case hasPrefix(rest, keyName):
		from := s.colon(i + len(keyName))
		if s.at(from) == 'n' {
			return s.null(from)
		}
		i = s.checkedText(from)
		e.Key, s.keyEscaped = span(from+1, i-1), s.escaped
		return i
	case hasPrefix(rest, arrivalName):
		return s.timestamp(s.colon(i+len(arrivalName)), &e.Arrival)
	}
	// Any other member, such as EncryptionType, is passed over if it is a string or null.
	if i = s.checkedText(i); i < 0 || s.escaped {
		return -1
	}
	if i = s.colon(i); s.at(i) == 'n' {
		return s.null(i)
	}
	return s.checkedText(i)
}

// decode replaces a record's key and data by what they stand for, which is never longer.
func (s *scanner) decode(e *Entry) bool {
	if s.keyEscaped {
		e.Key.Len = int32(unescape(e.Key.In(s.buf)))
	}
	text := e.Data.In(s.buf)
	if s.dataEscaped {
		text = text[:unescape(text)]
	}
	want := len(text) / 4 * 3
	for i := len(text) - 1; i >= 0 && text[i] == '='; i-- {
		want--
	}
	// Both the vector and the plain decoder read a group before they write a shorter one at or before it.
	n, err := base64.StdEncoding.Decode(text, text)
	e.Data.Len = int32(n)
	// The decoder passes over line breaks, which JSON allows only as escapes.
	return err == nil && (s.dataEscaped || n == want && len(text)%4 == 0)
}

func hasPrefix(b []byte, prefix string) bool {
	return len(b) >= len(prefix) && string(b[:len(prefix)]) == prefix
}

// at returns the byte at i, or 0 outside the buffer.
func (s *scanner) at(i int) byte {
	if uint(i) < uint(len(s.buf)) {
		return s.buf[i]
	}
	return 0
}

func (s *scanner) space(i int) int {
	for ; i < len(s.buf); i++ {
		if c := s.buf[i]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			break
		}
	}
	return i
}

func (s *scanner) colon(i int) int {
	if i = s.space(i); s.at(i) != ':' {
		return -1
	}
	return s.space(i + 1)
}

func (s *scanner) null(i int) int {
	if !hasPrefix(s.buf[i:], "null") {
		return -1
	}
	return i + len("null")
}

// text passes over a string. It looks for control characters only if there are escapes.
func (s *scanner) text(i int) int {
	if s.at(i) != '"' {
		return -1
	}
	i++
	n := bytes.IndexByte(s.buf[i:], '"')
	if n < 0 {
		return -1
	}
	if s.backslash < i {
		s.backslash = len(s.buf)
		if k := bytes.IndexByte(s.buf[i:], '\\'); k >= 0 {
			s.backslash = i + k
		}
	}
	if s.escaped = s.backslash < i+n; s.escaped {
		return escapedText(s.buf, i)
	}
	return i + n + 1
}

func (s *scanner) checkedText(i int) int {
	end := s.text(i)
	if end < 0 {
		return -1
	}
	for _, c := range s.buf[i:end] {
		if c < ' ' {
			return -1
		}
	}
	return end
}
