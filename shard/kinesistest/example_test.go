package kinesistest_test

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/weir/weir/shard/kinesistest"
)

func Example() {
	// In a test, kinesistest.New(t, cfg) also closes the server.
	server, err := kinesistest.Start(kinesistest.Config{Stream: "orders"})
	if err != nil {
		panic(err)
	}
	defer server.Close()

	stored := server.Put(kinesistest.Record{PartitionKey: "customer-7", Data: []byte(`{"total":12}`)})
	server.Inject(kinesistest.Fault{Operation: "GetRecords", Kind: kinesistest.Throttle, Times: 1})

	ctx, client := context.Background(), server.Client()
	at, err := client.GetShardIterator(ctx, &kinesis.GetShardIteratorInput{
		StreamName:        aws.String("orders"),
		ShardId:           &stored.Shard,
		ShardIteratorType: types.ShardIteratorTypeTrimHorizon,
	})
	if err != nil {
		panic(err)
	}
	for range 2 {
		page, err := client.GetRecords(ctx, &kinesis.GetRecordsInput{ShardIterator: at.ShardIterator})
		if err != nil {
			fmt.Println("throttled")
			continue
		}
		fmt.Printf("%s\n", page.Records[0].Data)
	}
	// Output:
	// throttled
	// {"total":12}
}
