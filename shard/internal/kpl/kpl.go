// Package kpl unpacks the aggregates that the Kinesis Producer Library writes, without copying them.
package kpl

import (
	"bytes"
	"crypto/md5"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
)

// Lead is the first byte of every aggregate.
const Lead = 0xF3

const magic = "\xF3\x89\x9A\xC2"

// The faults of a single part.
var (
	ErrKeyIndex     = errors.New("KPL aggregate: the partition key index is out of range")
	ErrHashKeyIndex = errors.New("KPL aggregate: the explicit hash key index is out of range")
	ErrHashKey      = errors.New("KPL aggregate: the explicit hash key is not a 128-bit decimal number")
)

// Field numbers of the aggregate, of a part and of a tag.
const (
	fieldKey, fieldHashKey, fieldPart                     = 1, 2, 3
	fieldKeyIndex, fieldHashKeyIndex, fieldData, fieldTag = 1, 2, 3, 4
	fieldTagKey                                           = 1
)

// Part is one user record. Its slices are cut from the aggregate and keep its capacity, from which
// their offsets follow.
type Part struct {
	Data    []byte
	Key     []byte // nil if its index is out of range
	HashKey []byte // nil if it has none
	Err     error
}

// Aggregate iterates over the parts of one aggregate after another. The zero value is ready.
type Aggregate struct {
	message, rest  []byte
	keys, hashKeys []extent
}

type extent struct{ from, to uint32 }

// Open reports whether data is an aggregate: it has the magic bytes, the right digest, and a whole
// message with every required field. Anything else is a plain record, as it is to the KCL.
func (a *Aggregate) Open(data []byte) bool {
	a.message, a.rest, a.keys, a.hashKeys = nil, nil, a.keys[:0], a.hashKeys[:0]
	if len(data) <= len(magic)+md5.Size || string(data[:len(magic)]) != magic {
		return false
	}
	message := data[len(magic) : len(data)-md5.Size]
	if sum := md5.Sum(message); !bytes.Equal(sum[:], data[len(data)-md5.Size:]) {
		return false
	}
	var f field
	for rest := message; len(rest) > 0; {
		var ok bool
		if rest, ok = f.read(rest); !ok {
			return false
		}
		end := len(message) - len(rest)
		where := extent{uint32(end - len(f.bytes)), uint32(end)}
		switch {
		case f.is(fieldKey, protowire.BytesType):
			a.keys = append(a.keys, where)
		case f.is(fieldHashKey, protowire.BytesType):
			a.hashKeys = append(a.hashKeys, where)
		case f.is(fieldPart, protowire.BytesType):
			var p rawPart
			if !p.parse(f.bytes) {
				return false
			}
		}
	}
	a.message, a.rest = message, message
	return true
}

// Next sets part to the next one, and reports whether there was one.
func (a *Aggregate) Next(part *Part) bool {
	var f field
	for len(a.rest) > 0 {
		a.rest, _ = f.read(a.rest) // Open checked the whole message
		if !f.is(fieldPart, protowire.BytesType) {
			continue
		}
		var p rawPart
		p.parse(f.bytes)
		*part = Part{Data: p.data}
		if p.hasHashKey {
			if part.HashKey = a.lookUp(a.hashKeys, p.hashKey); part.HashKey == nil {
				part.Err = ErrHashKeyIndex
			}
		}
		if part.Key = a.lookUp(a.keys, p.key); part.Key == nil {
			part.Err = ErrKeyIndex
		}
		return true
	}
	return false
}

func (a *Aggregate) lookUp(table []extent, i uint64) []byte {
	if i >= uint64(len(table)) {
		return nil
	}
	return a.message[table[i].from:table[i].to]
}

type rawPart struct {
	key, hashKey uint64
	hasHashKey   bool
	data         []byte
}

func (p *rawPart) parse(b []byte) bool {
	var f field
	hasKey, hasData := false, false
	for len(b) > 0 {
		var ok bool
		if b, ok = f.read(b); !ok {
			return false
		}
		switch {
		case f.is(fieldKeyIndex, protowire.VarintType):
			p.key, hasKey = f.number, true
		case f.is(fieldHashKeyIndex, protowire.VarintType):
			p.hashKey, p.hasHashKey = f.number, true
		case f.is(fieldData, protowire.BytesType):
			p.data, hasData = f.bytes, true
		case f.is(fieldTag, protowire.BytesType) && !validTag(f.bytes):
			return false
		}
	}
	return hasKey && hasData
}

func validTag(b []byte) bool {
	var f field
	hasKey := false
	for len(b) > 0 {
		var ok bool
		if b, ok = f.read(b); !ok {
			return false
		}
		hasKey = hasKey || f.is(fieldTagKey, protowire.BytesType)
	}
	return hasKey
}

// field is one field of a protobuf message.
type field struct {
	id     protowire.Number
	kind   protowire.Type
	number uint64
	bytes  []byte
}

func (f *field) is(id protowire.Number, kind protowire.Type) bool {
	return f.id == id && f.kind == kind
}

func (f *field) read(b []byte) (rest []byte, ok bool) {
	var n int
	if f.id, f.kind, n = protowire.ConsumeTag(b); n < 0 {
		return nil, false
	}
	b, f.bytes = b[n:], nil
	switch f.kind {
	case protowire.VarintType:
		f.number, n = protowire.ConsumeVarint(b)
	case protowire.BytesType:
		f.bytes, n = protowire.ConsumeBytes(b)
	default:
		n = protowire.ConsumeFieldValue(f.id, f.kind, b)
	}
	if n < 0 {
		return nil, false
	}
	return b[n:], true
}
