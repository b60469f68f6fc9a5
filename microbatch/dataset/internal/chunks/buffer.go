// Package chunks holds a file's bytes in pooled pieces, so that it grows without being copied.
package chunks

import (
	"errors"
	"hash/crc32"
	"io"
	"sort"

	"github.com/weir/weir/internal/bufpool"
)

const (
	maxChunk = 1 << 20
	maxSpare = 16 << 10 // what a chunk may hold for later appends
	minTaken = 16 << 10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Buffer is an append-only sequence of bytes. The zero value is empty and ready. Reading consumes
// nothing, and any number of goroutines may read at once while none writes.
type Buffer struct {
	chunks []chunk
	size   int64
}

type chunk struct {
	start int64
	data  []byte
}

// Size returns the number of bytes held.
func (b *Buffer) Size() int64 { return b.size }

// Write appends p. It never fails.
func (b *Buffer) Write(p []byte) (int, error) {
	b.Append(p)
	return len(p), nil
}

// Append adds a copy of p.
func (b *Buffer) Append(p []byte) {
	for len(p) > 0 {
		if n := len(b.chunks); n == 0 || len(b.chunks[n-1].data) == cap(b.chunks[n-1].data) {
			// Chunks grow with the contents, so that thousands of small files stay small.
			size := min(max(len(p), int(min(b.size/4, maxSpare)), 512), maxChunk)
			b.chunks = append(b.chunks, chunk{b.size, bufpool.Get(size)[:0]})
		}
		last := &b.chunks[len(b.chunks)-1]
		n := min(len(p), cap(last.data)-len(last.data))
		last.data = append(last.data, p[:n]...)
		b.size += int64(n)
		p = p[n:]
	}
}

// Take moves the contents of other to the end of b, and leaves other empty. It copies only the chunks
// that are small or mostly unused.
func (b *Buffer) Take(other *Buffer) {
	for _, c := range other.chunks {
		if len(c.data) < max(cap(c.data)/2, minTaken) {
			b.Append(c.data)
			bufpool.Put(c.data)
			continue
		}
		b.chunks = append(b.chunks, chunk{b.size, c.data})
		b.size += int64(len(c.data))
	}
	*other = Buffer{}
}

// ReadAt implements io.ReaderAt.
func (b *Buffer) ReadAt(p []byte, off int64) (int, error) {
	if off < 0 {
		return 0, errors.New("read at a negative offset")
	}
	n := 0
	i := sort.Search(len(b.chunks), func(i int) bool { return b.chunks[i].start+int64(len(b.chunks[i].data)) > off })
	for ; i < len(b.chunks) && n < len(p); i++ {
		n += copy(p[n:], b.chunks[i].data[off+int64(n)-b.chunks[i].start:])
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// WriteTo writes all of the contents to w. It may be repeated.
func (b *Buffer) WriteTo(w io.Writer) (int64, error) {
	var total int64
	for _, c := range b.chunks {
		n, err := w.Write(c.data)
		total += int64(n)
		if err != nil {
			return total, err
		}
		if n < len(c.data) {
			return total, io.ErrShortWrite
		}
	}
	return total, nil
}

// CRC32C returns the Castagnoli checksum of the contents.
func (b *Buffer) CRC32C() uint32 {
	var sum uint32
	for _, c := range b.chunks {
		sum = crc32.Update(sum, castagnoli, c.data)
	}
	return sum
}

// Release gives the memory back and leaves b empty. No read may be under way.
func (b *Buffer) Release() {
	for _, c := range b.chunks {
		bufpool.Put(c.data)
	}
	*b = Buffer{}
}
