// Package unpack turns a record's bytes into UTF-8 text: it undoes gzip and zstd, and converts UTF-16
// and UTF-32.
package unpack

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/weir/weir/internal/bufpool"
)

// MaxSize is the most that a record may unpack to.
const MaxSize = 64 << 20

// maxLayers allows for a producer that compresses what is compressed already, and stops a quine.
const maxLayers = 3

var errTooLarge = fmt.Errorf("record is too large: over %d MiB unpacked", MaxSize>>20)

// Text returns the text of a record, without a byte-order mark. If buffer is not nil, text points into
// it, and the caller gives it to bufpool.Put when done. An error reads as a dead letter's reason.
func Text(data []byte) (text, buffer []byte, err error) {
	if len(data) > MaxSize {
		return nil, nil, errTooLarge
	}
	if len(data) > 1 && data[0] == '{' && data[1] != 0 {
		return data, nil, nil
	}
	for layers := 0; ; layers++ {
		var out []byte
		packed := isGzip(data) || isZstd(data)
		width, order := encoding(data)
		switch {
		case packed && layers == maxLayers:
			err = fmt.Errorf("record is compressed too often: over %d times", maxLayers)
		case isGzip(data):
			out, err = unpackLine(gunzip, data)
		case packed:
			out, err = unpackLine(unzstd, data)
		case otherCompression(data) != "":
			err = fmt.Errorf("record is compressed in a format other than gzip or zstd: %s", otherCompression(data))
		case width > 1:
			out, err = toUTF8(data, width, order)
		default:
			return bytes.TrimPrefix(data, []byte("\uFEFF")), buffer, nil
		}
		if buffer != nil {
			bufpool.Put(buffer)
		}
		if err != nil {
			return nil, nil, err
		}
		if data, buffer = out, out; !packed {
			return bytes.TrimPrefix(data, []byte("\uFEFF")), buffer, nil
		}
	}
}

func isGzip(b []byte) bool { return len(b) >= 2 && b[0] == 0x1F && b[1] == 0x8B }

// isZstd also knows a skippable frame, which parallel compressors put first.
func isZstd(b []byte) bool {
	if len(b) < 4 {
		return false
	}
	magic := binary.LittleEndian.Uint32(b)
	return magic == 0xFD2FB528 || magic&^0xF == 0x184D2A50
}

// otherCompression names a format that is not unpacked. No text starts as these do.
func otherCompression(b []byte) string {
	for _, f := range [...]struct{ magic, name string }{
		{"\x78\x01", "zlib"}, {"\x78\x9C", "zlib"}, {"\x78\xDA", "zlib"}, {"\x04\x22\x4D\x18", "LZ4"},
		{"\xFF\x06\x00\x00sNaPpY", "Snappy"}, {"\x82SNAPPY\x00", "Snappy"}, {"\xFD7zXZ\x00", "xz"},
	} {
		if bytes.HasPrefix(b, []byte(f.magic)) {
			return f.name
		}
	}
	return ""
}

// unpackLine allows for a producer that ends every record with a line break, compressed or not.
func unpackLine(unpack func([]byte) ([]byte, error), data []byte) ([]byte, error) {
	out, err := unpack(data)
	if err == nil || errors.Is(err, errTooLarge) {
		return out, err
	}
	for _, end := range [...]string{"\n", "\r\n"} {
		if packed, ok := bytes.CutSuffix(data, []byte(end)); ok {
			if out, err := unpack(packed); err == nil {
				return out, nil
			}
		}
	}
	return nil, err
}

type gzipReader struct {
	source bytes.Reader
	gzip.Reader
}

var gzipReaders = sync.Pool{New: func() any { return new(gzipReader) }}

func gunzip(data []byte) ([]byte, error) {
	r := gzipReaders.Get().(*gzipReader)
	defer gzipReaders.Put(r)
	defer r.source.Reset(nil)
	r.source.Reset(data)
	if err := r.Reset(&r.source); err != nil {
		return nil, damaged("gzip", err)
	}
	// The trailer gives the last member's size. It is only a hint, since it may lie.
	hint := min(int64(binary.LittleEndian.Uint32(data[len(data)-4:])), 32*int64(len(data)))
	return readAll("gzip", &r.Reader, int(hint))
}

