package arrow18

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	arrow15 "github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/microbatch"
)

// NewReader returns a reader of the batch's records, in order, which the caller releases. It fails,
// holding nothing, as Schema does.
func NewReader(b *microbatch.Batch) (array.RecordReader, error) {
	schema := arrow.NewSchema(nil, nil) // a batch without rows may have none
	if b.Schema() != nil {
		var err error
		if schema, err = Schema(b.Schema()); err != nil {
			return nil, err
		}
	}
	records := make([]arrow.RecordBatch, len(b.Records()))
	for i, r := range b.Records() {
		records[i] = rewrap(schema, r)
		defer records[i].Release()
	}
	return array.NewRecordReader(schema, records)
}

// Record returns one record, which the caller releases. It fails, holding nothing, as Schema does.
func Record(r arrow15.Record) (arrow.RecordBatch, error) {
	schema, err := Schema(r.Schema())
	if err != nil {
		return nil, err
	}
	return rewrap(schema, r), nil
}

func rewrap(schema *arrow.Schema, r arrow15.Record) arrow.RecordBatch {
	o := &owner{r}
	columns := make([]arrow.Array, r.NumCols())
	for i, column := range r.Columns() {
		data := o.data(schema.Field(i).Type, column.Data())
		columns[i] = array.MakeFromData(data)
		data.Release()
		defer columns[i].Release()
	}
	return array.NewRecordBatch(schema, columns, r.NumRows())
}

// owner ties the two versions' reference counts together. Each v18 buffer holds one reference to the
// whole v15 record, and gives it up when v18 frees the buffer.
type owner struct {
	record arrow15.Record
}

const readOnly = "arrow18: the buffers of a batch cannot be resized"

func (o *owner) Allocate(int) []byte           { panic(readOnly) }
func (o *owner) Reallocate(int, []byte) []byte { panic(readOnly) }
func (o *owner) Free([]byte)                   { o.record.Release() }

func (o *owner) data(t arrow.DataType, d arrow15.ArrayData) *array.Data {
	buffers := make([]*memory.Buffer, len(d.Buffers()))
	for i, b := range d.Buffers() {
		if b != nil {
			o.record.Retain()
			buffers[i] = memory.NewBufferWithAllocator(b.Bytes(), o)
			defer buffers[i].Release()
		}
	}
	if dictionary, ok := t.(*arrow.DictionaryType); ok {
		values := o.data(dictionary.ValueType, d.Dictionary())
		defer values.Release()
		return array.NewDataWithDictionary(t, d.Len(), buffers, d.NullN(), d.Offset(), values)
	}
	var children []arrow.ArrayData
	if nested, ok := t.(arrow.NestedType); ok {
		for i, f := range nested.Fields() {
			children = append(children, o.data(f.Type, d.Children()[i]))
			defer children[i].Release()
		}
	}
	return array.NewData(t, d.Len(), buffers, children, d.NullN(), d.Offset())
}
