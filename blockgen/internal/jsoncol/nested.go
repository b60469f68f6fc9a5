package jsoncol

import (
	"bytes"
	"encoding/binary"
	"unicode/utf8"

	"github.com/weir/weir/blockgen/internal/coltype"
	"github.com/weir/weir/blockgen/internal/jsontext"
)

// The methods that read a value take its index and return the index after it, or a negative number.
// Those for objects, lists and maps leave on b.rescued either nothing or one JSON value, of their own
// shape, with the keys that the schema lacks.

const failed = -1

func (b *Builder) fail(path, cause string, value []byte) int {
	b.fault = fault{path, cause, value}
	return failed
}

func (b *Builder) object(c *column, src []byte, i, row, depth int) int {
	if b.careful {
		b.chooseKeys(c, src, i)
	}
	mark, keys := len(b.rescued), b.scratch.OpenKeys()
	guesses := &c.first
	i, more := jsontext.Open(src, i)
	for more {
		var f *column
		key := i
		if rest := src[i:]; !b.careful {
			var w0, w1 uint64
			if len(rest) >= 16 {
				w0, w1 = binary.LittleEndian.Uint64(rest), binary.LittleEndian.Uint64(rest[8:])
			} else {
				w0, w1 = lastWords(src, len(rest))
			}
			if g := guesses[0]; g != nil && g.key.matches(w0, w1, rest) {
				f = g
			} else if g := guesses[1]; g != nil && g.key.matches(w0, w1, rest) {
				f = g
			}
		}
		if f != nil {
			i = jsontext.Space(src, i+f.key.size)
		} else if f, i = b.member(c, src, i, mark, depth); f != nil && f != guesses[0] {
			guesses[0], guesses[1] = f, guesses[0]
		}
		if f != nil {
			if f.n > row {
				return failed // a second key for this field
			}
			guesses = &f.after
			inner := len(b.rescued)
			if i = b.value(f, src, i, row, depth+1); i >= 0 && len(b.rescued) > inner {
				b.nameRescued(mark, inner, src, key)
			}
		}
		if jsontext.At(src, i) == ',' && jsontext.At(src, i+1) == '"' {
			i++
		} else {
			i, more = jsontext.Next(src, i, '}')
		}
	}
	if i >= 0 && len(b.rescued) > mark {
		if b.rescued = append(b.rescued, '}'); !b.scratch.CloseKeys(keys) {
			return failed
		}
	}
	return i
}

// lastWords returns the last n bytes of src, fewer than 16, as two words padded with zeros.
func lastWords(src []byte, n int) (w0, w1 uint64) {
	var padded [16]byte
	copy(padded[:], src[len(src)-n:])
	return binary.LittleEndian.Uint64(padded[:]), binary.LittleEndian.Uint64(padded[8:])
}

// member reads a key that was not predicted. It returns the key's field and the start of its value, or
// else rescues the member and returns its end.
func (b *Builder) member(c *column, src []byte, i, mark, depth int) (*column, int) {
	raw, flags, value := jsontext.Key(src, i)
	if value < 0 {
		return nil, failed
	}
	key, ok := b.scratch.Text(raw, flags)
	if ok {
		if f := b.field(c, key); f != nil && (!b.careful || f.winner == i) {
			return f, value
		}
	}
	switch {
	case b.plan.cloudWatch:
		return nil, jsontext.Skip(src, value, depth+1)
	case !ok || !b.scratch.AddKey(key):
		return nil, b.fail(coltype.Rescued, b.scratch.Cause, src[i:])
	}
	b.rescued = append(append(append(b.rescued, separator(len(b.rescued) == mark)), src[i:i+len(raw)+2]...), ':')
	if b.rescued, i = b.scratch.Compact(b.rescued, src, value, depth+1); i < 0 {
		return nil, b.fail(coltype.Rescued, b.scratch.Cause, src[^i:])
	}
	return nil, i
}

func separator(first bool) byte {
	if first {
		return '{'
	}
	return ','
}

// field returns the field that key names, ignoring case, or nil.
func (b *Builder) field(c *column, key []byte) *column {
	folded := key
	for _, ch := range key {
		if ch-'A' < 26 || ch >= utf8.RuneSelf {
			folded = b.fold(key)
			break
		}
	}
	if index, ok := c.node.byName[string(folded)]; ok {
		return &c.children[index]
	}
	return nil
}

