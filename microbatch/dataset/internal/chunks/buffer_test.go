package chunks

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir/weir/internal/bufpool"
)

func TestBufferActsLikeASlice(t *testing.T) {
	bufpool.Poison()
	source := make([]byte, maxChunk+5000)
	if _, err := rand.NewChaCha8([32]byte{}).Read(source); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		var b, other Buffer
		var want []byte
		for _, n := range rapid.SliceOfN(rapid.IntRange(0, len(source)), 0, 6).Draw(t, "writes") {
			p := source[len(source)-n:]
			want = append(want, p...)
			if rapid.Bool().Draw(t, "taken") {
				other.Append(p)
				b.Take(&other)
			} else if written, err := b.Write(p); written != n || err != nil {
				t.Fatalf("Write = %d, %v", written, err)
			}
		}
		var all bytes.Buffer
		if n, err := b.WriteTo(&all); err != nil || n != b.Size() || !bytes.Equal(all.Bytes(), want) {
			t.Fatalf("WriteTo = %d, %v, want the %d bytes written", n, err, len(want))
		}
		if b.CRC32C() != crc32.Checksum(want, crc32.MakeTable(crc32.Castagnoli)) {
			t.Fatal("wrong checksum")
		}
		off := rapid.IntRange(0, len(want)).Draw(t, "offset")
		p := make([]byte, rapid.IntRange(1, len(want)+1).Draw(t, "length"))
		n, err := b.ReadAt(p, int64(off))
		if !bytes.Equal(p[:n], want[off:min(off+len(p), len(want))]) || errors.Is(err, io.EOF) != (n < len(p)) {
			t.Fatalf("ReadAt = %d, %v", n, err)
		}
		b.Release()
		b.Release()
		if b.Size() != 0 || other.Size() != 0 {
			t.Fatal("not empty after Release and Take")
		}
	})
}
