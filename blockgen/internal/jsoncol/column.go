package jsoncol

import (
	"encoding/binary"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/bitutil"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/blockgen/internal/coltype"
)

// column holds one node's buffers. From row n on, valid and values are all zero, which is null: so a
// missing key costs nothing, and its offsets are filled in when a later row needs them.
type column struct {
	kind     coltype.Kind
	n        int // rows up to the last one written
	capacity int // rows that valid and values have room for
	used     int // the last offset: bytes of data, or rows of a list's or a map's children
	valid    []byte
	values   []byte // or offsets
	data     []byte

	keys     *keys // of an object
	children []column
	winner   int  // in careful mode, where the key starts that this field takes
	exact    bool // and whether that key has the field's case
	node     *node
}

func (c *column) wire(n *node, spare *[]column) {
	if c.node, c.kind = n, n.Kind; c.kind == coltype.Object {
		c.keys = newKeys(len(n.children))
	}
	c.children, *spare = (*spare)[:len(n.children)], (*spare)[len(n.children):]
	for i, child := range n.children {
		c.children[i].wire(child, spare)
	}
}

func (c *column) hasOffsets() bool {
	return c.kind == coltype.String || c.kind >= coltype.Binary && c.kind != coltype.Object
}

func (c *column) setValid(row int) {
	c.valid[row>>3] |= 1 << (row & 7)
	c.n = row + 1
}

func (c *column) put32(row int, v int32) {
	binary.NativeEndian.PutUint32(c.values[row*4:], uint32(v))
	c.setValid(row)
}

func (c *column) put64(row int, v uint64) {
	binary.NativeEndian.PutUint64(c.values[row*8:], v)
	c.setValid(row)
}

func (c *column) putBool(row int, v bool) {
	if v {
		c.values[row>>3] |= 1 << (row & 7)
	}
	c.setValid(row)
}

// padOffsets makes the rows from n up to rows empty.
func (c *column) padOffsets(rows int) {
	for r := c.n; r < rows; r++ {
		binary.NativeEndian.PutUint32(c.values[r*4+4:], uint32(c.used))
	}
}

// putOffset ends a row that takes size bytes or children.
func (c *column) putOffset(row, size int) {
	c.padOffsets(row)
	c.used += size
	binary.NativeEndian.PutUint32(c.values[row*4+4:], uint32(c.used))
	c.setValid(row)
}

// putNull notes that the row's key was seen.
func (c *column) putNull(row int) {
	if c.hasOffsets() {
		c.padOffsets(row + 1)
	}
	c.n = row + 1
}

// truncate removes every trace of the rows from row on, half-written ones too.
func (c *column) truncate(row int) {
	if row < c.n {
		clearBits(c.valid, row, c.n)
		switch size := valueSize[c.kind]; {
		case c.kind == coltype.Bool:
			clearBits(c.values, row, c.n)
		case c.hasOffsets():
			c.used = int(binary.NativeEndian.Uint32(c.values[row*4:]))
			clear(c.values[row*4+4 : c.n*4+4])
		default:
			clear(c.values[row*size : c.n*size])
		}
		c.n = row
	}
	if c.kind != coltype.Object {
		row = c.used
	}
	for i := range c.children {
		c.children[i].truncate(row)
	}
}

func clearBits(bitmap []byte, from, to int) {
	bitmap[from>>3] &= 1<<(from&7) - 1
	clear(bitmap[from>>3+1 : (to+7)>>3])
}

// A block starts with at most this much of one column, whatever the blocks before it needed.
const (
	maxExpectedRows  = 1 << 17
	maxExpectedBytes = 4 << 20
)

func (b *Builder) growRows(c *column, rows int) {
	if c.capacity == 0 {
		rows = max(rows, c.node.slots.expect(b.hint, maxExpectedRows))
	}
	b.resizeRows(c, max(rows, c.capacity+c.capacity/2, 7))
}

func (c *column) valuesSize(rows int) int {
	switch {
	case c.kind == coltype.Bool:
		return (rows + 7) / 8
	case c.hasOffsets():
		rows++
	}
	return rows * valueSize[c.kind]
}

