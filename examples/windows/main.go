// Windows sums revenue in one-minute windows of event time, and prints each when the watermark passes
// its end. README.md says what happens to an open window in a crash.
package main

import (
	"context"
	"fmt"
	"log"
	"maps"
	"slices"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/decimal128"

	"github.com/weir/weir/checkpoint/memory"
	"github.com/weir/weir/examples/internal/shop"
	"github.com/weir/weir/microbatch"
	"github.com/weir/weir/receiver"
	"github.com/weir/weir/shard"
)

// windows needs no lock: a timer never runs at the same time as the sink.
type windows struct {
	open   map[time.Time]decimal128.Num // by start
	closed time.Time                    // windows that start before this have been printed
	late   int
}

// Write adds a batch to the open windows.
func (w *windows) Write(_ context.Context, b *microbatch.Batch) error {
	for _, record := range b.Records() {
		times := record.Column(b.Schema().FieldIndices("ts")[0]).(*array.Timestamp)
		prices := record.Column(b.Schema().FieldIndices("price")[0]).(*array.Decimal128)
		for i := range int(record.NumRows()) {
			if times.IsNull(i) || prices.IsNull(i) {
				continue
			}
			if start := times.Value(i).ToTime(arrow.Microsecond).Truncate(time.Minute); start.Before(w.closed) {
				w.late++
			} else {
				w.open[start] = w.open[start].Add(prices.Value(i))
			}
		}
	}
	return nil
}

// close prints the windows that have ended. One tick may end several, as when catching up.
func (w *windows) close(_ context.Context, tick microbatch.Tick) error {
	w.closed = tick.Time
	for _, start := range slices.SortedFunc(maps.Keys(w.open), time.Time.Compare) {
		if start.Before(w.closed) {
			fmt.Println(start.Format("15:04"), w.open[start].ToString(2))
			delete(w.open, start)
		}
	}
	return nil
}

func run(ctx context.Context) error {
	server, err := shop.Start()
	if err != nil {
		return err
	}
	defer server.Close()
	decoder, err := shop.Decoder()
	if err != nil {
		return err
	}

	w := &windows{open: map[time.Time]decimal128.Num{}}
	r, err := receiver.New(receiver.Config{
		Kinesis:       server.Client(),
		Stream:        server.Stream(),
		Checkpoints:   memory.New(),
		Decoder:       decoder,
		Sink:          w,
		EventTime:     "ts",
		Timers:        []microbatch.Timer{{Every: time.Minute, ByWatermark: true, Func: w.close}},
		BatchInterval: time.Second,
		Until:         shard.Latest(),
		Logger:        shop.Logger(),
	})
	if err != nil {
		return err
	}
	if err := r.Run(ctx); err != nil {
		return err
	}
	for _, start := range slices.SortedFunc(maps.Keys(w.open), time.Time.Compare) {
		fmt.Println(start.Format("15:04"), w.open[start].ToString(2), "so far")
	}
	fmt.Println(w.late, "late orders")
	return nil
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
