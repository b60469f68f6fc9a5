package testrows

import (
	"fmt"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/decimal128"
	"github.com/apache/arrow/go/v15/arrow/memory"
)

// Events describes rows like those of a stream of shop orders.
type Events struct {
	Records, Rows int  // Rows in each record
	Typed         bool // 12 payload columns; otherwise one of JSON, about 290 bytes long
	Days          int  // if set, each row's "ts" falls on a random one of so many days
}

// Make returns the rows, the same ones each time.
func (e Events) Make() (*arrow.Schema, []arrow.Record) {
	str := arrow.BinaryTypes.String
	fields := []arrow.Field{
		{Name: "_shard_id", Type: str}, {Name: "_sequence_number", Type: str},
		{Name: "_sub_sequence_number", Type: arrow.PrimitiveTypes.Int64}, {Name: "_element", Type: arrow.PrimitiveTypes.Int32},
		{Name: "_partition_key", Type: str, Nullable: true}, {Name: "_arrival_time", Type: Timestamp},
	}
	payload := []arrow.Field{{Name: "data", Type: arrow.BinaryTypes.Binary}}
	if e.Typed {
		payload = []arrow.Field{
			{Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "ts", Type: Timestamp}, {Name: "user", Type: str},
			{Name: "session", Type: str}, {Name: "kind", Type: str}, {Name: "country", Type: str}, {Name: "url", Type: str},
			{Name: "price", Type: &arrow.Decimal128Type{Precision: 12, Scale: 2}}, {Name: "quantity", Type: arrow.PrimitiveTypes.Int32},
			{Name: "score", Type: arrow.PrimitiveTypes.Float64}, {Name: "mobile", Type: arrow.FixedWidthTypes.Boolean},
			{Name: "tags", Type: arrow.ListOf(str)},
		}
	}
	for _, f := range payload {
		f.Nullable = true
		fields = append(fields, f)
	}
	schema := arrow.NewSchema(fields, nil)
	r := NewRandom(1)
	b := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	records := make([]arrow.Record, e.Records)
	for n := range records {
		for i := range e.Rows {
			e.add(b.Fields(), r, n%16, n*e.Rows+i)
		}
		records[n] = b.NewRecord()
	}
	return schema, records
}

func (e Events) add(columns []array.Builder, r Random, shard, id int) {
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	arrival := time.Date(2026, 1, 31, 10, 0, 0, 0, time.UTC).Add(time.Duration(id/20) * time.Millisecond)
	ts := arrival.Add(-time.Duration(r.IntN(2000))*time.Millisecond).AddDate(0, 0, -r.IntN(max(e.Days, 1)))
	user, session := fmt.Sprint("user-", r.IntN(100000)), fmt.Sprintf("%016x%016x", r.Uint64(), r.Uint64())
	kind, country := pick("view", "click", "add_to_cart", "purchase"), pick("US", "DE", "FR", "NZ", "JP", "BR", "IN", "GB")
	url := fmt.Sprintf("https://shop.example/%s/%d", pick("products", "search", "offers"), r.IntN(5000))
	cents, quantity, score, mobile := r.Int64N(20000), 1+r.Int32N(9), r.Float64(), r.IntN(2) == 0
	tags := []string{pick("new", "sale", "gift"), pick("red", "green", "blue")}[:r.IntN(3)]

	values := []any{
		fmt.Sprintf("shardId-%012d", shard), fmt.Sprintf("4966012345678901234567890123%010d%015d%03d", id*3, r.Int64N(1e15), shard),
		int64(0), int32(0), user, arrival,
	}
	if e.Typed {
		values = append(values, int64(id), ts, user, session, kind, country, url, decimal128.FromI64(cents), quantity, score, mobile, tags)
		for _, i := range []int{11, 13, 15} {
			if r.IntN(10) == 0 {
				values[i] = nil
			}
		}
	} else {
		values = append(values, fmt.Appendf(nil,
			`{"id":%d,"ts":%q,"user":%q,"session":%q,"kind":%q,"country":%q,"url":%q,"price":%.2f,"quantity":%d,"score":%v,"mobile":%t,"tags":%q}`,
			id, ts.Format(time.RFC3339Nano), user, session, kind, country, url, float64(cents)/100, quantity, score, mobile, tags))
	}
	for i, v := range values {
		Append(columns[i], v)
	}
}

// Append adds a Go value, or nil for null, to the builder of its usual Arrow type.
func Append(b array.Builder, value any) {
	switch v := value.(type) {
	case nil:
		b.AppendNull()
	case string:
		b.(*array.StringBuilder).Append(v)
	case []byte:
		b.(*array.BinaryBuilder).Append(v)
	case bool:
		b.(*array.BooleanBuilder).Append(v)
	case int32:
		b.(*array.Int32Builder).Append(v)
	case int64:
		b.(*array.Int64Builder).Append(v)
	case float64:
		b.(*array.Float64Builder).Append(v)
	case decimal128.Num:
		b.(*array.Decimal128Builder).Append(v)
	case time.Time:
		b.(*array.TimestampBuilder).Append(arrow.Timestamp(v.UnixMicro()))
	case []string:
		list := b.(*array.ListBuilder)
		list.Append(true)
		for _, s := range v {
			Append(list.ValueBuilder(), s)
		}
	default:
		if err := b.AppendValueFromString(fmt.Sprint(v)); err != nil {
			panic(err)
		}
	}
}

// Rows returns a record of the given rows; see Append.
func Rows(schema *arrow.Schema, rows ...[]any) arrow.Record {
	b := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	for _, row := range rows {
		for i, v := range row {
			Append(b.Field(i), v)
		}
	}
	return b.NewRecord()
}
