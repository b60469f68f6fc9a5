package arrow18

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	arrow15 "github.com/apache/arrow/go/v15/arrow"
)

// Schema converts a schema, with all of its metadata. It takes every type that weir's decoders make.
// It fails, naming the column, on a union, a view, an interval, a run-end encoding or an extension.
func Schema(s *arrow15.Schema) (*arrow.Schema, error) {
	converted := make([]arrow.Field, s.NumFields())
	for i, f := range s.Fields() {
		var c converter
		if converted[i] = c.field(f); c.refused != nil {
			return nil, fmt.Errorf("arrow18: column %q holds the type %s, which is not supported: have the decoder use a plain type", f.Name, c.refused)
		}
	}
	m := metadata(s.Metadata())
	return arrow.NewSchema(converted, &m), nil
}

func metadata(m arrow15.Metadata) arrow.Metadata {
	if m.Len() == 0 {
		return arrow.Metadata{}
	}
	return arrow.NewMetadata(m.Keys(), m.Values())
}

// plainTypes are those without parameters.
var plainTypes = map[arrow15.Type]arrow.DataType{
	arrow15.NULL:         arrow.Null,
	arrow15.BOOL:         arrow.FixedWidthTypes.Boolean,
	arrow15.INT8:         arrow.PrimitiveTypes.Int8,
	arrow15.INT16:        arrow.PrimitiveTypes.Int16,
	arrow15.INT32:        arrow.PrimitiveTypes.Int32,
	arrow15.INT64:        arrow.PrimitiveTypes.Int64,
	arrow15.UINT8:        arrow.PrimitiveTypes.Uint8,
	arrow15.UINT16:       arrow.PrimitiveTypes.Uint16,
	arrow15.UINT32:       arrow.PrimitiveTypes.Uint32,
	arrow15.UINT64:       arrow.PrimitiveTypes.Uint64,
	arrow15.FLOAT16:      arrow.FixedWidthTypes.Float16,
	arrow15.FLOAT32:      arrow.PrimitiveTypes.Float32,
	arrow15.FLOAT64:      arrow.PrimitiveTypes.Float64,
	arrow15.DATE32:       arrow.FixedWidthTypes.Date32,
	arrow15.DATE64:       arrow.FixedWidthTypes.Date64,
	arrow15.STRING:       arrow.BinaryTypes.String,
	arrow15.BINARY:       arrow.BinaryTypes.Binary,
	arrow15.LARGE_STRING: arrow.BinaryTypes.LargeString,
	arrow15.LARGE_BINARY: arrow.BinaryTypes.LargeBinary,
}

// converter remembers a type that it could not convert.
type converter struct {
	refused arrow15.DataType
}

func (c *converter) field(f arrow15.Field) arrow.Field {
	return arrow.Field{Name: f.Name, Type: c.dataType(f.Type), Nullable: f.Nullable, Metadata: metadata(f.Metadata)}
}

func (c *converter) dataType(t arrow15.DataType) arrow.DataType {
	if plain, ok := plainTypes[t.ID()]; ok {
		return plain
	}
	switch t := t.(type) {
	case *arrow15.TimestampType:
		return &arrow.TimestampType{Unit: arrow.TimeUnit(t.Unit), TimeZone: t.TimeZone}
	case *arrow15.Time32Type:
		return &arrow.Time32Type{Unit: arrow.TimeUnit(t.Unit)}
	case *arrow15.Time64Type:
		return &arrow.Time64Type{Unit: arrow.TimeUnit(t.Unit)}
	case *arrow15.DurationType:
		return &arrow.DurationType{Unit: arrow.TimeUnit(t.Unit)}
	case *arrow15.Decimal128Type:
		return &arrow.Decimal128Type{Precision: t.Precision, Scale: t.Scale}
	case *arrow15.Decimal256Type:
		return &arrow.Decimal256Type{Precision: t.Precision, Scale: t.Scale}
	case *arrow15.FixedSizeBinaryType:
		return &arrow.FixedSizeBinaryType{ByteWidth: t.ByteWidth}
	case *arrow15.DictionaryType:
		return &arrow.DictionaryType{IndexType: c.dataType(t.IndexType), ValueType: c.dataType(t.ValueType), Ordered: t.Ordered}
	case *arrow15.ListType:
		return arrow.ListOfField(c.field(t.ElemField()))
	case *arrow15.LargeListType:
		return arrow.LargeListOfField(c.field(t.ElemField()))
	case *arrow15.FixedSizeListType:
		return arrow.FixedSizeListOfField(t.Len(), c.field(t.ElemField()))
	case *arrow15.MapType:
		key, item := c.field(t.KeyField()), c.field(t.ItemField())
		m := arrow.MapOfWithMetadata(key.Type, key.Metadata, item.Type, item.Metadata)
		m.KeysSorted = t.KeysSorted
		m.SetItemNullable(item.Nullable)
		return m
	case *arrow15.StructType:
		fields := make([]arrow.Field, t.NumFields())
		for i, f := range t.Fields() {
			fields[i] = c.field(f)
		}
		return arrow.StructOf(fields...)
	}
	c.refused = t
	return arrow.Null
}
