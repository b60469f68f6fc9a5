package kpl

import (
	"crypto/md5"
	"encoding/binary"
	"math/bits"
)

// Range is a shard's range of hash keys, inclusive.
type Range struct{ first, last hash }

// ParseRange reads a range's decimal bounds.
func ParseRange(first, last string) (r Range, ok bool) {
	if r.first, ok = parseHash([]byte(first)); ok {
		r.last, ok = parseHash([]byte(last))
	}
	return r, ok
}

// Holds reports whether the part's explicit hash key, or else the hash of its partition key, is in r.
func (r Range) Holds(p *Part) (bool, error) {
	var h hash
	if p.HashKey == nil {
		sum := md5.Sum(p.Key)
		h = hash{binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:])}
	} else {
		var ok bool
		if h, ok = parseHash(p.HashKey); !ok {
			return false, ErrHashKey
		}
	}
	return !h.less(r.first) && !r.last.less(h), nil
}

type hash struct{ high, low uint64 }

func (h hash) less(other hash) bool {
	return h.high < other.high || h.high == other.high && h.low < other.low
}

func parseHash(text []byte) (h hash, ok bool) {
	for _, c := range text {
		over, high := bits.Mul64(h.high, 10)
		spill, low := bits.Mul64(h.low, 10)
		var carry uint64
		h.low, carry = bits.Add64(low, uint64(c-'0'), 0)
		h.high, carry = bits.Add64(high, spill, carry)
		if c-'0' > 9 || over != 0 || carry != 0 {
			return hash{}, false
		}
	}
	return h, len(text) > 0
}
