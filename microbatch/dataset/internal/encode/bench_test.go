//go:build unix

package encode_test

import (
	"testing"

	"github.com/weir/weir/microbatch/dataset/internal/encode"
	"github.com/weir/weir/microbatch/dataset/internal/testrows"
)

// BenchmarkEncode shows what formats and partitions cost on the same rows. Run it without the tests
// (-run '^$'), which poison the buffer pool.
func BenchmarkEncode(b *testing.B) {
	events := testrows.Events{Records: 48, Rows: 5000, Typed: true, Days: 1000}
	schema, records := events.Make()
	for _, c := range []struct {
		name   string
		config encode.Config
	}{
		{"parquet", encode.Config{}},
		{"parquet-zstd", encode.Config{Compression: "zstd"}},
		{"parquet-1-hour", encode.Config{PartitionBy: "hour(_arrival_time)"}},
		{"parquet-9-countries", encode.Config{PartitionBy: "country"}},
		{"parquet-1000-days", encode.Config{PartitionBy: "day(ts)"}},
		{"arrow", encode.Config{Format: "arrow"}},
		{"arrow-1000-days", encode.Config{Format: "arrow", PartitionBy: "day(ts)"}},
		{"arrow-zstd-1000-days", encode.Config{Format: "arrow", Compression: "zstd", PartitionBy: "day(ts)"}},
	} {
		b.Run(c.name, func(b *testing.B) {
			e, err := encode.New(c.config)
			must(b, err)
			testrows.Measure(b, events.Records*events.Rows, func() (size int64) {
				files, err := e.Encode(b.Context(), schema, records)
				must(b, err)
				for _, f := range files {
					size += f.Data.Size()
					f.Data.Release()
				}
				return size
			})
		})
	}
}
