//go:build unix

package pqfile

import (
	"syscall"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/weir/weir/microbatch/dataset/internal/chunks"
	"github.com/weir/weir/microbatch/dataset/internal/table"
	"github.com/weir/weir/microbatch/dataset/internal/testrows"
)

// BenchmarkWrite sets Write against parquet-go's column writers on the same rows, both with snappy.
// Run it without the tests (-run '^$'), which poison the buffer pool.
func BenchmarkWrite(b *testing.B) {
	for _, c := range []struct {
		name   string
		events testrows.Events
	}{
		{"raw", testrows.Events{Records: 48, Rows: 5000}},
		{"typed", testrows.Events{Records: 48, Rows: 5000, Typed: true}},
		{"typed-tiny-records", testrows.Events{Records: 4000, Rows: 10, Typed: true}},
		{"typed-small-batch", testrows.Events{Records: 16, Rows: 60, Typed: true}},
	} {
		b.Run(c.name, func(b *testing.B) {
			schema, records := c.events.Make()
			rows, part := whole(b, schema, records...)
			b.Run("direct", func(b *testing.B) {
				measure(b, table.Rows(part.Spans), func(out *chunks.Buffer) error {
					return Write(b.Context(), rows, []table.Part{part}, format.Snappy, []*chunks.Buffer{out})
				})
			})
			b.Run("plain", func(b *testing.B) {
				measure(b, table.Rows(part.Spans), func(out *chunks.Buffer) error { return writePlain(out, rows, part, &parquet.Snappy) })
			})
		})
	}
}

// measure reports the process's CPU time, which counts every core and the garbage collector.
func measure(b *testing.B, rows int, write func(*chunks.Buffer) error) {
	cpu := func() int64 {
		var usage syscall.Rusage
		must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	b.ReportAllocs()
	var size int64
	start := cpu()
	for b.Loop() {
		var out chunks.Buffer
		must(b, write(&out))
		size = out.Size()
		out.Release()
	}
	b.ReportMetric(float64(cpu()-start)/float64(b.N*rows), "cpu-ns/row")
	b.ReportMetric(float64(size)/float64(rows), "bytes/row")
}
