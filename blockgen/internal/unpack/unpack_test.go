package unpack

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/klauspost/compress/zstd"

	"github.com/weir/weir/internal/bufpool"
)

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(data)
	_ = w.Close()
	return out.Bytes()
}

var encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))

func zstded(data []byte) []byte { return encoder.EncodeAll(data, nil) }

func wide[T uint16 | rune](units []T, order binary.ByteOrder) []byte {
	out, _ := binary.Append(nil, order, units)
	return out
}

func forms(text string) map[string][]byte {
	plain, marked := []byte(text), []rune("\uFEFF"+text)
	half := len(plain) / 2
	return map[string][]byte{
		"plain":             plain,
		"UTF-8 mark":        []byte(string(marked)),
		"UTF-16LE":          wide(utf16.Encode(marked), binary.LittleEndian),
		"UTF-16BE":          wide(utf16.Encode(marked), binary.BigEndian),
		"UTF-16LE, no mark": wide(utf16.Encode(marked[1:]), binary.LittleEndian),
		"UTF-16BE, no mark": wide(utf16.Encode(marked[1:]), binary.BigEndian),
		"UTF-32LE":          wide(marked, binary.LittleEndian),
		"UTF-32BE":          wide(marked, binary.BigEndian),
		"gzip members":      slices.Concat(gzipped(plain[:half]), gzipped(plain[half:])),
		"zstd frames":       slices.Concat([]byte("\x50\x2a\x4d\x18\x01\x00\x00\x00x"), zstded(plain[:half]), zstded(plain[half:])),
		"gzip and LF":       append(gzipped(plain), '\n'),
		"zstd and CRLF":     append(zstded(plain), "\r\n"...),
		"zstd in gzip":      gzipped(zstded(plain)),
		"UTF-16 in gzip":    gzipped(wide(utf16.Encode(marked), binary.LittleEndian)),
	}
}

func TestForms(t *testing.T) {
	bufpool.Poison()
	for _, want := range []string{`{"a":"é😀"}`, "[" + strings.Repeat("語", 10_000)} {
		for name, data := range forms(want) {
			if got, _, err := Text(data); err != nil || string(got) != want {
				t.Errorf("%s: got %.40q, %v", name, got, err)
			}
		}
	}
}

func TestDamage(t *testing.T) {
	text := []byte(`{"a":"some text"}`)
	flipped := gzipped(text)
	flipped[len(flipped)-6] ^= 1
	for _, c := range []struct {
		data []byte
		want string
	}{
		{gzipped(text)[:2], "damaged gzip data: "},
		{gzipped(text)[:25], "damaged gzip data: unexpected EOF"},
		{flipped, "damaged gzip data: invalid checksum"},
		{append(gzipped(text), "{}"...), "damaged gzip data: "},
		{append(gzipped(text), text...), "damaged gzip data: "},
		{zstded(text)[:4], "damaged zstd data: "},
		{zstded(text)[:12], "damaged zstd data: "},
		{append(zstded(text), "{}"...), "damaged zstd data: "},
		{append(gzipped(text)[:25], '\n'), "damaged gzip data: "},
		{[]byte("\x1f\x8b\n"), "damaged gzip data: "},
		{[]byte("x\x9c\xabV"), "record is compressed in a format other than gzip or zstd: zlib"},
		{gzipped(gzipped(gzipped(gzipped(text)))), "record is compressed too often"},
		{[]byte("\xff\xfe{\x00}"), "invalid UTF-16"},
	} {
		if got, _, err := Text(c.data); err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%q: got %q, %v; want %s", c.data, got, err, c.want)
		}
	}
	if got, _, _ := Text(wide([]uint16{0xFEFF, 'a', 0xD800, 'b'}, binary.BigEndian)); string(got) != "a\xffb" {
		t.Errorf("a lone surrogate gives %q", got)
	}
}

// A record that is cut anywhere but between its members must not pass for a shorter one.
func TestCutMember(t *testing.T) {
	for _, member := range [][]byte{gzipped([]byte(`{"a":1}`)), zstded([]byte(`{"a":1}`))} {
		for cut := 1; cut < len(member); cut++ {
			for _, end := range []string{"", "\n"} {
				if got, _, err := Text(slices.Concat(member, member[:cut], []byte(end))); err == nil {
					t.Errorf("%q and %q: got %q", member[:cut], end, got)
				}
			}
		}
	}
}

func TestBombs(t *testing.T) {
	mebibyte := make([]byte, 1<<20)
	for name, unit := range map[string][]byte{"gzip": gzipped(mebibyte), "zstd": zstded(mebibyte)} {
		var before, after runtime.MemStats
		bomb := bytes.Repeat(unit, 2000)
		runtime.ReadMemStats(&before)
		_, _, err := Text(bomb)
		runtime.ReadMemStats(&after)
		if took := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, errTooLarge) || took > 2*MaxSize {
			t.Errorf("%s: %v after %d bytes", name, err, took)
		}
		if text, _, err := Text(bytes.Repeat(unit, 64)); err != nil || len(text) != MaxSize {
			t.Errorf("%s at the limit: %d bytes, %v", name, len(text), err)
		}
	}
}

func FuzzText(f *testing.F) {
	for _, data := range forms(`{"a":"é😀"}`) {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		check := func(data []byte) string {
			text, buffer, err := Text(data)
			if len(text) > MaxSize || err != nil && (buffer != nil || !strings.Contains(err.Error(), ": ")) {
				t.Fatalf("%d bytes, %v", len(text), err)
			}
			defer bufpool.Put(buffer)
			return string(text)
		}
		check(data)
		if want := "{ " + string(data); utf8.Valid(data) && check(wide(utf16.Encode([]rune(want)), binary.LittleEndian)) != want {
			t.Fatalf("%q changes in UTF-16", want)
		}
	})
}
