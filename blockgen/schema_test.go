package blockgen_test

import (
	"encoding/json"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/blockgen"
	"github.com/weir/weir/shard"
)

func schemaText(t *testing.T, schema *arrow.Schema) string {
	t.Helper()
	file, err := blockgen.FormatSchema(schema)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(strings.Fields(string(file)), "")
}

func schemaDecoder(t *testing.T, file string) blockgen.Decoder {
	t.Helper()
	schema, err := blockgen.ParseSchema([]byte(file))
	if err != nil {
		t.Fatal(err)
	}
	decoder, err := blockgen.JSON(schema)
	if err != nil {
		t.Fatal(err)
	}
	return decoder
}

func TestJSONTakesItsOwnSchemasBack(t *testing.T) {
	for _, file := range []string{`{}`, `{"ts":["timestamp(ms)"],"m":"map<json>","o":{"_rescued":"json"}}`} {
		decoder := schemaDecoder(t, file)
		rows, err := blockgen.RowSchema(decoder)
		if err != nil {
			t.Fatal(err)
		}
		for _, schema := range []*arrow.Schema{decoder.Schema(), rows, arrow.NewSchema(rows.Fields(), nil)} {
			again, err := blockgen.JSON(schema)
			if err != nil || !again.Schema().Equal(decoder.Schema()) || schemaText(t, schema) != file {
				t.Errorf("%s: %v", schema, err)
			}
		}
	}
}

func TestJSONRefusesSchemas(t *testing.T) {
	one := func(name string, dt arrow.DataType) *arrow.Schema {
		return arrow.NewSchema([]arrow.Field{{Name: name, Type: dt}}, nil)
	}
	text := arrow.BinaryTypes.String
	mislabelled := arrow.Field{Name: "a", Type: arrow.PrimitiveTypes.Int64, Metadata: arrow.NewMetadata([]string{"weir.type"}, []string{"json"})}
	for want, schema := range map[string]*arrow.Schema{
		"no schema":                     nil,
		"the format cloudwatch-logs":    blockgen.CloudWatchLogs().Schema(),
		`weir's own "_shard_id"`:        one("_Shard_ID", text),
		`weir's own "_rescued"`:         one("_rescued", text),
		"Arrow type float32: use":       one("a", arrow.ListOf(arrow.PrimitiveTypes.Float32)),
		"Arrow type timestamp[ms":       one("a", arrow.FixedWidthTypes.Timestamp_ms),
		"a map with utf8 keys":          one("a", arrow.MapOf(arrow.PrimitiveTypes.Int32, text)),
		"without fields":                one("a", arrow.StructOf()),
		`"a.x" and "a.X" differ only`:   one("a", arrow.StructOf(arrow.Field{Name: "x", Type: text}, arrow.Field{Name: "X", Type: text})),
		"does not fit the Arrow type i": arrow.NewSchema([]arrow.Field{mislabelled}, nil),
	} {
		if _, err := blockgen.JSON(schema); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestSchemaOfFollowsEncodingJSON(t *testing.T) {
	type base struct {
		ID   string `json:"id"`
		Kind uint8
	}
	type event struct {
		base
		ID      uint64 `json:"id,string"`
		At      *time.Time
		Blob    []byte
		Pair    [2]float32
		Addr    netip.Addr
		Raw     json.RawMessage
		ByName  map[int]struct{ On bool }
		Next    *event `weir:"json"`
		Skipped func() `json:"-"`
	}
	schema, err := blockgen.SchemaOf[*event]()
	if err != nil {
		t.Fatal(err)
	}
	const want = `{"Kind":"int32","id":"decimal(20,0)","At":"timestamp","Blob":"binary","Pair":["float64"],"Addr":"string","Raw":"json","ByName":{"*":{"On":"bool"}},"Next":"json"}`
	if got := schemaText(t, schema); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	data, err := json.Marshal(event{ID: 1<<64 - 1, At: &time.Time{}, Blob: []byte{255}, ByName: map[int]struct{ On bool }{1: {}}, Next: &event{}})
	if err != nil {
		t.Fatal(err)
	}
	builder := schemaDecoder(t, want).NewBuilder(blockgen.BuilderConfig{})
	if result := builder.Append(shard.Record{Data: data}); result.Rows != 1 || builder.Finish()[9].NullN() != 1 {
		t.Errorf("%s: %+v", data, result)
	}

	type tree struct{ Children []tree }
	for want, schemaOf := range map[string]func() (*arrow.Schema, error){
		"contains itself":  blockgen.SchemaOf[tree],
		"use a struct":     blockgen.SchemaOf[[]int],
		"has no value":     blockgen.SchemaOf[struct{ C chan int }],
		"differ only in c": blockgen.SchemaOf[struct{ URL, UrL string }],
	} {
		if _, err := schemaOf(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestJSONServesShardsAtOnce(t *testing.T) {
	decoder := schemaDecoder(t, `{"tags": ["string"]}`)
	mem := memory.NewCheckedAllocator(memory.NewGoAllocator())
	defer mem.AssertSize(t, 0)
	var shards sync.WaitGroup
	for _, tag := range []string{"a", "bb", "ccc", "dddd"} {
		shards.Go(func() {
			for rows := range 50 {
				builder := decoder.NewBuilder(blockgen.BuilderConfig{Allocator: mem, Records: 5, Bytes: 100})
				for range rows {
					builder.Append(shard.Record{Data: []byte(`{"tags":["` + tag + `"],"` + tag + `":1}`)})
				}
				columns := builder.Finish()
				if got := columns[0].String(); columns[0].Len() != rows || strings.Count(got, `["`+tag+`"]`) != rows {
					t.Errorf("%d rows of %s gave %s", rows, tag, got)
				}
				for _, column := range columns {
					column.Release()
				}
			}
		})
	}
	shards.Wait()
}
