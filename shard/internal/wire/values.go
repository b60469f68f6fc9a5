package wire

import (
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// digits returns the offset of the first byte from i on that is not a decimal digit.
func digits(b []byte, i int) int {
	const ones = 0x0101010101010101
	for ; i+8 <= len(b); i += 8 {
		// A digit has the high nibble 3, and keeps it when 6 is added.
		w := binary.LittleEndian.Uint64(b[i:])
		if w&(0xF0*ones) != 0x30*ones || (w+6*ones)&(0xF0*ones) != 0x30*ones {
			break
		}
	}
	for i < len(b) && b[i]-'0' <= 9 {
		i++
	}
	return i
}

var powersOfTen = [...]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15}

// timestamp reads epoch seconds, and cuts them to milliseconds with the SDK's own rounding.
func (s *scanner) timestamp(from int, nanos *int64) int {
	if s.at(from)-'1' > 8 {
		return -1
	}
	var mantissa uint64
	i, count, scale := from, 0, 0
	for ; s.at(i)-'0' <= 9; i++ {
		mantissa = mantissa*10 + uint64(s.buf[i]-'0')
		count++
	}
	if s.at(i) == '.' {
		for i++; s.at(i)-'0' <= 9; i++ {
			mantissa = mantissa*10 + uint64(s.buf[i]-'0')
			scale++
		}
		if scale == 0 {
			return -1
		}
		count += scale
	}
	if s.at(i)|0x20 == 'e' {
		if i++; s.at(i) == '+' {
			i++
		}
		if s.at(i)-'0' > 9 {
			return -1
		}
		scale -= int(s.buf[i] - '0')
		i++ // a second digit is no separator, so that the caller gives up
	}
	// Up to 15 digits and the power of ten are exact as floats, so their quotient is correctly rounded.
	var seconds float64
	switch {
	case count > 15:
		var err error
		if seconds, err = strconv.ParseFloat(string(s.buf[from:i]), 64); err != nil {
			return -1
		}
	case scale < 0:
		seconds = float64(mantissa) * powersOfTen[-scale]
	default:
		seconds = float64(mantissa) / powersOfTen[scale]
	}
	if seconds > 9e9 {
		return -1
	}
	*nanos = int64(seconds*1e3) * 1e6
	return i
}

var shortEscapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// escapedText returns the offset after the string whose contents start at i, if they are valid UTF-8
// with valid escapes, and otherwise -1.
func escapedText(b []byte, i int) int {
	for from := i; i < len(b) && b[i] >= ' '; {
		switch b[i] {
		case '"':
			if !utf8.Valid(b[from:i]) {
				return -1
			}
			return i + 1
		case '\\':
			_, n := escape(b[i:])
			if n == 0 {
				return -1
			}
			i += n
		default:
			i++
		}
	}
	return -1
}

// unescape rewrites contents that escapedText accepted, and returns their new length.
func unescape(b []byte) int {
	w := 0
	for i := 0; i < len(b); {
		if b[i] != '\\' {
			b[w] = b[i]
			w, i = w+1, i+1
			continue
		}
		r, n := escape(b[i:])
		w, i = w+utf8.EncodeRune(b[w:], r), i+n
	}
	return w
}

// escape decodes the escape at the start of b. Its length is 0 if it is invalid or half a surrogate pair.
func escape(b []byte) (r rune, length int) {
	if len(b) >= 2 && shortEscapes[b[1]] != 0 {
		return rune(shortEscapes[b[1]]), 2
	}
	if r = codeUnit(b); r < 0 {
		return 0, 0
	}
	if !utf16.IsSurrogate(r) {
		return r, 6
	}
	if r = utf16.DecodeRune(r, codeUnit(b[6:])); r == utf8.RuneError {
		return 0, 0
	}
	return r, 12
}

// codeUnit decodes \uXXXX, or returns -1.
func codeUnit(b []byte) rune {
	var unit [2]byte
	if len(b) < 6 || b[0] != '\\' || b[1] != 'u' {
		return -1
	}
	if _, err := hex.Decode(unit[:], b[2:6]); err != nil {
		return -1
	}
	return rune(binary.BigEndian.Uint16(unit[:]))
}
