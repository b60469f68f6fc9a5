package arrow18_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"
	arrow15 "github.com/apache/arrow/go/v15/arrow"
	array15 "github.com/apache/arrow/go/v15/arrow/array"
	memory15 "github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/microbatch"
	"github.com/weir/weir/microbatch/arrow18"
)

func Example() {
	sink := microbatch.SinkFunc(func(_ context.Context, b *microbatch.Batch) error {
		reader, err := arrow18.NewReader(b)
		if err != nil {
			return err
		}
		defer reader.Release()
		for reader.Next() {
			fmt.Println(reader.RecordBatch().Column(0).(*array.Int64).Int64Values())
		}
		return reader.Err()
	})

	// A receiver makes the batches, given the sink in its Config.
	schema := arrow15.NewSchema([]arrow15.Field{{Name: "id", Type: arrow15.PrimitiveTypes.Int64}}, nil)
	record, _, err := array15.RecordFromJSON(memory15.DefaultAllocator, schema, strings.NewReader(`[{"id": 1}, {"id": 2}]`))
	if err != nil {
		log.Fatal(err)
	}
	b := microbatch.NewBatch(microbatch.Contents{Schema: schema, Records: []arrow15.Record{record}})
	defer b.Release()
	fmt.Println(sink.Write(context.Background(), b))
	// Output:
	// [1 2]
	// <nil>
}
