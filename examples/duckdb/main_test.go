//go:build duckdb_arrow

package main

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/weir/weir/blockgen"
	"github.com/weir/weir/checkpoint/memory"
	"github.com/weir/weir/examples/internal/shop"
	"github.com/weir/weir/microbatch"
	"github.com/weir/weir/microbatch/arrow18"
	"github.com/weir/weir/microbatch/dataset"
	"github.com/weir/weir/receiver"
	"github.com/weir/weir/shard"
	"github.com/weir/weir/shard/kinesistest"
)

func Example() {
	main()
	// Output:
	// DE 200 997.00
	// JP 200 994.00
	// NZ 200 998.00
}

const everyType = `{"s": "string", "b": "bool", "i": "int32", "l": "int64", "f": "float64", "dec": "decimal(12,2)", "d": "date",
	"ts": "timestamp", "bin": "binary", "j": "json", "list": ["int64"], "m": "map<string>", "o": {"deep": [{"tags": ["string"]}]}}`

var events = []string{
	`{"s": "é", "b": true, "i": -1, "l": 9007199254740993, "f": 1.5, "dec": 19.99, "d": "2026-01-31", "ts": "2026-01-31T23:59:59.000001Z",
		"bin": "AP8=", "j": {"a":1}, "list": [1, null], "m": {"k": "v", "n": null}, "o": {"deep": [{"tags": ["x"]}, null, {"tags": []}]}}`,
	`{}`,
	`{"s": "", "b": false, "f": NaN, "list": [], "m": {}, "o": {}, "new":1}`,
}

// columns gives what DuckDB must find in each: its type, then its value in each event.
var columns = map[string]string{
	"_element": `INTEGER: 0 | 0 | 0`,
	"s":        `VARCHAR: é | NULL | `,
	"b":        `BOOLEAN: true | NULL | false`,
	"i":        `INTEGER: -1 | NULL | NULL`,
	"l":        `BIGINT: 9007199254740993 | NULL | NULL`,
	"f":        `DOUBLE: 1.5 | NULL | nan`,
	"dec":      `DECIMAL(12,2): 19.99 | NULL | NULL`,
	"d":        `DATE: 2026-01-31 | NULL | NULL`,
	"ts":       `TIMESTAMP WITH TIME ZONE: 2026-01-31 23:59:59.000001+00 | NULL | NULL`,
	"bin":      `BLOB: \x00\xFF | NULL | NULL`,
	"j":        `VARCHAR: {"a":1} | NULL | NULL`,
	"list":     `BIGINT[]: [1, NULL] | NULL | []`,
	"m":        `MAP(VARCHAR, VARCHAR): {k=v, n=NULL} | NULL | {}`,
	"o":        `STRUCT(deep STRUCT(tags VARCHAR[])[]): {'deep': [{'tags': [x]}, NULL, {'tags': []}]} | NULL | {'deep': NULL}`,
	"_rescued": `VARCHAR: NULL | NULL | {"new":1}`,
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// receive runs the events through a receiver with c's sink.
func receive(t *testing.T, c receiver.Config) {
	server := kinesistest.New(t, kinesistest.Config{})
	for _, event := range events {
		server.Put(kinesistest.Record{PartitionKey: "key", Data: []byte(event)})
	}
	schema, err := blockgen.ParseSchema([]byte(everyType))
	must(t, err)
	c.Decoder, err = blockgen.JSON(schema)
	must(t, err)
	c.Kinesis, c.Stream, c.Checkpoints, c.Until, c.Logger = server.Client(), server.Stream(), memory.New(), shard.Latest(), shop.Logger()
	r, err := receiver.New(c)
	must(t, err)
	must(t, r.Run(t.Context()))
}

func checkColumns(t *testing.T, reader array.RecordReader) {
	defer reader.Release()
	must(t, withDuckDB(t.Context(), func(ctx context.Context, conn *sql.Conn) error {
		must(t, load(ctx, conn, reader))
		_, err := conn.ExecContext(ctx, "SET TimeZone = 'UTC'")
		must(t, err)
		for name, want := range columns {
			var got string
			query := fmt.Sprintf(`SELECT any_value(typeof(%q)) || ': ' || string_agg(coalesce(%[1]q::VARCHAR, 'NULL'), ' | ' ORDER BY rowid) FROM batch`, name)
			if err := conn.QueryRowContext(ctx, query).Scan(&got); err != nil || got != want {
				t.Errorf("%s is %q, %v; want %q", name, got, err, want)
			}
		}
		return nil
	}))
}

// The reader is used after the receiver has stopped, which arrow18 allows.
func TestDuckDBReadsABatchOfEveryType(t *testing.T) {
	var reader array.RecordReader
	receive(t, receiver.Config{Sink: microbatch.SinkFunc(func(_ context.Context, b *microbatch.Batch) (err error) {
		reader, err = arrow18.NewReader(b)
		return err
	})})
	checkColumns(t, reader)
}

// DuckDB parses IPC only with an extension that it would download, so arrow-go/v18 opens the file.
func TestDuckDBReadsAnArrowFileOfEveryType(t *testing.T) {
	for _, compression := range []string{"", "zstd"} {
		out := t.TempDir()
		files, err := dataset.Open(t.Context(), dataset.Config{Storage: dataset.Disk(out), FileFormat: "arrow", Compression: compression, Logger: shop.Logger()})
		must(t, err)
		receive(t, receiver.Config{ExactlyOnce: files})
		must(t, files.Close())

		names, err := filepath.Glob(filepath.Join(out, "*.arrow"))
		if err != nil || len(names) != 1 {
			t.Fatalf("files are %v, %v", names, err)
		}
		data, err := os.ReadFile(names[0])
		must(t, err)
		file, err := ipc.NewMappedFileReader(data)
		must(t, err)
		records := make([]arrow.RecordBatch, file.NumRecords())
		for i := range records {
			records[i], err = file.RecordBatchAt(i)
			must(t, err)
		}
		reader, err := array.NewRecordReader(file.Schema(), records)
		must(t, err)
		checkColumns(t, reader)
	}
}
