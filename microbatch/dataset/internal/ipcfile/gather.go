package ipcfile

import (
	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/bitutil"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/bufpool"
	"github.com/weir/weir/microbatch/dataset/internal/table"
)

// isCompact reports whether d has n values and starts at the beginning of its buffers, at every
// depth. Only such arrays go to the IPC writer as they are, so no file depends on how it cuts slices.
func isCompact(d arrow.ArrayData, n int) bool {
	if d.Offset() != 0 || d.Len() != n || n == 0 || d.NullN() < 0 {
		return false
	}
	switch d.DataType().ID() {
	case arrow.STRING, arrow.BINARY, arrow.LIST, arrow.MAP:
		offsets := table.Cast[int32](d.Buffers()[1].Bytes())
		if offsets[0] != 0 {
			return false
		}
		n = int(offsets[n])
	}
	for _, child := range d.Children() {
		if !isCompact(child, n) {
			return false
		}
	}
	return true
}

// gatherer copies selected rows into new arrays, which are valid until release.
type gatherer struct {
	held [][]byte
}

// run is the values [lo, hi) of an array.
type run struct {
	*table.Array
	lo, hi int
}

func (g *gatherer) column(t arrow.DataType, records []table.Array, spans []table.Span) arrow.ArrayData {
	runs := make([]run, len(spans))
	for i, s := range spans {
		runs[i] = run{&records[s.Record], int(s.Lo), int(s.Hi)}
	}
	return g.gather(t, runs)
}

func (g *gatherer) gather(t arrow.DataType, runs []run) arrow.ArrayData {
	n := 0
	for _, r := range runs {
		n += r.hi - r.lo
	}
	valid, set := g.bitmap(runs, n, (*table.Array).IsValid)
	buffers := []*memory.Buffer{valid}
	var children []arrow.ArrayData
	switch t := t.(type) {
	case *arrow.BooleanType:
		values, _ := g.bitmap(runs, n, (*table.Array).Bool)
		buffers = append(buffers, values)
	case *arrow.StringType, *arrow.BinaryType:
		offsets, size := g.offsets(runs, n)
		data := g.get(size)[:0]
		for _, r := range runs {
			data = append(data, r.Data[r.Offsets[r.lo]:r.Offsets[r.hi]]...)
		}
		buffers = append(buffers, offsets, memory.NewBufferBytes(data))
	case arrow.ListLikeType:
		offsets, _ := g.offsets(runs, n)
		inner := make([]run, len(runs))
		for i, r := range runs {
			inner[i] = run{&r.Children[0], int(r.Offsets[r.lo]), int(r.Offsets[r.hi])}
		}
		buffers, children = append(buffers, offsets), append(children, g.gather(t.Elem(), inner))
	case *arrow.StructType:
		inner := make([]run, len(runs))
		for f := range t.NumFields() {
			for i, r := range runs {
				inner[i] = run{&r.Children[f], r.lo, r.hi}
			}
			children = append(children, g.gather(t.Field(f).Type, inner))
		}
	case arrow.FixedWidthDataType:
		data := g.get(n * t.BitWidth() / 8)[:0]
		for _, r := range runs {
			data = append(data, r.Data[r.lo*r.Width:r.hi*r.Width]...)
		}
		buffers = append(buffers, memory.NewBufferBytes(data))
	}
	return array.NewData(t, n, buffers, children, n-set, 0)
}

func (g *gatherer) bitmap(runs []run, n int, bit func(*table.Array, int) bool) (b *memory.Buffer, set int) {
	bits := g.get((n + 7) / 8)
	clear(bits)
	at := 0
	for _, r := range runs {
		for i := r.lo; i < r.hi; i++ {
			if bit(r.Array, i) {
				bitutil.SetBit(bits, at)
				set++
			}
			at++
		}
	}
	return memory.NewBufferBytes(bits), set
}

func (g *gatherer) offsets(runs []run, n int) (b *memory.Buffer, last int) {
	raw := g.get(4 * (n + 1))
	offsets := append(table.Cast[int32](raw)[:0], 0)
	for _, r := range runs {
		shift := offsets[len(offsets)-1] - r.Offsets[r.lo]
		for _, end := range r.Offsets[r.lo+1 : r.hi+1] {
			offsets = append(offsets, end+shift)
		}
	}
	return memory.NewBufferBytes(raw), int(offsets[n])
}

func (g *gatherer) get(n int) []byte {
	b := bufpool.Get(n)
	g.held = append(g.held, b)
	return b
}

func (g *gatherer) release() {
	for _, b := range g.held {
		bufpool.Put(b)
	}
}