// fold is coltype.Fold without an allocation for ASCII.
func (b *Builder) fold(key []byte) []byte {
	b.text = append(b.text[:0], key...)
	for i, ch := range key {
		if ch >= utf8.RuneSelf {
			return bytes.ToLower(key)
		}
		if ch-'A' < 26 {
			b.text[i] = ch | 0x20
		}
	}
	return b.text
}

// chooseKeys gives each field its key in a well-formed object without repeats: the exact one, or else
// the last that differs only in case.
func (b *Builder) chooseKeys(c *column, src []byte, i int) {
	for j := range c.children {
		c.children[j].winner = -1
	}
	var exact []*column
	for i, more := jsontext.Open(src, i); more; {
		raw, flags, value := jsontext.Key(src, i)
		if key, ok := b.scratch.Text(raw, flags); ok {
			switch f := b.field(c, key); {
			case f == nil:
			case string(key) == f.node.name:
				f.winner, exact = ^i-1, append(exact, f) // below -1, which no later key replaces
			case f.winner >= -1:
				f.winner = i
			}
		}
		i, more = jsontext.Next(src, jsontext.Skip(src, value, 0), '}')
	}
	for _, f := range exact {
		f.winner = ^(f.winner + 1)
	}
}

// insertRescued opens a gap of n bytes in b.rescued.
func (b *Builder) insertRescued(at, n int) []byte {
	size := len(b.rescued)
	b.rescued = append(b.rescued, make([]byte, n)...)
	copy(b.rescued[at+n:], b.rescued[at:size])
	return b.rescued[at : at+n]
}

// nameRescued makes what a value left at inner a member, under the key at src[key], of the object at mark.
func (b *Builder) nameRescued(mark, inner int, src []byte, key int) {
	end, _ := jsontext.String(src, key)
	gap := b.insertRescued(inner, end-key+2)
	gap[0], gap[len(gap)-1] = separator(inner == mark), ':'
	copy(gap[1:], src[key:end])
}

func (b *Builder) list(c *column, src []byte, i, row, depth int) int {
	elem := &c.children[0]
	mark, count := len(b.rescued), 0
	i, more := jsontext.Open(src, i)
	for ; more; count++ {
		if b.room -= elem.node.width; b.room < 0 {
			return failed
		}
		inner := len(b.rescued)
		if i = b.value(elem, src, i, c.used+count, depth+1); i < 0 {
			return failed
		}
		// Elements keep their places: null stands for one that has nothing to rescue.
		switch grew := len(b.rescued) > inner; {
		case inner > mark && grew:
			b.insertRescued(inner, 1)[0] = ','
		case inner > mark:
			b.rescued = append(b.rescued, ",null"...)
		case grew:
			gap := b.insertRescued(inner, 1+count*len("null,"))
			for gap[0], gap = '[', gap[1:]; len(gap) > 0; {
				gap = gap[copy(gap, "null,"):]
			}
		}
		i, more = jsontext.Next(src, i, ']')
	}
	if len(b.rescued) > mark {
		b.rescued = append(b.rescued, ']')
	}
	c.putOffset(row, count)
	return i
}

func (b *Builder) entries(c *column, src []byte, i, row, depth int) int {
	names, values := &c.children[0], &c.children[1]
	mark, keys, count := len(b.rescued), b.scratch.OpenKeys(), 0
	i, more := jsontext.Open(src, i)
	for ; more; count++ {
		raw, flags, value := jsontext.Key(src, i)
		if b.room -= names.node.width + values.node.width; b.room < 0 || value < 0 {
			return failed
		}
		key, ok := b.scratch.Text(raw, flags)
		if !ok || !b.scratch.AddKey(key) {
			return b.fail(c.node.path, b.scratch.Cause, src[i:])
		}
		b.putBytes(names, c.used+count, key)
		inner := len(b.rescued)
		end := b.value(values, src, value, c.used+count, depth+1)
		if end < 0 {
			return failed
		}
		if len(b.rescued) > inner {
			b.nameRescued(mark, inner, src, i)
		}
		i, more = jsontext.Next(src, end, '}')
	}
	if !b.scratch.CloseKeys(keys) {
		return failed
	}
	if len(b.rescued) > mark {
		b.rescued = append(b.rescued, '}')
	}
	c.putOffset(row, count)
	return i
}
