package shard

import "time"

// Record is one user record: a plain Kinesis record, or one part of a KPL aggregate. Its slices point
// into its Page and are valid as long as that is.
type Record struct {
	Data         []byte
	Sequence     []byte // decimal digits
	SubSequence  int64
	PartitionKey []byte // nil if the record has none
	Arrival      time.Time
	// Err is set on a part of an aggregate that is damaged. Such a record becomes a dead letter.
	Err error
}

// Position returns the record's place in its shard.
func (r Record) Position() Position { return At(string(r.Sequence), r.SubSequence) }

// Page holds the user records of one answer from Kinesis, in order, in column buffers. It may be empty.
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

	records []Record
}

// Len returns the number of records.
func (p *Page) Len() int { return len(p.records) }

// Record returns the ith record, without allocating.
func (p *Page) Record(i int) Record { return p.records[i] }

// Append adds a copy of r, and moves Progress to it. It serves tests of a Processor.
func (p *Page) Append(r Record) {
	p.records = append(p.records, r)
	p.Progress = Progress{Position: r.Position(), ReadThrough: r.Arrival}
}
