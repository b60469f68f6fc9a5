package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/zeebo/xxh3"
)

// eachParquetFile opens dir/**/*.parquet with Apache Arrow's reader, which
// shares no code with weir's writer.
func eachParquetFile(dir string, visit func(path string, r *file.Reader) error) error {
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".parquet" {
			return err
		}
		r, err := file.OpenParquetFile(path, false)
		if err == nil {
			err = errors.Join(visit(path, r), r.Close())
		}
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		return nil
	})
}

func countFiles(dir string) (rows, bytes int64, err error) {
	err = eachParquetFile(dir, func(path string, r *file.Reader) error {
		info, err := os.Stat(path)
		if err == nil {
			rows, bytes = rows+r.NumRows(), bytes+info.Size()
		}
		return err
	})
	return rows, bytes, err
}

// runDigest sums a hash of each row's names, types and values, so that neither
// the order of rows nor their division into files matters.
func runDigest(ctx context.Context, j job) (outcome, error) {
	var rows, sum uint64
	var row []byte
	err := eachParquetFile(j.Dir, func(_ string, r *file.Reader) error {
		reader, err := pqarrow.NewFileReader(r, pqarrow.ArrowReadProperties{BatchSize: 4096}, memory.DefaultAllocator)
		if err != nil {
			return err
		}
		batches, err := reader.GetRecordReader(ctx, nil, nil)
		if err != nil {
			return err
		}
		defer batches.Release()
		for batches.Next() {
			batch := batches.RecordBatch()
			for i := range int(batch.NumRows()) {
				row = row[:0]
				for c, column := range batch.Columns() {
					row = appendValue(append(row, batch.ColumnName(c)...), column, i)
				}
				rows, sum = rows+1, sum+xxh3.Hash(row)
			}
		}
		return batches.Err()
	})
	return outcome{Digest: fmt.Sprintf("%d rows with hash %016x", rows, sum)}, err
}

func appendValue(b []byte, column arrow.Array, i int) []byte {
	b = append(b, byte(column.DataType().ID()))
	if column.IsNull(i) {
		return append(b, 0)
	}
	b = append(b, 1)
	switch a := column.(type) {
	case *array.Int32:
		return binary.AppendVarint(b, int64(a.Value(i)))
	case *array.Int64:
		return binary.AppendVarint(b, a.Value(i))
	case *array.Timestamp:
		return binary.AppendVarint(b, int64(a.Value(i)))
	case *array.Float64:
		return binary.AppendUvarint(b, math.Float64bits(a.Value(i)))
	case *array.Binary:
		return append(binary.AppendVarint(b, int64(a.ValueLen(i))), a.Value(i)...)
	case *array.List:
		start, end := a.ValueOffsets(i)
		b = binary.AppendVarint(b, end-start)
		for k := start; k < end; k++ {
			b = appendValue(b, a.ListValues(), int(k))
		}
		return b
	case *array.Struct:
		for f := range a.NumField() {
			b = appendValue(b, a.Field(f), i)
		}
		return b
	default:
		text := column.ValueStr(i)
		return append(binary.AppendVarint(b, int64(len(text))), text...)
	}
}
