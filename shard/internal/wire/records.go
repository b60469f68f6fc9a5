// Package wire holds the records of one Kinesis answer in two pooled buffers without pointers, and
// fills them straight from the JSON of a GetRecords answer.
package wire

import (
	"errors"
	"fmt"
	"math"
	"time"
	"unicode/utf8"
	"unsafe"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/weir/weir/internal/bufpool"
)

const (
	// MaxSize is the largest buffer that a Span can address.
	MaxSize = math.MaxInt32
	// NoTime is the Arrival of a record that has none.
	NoTime = math.MinInt64
	// EntrySize is the size of an Entry in bytes.
	EntrySize = int(unsafe.Sizeof(Entry{}))
)

// ErrTooLarge means that an answer does not fit in MaxSize bytes.
var ErrTooLarge = errors.New("the answer is larger than 2 GiB: ask for fewer records a call")

// Span is a part of a buffer. A negative length stands for nil.
type Span struct{ Off, Len int32 }

// Nil is the Span of an absent value.
var Nil = Span{Len: -1}

// In returns the span's bytes. Appending to them does not overwrite their neighbours.
func (s Span) In(buf []byte) []byte {
	if s.Len < 0 {
		return nil
	}
	return buf[s.Off : s.Off+s.Len : s.Off+s.Len]
}

// Entry locates one record in a buffer.
type Entry struct {
	Data, Sequence, Key Span
	Arrival             int64 // Unix nanoseconds, or NoTime
	Sub                 int64
	Err                 int32 // for the holder of the entry: 0, or one more than an index of its errors
	// Noted while the bytes are in the processor's cache, so that a plain record need not be visited again.
	Lead     byte // the data's first, or 0
	KeyValid bool // the key is known to be UTF-8
}

func (e *Entry) note(buf []byte) {
	if e.Data.Len > 0 {
		e.Lead = buf[e.Data.Off]
	}
	e.KeyValid = utf8.Valid(e.Key.In(buf))
}

// Time returns the arrival time in UTC.
func (e *Entry) Time() time.Time {
	if e.Arrival == NoTime {
		return time.Time{}
	}
	return time.Unix(0, e.Arrival).UTC()
}

// Nanos converts a time for Entry.Arrival.
func Nanos(t time.Time) int64 {
	if t.IsZero() {
		return NoTime
	}
	return t.UnixNano()
}

// Index is a list of entries in pooled memory. The zero value is empty.
type Index struct{ mem []byte }

// Len returns the number of entries.
func (x *Index) Len() int { return len(x.mem) / EntrySize }

// Entries returns the list, which is valid until the next change.
func (x *Index) Entries() []Entry {
	if len(x.mem) == 0 {
		return nil
	}
	return unsafe.Slice((*Entry)(unsafe.Pointer(unsafe.SliceData(x.mem))), x.Len())
}

// Grow makes room for n more entries.
func (x *Index) Grow(n int) { x.mem = bufpool.Grow(x.mem, n*EntrySize) }

// Add appends a copy of e.
func (x *Index) Add(e *Entry) {
	n := len(x.mem)
	if cap(x.mem)-n < EntrySize {
		x.Grow(1)
	}
	x.mem = x.mem[:n+EntrySize]
	*(*Entry)(unsafe.Pointer(&x.mem[n])) = *e
}

// Reset empties the list and keeps its memory.
func (x *Index) Reset() { x.mem = x.mem[:0] }

// Release empties the list and returns its memory to the pool.
func (x *Index) Release() {
	bufpool.Put(x.mem)
	x.mem = nil
}

// Records are Kinesis records, each with a decimal sequence number. The zero value is empty.
type Records struct {
	Buf []byte // from bufpool
	Index
}

// Release returns the memory to the pool. Nothing may point into it afterwards.
func (r *Records) Release() {
	bufpool.Put(r.Buf)
	r.Buf = nil
	r.Index.Release()
}

// Size returns the number of bytes that Append copies.
func Size(records []types.Record) int {
	n := 0
	for i := range records {
		r := &records[i]
		n += len(r.Data) + len(aws.ToString(r.SequenceNumber)) + len(aws.ToString(r.PartitionKey))
	}
	return n
}

// Append copies records that the SDK decoded.
func (r *Records) Append(records []types.Record) error {
	size := Size(records)
	if size > MaxSize-len(r.Buf) {
		return ErrTooLarge
	}
	r.Buf = bufpool.Grow(r.Buf, size)
	r.Grow(len(records))
	for i := range records {
		from := &records[i]
		e := Entry{Key: Nil, Arrival: Nanos(aws.ToTime(from.ApproximateArrivalTimestamp))}
		r.Buf, e.Sequence = Put(r.Buf, aws.ToString(from.SequenceNumber))
		if sequence := e.Sequence.In(r.Buf); len(sequence) == 0 || digits(sequence, 0) != len(sequence) {
			return fmt.Errorf("a record has the sequence number %.140q, which is not decimal", sequence)
		}
		r.Buf, e.Data = Put(r.Buf, from.Data)
		if from.PartitionKey != nil {
			r.Buf, e.Key = Put(r.Buf, *from.PartitionKey)
		}
		e.note(r.Buf)
		r.Add(&e)
	}
	return nil
}

// Put appends a value to buf and says where it went.
func Put[T string | []byte](buf []byte, value T) ([]byte, Span) {
	return append(buf, value...), span(len(buf), len(buf)+len(value))
}

func span(from, to int) Span { return Span{Off: int32(from), Len: int32(to - from)} }
