// Analytics sums revenue by country over Arrow batches.
package main

import (
	"context"
	"fmt"
	"log"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/decimal128"

	"github.com/weir/weir/checkpoint/memory"
	"github.com/weir/weir/examples/internal/shop"
	"github.com/weir/weir/microbatch"
	"github.com/weir/weir/receiver"
	"github.com/weir/weir/shard"
)

// revenue is a microbatch.Sink. It needs no lock, since a sink is never called twice at once.
type revenue map[string]decimal128.Num

func (r revenue) Write(_ context.Context, b *microbatch.Batch) error {
	for _, record := range b.Records() {
		countries := record.Column(b.Schema().FieldIndices("country")[0]).(*array.String)
		prices := record.Column(b.Schema().FieldIndices("price")[0]).(*array.Decimal128)
		for i := range int(record.NumRows()) {
			if countries.IsValid(i) && prices.IsValid(i) {
				// Value points into the batch, whose memory is reused: copy what outlives this call.
				country := strings.Clone(countries.Value(i))
				r[country] = r[country].Add(prices.Value(i))
			}
		}
	}
	return nil // the batch is done with, and may be checkpointed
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

	totals := revenue{}
	r, err := receiver.New(receiver.Config{
		Kinesis:       server.Client(), // on AWS: kinesis.NewFromConfig(cfg)
		Stream:        server.Stream(),
		Checkpoints:   memory.New(), // on AWS: dynamo.New(dynamodb.NewFromConfig(cfg), "revenue-job")
		Decoder:       decoder,
		Sink:          totals,
		BatchInterval: time.Second,
		Until:         shard.Latest(), // stop when caught up
		Logger:        shop.Logger(),
	})
	if err != nil {
		return err
	}
	if err := r.Run(ctx); err != nil {
		return err
	}
	for _, country := range slices.Sorted(maps.Keys(totals)) {
		fmt.Println(country, totals[country].ToString(2))
	}
	return nil
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
