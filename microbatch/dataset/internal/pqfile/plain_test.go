package pqfile

import (
	"cmp"
	"io"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"

	"github.com/weir/weir/microbatch/dataset/internal/table"
)

// writePlain writes a part through parquet-go's column writers, one parquet.Value at a time.
func writePlain(w io.Writer, t *table.Table, part table.Part, codec compress.Codec) error {
	var fields []arrow.Field
	for _, c := range part.Columns {
		fields = append(fields, t.Schema.Field(c))
	}
	file := parquet.NewWriter(w, parquet.NewSchema("schema", plainGroup(fields)), parquet.Compression(codec))
	writers := file.ColumnWriters()
	s := plainShredder{values: make([][]parquet.Value, len(writers))}
	for _, spans := range table.Cut(part.Spans, 1024, 1<<20, func(s table.Span) int { return t.Size(part.Columns, s) }) {
		leaf := 0
		for i, c := range part.Columns {
			for _, span := range spans {
				for row := span.Lo; row < span.Hi; row++ {
					s.add(fields[i].Type, &t.Columns[c][span.Record], int(row), plainLevels{leaf: leaf}, true)
				}
			}
			leaf += countLeaves(fields[i].Type)
		}
		for i, column := range writers {
			if _, err := column.WriteRowValues(s.values[i]); err != nil {
				return err
			}
			s.values[i] = s.values[i][:0]
		}
	}
	return file.Close()
}

// orderedGroup keeps its fields in Arrow's order; a parquet.Group sorts them.
type orderedGroup struct {
	parquet.Group
	order map[string]int
}

func (g orderedGroup) Fields() []parquet.Field {
	fields := g.Group.Fields()
	slices.SortFunc(fields, func(a, b parquet.Field) int { return cmp.Compare(g.order[a.Name()], g.order[b.Name()]) })
	return fields
}

func plainGroup(fields []arrow.Field) parquet.Node {
	g := orderedGroup{parquet.Group{}, map[string]int{}}
	for i, f := range fields {
		g.Group[f.Name], g.order[f.Name] = parquet.Optional(plainNode(f.Type)), i
	}
	return g
}

func plainNode(t arrow.DataType) parquet.Node {
	switch t := t.(type) {
	case *arrow.StructType:
		return plainGroup(t.Fields())
	case *arrow.ListType:
		return parquet.List(parquet.Optional(plainNode(t.Elem())))
	case *arrow.MapType:
		return parquet.Map(plainNode(t.KeyType()), parquet.Optional(plainNode(t.ItemType())))
	case *arrow.StringType:
		return parquet.String()
	case *arrow.BinaryType:
		return parquet.Leaf(parquet.ByteArrayType)
	case *arrow.BooleanType:
		return parquet.Leaf(parquet.BooleanType)
	case *arrow.Float32Type:
		return parquet.Leaf(parquet.FloatType)
	case *arrow.Float64Type:
		return parquet.Leaf(parquet.DoubleType)
	case *arrow.Date32Type:
		return parquet.Date()
	case *arrow.Decimal128Type:
		return parquet.Decimal(int(t.Scale), int(t.Precision), parquet.FixedLenByteArrayType(16))
	case *arrow.TimestampType:
		units := map[arrow.TimeUnit]parquet.TimeUnit{arrow.Millisecond: parquet.Millisecond, arrow.Microsecond: parquet.Microsecond, arrow.Nanosecond: parquet.Nanosecond}
		return parquet.TimestampAdjusted(units[t.Unit], t.TimeZone != "")
	}
	if arrow.IsUnsignedInteger(t.ID()) {
		return parquet.Uint(t.(arrow.FixedWidthDataType).BitWidth())
	}
	return parquet.Int(t.(arrow.FixedWidthDataType).BitWidth())
}

func countLeaves(t arrow.DataType) int {
	nested, ok := t.(arrow.NestedType)
	if !ok {
		return 1
	}
	n := 0
	for _, f := range nested.Fields() {
		n += countLeaves(f.Type)
	}
	return n
}

type plainShredder struct {
	values [][]parquet.Value // by leaf
}

type plainLevels struct {
	leaf, repetition, definition, lists int
}

func (s *plainShredder) absent(t arrow.DataType, at plainLevels) {
	for leaf := at.leaf; leaf < at.leaf+countLeaves(t); leaf++ {
		s.values[leaf] = append(s.values[leaf], parquet.NullValue().Level(at.repetition, at.definition, leaf))
	}
}

func (s *plainShredder) add(t arrow.DataType, a *table.Array, i int, at plainLevels, optional bool) {
	if optional && !a.IsValid(i) {
		s.absent(t, at)
		return
	}
	if optional {
		at.definition++
	}
	switch t := t.(type) {
	case *arrow.StructType:
		for f := range t.NumFields() {
			s.add(t.Field(f).Type, &a.Children[f], i, at, true)
			at.leaf += countLeaves(t.Field(f).Type)
		}
	case arrow.ListLikeType:
		if a.Offsets[i] == a.Offsets[i+1] {
			s.absent(t, at)
		}
		at.definition++
		at.lists++
		for j := int(a.Offsets[i]); j < int(a.Offsets[i+1]); j++ {
			if m, ok := t.(*arrow.MapType); ok {
				item := at
				item.leaf += countLeaves(m.KeyType())
				s.add(m.KeyType(), &a.Children[0].Children[0], j, at, false)
				s.add(m.ItemType(), &a.Children[0].Children[1], j, item, true)
			} else {
				s.add(t.Elem(), &a.Children[0], j, at, true)
			}
			at.repetition = at.lists
		}
	default:
		s.values[at.leaf] = append(s.values[at.leaf], plainValue(t.ID(), a, i).Level(at.repetition, at.definition, at.leaf))
	}
}

func plainValue(id arrow.Type, a *table.Array, i int) parquet.Value {
	switch id {
	case arrow.STRING, arrow.BINARY:
		return parquet.ByteArrayValue(a.Bytes(i))
	case arrow.BOOL:
		return parquet.BooleanValue(a.Bool(i))
	case arrow.FLOAT32:
		return parquet.FloatValue(table.Cast[float32](a.Data)[i])
	case arrow.FLOAT64:
		return parquet.DoubleValue(table.Cast[float64](a.Data)[i])
	case arrow.DECIMAL128:
		b := slices.Clone(a.Data[16*i : 16*i+16])
		slices.Reverse(b)
		return parquet.FixedLenByteArrayValue(b)
	case arrow.INT8:
		return parquet.Int32Value(int32(int8(a.Data[i])))
	case arrow.UINT8:
		return parquet.Int32Value(int32(a.Data[i]))
	case arrow.INT16:
		return parquet.Int32Value(int32(table.Cast[int16](a.Data)[i]))
	case arrow.UINT16:
		return parquet.Int32Value(int32(table.Cast[uint16](a.Data)[i]))
	case arrow.INT32, arrow.UINT32, arrow.DATE32:
		return parquet.Int32Value(table.Cast[int32](a.Data)[i])
	}
	return parquet.Int64Value(table.Cast[int64](a.Data)[i])
}
