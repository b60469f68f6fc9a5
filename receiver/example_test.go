package receiver_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/weir/weir/checkpoint/memory"
	"github.com/weir/weir/microbatch"
	"github.com/weir/weir/receiver"
	"github.com/weir/weir/shard"
	"github.com/weir/weir/shard/kinesistest"
)

func Example() {
	server, err := kinesistest.Start(kinesistest.Config{Stream: "orders", Shards: 2})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	for i := range 100 {
		server.Put(kinesistest.Record{PartitionKey: fmt.Sprint(i), Data: []byte("an order")})
	}

	var rows int64
	r, err := receiver.New(receiver.Config{
		Kinesis:       server.Client(), // in production: kinesis.NewFromConfig(cfg)
		Stream:        "orders",
		Checkpoints:   memory.New(), // in production: dynamo.New(client, "table")
		BatchInterval: time.Second,
		Until:         shard.Latest(), // stop when caught up
		Sink: microbatch.SinkFunc(func(_ context.Context, b *microbatch.Batch) error {
			rows += b.NumRows()
			return nil // durable: checkpoint it
		}),
	})
	if err == nil {
		err = r.Run(context.Background())
	}
	fmt.Println(rows, err)
	// Output: 100 <nil>
}
