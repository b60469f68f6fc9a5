package shard

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Position is a place in a shard: its start (the zero value), one user record, or its end.
// Positions can be compared with == and ordered with Compare.
type Position struct {
	sequence string
	sub      int64
	end      bool
}

// At returns the position of a user record. The sequence number is decimal, as Kinesis gives it; the
// sub-sequence number counts the user records of a KPL aggregate, and is 0 for a plain record.
func At(sequence string, sub int64) Position {
	for len(sequence) > 1 && sequence[0] == '0' {
		sequence = sequence[1:]
	}
	return Position{sequence: sequence, sub: sub}
}

// End returns the position after the last record of a closed shard.
func End() Position { return Position{end: true} }

// IsStart reports whether nothing of the shard has been read.
func (p Position) IsStart() bool { return p == Position{} }

// IsEnd reports whether the shard is closed and has been read to its end.
func (p Position) IsEnd() bool { return p.end }

// Sequence returns the sequence number, or "" at the start and the end.
func (p Position) Sequence() string { return p.sequence }

// SubSequence returns the user record's index in its KPL aggregate.
func (p Position) SubSequence() int64 { return p.sub }

// Compare returns -1, 0 or 1 as p is before, at or after q.
func (p Position) Compare(q Position) int {
	switch {
	case p.end && q.end:
		return 0
	case p.end:
		return 1
	case q.end:
		return -1
	}
	return cmp.Or(cmp.Compare(len(p.sequence), len(q.sequence)),
		strings.Compare(p.sequence, q.sequence), cmp.Compare(p.sub, q.sub))
}

// String returns "start", "end" or "SEQUENCE/SUB".
func (p Position) String() string {
	switch {
	case p.end:
		return "end"
	case p.IsStart():
		return "start"
	}
	return p.sequence + "/" + strconv.FormatInt(p.sub, 10)
}

// MarshalText returns the form that String gives, which is how positions are stored.
func (p Position) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (p *Position) UnmarshalText(text []byte) error {
	switch s := string(text); s {
	case "start":
		*p = Position{}
	case "end":
		*p = End()
	default:
		sequence, index, _ := strings.Cut(s, "/")
		sub, err := strconv.ParseUint(index, 10, 63)
		if err != nil || sequence == "" || strings.Trim(sequence, "0123456789") != "" {
			return fmt.Errorf("%q is not a position: want start, end or SEQUENCE/SUB in decimal", s)
		}
		*p = At(sequence, int64(sub))
	}
	return nil
}

// Progress says how far a shard has been read.
type Progress struct {
	Position Position
	// ReadThrough is a time on the service's clock before which the shard holds nothing after
	// Position. It advances on an idle shard too, and is zero until the shard has been read.
	ReadThrough time.Time
}

// Range is the part of a shard after From, up to and including To.
type Range struct {
	Shard       string
	From, To    Position
	ReadThrough time.Time // that of To
	Skipped     Skip      // set if the range may hold records that were never read
}

// Skip says why a Range may hold records that were never read.
type Skip string

const (
	// SkipGap marks records that aged out of the stream, a loss that the user accepted.
	SkipGap Skip = "gap"
	// SkipAdopted marks records before a checkpoint that a sink took over from the store.
	SkipAdopted Skip = "adopted"
)
