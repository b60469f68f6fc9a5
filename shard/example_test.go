package shard_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weir/weir/shard"
	"github.com/weir/weir/shard/kinesistest"
)

type printer struct{}

func (printer) Initialize(_ context.Context, in shard.Initialization) error {
	fmt.Println(in.Shard.ID, "from", in.From.Position)
	return nil
}

func (printer) Process(_ context.Context, page *shard.Page) error {
	for i := range page.Len() {
		record := page.Record(i)
		fmt.Printf("%s: %s\n", record.PartitionKey, record.Data)
	}
	return nil
}

func (printer) Shutdown(_ context.Context, s shard.Shutdown) error {
	fmt.Println(s.Reason, "with", len(s.Children), "children")
	return nil
}

func Example() {
	server, err := kinesistest.Start(kinesistest.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	stored := server.Put(kinesistest.Record{PartitionKey: "order-1", Data: []byte("paid")})
	if _, _, err := server.Split(stored.Shard); err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	stream, err := shard.Open(ctx, shard.Config{Client: server.Client(), Stream: "events"})
	if err != nil {
		log.Fatal(err)
	}
	shards, err := stream.Shards(ctx)
	if err != nil {
		log.Fatal(err)
	}
	if err := stream.Read(ctx, shard.ReadConfig{Shard: shards[0]}, printer{}); err != nil {
		log.Fatal(err)
	}
	// Output:
	// shardId-000000000000 from start
	// order-1: paid
	// shard end with 2 children
}
