package blockgen_test

import (
	"fmt"
	"log"
	"time"

	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/blockgen"
	"github.com/weir/weir/shard"
)

func ExampleJSON() {
	schema, err := blockgen.ParseSchema([]byte(`{"id": "int64", "tags": ["string"], "geo": {"lat": "float64"}}`))
	if err != nil {
		log.Fatal(err)
	}
	decoder, err := blockgen.JSON(schema)
	if err != nil {
		log.Fatal(err)
	}

	// A receiver does the rest, given the decoder in its Config.
	builder := decoder.NewBuilder(blockgen.BuilderConfig{Allocator: memory.DefaultAllocator})
	result := builder.Append(shard.Record{Data: []byte(`
		{"id": 1, "tags": ["new"], "geo": {"lat": 59.9, "alt": 12}}
		{"id": 2, "geo": {"lat": "north"}}
		{"ID": "3", "tags": []}`)})
	for i, column := range builder.Finish() {
		fmt.Println(decoder.Schema().Field(i).Name, column)
		column.Release()
	}
	fmt.Println(result.Rejected[0].Reason)
	// Output:
	// id [1 3]
	// tags [["new"] []]
	// geo {[59.9 (null)]}
	// _rescued ["{\"geo\":{\"alt\":12}}" (null)]
	// column "geo.lat": not a number: "north"
}

func ExampleSchemaOf() {
	type order struct {
		ID     int64             `json:"id"`
		At     time.Time         `json:"at"`
		Price  string            `json:"price" weir:"decimal(12,2)"`
		Labels map[string]string `json:"labels,omitempty"`
	}
	schema, err := blockgen.SchemaOf[order]()
	if err != nil {
		log.Fatal(err)
	}
	file, err := blockgen.FormatSchema(schema)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", file)
	// Output:
	// {
	//   "id": "int64",
	//   "at": "timestamp",
	//   "price": "decimal(12,2)",
	//   "labels": "map<string>"
	// }
}

func ExampleInferSchema() {
	schema, err := blockgen.InferSchema([][]byte{
		[]byte(`{"id": 1, "total": 20, "at": "2024-01-31T23:59:59Z"}`),
		[]byte(`{"id": 2, "total": 19.5, "items": [{"sku": "a"}]}`),
	})
	if err != nil {
		log.Fatal(err)
	}
	file, err := blockgen.FormatSchema(schema)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", file)
	// Output:
	// {
	//   "id": "int64",
	//   "total": "float64",
	//   "at": "timestamp",
	//   "items": [{
	//     "sku": "string"
	//   }]
	// }
}