func (b *Builder) resizeRows(c *column, rows int) {
	c.valid, c.values, c.capacity = b.resize(c.valid, (rows+7)/8), b.resize(c.values, c.valuesSize(rows)), rows
}

func (b *Builder) growData(c *column, size int) {
	size += c.used
	if c.data == nil {
		size = max(size, c.node.bytes.expect(b.hint, maxExpectedBytes)+shortString)
	}
	c.data = b.resize(c.data, max(size, len(c.data)+len(c.data)/2))
}

// resize keeps buf's contents, and zeroes what it adds.
func (b *Builder) resize(buf []byte, size int) []byte {
	size = (size + 63) &^ 63
	switch {
	case size == len(buf):
		return buf
	case size == 0:
		b.mem.Free(buf)
		return nil
	case buf == nil:
		return b.mem.Allocate(size)
	case size < len(buf): // Reallocate may keep the whole buffer alive
		smaller := b.mem.Allocate(size)
		copy(smaller, buf)
		b.mem.Free(buf)
		return smaller
	}
	return b.mem.Reallocate(size, buf)
}

// shrink gives back all the room that c and its children do not use.
func (b *Builder) shrink(c *column) {
	if c.capacity > c.n {
		b.resizeRows(c, c.n)
	}
	if c.data != nil {
		c.data = b.resize(c.data, c.used)
	}
	for i := range c.children {
		b.shrink(&c.children[i])
	}
}

// wrap hands buf over to Arrow, without a copy unless much of it is slack.
func (b *Builder) wrap(buf []byte, size int) *memory.Buffer {
	if slack := len(buf) - size; slack > 1024 && slack > size/4 {
		buf = b.resize(buf, size)
	}
	if buf == nil {
		return memory.NewBufferBytes(nil)
	}
	wrapped := memory.NewBufferWithAllocator(buf, b.mem)
	wrapped.ResizeNoShrink(size)
	return wrapped
}

// finish turns c into an array of the given length, and leaves it empty.
func (b *Builder) finish(c *column, rows int) arrow.ArrayData {
	c.node.slots.learn(rows, b.seen)
	if c.capacity < rows || c.capacity == 0 {
		b.resizeRows(c, rows)
	}
	buffers := make([]*memory.Buffer, 1, 3)
	nulls := rows - bitutil.CountSetBits(c.valid, 0, rows)
	if nulls > 0 {
		buffers[0] = b.wrap(c.valid, (rows+7)/8)
	} else {
		b.resize(c.valid, 0)
	}
	if c.hasOffsets() {
		c.padOffsets(rows)
	}
	childRows := rows
	if c.kind != coltype.Object {
		buffers, childRows = append(buffers, b.wrap(c.values, c.valuesSize(rows))), c.used
	}
	if c.hasOffsets() && len(c.children) == 0 {
		c.node.bytes.learn(c.used, b.seen)
		buffers = append(buffers, b.wrap(c.data, c.used))
	}
	var children []arrow.ArrayData
	for i := range c.children {
		children = append(children, b.finish(&c.children[i], childRows))
	}
	if m, ok := c.node.arrow.(*arrow.MapType); ok {
		children = []arrow.ArrayData{assemble(m.Elem(), childRows, 0, []*memory.Buffer{nil}, children)}
	}
	c.n, c.capacity, c.used, c.valid, c.values, c.data = 0, 0, 0, nil, nil, nil
	return assemble(c.node.arrow, rows, nulls, buffers, children)
}

// assemble takes over the references to buffers and children.
func assemble(dt arrow.DataType, rows, nulls int, buffers []*memory.Buffer, children []arrow.ArrayData) arrow.ArrayData {
	data := array.NewData(dt, rows, buffers, children, nulls, 0)
	for _, buffer := range buffers {
		if buffer != nil {
			buffer.Release()
		}
	}
	for _, child := range children {
		child.Release()
	}
	return data
}
