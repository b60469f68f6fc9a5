// Package pqfile writes rows as Parquet files.
package pqfile

import (
	"context"
	"io"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"

	"github.com/weir/weir/microbatch/dataset/internal/chunks"
	"github.com/weir/weir/microbatch/dataset/internal/table"
)

// MaxDepth is the deepest nesting whose levels fit in a byte.
const MaxDepth = 255

// CodecByName returns the codec "snappy", "zstd", "gzip" or "none".
func CodecByName(name string) (compress.Codec, bool) {
	c, ok := map[string]compress.Codec{"snappy": &parquet.Snappy, "zstd": &parquet.Zstd, "gzip": &parquet.Gzip, "none": &parquet.Uncompressed}[name]
	return c, ok
}

// Write fills out[i] with a file of parts[i].
func Write(ctx context.Context, t *table.Table, parts []table.Part, codec compress.Codec, out []*chunks.Buffer) error {
	return table.Each(ctx, len(parts), func(i int) error { return writePlain(out[i], t, parts[i], codec) })
}

// CountRows reads the number of rows from a file's footer.
func CountRows(r io.ReaderAt, size int64) (int64, error) {
	f, err := parquet.OpenFile(r, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return 0, err
	}
	return f.NumRows(), nil
}
