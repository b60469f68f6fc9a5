package arrow18_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	arrow15 "github.com/apache/arrow/go/v15/arrow"
	array15 "github.com/apache/arrow/go/v15/arrow/array"
	ipc15 "github.com/apache/arrow/go/v15/arrow/ipc"
	memory15 "github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/microbatch"
	"github.com/weir/weir/microbatch/arrow18"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// everyType returns four rows, the third of them null throughout.
func everyType(t testing.TB, mem memory15.Allocator) arrow15.Record {
	str, ints, fixed := arrow15.BinaryTypes.String, arrow15.PrimitiveTypes, arrow15.FixedWidthTypes
	metadata := arrow15.NewMetadata([]string{"key"}, []string{"value"})
	inner := arrow15.Field{Name: "a", Type: arrow15.ListOf(str), Nullable: true, Metadata: metadata}
	var fields []arrow15.Field
	var columns []arrow15.Array
	for values, types := range map[string][]arrow15.DataType{
		`[1, 2, null, 3]`: {
			ints.Int8, ints.Int16, ints.Int32, ints.Int64, ints.Uint8, ints.Uint16, ints.Uint32, ints.Uint64,
			fixed.Float16, ints.Float32, ints.Float64, ints.Date32, ints.Date64, fixed.Time32ms, fixed.Time64ns, fixed.Duration_s, fixed.Timestamp_us,
			&arrow15.Decimal128Type{Precision: 12, Scale: 2}, &arrow15.Decimal256Type{Precision: 50, Scale: 1},
		},
		`["YQ==", "Yg==", null, "Yw=="]`: {
			str, arrow15.BinaryTypes.Binary, arrow15.BinaryTypes.LargeString, arrow15.BinaryTypes.LargeBinary,
			&arrow15.FixedSizeBinaryType{ByteWidth: 1}, &arrow15.DictionaryType{IndexType: ints.Int8, ValueType: str},
		},
		`[true, false, null, true]`:                                             {fixed.Boolean},
		`[null, null, null, null]`:                                              {arrow15.Null},
		`[[1], [null], null, [3]]`:                                              {arrow15.LargeListOf(ints.Int64), arrow15.FixedSizeListOf(1, ints.Int32)},
		`[{"a": ["x"]}, {"a": []}, null, {"a": ["y", null]}]`:                   {arrow15.StructOf(inner)},
		`[[{"key": "k", "value": 1}], [], null, [{"key": "l", "value": null}]]`: {arrow15.MapOf(str, ints.Int64)},
	} {
		for _, dataType := range types {
			column, _, err := array15.FromJSON(mem, dataType, strings.NewReader(values))
			must(t, err)
			defer column.Release()
			fields = append(fields, arrow15.Field{Name: dataType.String(), Type: dataType, Nullable: true, Metadata: metadata})
			columns = append(columns, column)
		}
	}
	return array15.NewRecord(arrow15.NewSchema(fields, &metadata), columns, 4)
}

// throughIPC converts a record the slow way, with no code of ours.
func throughIPC(t *testing.T, r arrow15.Record) arrow.RecordBatch {
	var stream bytes.Buffer
	w := ipc15.NewWriter(&stream, ipc15.WithSchema(r.Schema()))
	must(t, w.Write(r))
	must(t, w.Close())
	reader, err := ipc.NewReader(&stream)
	must(t, err)
	record, err := reader.Read()
	must(t, err)
	return record
}

func TestRecordEqualsARoundTripThroughIPC(t *testing.T) {
	whole := everyType(t, memory15.DefaultAllocator)
	want := throughIPC(t, whole)
	for _, from := range []int64{0, 1, 4} {
		got, err := arrow18.Record(whole.NewSlice(from, 4))
		must(t, err)
		if !got.Schema().Equal(want.Schema()) || !got.Schema().Metadata().Equal(want.Schema().Metadata()) {
			t.Fatalf("schema is %s, want %s", got.Schema(), want.Schema())
		}
		for i, column := range want.NewSlice(from, 4).Columns() {
			if !array.Equal(got.Column(i), column) {
				t.Errorf("from row %d, %s is %s, want %s", from, got.ColumnName(i), got.Column(i), column)
			}
		}
	}
}

func TestNothingIsCopied(t *testing.T) {
	record := everyType(t, memory15.DefaultAllocator)
	got, err := arrow18.Record(record)
	must(t, err)
	for c, column := range record.Columns() {
		for i, b := range column.Data().Buffers() {
			if b != nil && b.Len() > 0 && &b.Bytes()[0] != &got.Column(c).Data().Buffers()[i].Bytes()[0] {
				t.Errorf("buffer %d of %s was copied", i, record.ColumnName(c))
			}
		}
	}
}

func TestMemoryLivesUntilItsLastUserReleasesIt(t *testing.T) {
	mem := memory15.NewCheckedAllocator(memory15.DefaultAllocator)
	record := everyType(t, mem)
	size := mem.CurrentAlloc()
	b := microbatch.NewBatch(microbatch.Contents{Schema: record.Schema(), Records: []arrow15.Record{record}})
	reader, err := arrow18.NewReader(b)
	must(t, err)
	b.Release() // as when the sink returns
	if !reader.Next() {
		t.Fatal("no record")
	}
	slice := array.NewSlice(reader.RecordBatch().Column(reader.Schema().FieldIndices("utf8")[0]), 1, 2)
	reader.Release()

	if held := mem.CurrentAlloc(); held != size {
		t.Fatalf("%d of %d bytes are left while a slice is in use", held, size)
	}
	if got := slice.ValueStr(0); got != "Yg==" {
		t.Errorf("value is %q", got)
	}
	slice.Release()
	mem.AssertSize(t, 0)
}

func TestBatchWithoutRows(t *testing.T) {
	reader, err := arrow18.NewReader(microbatch.NewBatch(microbatch.Contents{}))
	must(t, err)
	defer reader.Release()
	if reader.Next() {
		t.Error("a record was read")
	}
}

func TestUnsupportedTypeIsNamed(t *testing.T) {
	_, err := arrow18.Schema(arrow15.NewSchema([]arrow15.Field{{Name: "waits", Type: arrow15.ListOf(arrow15.FixedWidthTypes.MonthInterval)}}, nil))
	if err == nil || !strings.Contains(err.Error(), `"waits" holds the type month_interval`) {
		t.Errorf("error is %v", err)
	}
}
