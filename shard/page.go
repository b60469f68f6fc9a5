package shard

import (
	"slices"
	"time"

	"github.com/weir/weir/shard/internal/wire"
)

// Record is one user record: a plain Kinesis record, or one part of a KPL aggregate. Its slices point
// into its Page and are valid as long as that is.
type Record struct {
	Data         []byte
	Sequence     []byte // decimal digits
	SubSequence  int64
	PartitionKey []byte // nil if the record has none
	Arrival      time.Time
	// Err is set on a part of an aggregate that is damaged, and where the partition key is not UTF-8.
	// Such a record becomes a dead letter.
	Err error
}

// Position returns the record's place in its shard.
func (r Record) Position() Position { return At(string(r.Sequence), r.SubSequence) }

// Page holds user records of one answer from Kinesis, in order, in buffers without pointers. It may be
// empty. An answer whose aggregates unpack to more than 10,000 records comes as several pages.
type Page struct {
	// Progress is how far the shard is read once this page is processed. Its position is never before
	// the last record's, and is beyond it when later records were filtered out.
	Progress Progress
	// Lag is how far the page is behind the tip of the shard.
	Lag time.Duration
	// CaughtUp is set on an empty page at the tip of the shard.
	CaughtUp bool
	// Gap is set when records before this page aged out unread, and ReadConfig accepts that.
	Gap bool

	buf     []byte
	entries []wire.Entry
	errs    []error
}

// Len returns the number of records.
func (p *Page) Len() int { return len(p.entries) }

// Record returns the ith record, without allocating.
func (p *Page) Record(i int) (r Record) {
	e := &p.entries[i]
	r.Data, r.Sequence, r.PartitionKey = e.Data.In(p.buf), e.Sequence.In(p.buf), e.Key.In(p.buf)
	r.SubSequence, r.Arrival = e.Sub, e.Time()
	if e.Err != 0 {
		r.Err = p.errs[e.Err-1]
	}
	return r
}

// Append adds a copy of r, and moves Progress to it. It serves tests of a Processor, on a Page of
// their own.
func (p *Page) Append(r Record) {
	e := wire.Entry{Key: wire.Nil, Sub: r.SubSequence, Arrival: wire.Nanos(r.Arrival)}
	p.buf = slices.Grow(p.buf, 1) // an empty key is not nil
	p.buf, e.Data = wire.Put(p.buf, r.Data)
	p.buf, e.Sequence = wire.Put(p.buf, r.Sequence)
	if r.PartitionKey != nil {
		p.buf, e.Key = wire.Put(p.buf, r.PartitionKey)
	}
	if r.Err != nil {
		p.errs = append(p.errs, r.Err)
		e.Err = int32(len(p.errs))
	}
	p.entries = append(p.entries, e)
	p.Progress = Progress{Position: r.Position(), ReadThrough: r.Arrival}
}
