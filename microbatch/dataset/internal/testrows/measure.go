//go:build unix

package testrows

import (
	"syscall"
	"testing"
)

// Measure benchmarks write, which returns how many bytes it made of so many rows. It reports the
// process's CPU time, which counts every core and the garbage collector.
func Measure(b *testing.B, rows int, write func() int64) {
	cpu := func() int64 {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	b.ReportAllocs()
	size := write() // fills the pools
	start := cpu()
	for b.Loop() {
		write()
	}
	b.ReportMetric(float64(cpu()-start)/float64(b.N*rows), "cpu-ns/row")
	b.ReportMetric(float64(size)/float64(rows), "bytes/row")
}