var zstdReaders sync.Pool

func unzstd(data []byte) ([]byte, error) {
	r, ok := zstdReaders.Get().(*zstd.Decoder)
	if !ok {
		// With a concurrency of one the decoder starts no goroutine, so it needs no Close.
		var err error
		r, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(2*MaxSize))
		if err != nil {
			return nil, damaged("zstd", err)
		}
	}
	if err := r.Reset(bytes.NewReader(data)); err != nil {
		return nil, damaged("zstd", err)
	}
	out, err := readAll("zstd", r, 4*len(data))
	if r.Reset(nil) == nil {
		zstdReaders.Put(r)
	}
	return out, err
}

func damaged(format string, err error) error {
	detail := bytes.ReplaceAll([]byte(err.Error()), []byte(": "), []byte(", "))
	return fmt.Errorf("damaged %s data: %s", format, bytes.TrimPrefix(detail, []byte(format+", ")))
}

func readAll(format string, r io.Reader, hint int) ([]byte, error) {
	out := bufpool.Get(min(max(hint+1, 512), MaxSize))[:0]
	for {
		var n int
		var err error
		if len(out) == MaxSize {
			if n, err = r.Read(make([]byte, 1)); n > 0 {
				bufpool.Put(out)
				return nil, errTooLarge
			}
		} else {
			if len(out) == cap(out) {
				// Long steps keep the sum of the buffers that a bomb goes through near the last one's size.
				size := 4 * len(out)
				if size > MaxSize/4 {
					size = MaxSize
				}
				grown := append(bufpool.Get(size)[:0], out...)
				bufpool.Put(out)
				out = grown
			}
			n, err = r.Read(out[len(out):cap(out)])
			out = out[:len(out)+n]
		}
		if errors.Is(err, io.EOF) {
			return out, nil
		}
		if err != nil {
			bufpool.Put(out)
			return nil, damaged(format, err)
		}
	}
}

// encoding goes by the byte-order mark, or else by the zero bytes around the first character, which in
// JSON is a bracket or white space.
func encoding(b []byte) (width int, bigEndian bool) {
	starts := func(c uint32) bool {
		return c == 0xFEFF || c == '{' || c == '[' || c == ' ' || c == '\n' || c == '\r' || c == '\t'
	}
	switch {
	case len(b) >= 4 && starts(binary.LittleEndian.Uint32(b)):
		return 4, false
	case len(b) >= 4 && starts(binary.BigEndian.Uint32(b)):
		return 4, true
	case len(b) >= 2 && starts(uint32(binary.LittleEndian.Uint16(b))):
		return 2, false
	case len(b) >= 2 && starts(uint32(binary.BigEndian.Uint16(b))):
		return 2, true
	}
	return 1, false
}

// toUTF8 writes the byte 0xFF for a unit that is no character, so that only the event around it fails.
func toUTF8(b []byte, width int, bigEndian bool) ([]byte, error) {
	if len(b)%width != 0 {
		return nil, fmt.Errorf("invalid UTF-%d, cut short: %d bytes", 8*width, len(b))
	}
	var order binary.ByteOrder = binary.LittleEndian
	if bigEndian {
		order = binary.BigEndian
	}
	out := bufpool.Get(len(b)/width + utf8.UTFMax)[:0]
	for ; len(b) > 0; b = b[width:] {
		r := rune(order.Uint16(b))
		if width == 4 {
			r = rune(order.Uint32(b))
		} else if utf16.IsSurrogate(r) && len(b) >= 4 {
			if both := utf16.DecodeRune(r, rune(order.Uint16(b[2:]))); both != utf8.RuneError {
				r, b = both, b[2:]
			}
		}
		if out = bufpool.Grow(out, utf8.UTFMax); utf8.ValidRune(r) {
			out = utf8.AppendRune(out, r)
		} else {
			out = append(out, 0xFF)
		}
		if len(out) > MaxSize {
			bufpool.Put(out)
			return nil, errTooLarge
		}
	}
	return out, nil
}
