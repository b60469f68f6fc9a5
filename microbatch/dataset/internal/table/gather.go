package table

import (
	"slices"
	"unsafe"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/bitutil"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/bufpool"
)

// Gatherer copies selected rows into new arrays, which are valid until Release. The zero value is
// ready. Its loops do little besides the copy, so that their cache misses overlap.
type Gatherer struct {
	held [][]byte
}

// Column returns the spans' values in column c.
func (g *Gatherer) Column(t *Table, c int, spans []Span) arrow.Array {
	return array.MakeFromData(g.gather(t.Schema.Field(c).Type, t.Columns[c], spans))
}

// Release gives the memory of all the arrays back.
func (g *Gatherer) Release() {
	for _, b := range g.held {
		bufpool.Put(b)
	}
	g.held = nil
}

func (g *Gatherer) get(n int) []byte {
	b := bufpool.Get(n)
	g.held = append(g.held, b)
	return b
}

func (g *Gatherer) gather(t arrow.DataType, arrays []Array, spans []Span) arrow.ArrayData {
	n := Rows(spans)
	buffers, nulls := []*memory.Buffer{nil}, 0
	if slices.ContainsFunc(spans, func(s Span) bool { return arrays[s.Record].Valid != nil }) {
		valid := g.bitmap(arrays, spans, n, false)
		buffers[0], nulls = memory.NewBufferBytes(valid), n-bitutil.CountSetBits(valid, 0, n)
	}
	var children []arrow.ArrayData
	switch t := t.(type) {
	case *arrow.BooleanType:
		buffers = append(buffers, memory.NewBufferBytes(g.bitmap(arrays, spans, n, true)))
	case *arrow.StringType, *arrow.BinaryType:
		inner, free := scratchSpans(len(spans))
		defer free()
		offsets := g.offsets(arrays, spans, n, inner)
		buffers = append(buffers, offsets, g.values(arrays, inner, Rows(inner), 1))
	case arrow.ListLikeType:
		inner, free := scratchSpans(len(spans))
		defer free()
		offsets := g.offsets(arrays, spans, n, inner)
		buffers, children = append(buffers, offsets), append(children, g.gather(t.Elem(), childrenOf(arrays, 0), inner))
	case *arrow.StructType:
		for f := range t.NumFields() {
			children = append(children, g.gather(t.Field(f).Type, childrenOf(arrays, f), spans))
		}
	case arrow.FixedWidthDataType:
		buffers = append(buffers, g.values(arrays, spans, n, t.BitWidth()/8))
	}
	return array.NewData(t, n, buffers, children, nulls, 0)
}

func childrenOf(arrays []Array, i int) []Array {
	children := make([]Array, len(arrays))
	for r := range arrays {
		children[r] = arrays[r].Children[i]
	}
	return children
}

// bitmap gathers booleans, or else validity.
func (g *Gatherer) bitmap(arrays []Array, spans []Span, n int, booleans bool) []byte {
	out := g.get((n + 7) / 8)
	clear(out)
	at := 0
	for _, s := range spans {
		a := &arrays[s.Record]
		from := a.Valid
		if booleans {
			from = a.Data
		}
		for i := int(s.Lo) + a.Shift; i < int(s.Hi)+a.Shift; i++ {
			bit := byte(1)
			if from != nil {
				bit = from[i>>3] >> (i & 7) & 1
			}
			out[at>>3] |= bit << (at & 7)
			at++
		}
	}
	return out
}

func scratchSpans(n int) (spans []Span, free func()) {
	raw := bufpool.Get(n * int(unsafe.Sizeof(Span{})))
	return unsafe.Slice((*Span)(unsafe.Pointer(unsafe.SliceData(raw))), n), func() { bufpool.Put(raw) }
}

// offsets also sets inner to the spans of bytes or elements that they point to. Some may be empty.
func (g *Gatherer) offsets(arrays []Array, spans []Span, n int, inner []Span) *memory.Buffer {
	raw := g.get(4 * (n + 1))
	out := append(Cast[int32](raw)[:0], 0)
	for i, s := range spans {
		from := arrays[s.Record].Offsets
		inner[i] = Span{s.Record, from[s.Lo], from[s.Hi]}
	}
	for i, s := range spans {
		shift := out[len(out)-1] - inner[i].Lo
		if s.Len() > 1 {
			for _, end := range arrays[s.Record].Offsets[s.Lo+1 : s.Hi] {
				out = append(out, end+shift)
			}
		}
		if s.Len() > 0 {
			out = append(out, inner[i].Hi+shift)
		}
	}
	return memory.NewBufferBytes(raw)
}

func (g *Gatherer) values(arrays []Array, spans []Span, n, width int) *memory.Buffer {
	// A short run is moved as one block, whose surplus the next run overwrites.
	const block = 32
	out := g.get(n*width + block)
	at := 0
	for _, s := range spans {
		from, size := arrays[s.Record].Data[int(s.Lo)*width:], s.Len()*width
		if size <= block && len(from) >= block {
			moved := [block]byte(from)
			*(*[block]byte)(out[at:]) = moved
		} else {
			copy(out[at:], from[:size])
		}
		at += size
	}
	return memory.NewBufferBytes(out[:at])
}
